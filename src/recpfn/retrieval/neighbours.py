"""The recent items' neighbours, by their low-rank sketches and by their text."""

import numpy as np

from recpfn._native.kernels import f4, lesser, row_or_blank, step
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.neighbours import nearest
from recpfn.tables.popularity import popularity_of
from recpfn.tables.profiles import NEIGHBOURS, RELATED, SCALE
from recpfn.tables.sketches import FLOW, TASTE
from recpfn.tables.table import Table, Tables
from recpfn.tables.text import TEXT, has_text

LOOK_BACK = 8
NEARNESS = (4 / np.sqrt(1 + np.arange(NEIGHBOURS))).astype(np.float32)
DESTINATIONS = 50_000  # the most chosen items, which alone can be low-rank neighbours


def _build(tables: Tables) -> Struct:
    """The items that each item's sketch leads to, with a lean towards popular ones."""
    popularity, taste, flow = popularity_of(tables), tables[TASTE].vectors, tables[FLOW]
    chosen = np.sort(np.argsort(-popularity, kind="stable")[:DESTINATIONS])
    lean = SCALE * SCALE * (popularity[chosen, None] + 1) ** np.float32(0.08)
    targets = np.hstack([taste[chosen], flow.sinks[chosen]]) * lean
    return Struct(neighbours=nearest(np.hstack([taste, flow.sources])[:-1], targets, NEIGHBOURS, RELATED, chosen))


LOW_RANK = Table("low_rank", _build)


@step
def _tally(query: Struct, neighbours: np.ndarray, out: Struct) -> None:
    for age in range(lesser(len(query.history), LOOK_BACK)):
        near, weight = row_or_blank(neighbours, query.history[-1 - age]), f4(1 / (1 + age))
        for rank in range(NEIGHBOURS * 2 // (2 + age)):
            if near[rank] >= 0:
                out.tallies[row_of(query, near[rank])].nearness += weight * NEARNESS[rank]


def by_sketch(query: Struct, tables: Struct, out: Struct) -> None:
    _tally(query, tables.low_rank.neighbours, out)


def by_text(query: Struct, tables: Struct, out: Struct) -> None:
    _tally(query, tables.text.neighbours, out)


SKETCH_NEIGHBOURS = Retriever("sketch_neighbours", by_sketch, {"nearness": 0.5}, [LOW_RANK])
TEXT_NEIGHBOURS = Retriever("text_neighbours", by_text, {"nearness": 1}, [TEXT], has_text)
