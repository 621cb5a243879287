"""How often each item was chosen."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.tables.table import Table, Tables

LEAN = 0.125  # an item's retrieval score is multiplied by its popularity to this power
FIELDS = [("count", "f4"), ("log", "f4"), ("lean", "f4")]


class Popularity(Struct):
    items: np.ndarray  # a record of FIELDS for each item


def _from_counts(counts: np.ndarray) -> Popularity:
    items = np.empty(len(counts), FIELDS)
    items["count"] = counts
    items["log"] = np.log1p(counts)
    items["lean"] = (counts + 1) ** LEAN
    return Popularity(items=items)


def _build(tables: Tables) -> Popularity:
    return _from_counts(tables.total(Sequences.popularity, tables.n_items))


def _patch(built: Popularity, tables: Tables) -> Popularity:
    assert tables.change is not None
    counts = tables.grown(built.items["count"], 0) + tables.change.popularity(tables.n_items)
    return _from_counts(np.maximum(counts, 0))


POPULARITY = Table("popularity", _build, _patch)


def popularity_of(tables: Tables) -> np.ndarray:
    """Return the summed weights of each item's events."""
    return tables[POPULARITY].items["count"].copy()
