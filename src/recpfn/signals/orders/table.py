"""Co-occurrence in orders: for each item, the items that are most often ordered with it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import helper, kernel, select, span, unsigned
from recpfn._native.selection import BINS, largest
from recpfn._native.structs import Struct
from recpfn._native.threads import in_parallel
from recpfn.dataset.parts import Partitioning
from recpfn.dataset.sequences import Sequences, offsets_of, positions_in
from recpfn.dataset.visits import starts_order
from recpfn.signals.core.chosen import as_sparse, chosen_items, transpose
from recpfn.signals.core.table import Table, Tables

ROW = 200  # partners that are kept for an item
LARGEST_ORDER = 1000  # lines. A larger one is a stock transfer, and would cost the square of them
HALF_LIFE = 0.1  # of the log's orders, for the recent counts
ALL_TIME, OF_LATE = range(2)  # the two counts of a pair or an item
LATE_WEIGHT = 3  # of the recent count, in the strength by which a row's partners are kept
SMALL_ORDER = 4  # lines. The pairs of a larger order count less, by the root of its size


class Orders(NamedTuple):
    lines: Sequences  # each order's distinct items
    times: np.ndarray


class OrderPairs(Struct):
    """Item i's partners are others[offsets[i]:offsets[i + 1]], strongest first.

    An order weighs less the larger it is.
    """

    offsets: np.ndarray
    others: np.ndarray
    counts: np.ndarray  # (pairs, 2)
    totals: np.ndarray  # (items + 1, 2): the weights of the orders that hold each item
    usual_size: np.ndarray  # the mean log(1 + lines) of those orders
    whole: float  # the weight of all orders


class _OrderIndex(Struct):
    order_offsets: np.ndarray
    items: np.ndarray
    item_offsets: np.ndarray
    orders: np.ndarray
    weights: np.ndarray  # (orders, 2)
    totals: np.ndarray


class _Rows(Struct):
    """The rows of a range of items, each with space for its most partners."""

    offsets: np.ndarray
    lengths: np.ndarray
    others: np.ndarray
    counts: np.ndarray


class _Scratch(Struct):
    sums: np.ndarray  # (items, 2)
    met: np.ndarray
    strengths: np.ndarray
    order: np.ndarray
    bins: np.ndarray


def orders_of(tables: Tables) -> Orders:
    """Return the log's orders, without those that are too large."""
    parts = tables.partitioning.each_part(tables.log, _orders_in, tables.n_items)
    sizes, items, times = tables.partitioning.join_arrays(parts)
    offsets = tables.partitioning.zeros((len(sizes) + 1,), np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return Orders(Sequences(offsets, items), times)


def _orders_in(log: Sequences, n_items: int) -> list[np.ndarray]:
    """Return the orders' sizes, their items and their times."""
    if not log.column("orders").all():
        log = log.keep(log.column("orders") != 0)
    starts = np.flatnonzero(starts_order(log))
    orders = Sequences(np.append(starts, len(log.items)), log.items, disliked=log.disliked)
    is_usable = orders.lengths <= LARGEST_ORDER
    lines = chosen_items(orders, n_items)
    if not is_usable.all():
        lines = lines.take(is_usable)
    return [lines.lengths, lines.items, log.column("times")[starts[is_usable]]]


def _build(tables: Tables) -> OrderPairs:
    partitioning = tables.partitioning
    lines, times = orders_of(tables)
    weights = _order_weights(lines, times, partitioning)
    totals = np.zeros((tables.n_items + 1, 2), np.float32)
    n_other_lines = np.zeros(tables.n_items)
    log_sizes = np.zeros(tables.n_items)
    sum_of_log_sizes = 0.0
    for rows in partitioning.ranges(lines.offsets):
        part = lines.rows(rows)
        by_item = as_sparse(part, tables.n_items).T
        totals[:-1] += by_item @ weights[rows]
        n_other_lines += by_item @ (part.lengths - 1)
        log_sizes += by_item @ np.log1p(part.lengths)
        sum_of_log_sizes += np.log1p(part.lengths).sum()
    holders = transpose(lines, tables.n_items, partitioning)
    usual_size = (log_sizes + sum_of_log_sizes / max(len(lines), 1)) / (holders.lengths + 1)
    index = _OrderIndex(
        order_offsets=lines.offsets,
        items=lines.items,
        item_offsets=holders.offsets,
        orders=holders.items,
        weights=weights,
        totals=totals,
    )
    capacities = np.minimum(n_other_lines, ROW).astype(np.int64)
    parts = partitioning.map(_count_rows, partitioning.ranges(offsets_of(capacities)), capacities, index)
    lengths, others, counts = partitioning.join_arrays(parts)
    return OrderPairs(
        offsets=offsets_of(np.append(lengths, 0)),
        others=others,
        counts=counts,
        totals=totals,
        usual_size=np.append(usual_size, 0).astype(np.float32),
        whole=float(weights[:, ALL_TIME].sum()),
    )


def _forget(table: OrderPairs, tables: Tables, leaving: Sequences) -> OrderPairs:
    """Subtract some sequences' orders.

    A pair's recent count falls in proportion, and a pair that is left with none goes.
    """
    sizes, items, _ = _orders_in(leaving, tables.n_items)
    orders = as_sparse(Sequences(offsets_of(sizes), items), tables.n_items)
    weights = 1 / _damping(sizes)
    gone = (orders.T @ sp.diags_array(weights) @ orders).tocsr()
    touched = np.unique(items)
    places = positions_in(table.offsets[touched], table.offsets[touched + 1])
    counts = tables.partitioning.zeros(table.counts.shape, np.float32)
    counts[:] = table.counts
    if len(places):
        owners = np.repeat(touched, np.diff(table.offsets)[touched])
        counts[places] *= _share_left(counts[places, ALL_TIME], gone[owners, table.others[places]])[:, None]
    totals = table.totals.copy()
    totals[touched] *= _share_left(totals[touched, ALL_TIME], gone.diagonal()[touched])[:, None]
    is_kept = counts[:, ALL_TIME] > 0
    parts = (
        [table.others[block][is_kept[block]], counts[block][is_kept[block]]]
        for block in tables.partitioning.blocks(len(is_kept))
    )
    others, counts = tables.partitioning.join_arrays(parts)
    offsets = table.offsets - np.searchsorted(np.flatnonzero(~is_kept), table.offsets)
    return table.replace(
        offsets=offsets, others=others, counts=counts, totals=totals, whole=max(table.whole - float(weights.sum()), 0.0)
    )


def _share_left(counts: np.ndarray, gone: np.ndarray) -> np.ndarray:
    shares = 1 - gone / np.maximum(counts, 1e-9)
    return np.where(shares > 1e-4, shares, 0)


ORDER_PAIRS = Table("together", _build, forget=_forget)


def has_orders(tables: Tables) -> bool:
    return tables.log.orders is not None and tables[ORDER_PAIRS].whole > 0


def _order_weights(lines: Sequences, times: np.ndarray, partitioning: Partitioning) -> np.ndarray:
    sorted_times = partitioning.zeros(times.shape, np.float64)
    sorted_times[:] = times
    sorted_times.sort()
    weights = partitioning.zeros((len(times), 2), np.float32)
    for rows in partitioning.ranges(lines.offsets):
        ages = 1 - np.searchsorted(sorted_times, times[rows], side="right") / max(len(times), 1)
        damping = _damping(lines.rows(rows).lengths)
        weights[rows, ALL_TIME] = 1 / damping
        weights[rows, OF_LATE] = 0.5 ** (ages / HALF_LIFE) / damping
    return weights


def _count_rows(items: slice, capacities: np.ndarray, index: _OrderIndex) -> list[np.ndarray]:
    """Count the partners of a range of items, and return their rows' lengths, items and counts."""
    n_items = len(capacities)
    offsets = offsets_of(capacities[items])
    rows = _Rows(
        offsets=offsets,
        lengths=np.zeros(len(offsets) - 1, np.int64),
        others=np.zeros(offsets[-1], np.int32),
        counts=np.zeros((offsets[-1], 2), np.float32),
    )

    def count(first: int, stride: int) -> None:
        scratch = _Scratch(
            sums=np.zeros((n_items, 2), np.float32),
            met=np.zeros(n_items, np.int32),
            strengths=np.zeros(n_items, np.float32),
            order=np.zeros(n_items, np.int32),
            bins=np.zeros(BINS, np.int32),
        )
        _count(index, scratch, rows, items.start, first, stride)

    in_parallel(count, len(rows.lengths), 256)
    used = positions_in(offsets[:-1], offsets[:-1] + rows.lengths)
    return [rows.lengths, rows.others[used], rows.counts[used]]


def _damping(sizes: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + sizes / SMALL_ORDER)


@kernel
def _count(index: _OrderIndex, scratch: _Scratch, rows: _Rows, first_item: int, first: int, stride: int) -> None:
    sums = scratch.sums
    for row in range(first, len(rows.lengths), stride):
        met = span(scratch.met, 0, _meet_partners(index, first_item + row, scratch))
        for n, other in enumerate(met):  # a strength between the count and the cosine
            count = sums[other, ALL_TIME] + LATE_WEIGHT * sums[other, OF_LATE]
            scratch.strengths[n] = count / np.sqrt(np.sqrt(index.totals[other, ALL_TIME]))
        start = rows.offsets[row]
        capacity = rows.offsets[row + 1] - start
        rows.lengths[row] = largest(span(scratch.strengths, 0, len(met)), capacity, scratch.order, scratch.bins)
        for place in range(rows.lengths[row]):
            other = met[scratch.order[place]]
            rows.others[start + place] = other
            rows.counts[start + place, ALL_TIME] = sums[other, ALL_TIME]
            rows.counts[start + place, OF_LATE] = sums[other, OF_LATE]
        for other in met:
            sums[other, ALL_TIME] = sums[other, OF_LATE] = 0


@helper
def _meet_partners(index: _OrderIndex, item: int, scratch: _Scratch) -> int:
    """Add up the other lines of the item's orders, and return the number of partners."""
    n_met = 0
    for order in span(index.orders, index.item_offsets[item], index.item_offsets[item + 1]):
        all_time = index.weights[order, ALL_TIME]
        of_late = index.weights[order, OF_LATE]
        for other in span(index.items, index.order_offsets[order], index.order_offsets[order + 1]):
            if other != item:
                sums = scratch.sums[unsigned(other)]
                scratch.met[unsigned(n_met)] = other
                n_met = select(sums[ALL_TIME] == 0, n_met + 1, n_met)
                sums[ALL_TIME] += all_time
                sums[OF_LATE] += of_late
    return n_met
