"""The categories, brand, tags, price bands and words that the candidate shares with the history, weighed by the log."""

import numpy as np

from recpfn._native.kernels import f4, greater, lesser, rows_in
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.query import LAST, VIEWED, VIEWS, WHOLE
from recpfn.retrieval.values import RARE_VALUES
from recpfn.tables.attributes import ATTRIBUTES, as_matrix, has_attributes, steps_of
from recpfn.tables.popularity import popularity_of
from recpfn.tables.table import Table, Tables

PRIOR_STEPS = 10  # from a value, which are taken to keep it as often as the mean value's do


def _build(tables: Tables) -> Struct:
    """`lifts`: how much more often than chance a step keeps each value. `sales`: the popularity of an item's kind."""
    table, (earlier, later) = tables[ATTRIBUTES], steps_of(tables.log, tables.n_items)
    has = as_matrix(table.offsets, table.values, np.ones(table.size, np.float32))
    left, reached, kept = has[earlier].sum(0), has[later].sum(0), has[earlier].multiply(has[later]).sum(0)
    chance = (reached + 1) / (len(later) + 1)
    usual = max((kept - left * chance).sum(), 0) / (left.sum() + 1)
    lifts = np.log((kept + PRIOR_STEPS * (chance + 0.5 * usual)) / (left + PRIOR_STEPS) / chance)
    popularity = np.append(np.log1p(popularity_of(tables)), 0)
    others = (has.T @ popularity)[table.values] - np.repeat(popularity, np.diff(table.offsets))
    means = (others + popularity.mean()) / has.sum(0)[table.values]  # with the mean item in the place of its own
    owners = np.repeat(np.arange(len(popularity)), np.diff(table.offsets))
    weights = np.bincount(owners, table.weights, len(popularity))
    sales = np.bincount(owners, table.weights * (means - popularity.mean()), len(popularity)) / (weights + 1e-6)
    return Struct(lifts=lifts.astype(np.float32), sales=sales.astype(np.float32))


VALUE_LIFTS = Table("value_lifts", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """`shares` holds, for each value, the share of each view that has it."""
    table, lifts, history = tables.attributes, tables.value_lifts.lifts, query.history
    shares, totals = rows_in(out.room, VIEWS, table.size, VIEWS), out.room
    blank, viewed = len(table.offsets) - 2, lesser(len(history), VIEWED)
    for age in range(viewed):
        item = lesser(history[-1 - age], blank)
        for view in range(VIEWS):
            totals[view] += query.weights[age, view]
            for at in range(table.offsets[item], table.offsets[item + 1]):
                shares[table.values[at], view] += query.weights[age, view]
    for n in range(len(query.candidates)):
        row, item, whole = out.candidates[n], lesser(query.candidates[n], blank), f4(1e-6)
        for at in range(table.offsets[item], table.offsets[item + 1]):
            value, weight = table.values[at], table.weights[at]
            whole += weight
            if shares[value, WHOLE] > 0:
                lift = lifts[value]
                for view in range(VIEWS):
                    share = shares[value, view] / (totals[view] + f4(1e-6))
                    row.shared_values[view] += greater(lift, f4(0)) * share
                    row.matched_values[view] += weight * share
                row.rarest_shared[0] = greater(row.rarest_shared[0], f4(0.3) * lift * shares[value, LAST])
                row.rarest_shared[1] = greater(row.rarest_shared[1], f4(0.3) * lift)
                row.unkept_values += greater(-lift, f4(0)) * shares[value, LAST]
        for view in range(VIEWS):
            row.matched_values[view] /= whole
        row.rare_values = tables.values_tallies[query.slots[query.candidates[n]]].shared
        row.kind_popularity, row.has_values = tables.value_lifts.sales[item], whole > 1e-5
    for age in range(viewed):
        item = lesser(history[-1 - age], blank)
        for view in range(VIEWS):
            totals[view] = 0
            for at in range(table.offsets[item], table.offsets[item + 1]):
                shares[table.values[at], view] = 0
    out.query[0].has_attributes = 1


def _room(tables: Tables) -> int:
    return int(tables[ATTRIBUTES].size + 1) * VIEWS


GROUP = FeatureGroup(
    "attributes",
    describe,
    # The lifts of the values that it shares with each view; and of those of the last item that steps tend to leave.
    counts={"shared_values": VIEWS, "unkept_values": 1, "rare_values": 1},
    levels={
        "matched_values": VIEWS,  # the share of its own values' weight
        "rarest_shared": 2,  # the highest lift, with the last item and with any
        "kind_popularity": 1,
        "has_values": 1,
    },
    of_query=["has_attributes"],
    tables=[ATTRIBUTES, VALUE_LIFTS],
    retrievers=[RARE_VALUES],
    applies=has_attributes,
    room=_room,
)
