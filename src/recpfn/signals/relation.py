"""How the candidate relates to the last item alone: in their buyers, their sketches, their titles and their sales."""

import numpy as np

from recpfn._native.kernels import f32, greater, inline, lesser, row_or_blank, span, unsigned
from recpfn._native.simd import dot, quick_log
from recpfn._native.structs import Struct
from recpfn.signals.cooccurrence.partners import PARTNERS
from recpfn.signals.cooccurrence.table import CHANNELS
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.timeline import first_from
from recpfn.signals.demand.sales import ALL_SALES, MIDDLING_SALES, SALES, Sales
from recpfn.signals.ease.affinity import BUYERS, Buyers
from recpfn.signals.factors.table import FLOW, TASTE, Flow, Taste
from recpfn.signals.text.table import TEXT, Text
from recpfn.signals.vectors.profiles import SCALE

MOST_ENTRIES = 120_000  # of the buyers' histories are read. Users are numbered in a shuffle, so the first are a sample
LONGEST = 2000  # items of one buyer


class BuyerTables(Struct):
    buyers: Buyers


def retrieve(query: Query, tables: BuyerTables, out: Tallies) -> None:
    table = tables.buyers
    item = lesser(query.history[-1], len(table.totals) - 1)
    users = span(table.users, table.item_offsets[item], table.item_offsets[item + 1])
    n_users = n_entries = 0
    votes = squares = f32(1e-6)  # so that neither divides by zero
    while n_users < len(users) and n_entries < MOST_ENTRIES:
        user = users[n_users]
        votes += table.votes[user]
        squares += table.votes[user] * _amount(table, user, item) ** 2
        n_entries += lesser(table.user_offsets[user + 1] - table.user_offsets[user], LONGEST)
        n_users += 1
    for user in span(users, 0, n_users):
        start = table.user_offsets[user]
        end = table.user_offsets[user + 1]
        vote = table.votes[user] * table.totals[item, 0] / votes
        weighted_vote = table.votes[user] * _amount(table, user, item) * table.totals[item, 1] / squares
        for entry in range(start, lesser(end, start + LONGEST)):
            tally = out.tallies[row_of(query, table.items[unsigned(entry)])]
            tally.shared += vote
            tally.weighted += weighted_vote * table.amounts[unsigned(entry)]
    for row in range(1, query.used + 1):
        tally = out.tallies[row]
        theirs = row_or_blank(table.totals, query.items[row])[1]
        tally.cosine = tally.weighted / np.sqrt((table.totals[item, 1] + f32(1)) * (theirs + f32(1)))
        # An asymmetric cosine, which penalises a popular candidate more than the plain one does.
        tally.promise = tally.weighted / (table.totals[item, 1] + f32(1)) ** f32(0.25) / (theirs + f32(3)) ** f32(0.75)


@inline
def _amount(table: Buyers, user: int, item: int) -> float:
    return table.amounts[first_from(table.items, table.user_offsets[user], table.user_offsets[user + 1], item)]


FELLOW_ITEMS = Retriever("buyers", retrieve, {"shared": 0, "weighted": 0, "cosine": 0, "promise": 150}, [BUYERS])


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
