"""Candidates and their evidence for a batch of queries. Pretraining and answering both come through here."""

from typing import Any, NamedTuple

import numpy as np

from recpfn._native.kernels import kernel, run, span, step, u8
from recpfn._native.simd import SIMD, clear, load, multiply_add, quick_log, spread, store
from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences
from recpfn.features.plan import Plan
from recpfn.features.workspace import Workspace
from recpfn.retrieval.candidates import TAIL, choose, close_query, open_query, thin
from recpfn.retrieval.eligible import Eligible
from recpfn.retrieval.query import HEAD, HISTORY
from recpfn.tables.popularity import POPULARITY, popularity_of
from recpfn.tables.table import Table, Tables
from recpfn.tables.timeline import TIMELINE

NARROWING = -1  # as `extra`: a filter narrows the candidates themselves
_NO_ANSWERS, _NO_SEGMENTS = np.empty(0, np.int32), np.empty((0, 0), np.int64)


class Questions(NamedTuple):
    histories: Sequences
    eligible: Eligible
    asked_at: np.ndarray | None = None  # by default each history's end, or if it has no times the log's
    is_visit: bool = False  # about a later visit, not the next step
    segments: np.ndarray | None = None  # (queries, columns)

    def take(self, rows: np.ndarray) -> "Questions":
        asked_at, segments = (None if part is None else part[rows] for part in (self.asked_at, self.segments))
        return Questions(self.histories.take(rows), self.eligible.take(rows), asked_at, self.is_visit, segments)


class Evidence(NamedTuple):
    items: np.ndarray  # (queries, candidates), best retrieved first, padded with -1. Extra ones start at `count`
    candidates: np.ndarray  # (queries, candidates, columns)
    queries: np.ndarray  # (queries, query features)
    strides: np.ndarray  # (queries,): how many candidates each one after the HEAD stands for
    strengths: np.ndarray  # (queries, 2): the best retrieval score, and the sum of all before any filter


class Gatherer:
    """A plan on one log's tables. `columns` are the plan's inputs that the log has; the others would be zeros."""

    def __init__(self, plan: Plan, tables: Tables, hidden: tuple[str, ...] = ()) -> None:
        self.plan, self.tables = plan, tables
        self.retrievers = [retriever for retriever in plan.retrievers if retriever.applies(tables)]
        self.groups = [group for group in plan.groups if group.applies(tables)]
        shown = [group.name for group in self.groups if group.name not in hidden]
        self.columns = np.flatnonzero(np.isin(plan.group_names, shown))
        tables.build(self.needed_tables)
        self.best_sellers = np.argsort(-popularity_of(tables), kind="stable").astype(np.int32)
        self._idle: list[Workspace] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}  # they hold addresses

    @property
    def needed_tables(self) -> list[Table]:
        """The groups' come first: theirs take longest, and can be built side by side."""
        listed = [table for group in self.groups for table in group.tables]
        listed += [table for retriever in self.retrievers for table in retriever.tables]
        return list(dict.fromkeys([*listed, TIMELINE, POPULARITY]))

    def gather(self, questions: Questions, count: int, extra: int = 0, answers: np.ndarray | None = None) -> Evidence:
        """With `answers`, candidates are thinned, and a query whose answer is not among them gets none."""
        histories, eligible, size = questions.histories.tails(HISTORY), questions.eligible, len(questions.histories)
        width = count + max(extra, 0) if answers is None else HEAD + TAIL
        found = Evidence(
            np.full((size, width), -1, np.int32),
            np.zeros((size, width, len(self.columns)), np.float32),
            np.zeros((size, len(self.plan.query_features)), np.float32),
            np.ones(size, np.float32),
            np.zeros((size, 2), np.float32),
        )
        masked = eligible.barred if extra == NARROWING or eligible.masked is None else eligible.masked
        denied = eligible.barred if masked is not eligible.barred else Sequences(masked.offsets * 0, masked.items)
        own = eligible.barred if eligible.only is None else eligible.only
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.plan, self.tables, self.retrievers, self.groups, self.columns)
        _gather(
            space.query,
            space.choice,
            space.work,
            (histories.offsets, histories.items, *map(histories.column, ("times", "types", "orders", "disliked"))),
            (*self._moments(histories, questions), _NO_SEGMENTS if questions.segments is None else questions.segments),
            (masked.offsets, masked.items, denied.offsets, denied.items, own.offsets, own.items),
            (eligible.allowed, eligible.best_sellers, self.best_sellers, eligible.only is not None),
            (count, extra, questions.is_visit, _NO_ANSWERS if answers is None else answers),
            tuple(found),
        )
        self._idle.append(space)
        return found

    def _moments(self, histories: Sequences, questions: Questions) -> tuple[np.ndarray, np.ndarray]:
        """Each query's tick and wait."""
        times, asked_at, waits = self.tables[TIMELINE].sorted_times, questions.asked_at, np.zeros(len(histories))
        if self.tables.log.times is None:
            return np.zeros(len(histories), np.int64), waits
        if asked_at is not None:
            return np.searchsorted(times, asked_at), histories.waits(asked_at) if questions.is_visit else waits
        if histories.times is None or not len(histories.items):
            return np.full(len(histories), len(times)), waits
        return np.searchsorted(times, histories.times[histories.offsets[1:] - 1]), waits


