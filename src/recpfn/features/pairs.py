"""How often the candidate followed or preceded the history's items."""

import numpy as np

from recpfn._native.kernels import f4
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.partners import PARTNERS
from recpfn.retrieval.query import RECENT, VIEWS
from recpfn.tables.pairs import CHANNELS, EARLIER, LATER, NEXT
from recpfn.tables.popularity import POPULARITY


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    popularity = tables.popularity.items
    last_rarity = f4(30) / np.sqrt(popularity[query.history[-1]].count + f4(2))
    for n, item in enumerate(query.candidates):
        tally, row = tables.partners_tallies[query.slots[item]], out.candidates[n]
        direct, shares, rarity = tally.direct, tally.shares, f4(1) / np.sqrt(popularity[item].count + f4(2))
        for column in range(2 * CHANNELS):
            row.pairs[column] = direct[column]
        for column in range(3 * CHANNELS):
            row.pairs[RECENT * CHANNELS + column] = shares[column]
        row.votes, row.followed_last = shares[3 * CHANNELS], direct[NEXT] > 0
        row.next_cosine = rarity * last_rarity * direct[NEXT]
        row.near_cosine = rarity * last_rarity * (direct[LATER] + direct[EARLIER])
        row.recent_cosine = f4(3) * rarity * (shares[NEXT] + shares[LATER] + shares[EARLIER])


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
