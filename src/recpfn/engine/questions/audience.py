"""An item's audience: the users who are most likely to take it within a window.

Each user is scored once for all the items of a call. In a large log, only a shortlist of users is scored for each item.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import NO_ITEMS, Sequences, offsets_of
from recpfn.engine.lists import ranker_for
from recpfn.engine.questions.shortlist import PERIOD, Activity, activity_of, shortlist
from recpfn.engine.request import Request
from recpfn.engine.resolving import DEFAULT_MODEL_CAN, excluded_types, resolve, target_numbers, users_among
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects, anonymous, of_sequences
from recpfn.errors import DataError
from recpfn.model.scorer import EvidenceScorer
from recpfn.signals.core.calendar import CALENDAR
from recpfn.signals.core.queries import Eligible, Scored
from recpfn.signals.core.table import Tables

ALL_SCORED = 20_000  # users. With more, each item gets a shortlist
ITEMS_AT_ONCE = 1000
USERS_AT_ONCE = 2048


class Audiences(NamedTuple):
    """One entry for each row of the result, by item and then by rank."""

    queries: np.ndarray  # which of the subjects' items
    users: np.ndarray  # a number past the log's users stands for one of the subjects' active users
    scores: np.ndarray
    ranks: np.ndarray


def answer(snapshot: Snapshot, request: Request, subjects: Subjects) -> Audiences:
    """Return each item's audience. The subjects' active users are scored in any case."""
    active = subjects.active_users
    scorer = snapshot.scorer
    if not isinstance(scorer, EvidenceScorer):
        raise DataError(
            f"This model cannot find an audience, since its scores do not compare across users. {DEFAULT_MODEL_CAN}"
        )
    data = snapshot.model_data
    asked = snapshot.as_products(subjects.sequences)
    allowed = users_among(snapshot.data, request.among)
    if data.users.typed.has_nulls():  # guests who are known by an order alone cannot be reached
        is_reachable = data.users.typed.is_not_null().to_numpy()
        allowed = is_reachable if allowed is None else allowed & is_reachable
    if active is not None:
        is_superseded = np.isin(np.arange(len(data.users)), data.users.numbers(active.keys))
        allowed = ~is_superseded if allowed is None else allowed & ~is_superseded
    scoring = _Scoring(snapshot, request)
    found = []
    for block in blocks_of(len(asked.items), ITEMS_AT_ONCE):
        items = np.unique(asked.items[block])
        best = _Best(request)
        users, lists = scoring.whom_to_score(items, allowed)
        for rows in blocks_of(len(users), USERS_AT_ONCE):
            histories = snapshot.data.events.histories_of(users[rows])
            customers = of_sequences(histories, segments=snapshot.data.user_info.segments_of(users[rows]))
            best.add(*scoring.score(customers, users[rows], items, None if lists is None else lists.rows(rows)))
        if active is not None and len(active.keys):
            best.add(*scoring.score(active, len(data.users) + np.arange(len(active.keys)), items, None))
        found += [(query, *best.of(item)) for query, item in zip(asked.owners[block], asked.items[block], strict=True)]
    return Audiences(
        queries=np.repeat(np.array([query for query, _, _ in found], int), [len(users) for _, users, _ in found]),
        users=np.concatenate([NO_ITEMS, *(users for _, users, _ in found)]),
        scores=np.concatenate([np.empty(0), *(scores for _, _, scores in found)]),
        ranks=np.concatenate([np.empty(0, np.int64), *(1 + np.arange(len(users)) for _, users, _ in found)]),
    )


class _Scoring:
    """Scores pairs of a user and an item for one request."""

    def __init__(self, snapshot: Snapshot, request: Request) -> None:
        assert isinstance(snapshot.scorer, EvidenceScorer)
        self.snapshot = snapshot
        self.tables = snapshot.scorer.tables
        self.request = request.replace(horizon="auto", rules={})
        self.target = target_numbers(snapshot.data, request.target)
        is_offered = snapshot.catalogue.is_offered
        self.is_offered = is_offered if snapshot.products is None else snapshot.products.with_any(is_offered)
        resolve(snapshot, self.request, anonymous())  # which refuses a faulty request, and warns, once

    @cached_property
    def activity(self) -> Activity:
        data = self.snapshot.model_data
        return data.cache.get_or_compute(
            ("activity", self.target), lambda: activity_of(data, self.target, self.tables.partitioning)
        )

    def whom_to_score(self, items: np.ndarray, allowed: np.ndarray | None) -> tuple[np.ndarray, Sequences | None]:
        """Return the users to score, and the items for each if those are not all."""
        data = self.snapshot.model_data
        everyone = np.arange(len(data.users)) if allowed is None else np.flatnonzero(allowed)
        if len(everyone) <= ALL_SCORED:
            return everyone, None
        may_repeat = excluded_types(self.snapshot, self.request) is not True
        shortlists = [
            shortlist(data, self.tables, self.activity, item, self.request.k, allowed, may_repeat)
            for item in items.tolist()
        ]
        users, places = np.unique(np.concatenate(shortlists), return_inverse=True)
        items = np.repeat(items, list(map(len, shortlists)))[np.argsort(places, kind="stable")]
        return users, Sequences(offsets_of(np.bincount(places)), items)

    def score(
        self, customers: Subjects, users: np.ndarray, items: np.ndarray, lists: Sequences | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the items, the users and the probabilities of the pairs that may be in an audience."""
        snapshot = self.snapshot
        ranker = ranker_for(snapshot, self.target)
        is_asked = np.zeros(len(ranker.popularity), bool)
        is_asked[items] = self.is_offered[items]
        queries = resolve(snapshot, self.request, customers).queries
        masked = queries.eligible.barred
        only = None if lists is None else ranker.order.sort_lists(lists.keep(is_asked[lists.items]))
        queries = queries._replace(eligible=Eligible(is_asked, ranker.order.among(is_asked), masked, only, listed=True))
        if queries.window is None:
            queries = queries._replace(window=usual_window(self.tables))
        with_history = np.flatnonzero(queries.histories.lengths > 0)
        scored = snapshot.scorer.score(queries.take(with_history)) if len(with_history) else Scored.nothing(0)
        rows = with_history[scored.owners]
        is_kept = is_asked[scored.items]
        if only is not None:
            is_kept &= np.isin(rows * len(is_asked) + scored.items, only.cells(len(is_asked)))
        return scored.items[is_kept], users[rows[is_kept]], scored.scores[is_kept]


