"""How like the candidate's title is to those that the customer chooses."""

import numpy as np

from recpfn._native.kernels import f32, row_or_blank, rows_in
from recpfn._native.simd import add_row, clear, dot
from recpfn.features.group import FeatureGroup, Features
from recpfn.features.views import normalise
from recpfn.retrieval.purchases import KIN_ITEMS, KinTables, taste_weight
from recpfn.retrieval.query import Query
from recpfn.tables.profiles import SCALE
from recpfn.tables.sales import SALES
from recpfn.tables.text import TEXT, TEXT_WIDTH, has_text


class Inputs(KinTables):
    kin_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    clear(out.scratch)
    tastes = rows_in(out.scratch, 0, 2, TEXT_WIDTH)
    for n, item in enumerate(query.history):
        for taste in range(2):
            weight = taste_weight(query, tables.sales, n, taste)
            if weight > 0.01:
                add_row(tastes[taste], weight * SCALE, row_or_blank(tables.text.vectors, item))
    normalise(tastes[0])
    normalise(tastes[1])
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        for taste in range(2):
            row.by_title_taste[taste] = f32(3) * SCALE * dot(tastes[taste], row_or_blank(tables.text.vectors, item))
        row.kin_had = f32(3) * tables.kin_tallies[query.slots[item]].summed
        row.closest_kin = tables.kin_tallies[query.slots[item]].best


GROUP = FeatureGroup(
    "kin",
    describe,
    counts={"kin_had": 1},
    levels={"by_title_taste": 2, "closest_kin": 1},
    tables=[SALES, TEXT],
    retrievers=[KIN_ITEMS],
    applies=has_text,
    scratch=2 * TEXT_WIDTH,
)
