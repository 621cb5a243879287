"""What a synthetic shop knows beside its log: opinions, the catalogue's columns, and segments of users."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.dataset.visits import latest_start
from recpfn.prior.wide.catalogue import FAMILY, GROUP, LINE, MAKER, TOPIC, SyntheticCatalogue
from recpfn.prior.world import log_uniform


def with_dislikes(log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Sequences:
    """An opinion comes of the item's quality and of a taste that choosing shows only in part. Some act on it."""
    owners, traits, n_items = log.owners, catalogue.traits, len(catalogue.traits)
    tastes = rng.standard_normal((len(log), traits.shape[1])) + traits[log.items[log.offsets[:-1]]] * rng.uniform(0, 3)
    quality = rng.standard_normal(n_items) + rng.uniform(0, 0.6) * np.log1p(log.popularity(n_items))
    opinions = np.einsum("nd,nd->n", tastes[owners], traits[log.items]) * log_uniform(rng, 0.3, 2)
    opinions += quality[log.items] * log_uniform(rng, 0.3, 1.5) + rng.normal(0, 0.6, len(log))[owners]
    opinions += rng.normal(0, log_uniform(rng, 0.3, 1.5), len(owners))
    disliked = opinions < np.quantile(opinions, log_uniform(rng, 0.03, 0.55))
    kinds = owners.astype(np.int64) * n_items + catalogue.segment[rng.choice([FAMILY, GROUP, MAKER, LINE]), log.items]
    order, put_off = np.argsort(kinds, kind="stable"), np.zeros(len(owners), bool)
    earlier = disliked[order].cumsum() - disliked[order]
    put_off[order] = earlier > earlier[latest_start(np.diff(kinds[order], prepend=-1) != 0)]
    return replace(log, disliked=disliked).keep(~put_off | (rng.random(len(owners)) > rng.uniform(0, 0.9)))


def sample_columns(catalogue: SyntheticCatalogue, rng: np.random.Generator) -> list[Sequences]:
    """Classes that are true, or true in part, alone or as tags in one column; bands of a price; and noise."""
    n_items, classes = len(catalogue.traits), []
    for grouping in (TOPIC, GROUP, FAMILY, MAKER, LINE):
        if rng.random() < (0.3 if grouping == FAMILY else 0.6):
            labels = catalogue.segment[grouping]
            labels = np.where(rng.random(n_items) < log_uniform(rng, 0.01, 0.5), rng.permutation(labels), labels)
            classes.append([np.where(rng.random(n_items) < log_uniform(rng, 0.01, 0.4), -1, labels)])
    if rng.random() < 0.4:  # genres
        axes = catalogue.traits @ rng.standard_normal((catalogue.traits.shape[1], rng.integers(5, 40)))
        classes.append(list(np.where(axes + rng.normal(0, 0.4, axes.shape) > 1, 0, -1).T))
    if rng.random() < 0.4:
        places = np.argsort(np.argsort(catalogue.traits[:, 1] + rng.normal(0, log_uniform(rng, 0.05, 0.5), n_items)))
        classes.append([places * bands // n_items for bands in (4, 12, 36)])
    classes.append([rng.integers(0, int(log_uniform(rng, 2, 200)), n_items)])
    return [_column(labels) for labels in ([[x for own in classes for x in own]] if rng.random() < 0.4 else classes)]


def sample_words(catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Sequences:
    """A title names some of its item's classes, by words that others may use too, among words that mean nothing."""
    n_items, words = len(catalogue.traits), []
    vocabulary, clarity = int(n_items * log_uniform(rng, 0.5, 3)), rng.beta(2, 2)

    def drawn(count: int, skew: float) -> np.ndarray:
        return (vocabulary * rng.random(count) ** skew).astype(int)

    for grouping in (TOPIC, GROUP, FAMILY, MAKER, LINE):
        for _ in range(rng.integers(0, 3)):
            named = (
                rng.random(n_items)
                < clarity * rng.uniform(0.3, 1.3) * rng.uniform(0.3, 1.7, n_items)[catalogue.segment[grouping]]
            )
            words.append(np.where(named, drawn(n_items, 1.5)[catalogue.segment[grouping]], -1))
    words += [np.where(rng.random(n_items) < 0.7, drawn(n_items, 4), -1) for _ in range(rng.integers(2, 9))]
    stacked = np.sort(np.stack(words, 1), 1)
    kept = (stacked >= 0) & (np.diff(stacked, axis=1, prepend=-1) != 0)
    kept &= np.bincount(stacked[kept], minlength=vocabulary)[stacked] > 1
    return Sequences(offsets_of(kept.sum(1)), np.unique(stacked[kept], return_inverse=True)[1].astype(np.int32))


def _column(labels: list[np.ndarray]) -> Sequences:
    stacked = np.stack(labels, 1)
    values = (stacked + np.arange(len(labels)) * (stacked.max() + 1))[stacked >= 0]
    return Sequences(offsets_of((stacked >= 0).sum(1)), np.unique(values, return_inverse=True)[1].astype(np.int32))


def sample_segments(log: Sequences, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> np.ndarray:
    """Each column follows a class of one of the user's items, for some of the users."""
    columns = []
    for column in range(rng.integers(1, 4)):
        typical = log.items[log.offsets[:-1] + (rng.random(len(log)) * log.lengths).astype(int)]
        size, classes = int(log_uniform(rng, 2, 40)), catalogue.segment[rng.choice([TOPIC, GROUP, MAKER]), typical]
        values = rng.integers(size, size=len(catalogue.traits))[classes]
        values = np.where(rng.random(len(log)) < rng.uniform(0.2, 1), values, rng.permutation(values))
        columns.append((1 + 100 * column + values) * (rng.random(len(log)) > log_uniform(rng, 0.01, 0.5)))
    return np.stack(columns, 1).astype(np.int64)
