"""How often the candidate is returned or rated down, and how like it is to what this user liked and disliked."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import f4, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.features.views import normalise
from recpfn.tables.factorisation import RANK, right_factors
from recpfn.tables.profiles import SCALE, as_profiles
from recpfn.tables.sketches import NOISE, TASTE
from recpfn.tables.table import Table, Tables
from recpfn.tables.text import TEXT, TEXT_WIDTH

PRIOR_EVENTS = 8  # that draw an item's or a user's share of dislikes towards the log's
LOOK_BACK = 300
BROAD = 16  # axes of the sketch of opinions. The others are mostly noise


def _build(tables: Tables) -> Struct:
    """`opinions` is a sketch of who likes each item more, or less, than they and it would lead one to expect."""
    log, owners = tables.log, tables.log.owners
    disliked = log.column("disliked")
    usual = (disliked.sum() + 1) / (len(disliked) + 2)

    def shares(keys: np.ndarray, size: int) -> np.ndarray:
        return (np.bincount(keys, disliked, size) + PRIOR_EVENTS * usual) / (
            np.bincount(keys, None, size) + PRIOR_EVENTS
        )

    by_item, by_user = shares(log.items, tables.n_items + 1), shares(owners, len(log))
    surprise = (by_item[log.items] + by_user[owners] - usual - disliked) / np.sqrt(log.lengths[owners] + 5)
    matrix = sp.csr_array((surprise.astype(np.float32), (owners, log.items)), (len(log), tables.n_items))
    odds = np.log(by_item / (1 - by_item) * (1 - usual) / usual).astype(np.float32)
    return Struct(odds=odds, opinions=as_profiles(right_factors(matrix)[:, :BROAD], NOISE), usual=float(usual))


DISLIKES = Table("dislikes", _build)


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    """Row 0 of each pair sums the liked items, and row 1 the disliked."""
    tastes, texts = rows_in(out.room, 0, 2, RANK), rows_in(out.room, 2 * RANK, 2, TEXT_WIDTH)
    opinion, table, disliked = span(out.room, len(out.room) - BROAD, len(out.room)), tables.dislikes, 0
    count = lesser(len(query.history), LOOK_BACK)
    clear(out.room)
    for age in range(count):
        disliked += query.disliked[-1 - age]
    share = (disliked + 2 * table.usual) / (count + 2)
    for age in range(count):
        item, side, weight = query.history[-1 - age], 0 + query.disliked[-1 - age], SCALE / np.sqrt(f4(1 + age / 4))
        add_row(tastes[side], weight, row_or_blank(tables.taste.vectors, item))
        add_row(texts[side], weight, row_or_blank(tables.text.vectors, item))
        add_row(opinion, SCALE * (share - side), row_or_blank(table.opinions, item))
    for vector in (tastes[0], tastes[1], texts[0], texts[1], opinion):
        normalise(vector)
    summary = out.query[0]
    summary.has_dislikes, summary.disliked_share, summary.last_disliked = 1, 2 * share, query.disliked[-1]
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        row.dislike_odds, row.by_opinion = (
            row_or_blank(table.odds, item),
            SCALE * dot(opinion, row_or_blank(table.opinions, item)),
        )
        for side in range(2):
            row.by_liked_taste[side] = f4(2) * SCALE * dot(tastes[side], row_or_blank(tables.taste.vectors, item))
            row.by_liked_text[side] = f4(3) * SCALE * dot(texts[side], row_or_blank(tables.text.vectors, item))


def _has_dislikes(tables: Tables) -> bool:
    return tables.log.disliked is not None and bool(tables.log.disliked.any())


GROUP = FeatureGroup(
    "dislikes",
    describe,
    levels={"dislike_odds": 1, "by_opinion": 1, "by_liked_taste": 2, "by_liked_text": 2},  # the liked, and the disliked
    of_query=["has_dislikes", "disliked_share", "last_disliked"],
    tables=[DISLIKES, TASTE, TEXT],
    applies=_has_dislikes,
    room=2 * RANK + 2 * TEXT_WIDTH + BROAD,
)