class _Best:
    """Keeps each item's best users while more are scored."""

    def __init__(self, request: Request) -> None:
        self.k = request.k
        self.least = request.rules.get("min_score", -np.inf)
        self.items = NO_ITEMS
        self.users = NO_ITEMS
        self.scores = np.empty(0)

    def add(self, items: np.ndarray, users: np.ndarray, scores: np.ndarray) -> None:
        items = np.concatenate([self.items, items])
        users = np.concatenate([self.users, users])
        scores = np.concatenate([self.scores, scores])
        order = np.argsort(-scores, kind="stable")
        order = order[np.argsort(items[order], kind="stable")]
        place = np.arange(len(order)) - np.searchsorted(items[order], items[order])
        kept = order[(place < self.k) & (scores[order] >= self.least)]
        self.items = items[kept]
        self.users = users[kept]
        self.scores = scores[kept]

    def of(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(*np.searchsorted(self.items, [item, item + 1]))
        return self.users[rows], self.scores[rows]


def usual_window(tables: Tables) -> float:
    """Return the window of an audience for which none is named: an eighth of the log's span, in whole steps."""
    calendar = tables.built(CALENDAR)
    step = 2 * calendar.unit
    return step * 2.0 ** max(math.floor(math.log2(PERIOD * (calendar.end - calendar.start) / step)), 0)
