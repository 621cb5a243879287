"""Retrieves what sells now, and what has lately followed the recent items. It serves questions at the log's end."""

import numpy as np

from recpfn._native.kernels import f32, lesser
from recpfn._native.structs import Struct
from recpfn.retrieval.query import RECENT, Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.lately import LATE_PAIRS, RISING, LatePairs, Rising, has_lately
from recpfn.tables.pairs import NEXT, flow_of, partners_of
from recpfn.tables.timeline import TIMELINE, Timeline

LOOK_BACK = 5
N_PARTNERS = 96


class LateTables(Struct):
    timeline: Timeline
    late_pairs: LatePairs
    rising: Rising


def retrieve(query: Query, tables: LateTables, out: Tallies) -> None:
    if query.tick < len(tables.timeline.items):  # these tables would show what came after the time of asking
        return
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = query.history[-1 - age]
        if item < len(tables.late_pairs.dropped):
            share = f32(30) / (tables.late_pairs.sales[item] + f32(2))
            others, counts = partners_of(tables.late_pairs, item)
            for pair in range(lesser(N_PARTNERS, len(others))):
                tally = out.tallies[row_of(query, others[pair])]
                tally.near += query.weights[age, RECENT] * share * flow_of(counts[pair])
                if age == 0:
                    tally.next += 3.0 * share * counts[pair, NEXT]
    for item in tables.rising.best:
        out.tallies[row_of(query, item)].demand = np.sqrt(tables.rising.shares[item])


LATELY = Retriever(
    "lately", retrieve, {"near": 0.5, "next": 0.1, "demand": 0.5}, [TIMELINE, LATE_PAIRS, RISING], has_lately
)
