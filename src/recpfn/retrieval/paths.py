"""Partners of partners, which no one need have chosen next to the history's items."""

from recpfn._native.kernels import f4, lesser
from recpfn._native.structs import Struct
from recpfn.retrieval.query import row_of
from recpfn.retrieval.retriever import Retriever
from recpfn.tables.pairs import PAIRS, flow_of, partners_of
from recpfn.tables.popularity import POPULARITY

LOOK_BACK, FIRST_STEPS, SECOND_STEPS = 3, 16, 24


def retrieve(query: Struct, tables: Struct, out: Struct) -> None:
    history, popularity = query.history, tables.popularity.items
    for age in range(lesser(len(history), LOOK_BACK)):
        item = history[-1 - age]
        betweens, first_steps = partners_of(tables.pairs, item)
        for pair in range(lesser(FIRST_STEPS // (1 + age), len(betweens))):
            share = 100 * flow_of(first_steps[pair]) / (1 + age) / (popularity[item].count + 2)
            others, counts = partners_of(tables.pairs, betweens[pair])
            weight = f4(share / (popularity[betweens[pair]].count + 2))
            for onward in range(lesser(SECOND_STEPS, len(others))):
                out.tallies[row_of(query, others[onward])].two_steps += weight * flow_of(counts[onward])


PATHS = Retriever("paths", retrieve, {"two_steps": 0.3}, [POPULARITY, PAIRS])
