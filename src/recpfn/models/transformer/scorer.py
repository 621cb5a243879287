"""The paper's inference: select each query's supports, predict an embedding, and retrieve by cosine."""

import math
import threading
import warnings
import zlib
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

from recpfn._native.threads import blocks_of
from recpfn.data.sequences import Sequences
from recpfn.data.source import Source
from recpfn.data.vectors import unit
from recpfn.errors import DataError, DataWarning
from recpfn.models.scorer import Learned, Queries, Scored
from recpfn.models.transformer.network import Transformer
from recpfn.models.transformer.offers import OfferCache
from recpfn.models.transformer.selector import WINDOW, SupportSelector
from recpfn.retrieval.dense import retrieve
from recpfn.settings import Settings

SUPPORTS_AT_ONCE = 256
_CACHING = threading.Lock()  # not the scorer's own, which could then not be copied


class TransformerOptions(Settings):
    supports: Annotated[int, Field(ge=0, le=1024)] = 8
    eta: PositiveInt = 10  # the selector ranks this many windows for each one that it keeps
    decay: Annotated[float, Field(ge=1)] = math.e  # lambda of Eq. 16
    selection: Literal["overlap", "random"] = "overlap"


class TransformerScorer:
    uses_vectors, reads_everything = True, False

    def __init__(self, network: Transformer, options: TransformerOptions, device: torch.device, seed: int) -> None:
        self.network, self.options, self.device, self.seed = network.to(device), options, device, seed

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        config, log, n_items, vectors = self.network.config, source.log, source.n_items, source.side.vectors
        if vectors is None:
            vectors = np.zeros((n_items, config.embedding_width), np.float32)
            if learned is None:
                message = "There are no titles or embeddings, so the transformer uses seeded random vectors."
                warnings.warn(message, DataWarning, stacklevel=4)
        if vectors.shape[1] != config.embedding_width and not config.reduce:
            raise DataError(
                f"The item vectors have the width {vectors.shape[1]}, but this transformer takes "
                f"{config.embedding_width}, as {config.encoder} gives. The evidence model takes any width."
            )
        self.embeddings = config.embed(vectors, np.random.default_rng(self.seed))
        self.table = torch.from_numpy(self.embeddings).to(self.device)
        self.selector = SupportSelector(log, n_items)
        self.cache = OfferCache(self.network, self.table, self.selector.windows)

    def score(self, queries: Queries) -> Scored:
        return retrieve(self.predict(queries.histories), self.embeddings, queries)

    @torch.no_grad()
    def predict(self, histories: Sequences) -> np.ndarray:
        """A unit vector for each history."""
        histories = histories.tails(WINDOW)
        inputs, chosen = histories.padded(WINDOW), self.windows_of(histories)
        # Equal questions are answered once. Like lengths come together, and within them like supports.
        distinct, places = np.unique(
            np.column_stack([histories.lengths // 4, chosen, inputs]), axis=0, return_inverse=True
        )
        _, chosen, inputs = np.split(distinct, [1, 1 + chosen.shape[1]], 1)
        predicted = np.empty((len(inputs), self.table.shape[1]), np.float32)
        for rows in blocks_of(len(inputs), max(SUPPORTS_AT_ONCE // chosen.shape[1], 1)):
            with _CACHING:
                offers, real = self.cache.offers_of(chosen[rows])
            asked = torch.from_numpy(inputs[rows, : (inputs[rows] >= 0).sum(1).max()]).to(self.device)
            predicted[rows] = self.network.predict_from(self.table, asked, offers, real).cpu().numpy()
        return unit(predicted)[places.ravel()]

    def windows_of(self, histories: Sequences) -> np.ndarray:
        """(queries, supports): the windows that each one reads, padded with -1."""
        options, windows = self.options, len(self.selector.windows)
        if not options.supports or not windows:
            return np.full((len(histories), 1), -1, np.int64)
        if options.selection == "overlap":
            return self.selector.select(histories, options.supports, options.eta, options.decay)
        # Seeded by the history itself, so that the batch does not matter.
        seeds = [(self.seed, zlib.crc32(histories[n].tobytes())) for n in range(len(histories))]
        return np.stack([np.random.default_rng(seed).integers(windows, size=options.supports) for seed in seeds])

    def supports_of(self, histories: Sequences) -> np.ndarray:
        """(queries, supports, WINDOW), padded with -1."""
        return self.selector.items_of(self.windows_of(histories))

    def learned(self, complete: bool = False) -> Learned:
        return {}
