"""Candidates and their evidence for a batch of queries. Pretraining and answering both come through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from recpfn._native.kernels import helper, inline, kernel, run_stage, span, unsigned
from recpfn._native.simd import SIMD, clear, load, multiply_add, quick_log, spread, store
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.queries import Eligible, Favoured, Queries
from recpfn.signals.core.query import HEAD, HISTORY, Query
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.core.timeline import TIMELINE
from recpfn.signals.demand.popularity import POPULARITY, popularity_of
from recpfn.signals.gathering.candidates import (
    TAIL,
    Selection,
    add_passing,
    choose_unfiltered,
    close_query,
    open_query,
    subsample,
)
from recpfn.signals.gathering.plan import Plan
from recpfn.signals.gathering.workspace import Stages, Workspace

NO_ANSWERS = np.empty(0, np.int32)
NO_SEGMENTS = np.empty((0, 0), np.int64)
NONE_FAVOURED = Favoured(np.empty((0, 0), bool), Sequences.empty(0), np.empty(0, np.int64))
BEST, SUMMED = range(2)  # the columns of `Evidence.retrieval_stats`


class Evidence(NamedTuple):
    """What the network is shown for a batch of queries."""

    items: np.ndarray  # (queries, candidates), best retrieved first, padded with -1. Extra ones start at `count`
    candidates: np.ndarray  # (queries, candidates, columns)
    queries: np.ndarray  # (queries, query features)
    strides: np.ndarray  # (queries,): how many candidates each one after the HEAD stands for
    retrieval_stats: np.ndarray  # (queries, 2): the best retrieval score, and the sum of all before any filter


class Batch(NamedTuple):
    """A batch of queries in the flat form that the kernel takes. Lists are cut by the offsets that precede them."""

    offsets: np.ndarray
    history: np.ndarray
    times: np.ndarray
    types: np.ndarray
    orders: np.ndarray
    disliked: np.ndarray
    strengths: np.ndarray
    ticks: np.ndarray
    waits: np.ndarray
    segments: np.ndarray
    is_visit: bool
    answers: np.ndarray


class Filter(NamedTuple):
    """How many candidates a batch needs, and which items are eligible, as flat arrays."""

    n_unfiltered: int
    n_extra: int
    best_sellers: np.ndarray
    allowed: np.ndarray
    pool: np.ndarray
    masked_offsets: np.ndarray
    masked: np.ndarray
    denied_offsets: np.ndarray
    denied: np.ndarray
    has_lists: bool
    list_offsets: np.ndarray
    lists: np.ndarray
    favoured_masks: np.ndarray
    favoured_offsets: np.ndarray
    favoured: np.ndarray
    favoured_depths: np.ndarray


class Gatherer:
    """Runs a plan on one log's tables. `columns` are the plan's inputs that this log has; the others would be zeros."""

    def __init__(self, plan: Plan, tables: Tables, hidden: tuple[str, ...] = ()) -> None:
        self.plan = plan
        self.tables = tables
        self.retrievers = [retriever for retriever in plan.retrievers if retriever.applies(tables)]
        self.groups = [group for group in plan.groups if group.name not in hidden and group.applies(tables)]
        self.columns = np.flatnonzero(np.isin(plan.group_names, [group.name for group in self.groups]))
        tables.build(self.needed_tables)
        self.best_sellers = np.argsort(-popularity_of(tables), kind="stable").astype(np.int32)
        self._idle: list[Workspace] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}  # workspaces hold addresses

    @property
    def needed_tables(self) -> list[Table]:
        """The tables that the plan reads.

        The groups' come first, since they take longest and can be built side by side.
        """
        listed = [table for group in self.groups for table in group.tables]
        listed += [table for retriever in self.retrievers for table in retriever.tables]
        return list(dict.fromkeys([*listed, POPULARITY]))

    def gather(self, queries: Queries, count: int, extra: int = 0, answers: np.ndarray | None = None) -> Evidence:
        """Retrieve each query's candidates, and compute their features.

        Args:
            queries: Their horizon is "visit" for a later visit. Any other stands for the next step.
            count: The number of candidates that are chosen with no filter.
            extra: The number that are then chosen among the eligible items.
            answers: For labelled examples, each query's answer. The candidates are then subsampled, and a query whose
                answer is not among them gets none.
        """
        evidence = self.blank_evidence(queries, count, extra, len(queries.histories), is_subsampled=answers is not None)
        with self.kernel_arguments(queries, count, extra, NO_ANSWERS if answers is None else answers) as arguments:
            _gather(*arguments, evidence)
        return evidence

    def blank_evidence(
        self, queries: Queries, count: int, extra: int, n_slots: int, is_subsampled: bool = False
    ) -> Evidence:
        """Return evidence with no candidates, which has room for the features of `n_slots` queries."""
        n_queries = len(queries.histories)
        favoured = queries.eligible.favoured or NONE_FAVOURED
        width = HEAD + TAIL if is_subsampled else count + extra + int(favoured.depths.sum())
        return Evidence(
            items=np.full((n_queries, width), -1, np.int32),
            candidates=np.zeros((n_slots, width, len(self.columns)), np.float32),
            queries=np.zeros((n_slots, len(self.plan.query_features)), np.float32),
            strides=np.ones(n_queries, np.float32),
            retrieval_stats=np.zeros((n_queries, 2), np.float32),
        )

    @contextmanager
    def kernel_arguments(
        self, queries: Queries, count: int, extra: int, answers: np.ndarray = NO_ANSWERS
    ) -> Iterator[tuple[Query, Selection, Stages, Batch, Filter]]:
        """Lend a workspace to a kernel that calls `gather_query`, and yield that function's first arguments."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.plan, self.tables, self.retrievers, self.groups, self.columns)
        batch = self._batch(queries, answers)
        yield space.query, space.selection, space.stages, batch, self._filter(queries.eligible, count, extra)
        self._idle.append(space)

    def _batch(self, queries: Queries, answers: np.ndarray) -> Batch:
        histories = queries.histories.tails(HISTORY)
        is_visit = queries.horizon == "visit"
        has_waited = is_visit and queries.asked_at is not None and self.tables.log.times is not None
        return Batch(
            offsets=histories.offsets,
            history=histories.items,
            times=histories.column("times"),
            types=histories.column("types"),
            orders=histories.column("orders"),
            disliked=histories.column("disliked"),
            strengths=histories.strengths,
            ticks=self._ticks(histories, queries.asked_at),
            waits=histories.waits(cast(np.ndarray, queries.asked_at)) if has_waited else np.zeros(len(histories)),
            segments=NO_SEGMENTS if queries.segments is None else queries.segments,
            is_visit=is_visit,
            answers=answers,
        )

    def _ticks(self, histories: Sequences, asked_at: np.ndarray | None) -> np.ndarray:
        """Return the tick of each query's time of asking."""
        if self.tables.log.times is None or not self._reads_timeline:
            return np.zeros(len(histories), np.int64)
        sorted_times = self.tables[TIMELINE].sorted_times
        if asked_at is not None:
            # A question at the log's end comes after its last events, as the held-out examples for it do.
            is_at_end = asked_at >= sorted_times[-1:].max(initial=-np.inf)
            return np.where(is_at_end, len(sorted_times), sorted_times.searchsorted(asked_at))
        if histories.times is None or not len(histories.items):
            return np.full(len(histories), len(sorted_times))
        return sorted_times.searchsorted(histories.times[histories.last_positions])

    @cached_property
    def _reads_timeline(self) -> bool:
        return TIMELINE in self.needed_tables

    def _filter(self, eligible: Eligible, count: int, extra: int) -> Filter:
        if eligible.masked is None:
            masked = eligible.barred
            denied = Sequences.empty(len(masked))
        else:
            masked = eligible.masked
            denied = eligible.barred
        lists = eligible.barred if eligible.only is None else eligible.only
        favoured = eligible.favoured or NONE_FAVOURED
        return Filter(
            n_unfiltered=count,
            n_extra=extra,
            best_sellers=self.best_sellers,
            allowed=eligible.allowed,
            pool=eligible.best_sellers,
            masked_offsets=masked.offsets,
            masked=masked.items,
            denied_offsets=denied.offsets,
            denied=denied.items,
            has_lists=eligible.only is not None,
            list_offsets=lists.offsets,
            lists=lists.items,
            favoured_masks=favoured.masks,
            favoured_offsets=favoured.pools.offsets,
            favoured=favoured.pools.items,
            favoured_depths=favoured.depths,
        )


