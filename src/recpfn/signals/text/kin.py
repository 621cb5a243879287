"""Items whose titles are like those that the customer chooses."""

import numpy as np

from recpfn._native.kernels import f32, greater, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, is_latest, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.demand.sales import SALES, SalesTables
from recpfn.signals.purchases.retriever import LASTING, taste_weight
from recpfn.signals.text.table import TEXT, TEXT_WIDTH, Text, has_text
from recpfn.signals.vectors.profiles import SCALE, normalise

KIN_OF = 200  # of a customer's latest events, whose items' nearest titles are tallied
N_KIN = 6
NEGLIGIBLE = 0.01  # as an event's weight in a taste


class KinTables(SalesTables):
    text: Text


def kin(query: Query, tables: KinTables, out: Tallies) -> None:
    """Tally the items whose titles are nearest to the customer's own."""
    vectors = tables.text.vectors
    for age in range(lesser(len(query.history), KIN_OF)):
        if not is_latest(query, age):
            continue
        item = query.history[-1 - age]
        weight = taste_weight(query, tables.sales, len(query.history) - 1 - age, LASTING)
        for other in span(row_or_blank(tables.text.neighbours, item), 0, N_KIN):
            if other >= 0:
                cosine = dot(vectors[item], vectors[other]) * SCALE * SCALE
                tally = out.tallies[row_of(query, other)]
                tally.summed += weight * cosine * cosine
                tally.best = greater(tally.best, cosine * np.sqrt(weight))


KIN_ITEMS = Retriever("kin", kin, {"summed": 3, "best": 0}, [SALES, TEXT], has_text)


class Inputs(KinTables):
    kin_tallies: np.ndarray


def describe(query: Query, tables: Inputs, out: Features) -> None:
    clear(out.scratch)
    tastes = rows_in(out.scratch, 0, 2, TEXT_WIDTH)
    for n, item in enumerate(query.history):
        for taste in range(2):
            weight = taste_weight(query, tables.sales, n, taste)
            if weight > NEGLIGIBLE:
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
