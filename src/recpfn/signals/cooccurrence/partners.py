"""What stood near each recent item in other histories, and how often the candidate followed or preceded those items."""

import numpy as np

from recpfn._native.kernels import f32, lesser, unsigned
from recpfn._native.simd import load, load_five_thrice, multiply_add, store
from recpfn._native.structs import Struct
from recpfn.signals.cooccurrence.table import CHANNELS, EARLIER, LATER, LIFT, NEXT, PAIRS, ROW, Pairs, partners_of
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import RECENT, VIEWS, Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.demand.popularity import POPULARITY, PSEUDO_EVENTS, TALLY_SCALE, Popularity

N_PARTNERS = np.repeat([ROW, 100, 40], [3, 5, 22])  # that are tallied for the history's item of each age
VOTES = 3 * CHANNELS  # the place, after the shares of three views, that counts the items which have it as a partner


class PairTables(Struct):
    popularity: Popularity
    pairs: Pairs


def retrieve(query: Query, tables: PairTables, out: Tallies) -> None:
    for age in range(lesser(len(query.history), len(N_PARTNERS))):
        item = query.history[-1 - age]
        share = TALLY_SCALE / (tables.popularity.items[item].count + PSEUDO_EVENTS)
        for view in range(3):
            for channel in range(CHANNELS):  # the lift is a ratio already
                out.scratch[view * CHANNELS + channel] = query.weights[age, RECENT + view] * (
                    share if channel < LIFT else 1
                )
        out.scratch[VOTES] = 1
        factors = load(out.scratch, 0)
        others, counts = partners_of(tables.pairs, item)
        for pair in range(lesser(N_PARTNERS[age], len(others))):
            tally = out.tallies[row_of(query, others[pair])]
            store(tally.shares, 0, multiply_add(load_five_thrice(counts[pair]), factors, load(tally.shares, 0)))
            if age < 2:
                for channel in range(CHANNELS):
                    tally.direct[unsigned(age * CHANNELS + channel)] = counts[pair, channel]


PARTNERS = Retriever(
    "partners",
    retrieve,
    {
        # Each channel's share of the items' events, in the recent, the session and the whole view. Then the VOTES.
        "shares": [*np.outer([0.6, 0.3, 0.1], [1, 0.6, 0.4, 0, 0]).flat, 0],
        "direct": [0] * 2 * CHANNELS,  # the plain counts with the last two items
    },
    [POPULARITY, PAIRS],
)


class Inputs(Struct):
    popularity: Popularity
    partners_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    popularity = tables.popularity.items
    last_rarity = f32(TALLY_SCALE) / np.sqrt(popularity[query.history[-1]].count + f32(PSEUDO_EVENTS))
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        direct = tables.partners_tallies[query.slots[item]].direct
        shares = tables.partners_tallies[query.slots[item]].shares
        for column in range(2 * CHANNELS):
            row.pairs[column] = direct[column]
        for column in range(3 * CHANNELS):
            row.pairs[RECENT * CHANNELS + column] = shares[column]
        row.votes = shares[VOTES]
        row.followed_last = direct[NEXT] > 0
        rarity = f32(1) / np.sqrt(popularity[item].count + f32(PSEUDO_EVENTS))
        row.next_cosine = rarity * last_rarity * direct[NEXT]
        row.near_cosine = rarity * last_rarity * (direct[LATER] + direct[EARLIER])
        row.recent_cosine = f32(3) * rarity * (shares[NEXT] + shares[LATER] + shares[EARLIER])


GROUP = FeatureGroup(
    "pairs",
    describe,
    counts={
        "pairs": VIEWS * CHANNELS,
        "votes": 1,  # history items that have it as a partner
        "next_cosine": 1,  # counts with the last item, over the root of both popularities
        "near_cosine": 1,
        "recent_cosine": 1,
    },
    levels={"followed_last": 1},
    tables=[POPULARITY],
    retrievers=[PARTNERS],
)
