"""One thread's working memory, with the retrievers' and the feature groups' kernels bound to it."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from recpfn._native.simd import aligned_zeros, padded_width
from recpfn._native.stages import Stage, StageCall, bind
from recpfn._native.structs import Struct
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import new_query
from recpfn.signals.core.retriever import Retriever, Tallies, records_of
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.demand.popularity import POPULARITY
from recpfn.signals.gathering.candidates import new_selection
from recpfn.signals.gathering.plan import Input, Plan

MOST_CANDIDATES = 20_000  # of one query, the extra ones included


class Stages(Struct):
    """The bound kernels, and the arrays that the feature groups fill."""

    retrievers: np.ndarray
    groups: np.ndarray
    features: np.ndarray  # a row for each candidate, with the groups side by side
    query_features: np.ndarray  # its last number stays 0
    is_count: np.ndarray  # 1 for each column of `features` that is a count, and otherwise 0
    columns: np.ndarray  # the columns of `features` that the network reads, in its order
    query_columns: np.ndarray


class Workspace:
    """Retrievers share one array of tallies, and groups one of features. Each sees its own columns as records."""

    def __init__(
        self, plan: Plan, tables: Tables, retrievers: list[Retriever], groups: list[FeatureGroup], columns: np.ndarray
    ) -> None:
        self.tables = tables
        self.query = new_query(tables.n_items)

        # A group may read the tallies of a retriever that does not apply to this log. They stay zero.
        tallied = {retriever.name for group in groups for retriever in group.retrievers}
        tallied |= {retriever.name for retriever in retrievers}
        laid_out = [retriever for retriever in plan.retrievers if retriever.name in tallied]
        laid_out.sort(key=lambda retriever: -retriever.record.itemsize)  # so that the widest is aligned
        weights = np.hstack([weight for retriever in laid_out for weight in retriever.tallies.values()])
        self.selection = new_selection(tables.n_items, _pad(weights), tables[POPULARITY])
        self._tallies = _as_records(
            self.selection.tallies, {retriever.name: retriever.record for retriever in laid_out}
        )

        inputs = [Input(group, name, n) for group in groups for name, size in group.sizes.items() for n in range(size)]
        query_names = [name for group in groups for name in group.of_query]
        features = aligned_zeros((min(tables.n_items, MOST_CANDIDATES), padded_width(len(inputs))))
        query_features = aligned_zeros((1, padded_width(len(query_names) + 1)))
        self._features = _as_records(features, {group.name: records_of(group.sizes) for group in groups})
        self._query_features = _as_records(
            query_features, {group.name: records_of(dict.fromkeys(group.of_query, 1)) for group in groups}
        )

        # The calls are held, since only that keeps their records alive.
        self._calls = [*map(self._bind_retriever, retrievers), *map(self._bind_group, groups)]
        addresses = bind(self._calls)
        column_of = {(feature.name, feature.place): n for n, feature in enumerate(inputs)}
        query_column_of = {name: n for n, name in enumerate(query_names)}
        self.stages = Stages(
            retrievers=addresses[: len(retrievers)],
            groups=addresses[len(retrievers) :],
            features=features,
            query_features=query_features[0],
            is_count=_pad(np.array([feature.name in feature.group.counts for feature in inputs])),
            columns=np.array([column_of[plan.features[n].name, plan.features[n].place] for n in columns], np.int32),
            query_columns=np.array(
                [query_column_of.get(feature.name, len(query_names)) for feature in plan.query_features], np.int32
            ),
        )

    def _bind_retriever(self, retriever: Retriever) -> StageCall:
        scratch = aligned_zeros((retriever.scratch,))
        out = Tallies(tallies=self._tallies[retriever.name], scratch=scratch)
        return StageCall(retriever.retrieve, self.query, self._inputs(retriever.retrieve, retriever.tables, ()), out)

    def _bind_group(self, group: FeatureGroup) -> StageCall:
        scratch = aligned_zeros((group.scratch_size(self.tables),))
        out = Features(candidates=self._features[group.name], query=self._query_features[group.name], scratch=scratch)
        return StageCall(group.describe, self.query, self._inputs(group.describe, group.tables, group.retrievers), out)

    def _inputs(self, stage: Stage, tables: Sequence[Table], retrievers: Sequence[Retriever]) -> Struct:
        """Return a stage's second argument. If the stage declares its class, the fields are checked against that."""
        declared = list(inspect.signature(stage).parameters.values())[1].annotation
        record_class = declared if isinstance(declared, type) and issubclass(declared, Struct) else Struct
        fields: dict[str, Any] = {table.name: self.tables[table] for table in tables}
        fields |= {f"{retriever.name}_tallies": self._tallies[retriever.name] for retriever in retrievers}
        return record_class(**fields)


def _pad(values: np.ndarray) -> np.ndarray:
    return np.pad(values.astype(np.float32), (0, padded_width(len(values)) - len(values)))


def _as_records(rows: np.ndarray, records: dict[str, np.dtype]) -> dict[str, np.ndarray]:
    """Return views that show adjacent columns of a matrix as records."""
    views = {}
    start = 0
    for name, record in records.items():
        has_fields = bool(record.names)
        views[name] = np.ndarray(len(rows), record, rows, start, rows.strides[:1]) if has_fields else rows[:0, 0].copy()
        start += record.itemsize
    return views
