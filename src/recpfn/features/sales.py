"""How the candidate sells on the calendar, whoever asks."""

from recpfn._native.kernels import row_or_blank
from recpfn.features.group import FeatureGroup, Features
from recpfn.retrieval.purchases import SalesTables
from recpfn.retrieval.query import Query
from recpfn.tables.sales import FEATURES, SALES

N_VALUES = sum(FEATURES.values())


def describe(query: Query, tables: SalesTables, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        values = row_or_blank(tables.sales.features, item)
        row = out.candidates[n]
        for k in range(N_VALUES):
            row.sales[k] = values[k]


GROUP = FeatureGroup("sales", describe, levels={"sales": N_VALUES}, tables=[SALES])
