"""The paper's inference: select each query's supports, predict an embedding, and retrieve by cosine."""

import math
import zlib
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

from recpfn._native.memos import Lock
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import Source
from recpfn.errors import DataError, warn
from recpfn.paper.config import WINDOW
from recpfn.paper.network import Transformer
from recpfn.paper.selector import SupportSelector
from recpfn.paper.support_cache import SupportCache
from recpfn.scorer import Arrays, Learned, Scorer
from recpfn.settings import Settings
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.vectors.dense import retrieve
from recpfn.text.vectors import unit

SUPPORTS_AT_ONCE = 256
LENGTH_BUCKET = 4  # events, within which histories count as of like length


class TransformerOptions(Settings):
    supports: Annotated[int, Field(ge=0, le=1024)] = 16
    eta: PositiveInt = 10  # the selector ranks this many windows for each one that it keeps
    decay: Annotated[float, Field(ge=1)] = math.e  # lambda of Eq. 16
    selection: Literal["jaccard", "overlap", "random"] = "jaccard"  # the authors' code, Eq. 16, or none


class TransformerScorer(Scorer):
    uses_vectors = True

    def __init__(self, network: Transformer, options: TransformerOptions, device: torch.device, seed: int) -> None:
        self.network = network.to(device)
        self.options = options
        self.device = device
        self.seed = seed
        self._caching = Lock()

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        config = self.network.config
        vectors = source.side.vectors
        if vectors is None:
            vectors = np.zeros((source.n_items, config.embedding_width), np.float32)
            if learned is None:
                warn("There are no titles or embeddings, so the transformer uses seeded random vectors.")
        if vectors.shape[1] != config.embedding_width and not config.reduce:
            raise DataError(
                f"The item vectors have the width {vectors.shape[1]}, but this transformer takes "
                f"{config.embedding_width}, as {config.encoder} gives. The evidence model takes any width."
            )
        self.embeddings = config.embed(vectors, np.random.default_rng(self.seed))
        self.table = torch.from_numpy(self.embeddings).to(self.device)
        self.selector = SupportSelector(source.log, source.n_items, self.options.selection == "jaccard")
        self.cache = SupportCache(self.network, self.table, self.selector.windows)

    def score(self, queries: Queries) -> Scored:
        return retrieve(self.predict(queries.histories), self.embeddings, queries)

    @torch.no_grad()
    def predict(self, histories: Sequences) -> np.ndarray:
        """Return a unit vector for the next item of each history."""
        histories = histories.tails(WINDOW)
        windows = self.windows_of(histories)
        n_supports = windows.shape[1]
        # Equal questions are answered once. Sorting brings like lengths together, and within them like supports.
        questions = np.column_stack([histories.lengths // LENGTH_BUCKET, windows, histories.to_matrix(WINDOW)])
        distinct, places = np.unique(questions, axis=0, return_inverse=True)
        _, windows, inputs = np.split(distinct, [1, 1 + n_supports], 1)
        predicted = np.empty((len(inputs), self.table.shape[1]), np.float32)
        for rows in blocks_of(len(inputs), max(SUPPORTS_AT_ONCE // n_supports, 1)):
            with self._caching:
                tokens, token_places = self.cache.fetch(windows[rows])
            longest = (inputs[rows] >= 0).sum(1).max()
            asked = torch.from_numpy(inputs[rows, :longest]).to(self.device)
            predicted[rows] = self.network.predict_from(self.table, asked, tokens, token_places).cpu().numpy()
        return unit(predicted)[places.ravel()]

    def windows_of(self, histories: Sequences) -> np.ndarray:
        """Return a (queries, supports) matrix of the windows that each history reads, padded with -1."""
        options = self.options
        n_windows = len(self.selector.windows)
        if not options.supports or not n_windows:
            return np.full((len(histories), 1), -1, np.int64)
        if options.selection != "random":
            return self.selector.select(histories, options.supports, options.eta, options.decay)
        # Each is seeded by the history itself, so that the batch does not matter.
        seeds = [(self.seed, zlib.crc32(histories[n].tobytes())) for n in range(len(histories))]
        return np.stack([np.random.default_rng(seed).integers(n_windows, size=options.supports) for seed in seeds])

    def supports_of(self, histories: Sequences) -> np.ndarray:
        """Return the (queries, supports, WINDOW) items of those windows, padded with -1."""
        return self.selector.items_of(self.windows_of(histories))
