"""What is ordered together with the items of the open cart, or of the last order."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import f4, greater, inline, kernel, lesser, row_or_blank, span
from recpfn._native.selection import BINS, largest
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn._native.threads import in_parallel
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.visits import SESSION, opens_order
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.chosen import chosen_matrix
from recpfn.tables.table import Table, Tables

ROW = 200  # partners kept for an item
LARGEST_ORDER = 1000  # lines. A larger one is a stock transfer, and would take the square of them
CART = 30  # lines of it that are looked at
HALF_LIFE = 0.1  # of the log's orders, for the counts of late


def order_matrix(tables: Tables) -> tuple[sp.csr_array, np.ndarray]:
    """(orders, items), and each order's time."""
    log = tables.log.keep(tables.log.column("orders") != 0)
    starts = np.flatnonzero(opens_order(log))
    orders = Sequences(np.append(starts, len(log.items)), log.items, disliked=log.disliked)
    usable = orders.lengths <= LARGEST_ORDER
    return chosen_matrix(orders, tables.n_items)[usable], log.column("times")[starts[usable]]


def _build(tables: Tables) -> Struct:
    """An order counts less the more lines it has. Each count comes twice: over all orders, and over those of late."""
    orders, times = order_matrix(tables)
    sizes, by_item = np.diff(orders.indptr), orders.tocsc()
    ages = 1 - np.searchsorted(np.sort(times), times, side="right") / max(len(times), 1)
    weights = (np.c_[np.ones(len(sizes)), 0.5 ** (ages / HALF_LIFE)] / np.sqrt(1 + sizes[:, None] / 4)).astype(
        np.float32
    )
    offsets = offsets_of(np.append(np.minimum(orders.T @ (sizes - 1), ROW), 0))
    totals = np.vstack([orders.T @ weights, np.zeros((1, 2), np.float32)])
    usual_size = (
        np.append((orders.T @ np.log1p(sizes) + np.log1p(sizes).mean()) / (orders.sum(0) + 1), 0)
        if len(sizes)
        else totals[:, 0]
    )
    table = Struct(
        offsets=offsets,
        lengths=np.zeros(tables.n_items + 1, np.int32),
        others=np.zeros(offsets[-1], np.int32),
        counts=np.zeros((offsets[-1], 2), np.float32),
        totals=totals,
        usual_size=usual_size.astype(np.float32),
        whole=float(weights[:, 0].sum()),
    )
    index = {
        "order_offsets": orders.indptr,
        "items": orders.indices,
        "item_offsets": by_item.indptr,
        "orders": by_item.indices,
    }
    shared = Struct(weights=weights, **{name: array.astype(np.int64, copy=False) for name, array in index.items()})

    def count(first: int, stride: int) -> None:
        own = {name: np.zeros(tables.n_items, np.int32) for name in ("met", "order")} | {
            "bins": np.zeros(BINS, np.int32)
        }
        own |= {"sums": np.zeros((tables.n_items, 2), np.float32), "strength": np.zeros(tables.n_items, np.float32)}
        _count(shared.replace(**own), table, first, stride)

    in_parallel(count, tables.n_items, 256)
    return table


@kernel
def _count(work: Struct, table: Struct, first: int, stride: int) -> None:
    sums, met = work.sums, work.met
    for item in range(first, len(met), stride):
        size, start = 0, table.offsets[item]
        for order in span(work.orders, work.item_offsets[item], work.item_offsets[item + 1]):
            for other in span(work.items, work.order_offsets[order], work.order_offsets[order + 1]):
                if other != item:
                    met[size] = other
                    size += sums[other, 0] == 0
                    sums[other, 0] += work.weights[order, 0]
                    sums[other, 1] += work.weights[order, 1]
        for n in range(size):  # between the count and the cosine
            work.strength[n] = (sums[met[n], 0] + 3 * sums[met[n], 1]) / np.sqrt(np.sqrt(table.totals[met[n], 0]))
        table.lengths[item] = largest(
            span(work.strength, 0, size), table.offsets[item + 1] - start, work.order, work.bins
        )
        for place in range(table.lengths[item]):
            other = table.others[start + place] = met[work.order[place]]
            table.counts[start + place, 0], table.counts[start + place, 1] = sums[other, 0], sums[other, 1]
        for n in range(size):
            sums[met[n], 0] = sums[met[n], 1] = 0


TOGETHER = Table("together", _build)


def has_orders(tables: Tables) -> bool:
    return tables.log.orders is not None and tables[TOGETHER].whole > 0


@inline
def cart_size(query: Struct) -> int:
    """The history's last order or, if it ends outside one, its last session."""
    size, orders, times = 1, query.orders, query.times
    while (
        size < len(orders)
        and orders[-1 - size] == orders[-1]
        and (orders[-1] != 0 or times[-size] - times[-1 - size] <= SESSION)
    ):
        size += 1
    return size


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    table, size = tables.together, lesser(cart_size(query), CART)
    for age in range(size):
        item = lesser(query.history[-1 - age], len(table.lengths) - 1)
        total, late = table.totals[item, 0] + f4(1), table.totals[item, 1] + f4(0.5)
        for at in range(table.offsets[item], table.offsets[item] + table.lengths[item]):
            other, count = table.others[at], table.counts[at, 0]
            tally, theirs = out.tallies[row_of(query, other)], row_or_blank(table.totals, other)[0] + f4(1)
            cosine = f4(30) * count / np.sqrt(total * theirs)
            tally.share += f4(30) * count / total / size
            tally.late_share += f4(30) * table.counts[at, 1] / late / size
            tally.cosine += cosine / size
            tally.best_cosine = greater(tally.best_cosine, cosine)
            tally.best_share = greater(tally.best_share, f4(30) * count / total)
            tally.lift += quick_log(f4(1) + count / (total * theirs / table.whole + f4(0.5))) / size
            tally.votes += f4(1) / size


CART_PARTNERS = Retriever(
    "cart",
    retrieve,
    {"share": 1, "late_share": 1, "cosine": 1, "best_cosine": 0.5, "best_share": 0, "lift": 0, "votes": 0},
    [TOGETHER],
    has_orders,
)
