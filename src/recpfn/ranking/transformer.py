"""The paper's inference: select each query's supports, predict an embedding, and retrieve by cosine."""

import math
import warnings
import zlib
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

from recpfn.context.selector import WINDOW, SupportSelector
from recpfn.errors import DataError, DataWarning
from recpfn.networks.transformer import Transformer
from recpfn.ranking.dense import retrieve
from recpfn.ranking.scorer import Learned, Queries, Scored
from recpfn.sequences import Sequences
from recpfn.settings import Settings
from recpfn.vectors import unit

SUPPORTS_AT_ONCE = 128


class TransformerOptions(Settings):
    supports: Annotated[int, Field(ge=0, le=1024)] = 8
    eta: PositiveInt = 10  # the selector ranks this many windows for each one that it keeps
    decay: Annotated[float, Field(ge=1)] = math.e  # lambda of Eq. 16
    selection: Literal["overlap", "random"] = "overlap"


class TransformerScorer:
    uses_vectors = True

    def __init__(self, network: Transformer, options: TransformerOptions, device: torch.device, seed: int) -> None:
        self.network, self.options, self.device, self.seed = network.to(device), options, device, seed

    def fit(self, log: Sequences, n_items: int, vectors: np.ndarray | None, learned: Learned | None = None) -> None:
        config = self.network.config
        if vectors is None:
            vectors = np.zeros((n_items, config.embedding_width), np.float32)
            if learned is None:
                message = "There are no titles or embeddings, so the transformer uses seeded random vectors."
                warnings.warn(message, DataWarning, stacklevel=4)
        if vectors.shape[1] != config.embedding_width:
            raise DataError(
                f"The item vectors have the width {vectors.shape[1]}, but this transformer takes "
                f"{config.embedding_width}, as {config.encoder} gives. The evidence model takes any width."
            )
        self.embeddings = config.embed(vectors, np.random.default_rng(self.seed))
        self.table = torch.from_numpy(self.embeddings).to(self.device)
        self.selector = SupportSelector(log, n_items)

    @torch.no_grad()
    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(WINDOW)
        inputs, supports = histories.padded(WINDOW), self.supports_of(histories)
        lengths, longest = histories.lengths, (supports >= 0).sum(2).max(1, initial=1)
        predicted, size = np.empty((len(histories), self.table.shape[1]), np.float32), supports.shape[1]
        order = np.lexsort((lengths, longest))  # like lengths together need the least padding
        for rows in np.array_split(order, min(-(-len(order) * size // SUPPORTS_AT_ONCE), len(order))):
            batch = inputs[rows, : lengths[rows].max()], supports[rows, :, : longest[rows].max()]
            tensors = (torch.from_numpy(part).to(self.device) for part in batch)
            predicted[rows] = self.network.predict(self.table, *tensors).cpu().numpy()
        return retrieve(unit(predicted), self.embeddings, queries)

    def supports_of(self, histories: Sequences) -> np.ndarray:
        """(queries, supports, WINDOW), padded with -1."""
        options, windows = self.options, len(self.selector.windows)
        if not options.supports or not windows:
            return np.full((len(histories), 1, WINDOW), -1, np.int64)
        if options.selection == "overlap":
            return self.selector.items_of(self.selector.select(histories, options.supports, options.eta, options.decay))
        # Seeded by the history itself, so that the batch does not matter.
        seeds = [(self.seed, zlib.crc32(histories[n].tobytes())) for n in range(len(histories))]
        chosen = [np.random.default_rng(seed).integers(windows, size=options.supports) for seed in seeds]
        return self.selector.items_of(np.stack(chosen))

    def learned(self, complete: bool = False) -> Learned:
        return {}
