"""How the candidate relates to the last item alone: in their buyers, their sketches, their titles and their sales."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, row_or_blank
from recpfn._native.simd import dot, quick_log
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.buyers import FELLOW_ITEMS, BuyerTables
from recpfn.retrieval.partners import PARTNERS
from recpfn.retrieval.query import Query
from recpfn.tables.affinity import BUYERS
from recpfn.tables.pairs import CHANNELS
from recpfn.tables.profiles import SCALE
from recpfn.tables.sales import ALL_SALES, MIDDLING_SALES, SALES, Sales
from recpfn.tables.sketches import FLOW, TASTE, Flow, Taste
from recpfn.tables.text import TEXT, Text


class Inputs(BuyerTables):
    sales: Sales
    taste: Taste
    flow: Flow
    text: Text
    buyers_tallies: np.ndarray
    partners_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    last = query.history[-1]
    totals = row_or_blank(tables.buyers.totals, last)
    sales = row_or_blank(tables.sales.features, last)
    summary = out.query[0]
    summary.item_buyers = quick_log(1 + totals[0]) / 3
    summary.item_share = sales[ALL_SALES]
    summary.item_trend = sales[MIDDLING_SALES] - sales[ALL_SALES]
    summary.item_loyalty = quick_log((totals[1] + 1) / (totals[0] + 1))
    tenth = row_or_blank(tables.text.neighbours, last)[9]
    summary.item_crowding = 2 * _cosine(tables.text.vectors, last, tenth) if tenth >= 0 else 0

    # Cosines and lifts are also shown against those of this item's best partners, since their scale varies widely.
    best_cosine = f32(1e-3)
    all_shared = f32(1e-3)
    for row_number in range(1, query.used + 1):
        tally = tables.buyers_tallies[row_number]
        all_shared += tally.shared
        best_cosine = greater(best_cosine, tally.cosine)
    summary.item_best_cosine = np.sqrt(best_cosine)

    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        tally = tables.buyers_tallies[query.slots[item]]
        theirs = row_or_blank(tables.buyers.totals, item)
        expected = all_shared * theirs[0] / f32(tables.buyers.all_votes)
        row.shared_buyers = tally.shared
        row.buyer_lift = quick_log((tally.shared + f32(1)) / (expected + f32(1)))
        row.buyer_surprise = _signed_root((tally.shared - expected) / np.sqrt(expected + f32(1))) / 2
        row.buyer_cosines[0] = 2 * np.sqrt(tally.cosine)
        row.buyer_cosines[1] = tally.cosine / best_cosine
        row.buyer_cosines[2] = 2 * np.sqrt(tally.shared / np.sqrt((totals[0] + f32(1)) * (theirs[0] + f32(1))))
        row.loyalty_gap = abs(quick_log((theirs[1] + 1) / (theirs[0] + 1)) - summary.item_loyalty)
        for channel in range(CHANNELS):
            row.direct_pairs[channel] = tables.partners_tallies[query.slots[item]].direct[channel]
        row.sketch_cosines[0] = 2 * _cosine(tables.taste.vectors, last, item)
        row.sketch_cosines[1] = 2 * _cosine(tables.flow.sinks, last, item)
        row.sketch_cosines[2] = 2 * _cosine(tables.flow.sources, last, item)
        row.title_cosine = 2 * _cosine(tables.text.vectors, last, item)
        their_sales = row_or_blank(tables.sales.features, item)
        row.share_gap = abs(their_sales[ALL_SALES] - sales[ALL_SALES])
        row.trend_gap = 2 * abs(their_sales[MIDDLING_SALES] - their_sales[ALL_SALES] - summary.item_trend)


@inline
def _cosine(profiles: np.ndarray, one: int, other: int) -> float:
    return dot(row_or_blank(profiles, one), row_or_blank(profiles, other)) * SCALE * SCALE


@inline
def _signed_root(value: float) -> float:
    return value / np.sqrt(f32(1) + abs(value))


GROUP = FeatureGroup(
    "relation",
    describe,
    counts={"shared_buyers": 1, "direct_pairs": CHANNELS},
    levels={
        "buyer_lift": 1,
        "buyer_surprise": 1,
        "buyer_cosines": 3,
        "loyalty_gap": 1,
        "sketch_cosines": 3,
        "title_cosine": 1,
        "share_gap": 1,
        "trend_gap": 1,
    },
    of_query=["item_buyers", "item_share", "item_trend", "item_loyalty", "item_crowding", "item_best_cosine"],
    tables=[BUYERS, SALES, TASTE, FLOW, TEXT],
    retrievers=[FELLOW_ITEMS, PARTNERS],
)
