"""A synthetic catalogue: how its items are related, how popular they are, and when."""

from typing import NamedTuple

import numpy as np

from recpfn.dataset.sequences import offsets_of
from recpfn.prior.world import log_uniform
from recpfn.tables.neighbours import nearest
from recpfn.text.vectors import unit

# The ways in which items are grouped. The first three nest; so do the next two (think of brands).
EVERYTHING, TOPIC, GROUP, FAMILY, MAKER, LINE, ERA = range(7)
GROUPINGS = 7


class SyntheticCatalogue(NamedTuple):
    segment: np.ndarray  # (groupings, items): the segment that each item lies in
    members: np.ndarray  # (groupings, items): the items, segment by segment
    bounds: np.ndarray  # (groupings, items + 1): where each segment starts among the members
    mass: np.ndarray  # (groupings, items + 1): the members' cumulative popularity
    complement: np.ndarray  # (groupings, items): the segment that goes with each segment
    edges: np.ndarray  # (items, degree): successors on a graph
    sequel: np.ndarray  # (items,): the next of a series
    traits: np.ndarray  # (items, width): what tastes respond to
    similar: np.ndarray  # (items, at most 64): those with the nearest traits, nearest first
    stickiness: np.ndarray  # (items,): how readily an item is chosen again
    birth: np.ndarray  # (items,): on a clock that runs from 0 to 1
    lifetime: np.ndarray  # (items,): of the interest that follows its birth
    residue: float  # the share of that interest which stays for good
    shelf: np.ndarray  # (items,): a fixed order in which tills and exports may list a basket


def sample_catalogue(
    n_items: int, rng: np.random.Generator, news_eras: float | None = None, kind_size: float | None = None
) -> SyntheticCatalogue:
    """With `news_eras`, all items arrive during the log in so many waves, a few are hits, and links stay in a wave."""
    segment = np.zeros((GROUPINGS, n_items), np.int64)
    segment[FAMILY] = _split(n_items, kind_size or log_uniform(rng, 1.5, 10), rng)
    segment[GROUP] = _split(n_items, log_uniform(rng, 15, 120), rng)[segment[FAMILY]]
    segment[TOPIC] = _split(n_items, n_items / log_uniform(rng, 2, 30), rng)[segment[GROUP]]
    segment[LINE] = _split(n_items, log_uniform(rng, 3, 30), rng)
    nested = rng.random() < 0.7
    if nested:  # lines stay inside one topic
        topics = segment[TOPIC].max() + 1
        segment[LINE] = np.unique(segment[LINE] // topics * topics + segment[TOPIC], return_inverse=True)[1]
    segment[MAKER] = _split(n_items, log_uniform(rng, 30, 300), rng)[segment[LINE]]
    if nested and rng.random() < 0.7:  # and so do makers
        segment[MAKER] = (segment[TOPIC] * 3 + segment[MAKER] % 3) % n_items

    def shared(grouping: int, *shape: int) -> np.ndarray:
        return rng.standard_normal((n_items, *shape), np.float32)[segment[grouping]]

    arrival = shared(FAMILY) * rng.random() + shared(LINE) * rng.random() + rng.normal(0, 0.4, n_items)
    arrival = rng.random(n_items) if news_eras else arrival
    order = np.argsort(np.argsort(arrival)) / n_items
    segment[ERA] = order * min(news_eras or log_uniform(rng, 8, 200), n_items)
    new_share = 0.95 if news_eras else rng.uniform(0.1, 1) if rng.random() < 0.7 else 1e-6
    birth = np.maximum(1 - (1 - order) / new_share, -1) * (1 if news_eras else 0.95)

    tail = rng.standard_normal(n_items) if rng.random() < 0.6 else rng.standard_exponential(n_items).clip(max=6)
    tail = tail * 1.6 if news_eras else tail
    appeal = np.exp(tail * log_uniform(rng, 0.4, 1.5) + (shared(FAMILY) + shared(GROUP)) * rng.uniform(0, 0.5))
    members = np.argsort(segment, 1, kind="stable")
    bounds = np.stack([offsets_of(np.bincount(row, minlength=n_items)) for row in segment])
    mass = np.pad(np.cumsum(appeal[members], 1), ((0, 0), (1, 0)))

    def related(groupings: np.ndarray) -> np.ndarray:
        """For each item and each of its `groupings`, an item of the same segment, drawn by popularity."""
        own = segment[groupings, np.arange(n_items)[:, None]]
        low, high = (mass[groupings, bounds[groupings, own + side]] for side in (0, 1))
        drawn, found = rng.uniform(low, high), np.empty(groupings.shape, np.int64)
        for grouping in range(GROUPINGS):
            here = groupings == grouping
            found[here] = members[grouping, np.searchsorted(mass[grouping, 1:-1], drawn[here])]
        return found

    reach = rng.dirichlet([0.15, 0.6, 1, 0.1, 0.3, 0.3, 15 if news_eras else 0.15])
    edges = related(rng.choice(GROUPINGS, (n_items, int(log_uniform(rng, 1, 40))), p=reach))
    first_members = np.take_along_axis(members, np.minimum(bounds[:, :-1], n_items - 1), 1)
    partner = related(rng.choice([EVERYTHING, TOPIC], (n_items, 1), p=[0.2, 0.8]))[:, 0]
    complement = np.take_along_axis(segment, partner[first_members], 1)
    series = members[rng.choice([FAMILY, FAMILY, LINE, ERA])]
    sequel = np.empty(n_items, np.int64)
    sequel[series] = np.roll(series, -1)

    width = int(log_uniform(rng, 4, 24))
    traits = rng.standard_normal((n_items, width), np.float32) * log_uniform(rng, 0.2, 1)
    for grouping, most in ((TOPIC, 2.5), (GROUP, 1.5), (FAMILY, 1), (MAKER, 1), (LINE, 1)):
        traits += shared(grouping, width) * log_uniform(rng, most / 5, most)
    traits[:, 0] += np.log(appeal / appeal.mean()) * rng.uniform(0, 1)  # some users like hits, others rarities
    traits = unit(traits)
    similar = nearest(traits, traits * (appeal[:, None] ** 0.02).astype(np.float32), min(64, n_items // 8))
    return SyntheticCatalogue(
        segment, members, bounds, mass, complement, edges, sequel, traits, similar,
        stickiness=np.exp(rng.normal(0, rng.uniform(0, 1.5), n_items) + shared(GROUP) * rng.uniform(0, 1)),
        birth=birth,
        lifetime=log_uniform(rng, 0.02, 1.5) * np.exp(rng.normal(0, 0.7, n_items)),
        residue=log_uniform(rng, 0.01, 1) if new_share > 0.01 else 1.0,
        shelf=arrival * rng.random() + rng.normal(0, 0.5, n_items),
    )  # fmt: skip


def _split(count: int, mean_size: float, rng: np.random.Generator) -> np.ndarray:
    """Labels below `count`, in classes of uneven size."""
    shares = rng.gamma(2, size=max(1, int(count / mean_size)))
    return rng.choice(len(shares), count, p=shares / shares.sum())
