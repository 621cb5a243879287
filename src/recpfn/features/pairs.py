"""How often the candidate followed or preceded the history's items."""

import numpy as np

from recpfn._native.kernels import f32
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.partners import PARTNERS, VOTES
from recpfn.retrieval.query import RECENT, VIEWS, Query
from recpfn.tables.pairs import CHANNELS, EARLIER, LATER, NEXT
from recpfn.tables.popularity import POPULARITY, Popularity


class Inputs(Struct):
    popularity: Popularity
    partners_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    popularity = tables.popularity.items
    last_rarity = f32(30) / np.sqrt(popularity[query.history[-1]].count + f32(2))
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
        rarity = f32(1) / np.sqrt(popularity[item].count + f32(2))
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
