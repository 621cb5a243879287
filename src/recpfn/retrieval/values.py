"""Items that share a rare value or word with the recent ones, such as a small brand or a model's name."""

import numpy as np

from recpfn._native.kernels import f4, lesser, span
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.attributes import ATTRIBUTES, as_matrix, has_attributes
from recpfn.tables.table import Table, Tables

RARE, LOOK_BACK = 48, 4  # the most items that hold such a value; history items


def _build(tables: Tables) -> Struct:
    table = tables[ATTRIBUTES]
    is_rare = np.bincount(table.values, minlength=table.size) <= RARE
    holders = as_matrix(table.offsets, table.values, is_rare.astype(np.float32)).tocsc()
    holders.eliminate_zeros()
    return Struct(offsets=holders.indptr.astype(np.int64), items=holders.indices.astype(np.int32))


HOLDERS = Table("holders", _build, scope="catalogue")


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    table, holders = tables.attributes, tables.holders
    for age in range(lesser(len(query.history), LOOK_BACK)):
        item = lesser(query.history[-1 - age], len(table.offsets) - 2)
        for value in span(table.values, table.offsets[item], table.offsets[item + 1]):
            others = span(holders.items, holders.offsets[value], holders.offsets[value + 1])
            for other in others:
                out.tallies[row_of(query, other)].shared += f4(3 / (1 + age)) / np.sqrt(f4(len(others)))


RARE_VALUES = Retriever("values", retrieve, {"shared": 0.5}, [ATTRIBUTES, HOLDERS], has_attributes)
