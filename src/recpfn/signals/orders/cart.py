"""What is ordered together with the items of the open cart, or of the last order."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, row_or_blank, span
from recpfn._native.simd import add_row, clear, quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.visits import SESSION
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, is_latest, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.popularity import TALLY_SCALE
from recpfn.signals.ease.links import squash
from recpfn.signals.ease.solver import CORE, LINK_SCALE, Links, link_core
from recpfn.signals.orders.table import ALL_TIME, OF_LATE, ORDER_PAIRS, OrderPairs, has_orders, orders_of

CART = 30  # of its lines are looked at


class CartTables(Struct):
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


def retrieve(query: Query, tables: CartTables, out: Tallies) -> None:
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
            cosine = f32(TALLY_SCALE) * count / np.sqrt(total * other_total)
            tally = out.tallies[row_of(query, other)]
            tally.share += f32(TALLY_SCALE) * count / total / size
            tally.late_share += f32(TALLY_SCALE) * table.counts[pair, OF_LATE] / late_total / size
            tally.cosine += cosine / size
            tally.best_cosine = greater(tally.best_cosine, cosine)
            tally.best_share = greater(tally.best_share, f32(TALLY_SCALE) * count / total)
            tally.lift += quick_log(f32(1) + count / (total * other_total / table.whole + f32(0.5))) / size
            tally.votes += f32(1) / size


CART_PARTNERS = Retriever(
    "cart",
    retrieve,
    {"share": 1, "late_share": 1, "cosine": 1, "best_cosine": 0.5, "best_share": 0, "lift": 0, "votes": 0},
    [ORDER_PAIRS],
    has_orders,
)


class Inputs(Struct):
    order_links: Links
    together: OrderPairs
    cart_tallies: np.ndarray


def _build(tables: Tables) -> Links:
    return link_core(orders_of(tables).lines, tables.n_items, tables.partitioning)


ORDER_LINKS = Table("order_links", _build, forget=keep_until_refit)


def describe(query: Query, tables: Inputs, out: Features) -> None:
    places = tables.order_links.places
    links = tables.order_links.links
    size = cart_size(query)
    clear(span(out.scratch, 0, 2 * links.shape[1]))
    from_cart = span(out.scratch, 0, links.shape[1])
    from_earlier = span(out.scratch, links.shape[1], 2 * links.shape[1])
    for age in range(len(query.history)):
        place = row_or_blank(places, query.history[-1 - age])
        if place >= 0 and is_latest(query, age):
            add_row(from_cart if age < size else from_earlier, LINK_SCALE, links[place])
    summary = out.query[0]
    summary.has_orders = 1
    summary.cart_size = quick_log(size) / 2
    summary.is_only_cart = size == len(query.history)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.cart_tallies[query.slots[item]]
        row.cart_share = tally.share
        row.late_cart_share = tally.late_share
        row.best_cart_share = tally.best_share
        row.cart_cosine = tally.cosine
        row.best_cart_cosine = tally.best_cosine
        row.cart_lift = tally.lift
        row.cart_votes = tally.votes
        row.orders[ALL_TIME] = row_or_blank(tables.together.totals, item)[ALL_TIME]
        row.orders[OF_LATE] = row_or_blank(tables.together.totals, item)[OF_LATE]
        row.order_size = row_or_blank(tables.together.usual_size, item) / f32(3)
        place = row_or_blank(places, item)
        if place >= 0:
            row.by_cart_links = squash(f32(150) * from_cart[place])
            row.by_order_links = squash(f32(40) * from_earlier[place])
            row.in_order_core = 1


GROUP = FeatureGroup(
    "orders",
    describe,
    counts={
        **dict.fromkeys(["cart_share", "late_cart_share", "best_cart_share", "cart_cosine", "best_cart_cosine"], 1),
        "orders": 2,  # that hold it: in all, and of late
    },
    # The links are EASE's, on orders: from the cart, and from the history before it.
    levels=dict.fromkeys(
        ["cart_lift", "cart_votes", "order_size", "by_cart_links", "by_order_links", "in_order_core"], 1
    ),
    of_query=["has_orders", "cart_size", "is_only_cart"],
    tables=[ORDER_LINKS, ORDER_PAIRS],
    retrievers=[CART_PARTNERS],
    applies=has_orders,
    scratch=2 * CORE,
)