@kernel
def _gather(
    query: Query, selection: Selection, stages: Stages, batch: Batch, wanted: Filter, evidence: Evidence
) -> None:
    for n in range(len(batch.ticks)):
        gather_query(query, selection, stages, batch, wanted, evidence, n, n)


@helper
def gather_query(
    query: Query,
    selection: Selection,
    stages: Stages,
    batch: Batch,
    wanted: Filter,
    evidence: Evidence,
    n: int,
    slot: int,
) -> None:
    """Gather the evidence for the batch's n-th query. Its features go into this slot of the evidence."""
    if batch.offsets[n] == batch.offsets[n + 1]:
        return
    _point_at_query(query, batch, n)
    _point_at_filter(query, selection, wanted, n)
    open_query(query, selection)
    for stage in range(len(stages.retrievers)):
        run_stage(stages.retrievers[stage])
    n_unfiltered = query.unfiltered = choose_unfiltered(query, selection)
    for place in range(n_unfiltered):
        evidence.retrieval_stats[n, BEST] = selection.retrieval_scores[0]
        evidence.retrieval_stats[n, SUMMED] += selection.retrieval_scores[place]
    size = _add_extra_candidates(query, selection, wanted, n_unfiltered)
    if len(batch.answers):
        size, evidence.strides[n] = subsample(selection, size, batch.answers[n], query.used)
        n_unfiltered = size
    if size:
        _describe(query, selection, stages, size)
        for place in range(size):
            at = place if place < n_unfiltered else query.count + place - n_unfiltered
            evidence.items[n, at] = selection.candidates[place]
            _write_features(stages.features[place], stages.is_count, stages.columns, evidence.candidates[slot, at])
        _write_features(
            stages.query_features, span(stages.is_count, 0, 0), stages.query_columns, evidence.queries[slot]
        )
    close_query(query, selection)