@kernel
def _gather(
    query: Struct,
    choice: Struct,
    work: Struct,
    events: tuple,
    moments: tuple,
    lists: tuple,
    shared: tuple,
    options: tuple,
    found: tuple,
) -> None:
    offsets, history, times, types, orders, disliked = events
    ticks, waits, segments = moments
    masked_offsets, masked, denied_offsets, denied, own_offsets, own = lists
    choice.allowed, pool, best_sellers, choice.only_pool = shared
    query.count, choice.extra, query.is_visit, answers = options
    items, candidates, queries, strides, strengths = found
    for n in range(len(ticks)):
        start, end = offsets[n], offsets[n + 1]
        if start == end:
            continue
        query.history, query.times = span(history, start, end), span(times, start, end)
        query.types, query.orders = span(types, start, end), span(orders, start, end)
        query.disliked, query.tick, query.wait = span(disliked, start, end), ticks[n], waits[n]
        query.segments = segments[n] if len(segments) else span(orders, 0, 0)
        choice.masked = span(masked, masked_offsets[n], masked_offsets[n + 1])
        choice.denied = span(denied, denied_offsets[n], denied_offsets[n + 1])
        choice.pool = span(own, own_offsets[n], own_offsets[n + 1]) if choice.only_pool else pool
        query.best_sellers = choice.pool if choice.extra == NARROWING else best_sellers
        query.only_best_sellers = choice.only_pool * (choice.extra == NARROWING)
        open_query(query, choice)
        for stage in range(len(work.retrievers)):
            run(work.retrievers[stage])
        first, size = choose(query, choice)
        for place in range(first):
            strengths[n, 0] = choice.retrieval_scores[0]
            strengths[n, 1] += choice.retrieval_scores[place]
        query.unfiltered = first
        if len(answers):
            first, strides[n] = thin(choice, size, answers[n], query.used)
            size = first
        if size:
            query.candidates, query.retrieval_scores = span(choice.candidates, 0, size), choice.retrieval_scores
            for stage in range(len(work.groups)):
                run(work.groups[stage])
            for place in range(size):
                at = place if place < first else query.count + place - first
                items[n, at] = choice.candidates[place]
                _hand_over(work.features[place], work.is_count, work.columns, candidates[n, at])
            _hand_over(work.query_features, span(work.is_count, 0, 0), work.query_columns, queries[n])
        close_query(query, choice)


@step
def _hand_over(row: np.ndarray, is_count: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Rescale the counts, put the features in the checkpoint's order, and leave the row clean."""
    for at in range(0, len(is_count), SIMD):
        values, mask = load(row, at), load(is_count, at)
        counts = multiply_add(values, mask, spread(0))
        levels = multiply_add(counts, spread(-1), values)
        store(row, at, multiply_add(quick_log(multiply_add(values, mask, spread(1))), spread(0.5), levels))
    for column in range(len(columns)):
        out[column] = row[u8(columns[column])]
    clear(row)
