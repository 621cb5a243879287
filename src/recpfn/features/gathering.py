"""Candidates and their evidence for a batch of queries. Pretraining and inference both come through here."""

from typing import NamedTuple

import numpy as np

from recpfn.context.candidates import Eligible, choose_candidates
from recpfn.context.core import Core
from recpfn.context.describe import describe_counts, describe_links, describe_query, describe_trends, rescale_counts
from recpfn.context.layout import CANDIDATE, CANDIDATE_WIDTH, QUERY, QUERY_WIDTH
from recpfn.context.likeness import describe_likeness
from recpfn.context.pairs import Pairs
from recpfn.context.scratch import Scratch, borrowed_scratch
from recpfn.context.tables import Tables
from recpfn.context.tallies import BARRED, tally_history, tally_indirect, tally_matches, tally_pairs, weigh_views
from recpfn.context.timeline import Timeline
from recpfn.kernels import kernel, step
from recpfn.lanes import LANES, spread, store
from recpfn.sequences import Sequences

CANDIDATES = 200
HISTORY = 2000  # the latest events of a history that give evidence
# A labelled example keeps its HEAD most promising candidates and, of the rest, every n-th: at most TAIL.
HEAD, TAIL = 32, 28


class Evidence(NamedTuple):
    items: np.ndarray  # (queries, candidates), most promising first, padded with -1
    candidates: np.ndarray  # (queries, candidates, CANDIDATE_WIDTH)
    queries: np.ndarray  # (queries, QUERY_WIDTH)
    strides: np.ndarray  # (queries,): how many candidates each one after the HEAD stands for


def gather_evidence(
    tables: Tables,
    histories: Sequences,
    eligible: Eligible,
    *,
    asked_at: np.ndarray | None = None,
    count: int = CANDIDATES,
    answers: np.ndarray | None = None,
) -> Evidence:
    """With `answers`, candidates are thinned, and a query whose answer is not among them gets none."""
    histories, n_queries = histories.tails(HISTORY), len(histories)
    times, ticks, waits = np.zeros(len(histories.items)), np.zeros(n_queries, np.int64), np.zeros(n_queries)
    sorted_times = tables.timeline.sorted_times
    if tables.has_clock:  # a history with no times is taken to have happened just now
        ticks[:] = len(sorted_times)
        if histories.times is not None and len(times):
            times = histories.times
            ticks = np.searchsorted(sorted_times, times[histories.offsets[1:] - 1])
        if asked_at is not None:
            ticks, waits = np.searchsorted(sorted_times, asked_at), histories.waits(asked_at)
    width = count if answers is None else HEAD + TAIL
    found = Evidence(
        np.full((n_queries, width), -1, np.int32),
        np.empty((n_queries, width, CANDIDATE_WIDTH), np.float32),
        np.zeros((n_queries, QUERY_WIDTH), np.float32),
        np.ones(n_queries, np.float32),
    )
    only = eligible.barred if eligible.only is None else eligible.only
    with borrowed_scratch(len(tables.facts)) as scratch:
        _gather(
            _plain(tables),
            (histories.offsets, histories.items, times, ticks, waits),
            (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
            (eligible.only is not None, only.offsets, only.items),
            count,
            np.empty(0, np.int32) if answers is None else answers,
            (*found, found.candidates.view(CANDIDATE)[..., 0], found.queries.view(QUERY)),
            tuple(scratch),
        )
    return found


def _plain(tables: Tables) -> tuple:
    """Numba works out a named tuple's type in Python, at every call. A plain one it recognises at once."""
    return *map(tuple, tables[:4]), *tables[4:]


@kernel
def _gather(
    plain: tuple,
    histories: tuple,
    eligible: tuple,
    own_lists: tuple,
    count: int,
    answers: np.ndarray,
    found: tuple,
    plain_scratch: tuple,
) -> None:
    tables = Tables(*((Timeline(*plain[0]), Pairs(*plain[1]), Pairs(*plain[2]), Core(*plain[3])) + plain[4:]))  # noqa: RUF005
    scratch = Scratch(*plain_scratch)
    offsets, all_items, all_times, ticks, waits = histories
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    chosen, numbers, _, strides, candidates, queries = found
    for n, tick in enumerate(ticks):
        history, times = all_items[offsets[n] : offsets[n + 1]], all_times[offsets[n] : offsets[n + 1]]
        numbers[n].reshape(-1)[:] = 0
        if not len(history):
            continue
        barred = barred_items[barred_offsets[n] : barred_offsets[n + 1]]
        for item in barred:
            scratch.slots[item] = BARRED
        weigh_views(times, scratch.weights)
        tally_history(history, times, waits[n], scratch)
        tally_pairs(tables, history, scratch)
        tally_matches(tables.timeline, history[-1], tick, scratch)
        tally_indirect(tables, history, tick, scratch)
        listed = own_items[own_offsets[n] : own_offsets[n + 1]] if has_own else best_sellers
        size = choose_candidates(tables.facts, allowed, listed, has_own, count, scratch)
        if len(answers):
            size, strides[n] = _thin(scratch, size, scratch.slots[answers[n]])
        items, out = chosen[n, :size], candidates[n]
        for place in range(size):
            at = scratch.order[place]
            items[place], out[place].promise = scratch.items[scratch.eligible[at]], scratch.promise[at]
        if size:
            describe_query(tables, history, times, tick, waits[n], scratch.freshness, queries[n])
            describe_counts(tables.facts, history, queries[n], scratch, items, out)
            describe_trends(tables.timeline, history[-1], tick, items, out)
            describe_likeness(tables.profiles, history, scratch, items, queries[n], out)
            describe_links(tables.core, history, scratch, items, out)
            rescale_counts(numbers[n, :size])
        _clean(scratch, history, barred)


@step
def _thin(scratch: Scratch, size: int, answer: int) -> tuple[int, int]:
    """Keep the head and a stride through the tail that meets the answer: how many are kept, and the stride."""
    order, stride = scratch.order, max(-(-(size - HEAD) // TAIL), 1)
    for place in range(size):
        if scratch.eligible[order[place]] == answer:
            kept, phase = min(HEAD, size), (place - HEAD if place >= HEAD else place + scratch.used[0]) % stride
            for later in range(HEAD + phase, size, stride):
                order[kept] = order[later]
                kept += 1
            return kept, stride
    return 0, stride


@step
def _clean(scratch: Scratch, history: np.ndarray, barred: np.ndarray) -> None:
    for row in range(scratch.used[0] + 1):
        scratch.slots[scratch.items[row] * (row > 0)] = 0
        for at in range(0, 3 * LANES, LANES):
            store(scratch.words[row], at, spread(0))
    for item in barred:
        scratch.slots[item] = 0
    for item in history:
        scratch.freshness[item] = 0
    scratch.used[0] = 0
