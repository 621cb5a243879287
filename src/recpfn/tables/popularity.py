"""How often each item was chosen."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.tables.table import Table, Tables

LEAN = 0.125  # the power of its popularity that an item's retrieval score is multiplied by


def _of(counts: np.ndarray) -> Struct:
    records = np.empty(len(counts), [("count", "f4"), ("log", "f4"), ("lean", "f4")])
    records["count"], records["log"], records["lean"] = counts, np.log1p(counts), (counts + 1) ** LEAN
    return Struct(items=records)


def _build(tables: Tables) -> Struct:
    return _of(tables.log.popularity(tables.n_items))


def _patch(built: Struct, tables: Tables) -> Struct:
    assert tables.change is not None
    return _of(np.maximum(tables.grown(built.items["count"], 0) + tables.change.popularity(tables.n_items), 0))


POPULARITY = Table("popularity", _build, _patch)


def popularity_of(tables: Tables) -> np.ndarray:
    return tables[POPULARITY].items["count"].copy()
