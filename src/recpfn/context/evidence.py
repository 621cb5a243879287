"""Candidates and their evidence for a batch of queries. Pretraining and inference both come through here."""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit

from recpfn.context.candidates import Eligible, choose_candidates
from recpfn.context.describe import describe_counts, describe_links, describe_query, describe_trends
from recpfn.context.layout import CANDIDATE, CANDIDATE_WIDTH, COUNT_WIDTH, QUERY, QUERY_WIDTH
from recpfn.context.likeness import describe_likeness
from recpfn.context.tables import Tables
from recpfn.context.tallies import (
    BARRED,
    ROOM,
    TALLY,
    tally_history,
    tally_indirect,
    tally_matches,
    tally_pairs,
    view_weights,
)
from recpfn.sequences import Sequences
from recpfn.threads import in_parallel

CANDIDATES = 200
HISTORY = 2000  # the latest events of a history that give evidence
PROFILED = 100  # and those whose profiles are summed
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
    if tables.has_clock:  # a history with no times is taken to have happened just now
        ticks[:] = len(tables.sorted_times)
        if histories.times is not None and len(times):
            times = histories.times
            ticks = np.searchsorted(tables.sorted_times, times[histories.offsets[1:] - 1])
        if asked_at is not None:
            ticks, waits = np.searchsorted(tables.sorted_times, asked_at), histories.waits(asked_at)
    width = count if answers is None else HEAD + TAIL
    found = Evidence(
        np.full((n_queries, width), -1, np.int32),
        np.zeros((n_queries, width, CANDIDATE_WIDTH), np.float32),
        np.zeros((n_queries, QUERY_WIDTH), np.float32),
        np.ones(n_queries, np.float32),
    )
    only = eligible.barred if eligible.only is None else eligible.only
    arguments = (
        tables,
        (histories.offsets, histories.items, times, ticks, waits),
        (eligible.allowed, eligible.best_sellers, eligible.barred.offsets, eligible.barred.items),
        (eligible.only is not None, only.offsets, only.items),
        count,
        np.empty(0, np.int32) if answers is None else answers,
        (found.items, found.candidates.view(CANDIDATE)[..., 0], found.queries.view(QUERY), found.strides),
    )

    def work(first: int, step: int) -> None:
        tallies = np.zeros(min(ROOM + HISTORY + count, len(tables.facts) + 1), TALLY)
        _gather(*arguments, tallies, tallies.view(np.int32).reshape(len(tallies), -1), first, step)

    in_parallel(work, n_queries)
    torch.from_numpy(found.candidates)[..., :COUNT_WIDTH].add_(1).log_().mul_(0.5)
    return found


@njit(cache=True, nogil=True)
def _gather(
    tables: Tables,
    histories: tuple,
    eligible: tuple,
    own_lists: tuple,
    count: int,
    answers: np.ndarray,
    found: tuple,
    tallies: np.ndarray,
    tally_words: np.ndarray,
    first: int,
    step: int,
) -> None:
    offsets, all_items, all_times, ticks, waits = histories
    allowed, best_sellers, barred_offsets, barred_items = eligible
    has_own, own_offsets, own_items = own_lists
    items, candidates, queries, strides = found
    facts = tables.facts
    slots, recency = np.zeros(len(facts), np.int32), np.zeros(len(facts), np.float32)
    for n in range(first, len(ticks), step):
        history, times, tick = all_items[offsets[n] : offsets[n + 1]], all_times[offsets[n] : offsets[n + 1]], ticks[n]
        if not len(history):
            continue
        barred = barred_items[barred_offsets[n] : barred_offsets[n + 1]]
        for item in barred:
            slots[item] = BARRED
        weights = view_weights(times, min(len(history), PROFILED))
        tally_history(history, times, waits[n], recency, slots, tallies)
        tally_pairs(tables.pairs, facts, history, weights, slots, tallies)
        tally_matches(tables.timeline, history[-1], tick, recency, slots, tallies)
        tally_indirect(tables, history, tick, slots, tallies)
        listed = own_items[own_offsets[n] : own_offsets[n + 1]] if has_own else best_sellers
        rows, promise = choose_candidates(facts, allowed, listed, has_own, count, recency, slots, tallies)
        if len(answers):
            kept, strides[n] = _thin(rows, slots[answers[n]], n)
            rows, promise = rows[kept], promise[kept]
        if len(rows):
            for place, row in enumerate(rows):
                items[n, place], candidates[n, place].promise = tallies[row].item, promise[place]
            describe_query(tables, history, times, tick, waits[n], recency, queries[n])
            describe_counts(facts, history, queries[n], recency, tallies[rows], candidates[n])
            describe_trends(tables.timeline, history[-1], tick, items[n, : len(rows)], candidates[n])
            describe_likeness(tables.profiles, history, weights, items[n, : len(rows)], queries[n], candidates[n])
            describe_links(tables.core, history, weights, recency, items[n, : len(rows)], candidates[n])
        used = tallies[0].item + 1
        for row in range(1, used):
            slots[tallies[row].item] = 0
        for item in barred:
            slots[item] = 0
        for item in history:
            recency[item] = 0
        tally_words[:used] = 0


@njit(cache=True)
def _thin(rows: np.ndarray, answer: int, fallback_phase: int) -> tuple[np.ndarray, int]:
    """The places to keep, which include the answer's, and the stride through the tail."""
    stride = max(-(-(len(rows) - HEAD) // TAIL), 1)
    for place, row in enumerate(rows):
        if row == answer:
            phase = (place - HEAD if place >= HEAD else fallback_phase) % stride
            return np.concatenate((np.arange(min(HEAD, len(rows))), np.arange(HEAD + phase, len(rows), stride))), stride
    return np.arange(0), stride
