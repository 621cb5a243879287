"""Retrieves what else the last item's buyers chose, at any time."""

import numpy as np

from recpfn._native.kernels import f32, inline, lesser, row_or_blank, span, unsigned
from recpfn._native.structs import Struct
from recpfn.retrieval.query import Query, row_of
from recpfn.retrieval.retriever import Retriever, Tallies
from recpfn.tables.affinity import BUYERS, Buyers
from recpfn.tables.timeline import first_from

MOST_ENTRIES = 120_000  # of the buyers' histories are read. Users are numbered in a shuffle, so the first are a sample
LONGEST = 2000  # items of one buyer


class BuyerTables(Struct):
    buyers: Buyers


def retrieve(query: Query, tables: BuyerTables, out: Tallies) -> None:
    table = tables.buyers
    item = lesser(query.history[-1], len(table.totals) - 1)
    users = span(table.users, table.item_offsets[item], table.item_offsets[item + 1])
    n_users = n_entries = 0
    votes = squares = f32(1e-6)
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
        tally.promise = tally.weighted / (table.totals[item, 1] + f32(1)) ** f32(0.25) / (theirs + f32(3)) ** f32(0.75)


@inline
def _amount(table: Buyers, user: int, item: int) -> float:
    return table.amounts[first_from(table.items, table.user_offsets[user], table.user_offsets[user + 1], item)]


FELLOW_ITEMS = Retriever("buyers", retrieve, {"shared": 0, "weighted": 0, "cosine": 0, "promise": 150}, [BUYERS])
