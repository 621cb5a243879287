"""How often the candidate is ordered with the items of the open cart, or of the last order."""

from recpfn._native.kernels import f4, row_or_blank, span
from recpfn._native.simd import add_row, clear, quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.features.links import squashed
from recpfn.retrieval.cart import CART_PARTNERS, TOGETHER, cart_size, has_orders, order_matrix
from recpfn.retrieval.query import is_latest
from recpfn.tables.ease import CORE, LINK_SCALE, link_core
from recpfn.tables.table import Table, Tables


def _build(tables: Tables) -> Struct:
    return link_core(order_matrix(tables)[0])


ORDER_LINKS = Table("order_links", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    places, links, size, summary = tables.order_links.places, tables.order_links.links, cart_size(query), out.query[0]
    cart, earlier = span(out.room, 0, links.shape[1]), span(out.room, links.shape[1], 2 * links.shape[1])
    clear(span(out.room, 0, 2 * links.shape[1]))
    for age in range(len(query.history)):
        place = row_or_blank(places, query.history[-1 - age])
        if place >= 0 and is_latest(query, age):
            add_row(cart if age < size else earlier, LINK_SCALE, links[place])
    summary.has_orders, summary.cart_size, summary.is_only_cart = 1, quick_log(size) / 2, size == len(query.history)
    for n, item in enumerate(query.candidates):
        row, tally, place = out.candidates[n], tables.cart_tallies[query.slots[item]], row_or_blank(places, item)
        row.cart_share, row.late_cart_share, row.best_cart_share = tally.share, tally.late_share, tally.best_share
        row.cart_cosine, row.best_cart_cosine, row.cart_lift, row.cart_votes = (
            tally.cosine,
            tally.best_cosine,
            tally.lift,
            tally.votes,
        )
        totals = row_or_blank(tables.together.totals, item)
        row.orders[0], row.orders[1] = totals[0], totals[1]
        row.order_size = row_or_blank(tables.together.usual_size, item) / f4(3)
        if place >= 0:
            row.by_cart_links, row.by_order_links = squashed(f4(150) * cart[place]), squashed(f4(40) * earlier[place])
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
    tables=[ORDER_LINKS, TOGETHER],
    retrievers=[CART_PARTNERS],
    applies=has_orders,
    room=2 * CORE,
)
