"""The baselines: simple rules behind the same interface as the networks."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from pydantic import Field, NonNegativeFloat, PositiveInt

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import Source
from recpfn.dataset.visits import has_calendar, latest_start, starts_history, starts_order
from recpfn.errors import DataError
from recpfn.io.time_units import DAY, WEEK
from recpfn.scorer import Arrays, Learned, Scorer
from recpfn.settings import Settings
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.demand.popularity import robust_counts
from recpfn.signals.vectors.dense import retrieve
from recpfn.text.vectors import unit

LARGEST_BASKET = 200  # items. A larger one counts as several
TOGETHER_ITEMS = 3  # of a history, the latest, that `together` reads
KNN_ITEMS = 100  # and that `itemknn` reads
BACKWARD_WEIGHT = 0.5  # in `itemknn`, of an item that came before another, beside one that followed it


class Baseline(Scorer):
    Options: type[Settings] = Settings

    def __init__(self, options: Settings) -> None:
        self.options = options

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        self.n_items = source.n_items
        self.index(source)

    def index(self, source: Source) -> None:
        """Work out what `score` needs from the log."""


class Popular(Baseline):
    """The best-sellers."""

    links_items = False

    def index(self, source: Source) -> None:
        self.popularity = robust_counts(source.log, source.n_items, source.partitioning)

    def score(self, queries: Queries) -> Scored:
        return best_by(self.popularity, queries)


class Bestsellers(Popular):
    """The best-sellers of the log's last week, and after them those of all time."""

    def index(self, source: Source) -> None:
        log = source.log
        overall = robust_counts(log, source.n_items)
        if log.times is not None and has_calendar(log):
            log = log.keep(log.times >= log.times.max() - WEEK)
        self.popularity = robust_counts(log, source.n_items) + overall / (2 * overall.max() + 1e-9)

    def demand(self, target: tuple[int, ...]) -> np.ndarray:
        return self.popularity


class Viewed(Baseline):
    """The history's own items, the latest first."""

    offers_only_seen = True

    def score(self, queries: Queries) -> Scored:
        seen = _seen_items(queries.histories, self.n_items)
        return Scored.of(seen.lengths, seen.items, 1 / (1 + seen.ages))


class Repeat(Baseline):
    """The history's own items: the most frequent first, and among equals the latest."""

    offers_only_seen = True

    def score(self, queries: Queries) -> Scored:
        seen = _seen_items(queries.histories, self.n_items)
        return Scored.of(seen.lengths, seen.items, seen.counts + 1 / (2 + seen.ages))


class Together(Baseline):
    """Bought together with the history's last three items, by cosine over orders, or else over each user's days."""

    def index(self, source: Source) -> None:
        log = source.log
        starts_basket = starts_history(log)
        if log.orders is not None:
            starts_basket = starts_order(log)
        elif log.times is not None and has_calendar(log):
            starts_basket[1:] |= np.diff(log.times // DAY) != 0
        starts_basket |= (np.arange(len(log.items)) - latest_start(starts_basket)) % LARGEST_BASKET == 0
        cells = np.cumsum(starts_basket) - 1, log.items
        shape = starts_basket.sum(), source.n_items
        self.baskets = sp.csr_array((np.ones(len(log.items), bool), cells), shape).astype(np.float32)
        self.by_item = self.baskets.T.tocsr()
        self.scales = 1 / np.sqrt(np.maximum(self.baskets.sum(0), 1))

    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(TOGETHER_ITEMS)
        chosen = _as_matrix(histories, self.scales[histories.items], self.n_items)
        found = _from_matrix(chosen @ self.by_item @ self.baskets)
        return found._replace(scores=found.scores * self.scales[found.items])


class Markov(Baseline):
    """How often each item directly followed the history's last."""

    def index(self, source: Source) -> None:
        log = source.log
        later = np.flatnonzero(~starts_history(log))
        weights = np.ones(len(later)) if log.weights is None else log.weights[later]
        self.counts = sp.csr_array((weights, (log.items[later - 1], log.items[later])), (self.n_items, self.n_items))

    def score(self, queries: Queries) -> Scored:
        return _from_matrix(self.counts[queries.histories.tails(1).items])


class EmbKNNOptions(Settings):
    query: Literal["last", "mean"] = "last"


class EmbKNN(Baseline):
    """The items whose vectors lie nearest to the last item's, or to the mean of the history's."""

    uses_vectors = True
    links_items = False
    Options = EmbKNNOptions
    options: EmbKNNOptions

    def index(self, source: Source) -> None:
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

    def index(self, source: Source) -> None:
        log = source.log
        owners = log.owners
        followed = sp.csr_array((self.n_items, self.n_items), dtype=np.float32)
        for distance in range(1, self.options.reach + 1):
            earlier = np.flatnonzero(owners[distance:] == owners[:-distance])
            weights = np.full(len(earlier), distance**-0.5, np.float32)
            followed += sp.csr_array((weights, (log.items[earlier], log.items[earlier + distance])), followed.shape)
        counts = (followed + BACKWARD_WEIGHT * followed.T).tocoo()
        rows, columns = counts.coords
        roots = np.sqrt(log.popularity(self.n_items))
        cosines = counts.data / (roots[rows] * roots[columns] + self.options.shrink)
        order = np.lexsort((-cosines, rows))
        place_in_row = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        kept = order[place_in_row < self.options.neighbours]
        self.similarities = sp.csr_array((cosines[kept], (rows[kept], columns[kept])), followed.shape)

    def score(self, queries: Queries) -> Scored:
        histories = queries.histories.tails(KNN_ITEMS)
        weights = self.options.decay ** _ages(histories)
        return _from_matrix(_as_matrix(histories, weights, self.n_items) @ self.similarities)


def best_by(scores: np.ndarray, queries: Queries) -> Scored:
    """Give every query the same scores. Its eligible items must be in the order of those scores."""
    eligible = queries.eligible
    lengths = queries.depth + eligible.barred.lengths
    if eligible.only is None:
        pool = Sequences(np.array([0, len(eligible.best_sellers)]), eligible.best_sellers)
        found = pool.spans(np.zeros_like(lengths), np.minimum(lengths, len(pool.items)))
    else:
        starts = eligible.only.offsets[:-1]
        found = eligible.only.spans(starts, starts + np.minimum(lengths, eligible.only.lengths))
    return Scored.of(found.lengths, found.items, scores[found.items])


class _SeenItems(NamedTuple):
    lengths: np.ndarray  # the number of each history's distinct items
    items: np.ndarray
    counts: np.ndarray
    ages: np.ndarray  # the steps since each one's latest event


def _ages(histories: Sequences) -> np.ndarray:
    return histories.last_positions[histories.owners] - np.arange(len(histories.items))


def _seen_items(histories: Sequences, n_items: int) -> _SeenItems:
    cells, latest, counts = np.unique(histories.cells(n_items)[::-1], return_index=True, return_counts=True)
    owners, items = np.divmod(cells, n_items)
    return _SeenItems(np.bincount(owners, minlength=len(histories)), items, counts, _ages(histories)[::-1][latest])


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
