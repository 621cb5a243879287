"""What stood near each recent item in other histories."""

import numpy as np

from recpfn._native.kernels import lesser, u8
from recpfn._native.simd import load, load_five_thrice, multiply_add, store
from recpfn._native.structs import Struct
from recpfn.retrieval.query import RECENT, row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.pairs import CHANNELS, LIFT, PAIRS, ROW, partners_of
from recpfn.tables.popularity import POPULARITY

LOOK_BACK = 30  # history items whose partners are tallied. The older the item, the fewer of them


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    history, tallies, scales = query.history, out.tallies, out.room
    for age in range(lesser(len(history), LOOK_BACK)):
        item = history[-1 - age]
        share = 30 / (tables.popularity.items[item].count + 2)
        for column in range(3 * CHANNELS):  # the lift is a ratio already
            scales[column] = query.weights[age, RECENT + column // CHANNELS] * (
                share if column % CHANNELS < LIFT else 1
            )
        scales[3 * CHANNELS] = 1
        (others, counts), factors = partners_of(tables.pairs, item), load(scales, 0)
        for pair in range(lesser(ROW if age < 3 else 100 if age < 8 else 40, len(others))):
            tally = tallies[row_of(query, others[pair])]
            store(tally.shares, 0, multiply_add(load_five_thrice(counts[pair]), factors, load(tally.shares, 0)))
            if age < 2:
                for channel in range(CHANNELS):
                    tally.direct[u8(age * CHANNELS + channel)] = counts[pair, channel]


PARTNERS = Retriever(
    "partners",
    retrieve,
    {
        # Shares of the items' events, in the recent, session and whole views; then how many items have it as a partner.
        "shares": [*np.outer([0.6, 0.3, 0.1], [1, 0.6, 0.4, 0, 0]).flat, 0],
        "direct": [0] * 2 * CHANNELS,  # the plain counts with the last two items
    },
    [POPULARITY, PAIRS],
)
