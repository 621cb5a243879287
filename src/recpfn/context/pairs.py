"""For each item, the items that most often stand near it in someone's history, with counts."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba import njit

from recpfn.context.timeline import Timeline, closeness
from recpfn.sequences import offsets_of
from recpfn.threads import in_parallel

REACH = 10  # steps either way
ROW = 256  # partners kept for an item
# How the partner stood: next, later, earlier (each 1/√distance), in the same sitting; and how far above chance.
NEXT, LATER, EARLIER, TOGETHER, LIFT = range(5)
CHANNELS = 5


class Pairs(NamedTuple):
    """Item i's partners are others[offsets[i]:offsets[i + 1]], strongest first."""

    offsets: np.ndarray
    others: np.ndarray
    counts: np.ndarray  # (pairs, CHANNELS)


def count_pairs(timeline: Timeline, popularity: np.ndarray) -> Pairs:
    room = offsets_of(np.minimum(np.diff(timeline.item_offsets) * 2 * REACH, ROW))
    others, counts = np.full(room[-1], -1, np.int32), np.empty((room[-1], CHANNELS), np.float32)
    shares = popularity / max(popularity.sum(), 1)
    in_parallel(lambda first, step: _count(timeline, shares, room, others, counts, first, step), len(popularity), 256)
    used = others >= 0
    return Pairs(offsets_of(used)[room], others[used], counts[used])


def as_matrix(pairs: Pairs, values: np.ndarray) -> sp.csr_array:
    n_items = len(pairs.offsets) - 1
    return sp.csr_array((values, pairs.others.copy(), pairs.offsets.copy()), shape=(n_items, n_items))


@njit(cache=True, nogil=True)
def _count(
    timeline: Timeline,
    shares: np.ndarray,
    room: np.ndarray,
    others: np.ndarray,
    counts: np.ndarray,
    first: int,
    step: int,
) -> None:
    items, owners, times, weights = timeline.items, timeline.owners, timeline.times, timeline.weights
    totals, met_by = np.zeros((len(shares), CHANNELS), np.float32), np.full(len(shares), -1, np.int32)
    met, strength = np.empty(len(shares), np.int32), np.empty(len(shares), np.float32)
    fading = 1 / np.sqrt(np.maximum(np.arange(REACH + 1), 1))
    for item in range(first, len(shares), step):
        size = 0
        for here in timeline.positions[timeline.item_offsets[item] : timeline.item_offsets[item + 1]]:
            for there in range(max(here - REACH, 0), min(here + REACH + 1, len(items))):
                if there == here or owners[there] != owners[here]:
                    continue
                other, weight = items[there], weights[there]
                if met_by[other] != item:
                    met_by[other], met[size] = item, other
                    size += 1
                    for channel in range(CHANNELS):
                        totals[other, channel] = 0
                channel = NEXT if there == here + 1 else LATER if there > here else EARLIER
                totals[other, channel] += weight * fading[abs(there - here)]
                totals[other, TOGETHER] += weight * closeness(times[there] - times[here])
        row_total = 0.0
        for n in range(size):
            other = met[n]
            strength[n] = 2 * totals[other, NEXT] + totals[other, LATER] + 0.6 * totals[other, EARLIER]
            row_total += strength[n]
        for place, n in enumerate(np.argsort(-strength[:size], kind="mergesort")[:ROW]):
            other = met[n]
            totals[other, LIFT] = np.log1p(strength[n] / (row_total * shares[other] + 0.5))
            others[room[item] + place] = other
            for channel in range(CHANNELS):
                counts[room[item] + place, channel] = totals[other, channel]
