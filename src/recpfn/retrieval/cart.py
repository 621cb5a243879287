"""Retrieves what is ordered together with the items of the open cart, or of the last order."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.visits import SESSION
from recpfn.retrieval.query import Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.orders import ALL_TIME, OF_LATE, ORDER_PAIRS, OrderPairs, has_orders

CART = 30  # of its lines are looked at


class Inputs(Struct):
    together: OrderPairs


@inline
def cart_size(query: Query) -> int:
    """Return the length of the history's last order or, if it ends outside one, of its last session."""
    orders = query.orders
    for size in range(1, len(orders)):
        is_after_pause = orders[-1] == 0 and query.times[-size] - query.times[-1 - size] > SESSION
        if orders[-1 - size] != orders[-1] or is_after_pause:
            return size
    return len(orders)


def retrieve(query: Query, tables: Inputs, out: Tallies) -> None:
    table = tables.together
    size = lesser(cart_size(query), CART)
    for age in range(size):
        item = lesser(query.history[-1 - age], len(table.totals) - 1)
        total = table.totals[item, ALL_TIME] + f32(1)
        late_total = table.totals[item, OF_LATE] + f32(0.5)
        for pair in range(table.offsets[item], table.offsets[item + 1]):
            other = table.others[pair]
            count = table.counts[pair, ALL_TIME]
            other_total = row_or_blank(table.totals, other)[ALL_TIME] + f32(1)
            cosine = f32(30) * count / np.sqrt(total * other_total)
            tally = out.tallies[row_of(query, other)]
            tally.share += f32(30) * count / total / size
            tally.late_share += f32(30) * table.counts[pair, OF_LATE] / late_total / size
            tally.cosine += cosine / size
            tally.best_cosine = greater(tally.best_cosine, cosine)
            tally.best_share = greater(tally.best_share, f32(30) * count / total)
            tally.lift += quick_log(f32(1) + count / (total * other_total / table.whole + f32(0.5))) / size
            tally.votes += f32(1) / size


CART_PARTNERS = Retriever(
    "cart",
    retrieve,
    {"share": 1, "late_share": 1, "cosine": 1, "best_cosine": 0.5, "best_share": 0, "lift": 0, "votes": 0},
    [ORDER_PAIRS],
    has_orders,
)