@inline
def _point_at_query(query: Query, batch: Batch, n: int) -> None:
    start = batch.offsets[n]
    end = batch.offsets[n + 1]
    query.history = span(batch.history, start, end)
    query.times = span(batch.times, start, end)
    query.types = span(batch.types, start, end)
    query.orders = span(batch.orders, start, end)
    query.disliked = span(batch.disliked, start, end)
    query.strengths = span(batch.strengths, start, end)
    query.segments = batch.segments[n] if len(batch.segments) else span(batch.orders, 0, 0)
    query.tick = batch.ticks[n]
    query.wait = batch.waits[n]
    query.is_visit = batch.is_visit


@inline
def _point_at_filter(query: Query, selection: Selection, wanted: Filter, n: int) -> None:
    selection.masked = span(wanted.masked, wanted.masked_offsets[n], wanted.masked_offsets[n + 1])
    selection.denied = span(wanted.denied, wanted.denied_offsets[n], wanted.denied_offsets[n + 1])
    selection.allowed = wanted.allowed
    selection.only_pool = wanted.has_lists
    selection.pool = (
        span(wanted.lists, wanted.list_offsets[n], wanted.list_offsets[n + 1]) if wanted.has_lists else wanted.pool
    )
    query.count = wanted.n_unfiltered
    query.best_sellers = wanted.best_sellers


@inline
def _add_extra_candidates(query: Query, selection: Selection, wanted: Filter, size: int) -> int:
    """Add the best eligible items and the best of each favoured set, and return the new number of candidates."""
    if wanted.n_extra > 0:
        size = add_passing(query, selection, wanted.n_extra, size)
    for n, depth in enumerate(wanted.favoured_depths):
        selection.allowed = wanted.favoured_masks[n]
        selection.pool = span(wanted.favoured, wanted.favoured_offsets[n], wanted.favoured_offsets[n + 1])
        size = add_passing(query, selection, depth, size)
    return size


@inline
def _describe(query: Query, selection: Selection, stages: Stages, size: int) -> None:
    query.candidates = span(selection.candidates, 0, size)
    query.retrieval_scores = selection.retrieval_scores
    for stage in range(len(stages.groups)):
        run_stage(stages.groups[stage])


@helper
def _write_features(row: np.ndarray, is_count: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Rescale the counts, put the features in the checkpoint's order, and leave the row clean."""
    for at in range(0, len(is_count), SIMD):
        values = load(row, at)
        counts = multiply_add(values, load(is_count, at), spread(0))
        levels = multiply_add(counts, spread(-1), values)
        logs = quick_log(multiply_add(values, load(is_count, at), spread(1)))
        store(row, at, multiply_add(logs, spread(0.5), levels))
    for column in range(len(columns)):
        out[column] = row[unsigned(columns[column])]
    clear(row)
