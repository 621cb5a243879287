"""A synthetic catalogue: how its items are related, how popular they are, and when."""

from typing import NamedTuple

import numpy as np

from recpfn.dataset.sequences import offsets_of
from recpfn.prior.world import log_uniform
from recpfn.signals.vectors.neighbours import nearest
from recpfn.text.vectors import unit

# The ways in which items are grouped into segments. A topic holds groups, and a group holds families of substitutes.
# A maker has product lines. An era holds the items that were launched at about one time.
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


class _Segments(NamedTuple):
    """The first four fields of a catalogue."""

    segment: np.ndarray
    members: np.ndarray
    bounds: np.ndarray
    mass: np.ndarray

    def draw_related(self, groupings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each item and each of its `groupings`, draw an item of the same segment by popularity."""
        segments = self.segment[groupings, np.arange(len(groupings))[:, None]]
        low = self.mass[groupings, self.bounds[groupings, segments]]
        high = self.mass[groupings, self.bounds[groupings, segments + 1]]
        points = rng.uniform(low, high)
        found = np.empty(groupings.shape, np.int64)
        for grouping in range(GROUPINGS):
            is_here = groupings == grouping
            found[is_here] = self.members[grouping, np.searchsorted(self.mass[grouping, 1:-1], points[is_here])]
        return found


def sample_catalogue(
    n_items: int, rng: np.random.Generator, news_eras: float | None = None, kind_size: float | None = None
) -> SyntheticCatalogue:
    """Sample a catalogue.

    With `news_eras`, all items arrive during the log in so many waves, a few are hits, and links stay in a wave.
    `kind_size` is the mean size of a family.
    """
    segment = _sample_segments(n_items, kind_size, rng)

    arrival = _segment_noise(segment[FAMILY], rng) * rng.random()
    arrival = arrival + _segment_noise(segment[LINE], rng) * rng.random() + rng.normal(0, 0.4, n_items)
    if news_eras:
        arrival = rng.random(n_items)
    arrival_rank = np.argsort(np.argsort(arrival)) / n_items
    segment[ERA] = arrival_rank * min(news_eras or log_uniform(rng, 8, 200), n_items)
    new_share = 0.95 if news_eras else _sample_new_share(rng)
    birth = np.maximum(1 - (1 - arrival_rank) / new_share, -1) * (1 if news_eras else 0.95)

    popularity = _sample_popularity(segment, bool(news_eras), rng)
    members = np.argsort(segment, 1, kind="stable")
    bounds = np.stack([offsets_of(np.bincount(row, minlength=n_items)) for row in segment])
    mass = np.pad(np.cumsum(popularity[members], 1), ((0, 0), (1, 0)))
    segments = _Segments(segment, members, bounds, mass)

    edge_shares = rng.dirichlet([0.15, 0.6, 1, 0.1, 0.3, 0.3, 15 if news_eras else 0.15])  # by grouping
    degree = int(log_uniform(rng, 1, 40))
    edges = segments.draw_related(rng.choice(GROUPINGS, (n_items, degree), p=edge_shares), rng)
    complement = _sample_complements(segments, rng)
    series = members[rng.choice([FAMILY, FAMILY, LINE, ERA])]
    sequel = np.empty(n_items, np.int64)
    sequel[series] = np.roll(series, -1)
    traits = _sample_traits(segment, popularity, rng)
    return SyntheticCatalogue(
        segment=segment,
        members=members,
        bounds=bounds,
        mass=mass,
        complement=complement,
        edges=edges,
        sequel=sequel,
        traits=traits,
        similar=nearest(traits, traits * (popularity[:, None] ** 0.02).astype(np.float32), min(64, n_items // 8)),
        stickiness=np.exp(
            rng.normal(0, rng.uniform(0, 1.5), n_items) + _segment_noise(segment[GROUP], rng) * rng.uniform(0, 1)
        ),
        birth=birth,
        lifetime=log_uniform(rng, 0.02, 1.5) * np.exp(rng.normal(0, 0.7, n_items)),
        residue=log_uniform(rng, 0.01, 1) if new_share > 0.01 else 1.0,
        shelf=arrival * rng.random() + rng.normal(0, 0.5, n_items),
    )


def _sample_segments(n_items: int, kind_size: float | None, rng: np.random.Generator) -> np.ndarray:
    """Return each item's segment in each grouping. The eras are left at zero."""
    segment = np.zeros((GROUPINGS, n_items), np.int64)
    segment[FAMILY] = _split(n_items, kind_size or log_uniform(rng, 1.5, 10), rng)
    segment[GROUP] = _split(n_items, log_uniform(rng, 15, 120), rng)[segment[FAMILY]]
    segment[TOPIC] = _split(n_items, n_items / log_uniform(rng, 2, 30), rng)[segment[GROUP]]
    segment[LINE] = _split(n_items, log_uniform(rng, 3, 30), rng)
    lines_have_one_topic = rng.random() < 0.7
    if lines_have_one_topic:
        n_topics = segment[TOPIC].max() + 1
        segment[LINE] = np.unique(segment[LINE] // n_topics * n_topics + segment[TOPIC], return_inverse=True)[1]
    segment[MAKER] = _split(n_items, log_uniform(rng, 30, 300), rng)[segment[LINE]]
    if lines_have_one_topic and rng.random() < 0.7:  # and so have makers, of whom each topic has three
        segment[MAKER] = (segment[TOPIC] * 3 + segment[MAKER] % 3) % n_items
    return segment


def _sample_new_share(rng: np.random.Generator) -> float:
    """Return the share of the items that are launched while the log runs."""
    return rng.uniform(0.1, 1) if rng.random() < 0.7 else 1e-6


def _sample_popularity(segment: np.ndarray, is_news: bool, rng: np.random.Generator) -> np.ndarray:
    n_items = segment.shape[1]
    tail = rng.standard_normal(n_items) if rng.random() < 0.6 else np.minimum(rng.standard_exponential(n_items), 6)
    if is_news:
        tail = tail * 1.6
    of_item = tail * log_uniform(rng, 0.4, 1.5)
    of_segments = (_segment_noise(segment[FAMILY], rng) + _segment_noise(segment[GROUP], rng)) * rng.uniform(0, 0.5)
    return np.exp(of_item + of_segments)


def _sample_complements(segments: _Segments, rng: np.random.Generator) -> np.ndarray:
    """Pair each segment with that of its first member's partner, who is mostly of the same topic."""
    n_items = segments.segment.shape[1]
    first_members = np.take_along_axis(segments.members, np.minimum(segments.bounds[:, :-1], n_items - 1), 1)
    partner = segments.draw_related(rng.choice([EVERYTHING, TOPIC], (n_items, 1), p=[0.2, 0.8]), rng)[:, 0]
    return np.take_along_axis(segments.segment, partner[first_members], 1)


def _sample_traits(segment: np.ndarray, popularity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    width = int(log_uniform(rng, 4, 24))
    traits = rng.standard_normal((len(popularity), width), np.float32) * log_uniform(rng, 0.2, 1)
    for grouping, most in ((TOPIC, 2.5), (GROUP, 1.5), (FAMILY, 1), (MAKER, 1), (LINE, 1)):
        traits += _segment_noise(segment[grouping], rng, width) * log_uniform(rng, most / 5, most)
    traits[:, 0] += np.log(popularity / popularity.mean()) * rng.uniform(0, 1)  # some users like hits, others rarities
    return unit(traits)


def _segment_noise(segments: np.ndarray, rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return normal noise for each item, which the items of one segment have in common."""
    return rng.standard_normal((len(segments), *shape), np.float32)[segments]


def _split(count: int, mean_size: float, rng: np.random.Generator) -> np.ndarray:
    """Return `count` labels, in classes of uneven size."""
    shares = rng.gamma(2, size=max(1, int(count / mean_size)))
    return rng.choice(len(shares), count, p=shares / shares.sum())
