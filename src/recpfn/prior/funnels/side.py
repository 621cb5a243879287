"""What a synthetic shop knows beside its log: the catalogue's columns, the words of titles, and segments of users."""

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.prior.sequences.catalogue import FAMILY, GROUP, LINE, MAKER, TOPIC, SyntheticCatalogue
from recpfn.prior.world import log_uniform

NAMED_GROUPINGS = (TOPIC, GROUP, FAMILY, MAKER, LINE)  # those that a column or a title may name
MISSING = -1
CODES_A_COLUMN = 100  # of users' segments


def sample_columns(catalogue: SyntheticCatalogue, rng: np.random.Generator) -> list[Sequences]:
    """Sample a catalogue's columns: classes that are partly true, genres, bands of a price, and noise.

    Some catalogues have them all as tags in one column.
    """
    n_items, width = catalogue.traits.shape
    columns: list[list[np.ndarray]] = []  # each has one or more labels for every item
    for grouping in NAMED_GROUPINGS:
        if rng.random() < (0.3 if grouping == FAMILY else 0.6):
            labels = catalogue.segment[grouping]
            is_wrong = rng.random(n_items) < log_uniform(rng, 0.01, 0.5)
            labels = np.where(is_wrong, rng.permutation(labels), labels)
            is_missing = rng.random(n_items) < log_uniform(rng, 0.01, 0.4)
            columns.append([np.where(is_missing, MISSING, labels)])
    if rng.random() < 0.4:
        leanings = catalogue.traits @ rng.standard_normal((width, rng.integers(5, 40)))
        has_genre = leanings + rng.normal(0, 0.4, leanings.shape) > 1
        columns.append(list(np.where(has_genre, 0, MISSING).T))
    if rng.random() < 0.4:
        prices = catalogue.traits[:, 1] + rng.normal(0, log_uniform(rng, 0.05, 0.5), n_items)
        price_ranks = np.argsort(np.argsort(prices))
        columns.append([price_ranks * n_bands // n_items for n_bands in (4, 12, 36)])
    n_labels = int(log_uniform(rng, 2, 200))
    columns.append([rng.integers(0, n_labels, size=(n_items,))])
    if rng.random() < 0.4:
        columns = [[labels for column in columns for labels in column]]
    return [_as_values(column) for column in columns]


def _as_values(column: list[np.ndarray]) -> Sequences:
    """Return each item's values in a column, numbered from 0."""
    labels = np.stack(column, 1)
    distinct = labels + np.arange(len(column)) * (labels.max() + 1)
    return _renumber(distinct, labels != MISSING)


def sample_words(catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Sequences:
    """Sample the words of titles. Some name the item's classes, though others may use them too; the rest are noise."""
    n_items = len(catalogue.traits)
    n_words = int(n_items * log_uniform(rng, 0.5, 3))
    clarity = rng.beta(2, 2)

    def draw_words(skew: float) -> np.ndarray:
        return (n_words * rng.random(n_items) ** skew).astype(int)

    places = []  # each is a word of every title, or MISSING
    for grouping in NAMED_GROUPINGS:
        segments = catalogue.segment[grouping]
        for _ in range(rng.integers(0, 3)):
            draws = rng.random(n_items)
            probabilities = clarity * rng.uniform(0.3, 1.3) * rng.uniform(0.3, 1.7, n_items)[segments]
            places.append(np.where(draws < probabilities, draw_words(1.5)[segments], MISSING))
    for _ in range(rng.integers(2, 9)):
        places.append(np.where(rng.random(n_items) < 0.7, draw_words(4), MISSING))

    words = np.sort(np.stack(places, 1), 1)
    is_kept = (words != MISSING) & (np.diff(words, axis=1, prepend=MISSING) != 0)
    is_kept &= np.bincount(words[is_kept], minlength=n_words)[words] > 1  # a word of one title links nothing
    return _renumber(words, is_kept)


def _renumber(values: np.ndarray, is_kept: np.ndarray) -> Sequences:
    """Return the kept values of each row, numbered from 0."""
    numbers = np.unique(values[is_kept], return_inverse=True)[1]
    return Sequences(offsets_of(is_kept.sum(1)), numbers.astype(np.int32))


def sample_segments(log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> np.ndarray:
    """Sample columns of the users. For some users, each column follows a class of one of their items."""
    n_users = len(log)
    columns = []
    for column in range(rng.integers(1, 4)):
        typical_items = log.items[log.offsets[:-1] + (rng.random(n_users) * log.lengths).astype(int)]
        n_values = int(log_uniform(rng, 2, 40))
        classes = catalogue.segment[rng.choice([TOPIC, GROUP, MAKER]), typical_items]
        values = rng.integers(n_values, size=len(catalogue.traits))[classes]
        is_telling = rng.random(n_users) < rng.uniform(0.2, 1)
        values = np.where(is_telling, values, rng.permutation(values))
        is_known = rng.random(n_users) > log_uniform(rng, 0.01, 0.5)
        columns.append(np.where(is_known, 1 + CODES_A_COLUMN * column + values, 0))
    return np.stack(columns, 1).astype(np.int64)
