"""Where the candidate usually stands in a history, and among events of one time."""

import numpy as np

from recpfn._native.kernels import f4, kernel, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.tables.habits import HABITS
from recpfn.tables.table import Table, Tables

ROUNDS = 4


def _build(tables: Tables) -> Struct:
    """Tills and exports often list a basket in one fixed order. This is each item's place in it, from -0.5 to 0.5."""
    log, shelf = tables.log, np.zeros(tables.n_items + 1)
    baskets = log.offsets  # without a clock, a sequence is one basket
    if log.times is not None:
        opens = np.r_[True, log.times[1:] != log.times[:-1], True][: len(log.items) + 1]
        opens[log.offsets] = True
        baskets = np.flatnonzero(opens)
    for _ in range(ROUNDS):
        sums, weights = np.zeros(len(shelf)), np.ones(len(shelf))
        _sum_places(Struct(offsets=baskets, items=log.items), shelf, sums, weights)
        shelf = sums / weights
    return Struct(places=shelf.astype(np.float32))


@kernel
def _sum_places(baskets: Struct, shelf: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> None:
    """Allowing for each item's company."""
    offsets, items = baskets.offsets, baskets.items
    for n in range(len(offsets) - 1):
        start, size, company = offsets[n], offsets[n + 1] - offsets[n], 0.0
        if size > 1:
            for place in range(size):
                company += shelf[items[start + place]]
            for place in range(size):
                sums[items[start + place]] += (place + 0.5 + company) / size - 0.5
                weights[items[start + place]] += 1


SHELF = Table("shelf", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    habits, last, depth = tables.habits.items, query.history[-1], quick_log(1 + len(query.history))
    last_shelf, summary = row_or_blank(tables.shelf.places, last), out.query[0]
    summary.last_shelf, summary.last_closing_rate = 3 * last_shelf, 3 * row_or_blank(habits, last).closing_rate
    for n, item in enumerate(query.candidates):
        row, own = out.candidates[n], row_or_blank(habits, item)
        row.closing_rate, row.depth_gap = f4(3) * own.closing_rate, abs(own.depth - depth) / f4(2)
        shift = f4(4) * (row_or_blank(tables.shelf.places, item) - last_shelf)
        row.shelf_step, row.shelf_gap = shift / (f4(0.5) + abs(shift)), abs(shift)


GROUP = FeatureGroup(
    "order",
    describe,
    # The depth gap is between its usual place in histories and this history's length.
    levels={"closing_rate": 1, "depth_gap": 1, "shelf_step": 1, "shelf_gap": 1},
    of_query=["last_shelf", "last_closing_rate"],
    tables=[HABITS, SHELF],
)
