"""One thread's working memory, with the retrievers' and the feature groups' kernels bound to it."""

from collections.abc import Sequence

import numpy as np

from recpfn._native.simd import SIMD, aligned_zeros, padded_width
from recpfn._native.stages import Stage, bind
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.features.plan import Plan
from recpfn.retrieval.candidates import new_choice
from recpfn.retrieval.query import new_query
from recpfn.retrieval.retriever import Retriever, records_of
from recpfn.tables.popularity import POPULARITY
from recpfn.tables.table import Table, Tables

MOST_CANDIDATES = 20_000  # of one query, the extra ones included


class Workspace:
    """Retrievers share one array of tallies, and groups one of features. Each sees its own columns as records."""

    def __init__(
        self, plan: Plan, tables: Tables, retrievers: list[Retriever], groups: list[FeatureGroup], columns: np.ndarray
    ) -> None:
        self.tables, self.query = tables, new_query(tables.n_items)
        wanted = {retriever.name for part in groups for retriever in part.retrievers} | {r.name for r in retrievers}
        laid_out = sorted((r for r in plan.retrievers if r.name in wanted), key=lambda r: -r.record.itemsize)
        weights = np.hstack([weight for retriever in laid_out for weight in retriever.tallies.values()])
        self.choice = new_choice(tables.n_items, _padded(weights), tables[POPULARITY])
        tallies = _parts(self.choice.tallies, {retriever.name: retriever.record for retriever in laid_out})

        is_count = [name in group.counts for group in groups for name, size in group.sizes.items() for _ in range(size)]
        features = aligned_zeros((min(tables.n_items, MOST_CANDIDATES), padded_width(len(is_count))))
        query_names = [name for group in groups for name in group.of_query]
        query_features = aligned_zeros((1, padded_width(len(query_names) + 1)))  # the last stays 0
        of_candidates = _parts(features, {group.name: records_of(group.sizes) for group in groups})
        of_query = _parts(
            query_features, {group.name: records_of(dict.fromkeys(group.of_query, 1)) for group in groups}
        )
        places = [(name, n) for group in groups for name, size in group.sizes.items() for n in range(size)]

        def retrieving(own: Retriever) -> tuple:
            out = Struct(tallies=tallies[own.name], room=aligned_zeros((SIMD,)))
            return self._call(own.retrieve, own.tables, {}, out)

        def describing(own: FeatureGroup) -> tuple:
            room = aligned_zeros((own.room if isinstance(own.room, int) else own.room(tables),))
            out = Struct(candidates=of_candidates[own.name], query=of_query[own.name], room=room)
            return self._call(
                own.describe, own.tables, {f"{r.name}_tallies": tallies[r.name] for r in own.retrievers}, out
            )

        self._calls = [*map(retrieving, retrievers), *map(describing, groups)]  # which keeps their structs alive
        bound = bind(self._calls)
        self.work = Struct(
            retrievers=bound[: len(retrievers)],
            groups=bound[len(retrievers) :],
            features=features,
            query_features=query_features[0],
            is_count=_padded(np.array(is_count)),
            columns=np.array([places.index(plan.features[column][1:]) for column in columns], np.int32),
            query_columns=np.array(
                [
                    query_names.index(name) if name in query_names else len(query_names)
                    for _, name in plan.query_features
                ],
                np.int32,
            ),
        )

    def _call(self, stage: Stage, tables: Sequence[Table], tallies: dict[str, np.ndarray], out: Struct) -> tuple:
        return stage, self.query, Struct(**{table.name: self.tables[table] for table in tables}, **tallies), out


def _padded(values: np.ndarray) -> np.ndarray:
    return np.pad(values.astype(np.float32), (0, padded_width(len(values)) - len(values)))


def _parts(rows: np.ndarray, records: dict[str, np.dtype]) -> dict[str, np.ndarray]:
    """Views of adjacent columns as records."""
    starts = np.cumsum([0, *(record.itemsize for record in records.values())])
    return {
        name: np.ndarray(len(rows), record, rows, start, rows.strides[:1]) if record.names else np.empty(0, np.float32)
        for (name, record), start in zip(records.items(), starts, strict=False)
    }
