"""The baselines, behind the same protocol as the networks."""

from typing import Annotated, Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field, NonNegativeFloat, PositiveInt

from recpfn.data.sequences import Sequences
from recpfn.data.source import Source
from recpfn.data.vectors import unit
from recpfn.data.visits import has_calendar, opens_history, opens_order, starts_of
from recpfn.errors import DataError
from recpfn.models.scorer import Learned, Queries, Scored, Scorer
from recpfn.retrieval.dense import retrieve
from recpfn.settings import Settings

WEEK = 7 * 86_400
LARGEST_BASKET = 200  # items. A larger one counts as several


class Baseline(Scorer):
    uses_vectors = reads_everything = False
    Options: type[Settings] = Settings

    def __init__(self, options: Settings) -> None:
        self.options = options

    def learned(self, complete: bool = False) -> Learned:
        return {}


class Popular(Baseline):
    """The best-sellers."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        self.popularity = source.log.popularity(source.n_items)

    def score(self, queries: Queries) -> Scored:
        eligible, count = queries.eligible, len(queries.histories)
        lists, starts, ends = eligible.only, np.zeros(count, np.int64), np.full(count, len(eligible.best_sellers))
        if lists is None:
            lists = Sequences(np.array([0, len(eligible.best_sellers)]), eligible.best_sellers)
        else:
            starts, ends = lists.offsets[:-1], lists.offsets[1:]
        found = lists.spans(starts, np.minimum(starts + queries.depth + eligible.barred.lengths, ends))
        return Scored.of(found.lengths, found.items, self.popularity[found.items])


class Bestsellers(Popular):
    """Those of the log's last week, and after them those of all time."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        log, overall = source.log, source.log.popularity(source.n_items)
        recent = log.keep(log.times >= log.times.max() - WEEK) if log.times is not None and has_calendar(log) else log
        self.popularity = recent.popularity(source.n_items) + overall / (2 * overall.max())


class Viewed(Baseline):
    """The history's own items, the latest first."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        self.n_items = source.n_items

    def score(self, queries: Queries) -> Scored:
        lengths, items, _, ages = _own_items(queries.histories, self.n_items)
        return Scored.of(lengths, items, 1 / (1 + ages))


class Together(Baseline):
    """Bought together with the history's last three items, by cosine: in an order, or else in a day of one user's."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        log, opens = source.log, opens_history(source.log)
        if log.orders is not None:
            opens = opens_order(log)
        elif log.times is not None and has_calendar(log):
            opens[1:] |= np.diff(log.times // 86_400) != 0
        opens |= (np.arange(len(opens)) - starts_of(opens)) % LARGEST_BASKET == 0
        cells = np.ones(len(opens), bool), (np.cumsum(opens) - 1, log.items)
        baskets = sp.csr_array(cells, (opens.sum(), source.n_items)).astype(np.float32)
        self.by_item, self.baskets, self.scale = baskets.T.tocsr(), baskets, 1 / np.sqrt(np.maximum(baskets.sum(0), 1))

    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(3)
        chosen = _as_matrix(histories, self.scale[histories.items], len(self.scale))
        found = _from_matrix(chosen @ self.by_item @ self.baskets)
        return found._replace(scores=found.scores * self.scale[found.items])


class Markov(Baseline):
    """How often each item directly followed the history's last."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        log, n_items = source.log, source.n_items
        steps = np.flatnonzero(np.diff(log.owners) == 0)
        weights = np.ones(len(steps)) if log.weights is None else log.weights[steps + 1]
        self.counts = sp.csr_array((weights, (log.items[steps], log.items[steps + 1])), (n_items, n_items))

    def score(self, queries: Queries) -> Scored:
        return _from_matrix(self.counts[queries.histories.tails(1).items])


class Repeat(Baseline):
    """The history's own items: the most frequent first, and among equals the latest."""

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        self.n_items = source.n_items

    def score(self, queries: Queries) -> Scored:
        lengths, items, counts, ages = _own_items(queries.histories, self.n_items)
        return Scored.of(lengths, items, counts + 1 / (2 + ages))


class EmbKNNOptions(Settings):
    query: Literal["last", "mean"] = "last"


class EmbKNN(Baseline):
    """The items whose vectors lie nearest to the last item's, or to the mean of the history's."""

    uses_vectors, Options = True, EmbKNNOptions
    options: EmbKNNOptions

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        if (vectors := source.side.vectors) is None:
            raise DataError("embknn compares item vectors, so it needs items with titles, or embeddings.")
        self.embeddings = unit(vectors)

    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(1) if self.options.query == "last" else queries.histories
        chosen = _as_matrix(histories, np.ones(len(histories.items), np.float32), len(self.embeddings))
        return retrieve(unit(chosen @ self.embeddings), self.embeddings, queries)


class ItemKNNOptions(Settings):
    neighbours: PositiveInt = 200
    shrink: NonNegativeFloat = 10
    decay: Annotated[float, Field(gt=0, le=1)] = 0.7  # of a history item's weight with each step back
    reach: PositiveInt = 20  # steps within which two items count as chosen together


class ItemKNN(Baseline):
    """Shrunk cosines between items that stand near each other in histories, summed with the latest weighing most."""

    Options = ItemKNNOptions
    options: ItemKNNOptions

    def fit(self, source: Source, learned: Learned | None = None) -> None:
        log, n_items = source.log, source.n_items
        options, owners, together = self.options, log.owners, sp.csr_array((n_items, n_items), dtype=np.float32)
        for distance in range(1, options.reach + 1):
            at = np.flatnonzero(owners[distance:] == owners[:-distance])
            pairs = np.full(len(at), distance**-0.5, np.float32), (log.items[at], log.items[at + distance])
            together += sp.csr_array(pairs, together.shape)
        cosines, root = (together + 0.5 * together.T).tocoo(), np.sqrt(log.popularity(n_items))
        rows, columns = cosines.coords
        values = cosines.data / (root[rows] * root[columns] + options.shrink)
        order = np.lexsort((-values, rows))
        kept = order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < options.neighbours]
        self.likeness = sp.csr_array((values[kept], (rows[kept], columns[kept])), together.shape)

    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(100)
        weights = self.options.decay ** _ages(histories)
        return _from_matrix(_as_matrix(histories, weights, self.likeness.shape[0]) @ self.likeness)


def _ages(histories: Sequences) -> np.ndarray:
    return histories.offsets[histories.owners + 1] - 1 - np.arange(len(histories.items))


def _own_items(histories: Sequences, n_items: int) -> tuple[np.ndarray, ...]:
    """How many different ones each history has; and those, with their counts and the steps since their latest."""
    cells = (histories.owners.astype(np.int64) * n_items + histories.items)[::-1]
    cells, latest, counts = np.unique(cells, return_index=True, return_counts=True)
    lengths = np.bincount(cells // n_items, minlength=len(histories))
    return lengths, cells % n_items, counts, _ages(histories)[::-1][latest]


def _as_matrix(histories: Sequences, values: np.ndarray, n_items: int) -> sp.csr_array:
    return sp.csr_array((values, (histories.owners, histories.items)), (len(histories), n_items))


def _from_matrix(scores: sp.csr_array) -> Scored:
    return Scored.of(np.diff(scores.indptr), scores.indices, scores.data)


BASELINES: dict[str, type[Baseline]] = {
    "bestsellers": Bestsellers,
    "embknn": EmbKNN,
    "itemknn": ItemKNN,
    "markov": Markov,
    "popular": Popular,
    "repeat": Repeat,
    "together": Together,
    "viewed": Viewed,
}
