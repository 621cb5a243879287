"""Counting how often each explored item was shown and taken, at a cost that does not grow with the log of answers.

The log is cut into periods with equally many showings. Each round counts the open period, and a few of the closed ones
in turn, since late events, merges, removals and expiry change those too.
"""

import math
from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from recpfn.engine.request import Exposure
from recpfn.serving.journal.schema import EXPLORED, OUTCOMES
from recpfn.serving.journal.stores import Store

PERIOD_ROWS = 1000  # showings. A question that reads the log may wait for one period's count
RECOUNTED = 10  # closed periods in a round


class Period(NamedTuple):
    """The showings that were logged from `start` on and before `end`."""

    start: float
    end: float
    shown: Counter[str]
    taken: Counter[str]


class ExposureCounter:
    """Keeps the counts of all periods. One thread at a time may use it."""

    def __init__(self) -> None:
        self.is_round_done = True
        self._closed: list[Period] = []  # in the order in which they are counted again
        self._open = Period(0.0, math.inf, Counter(), Counter())
        self._shown: Counter[str] = Counter()
        self._taken: Counter[str] = Counter()
        self._n_to_recount = 0

    @property
    def exposure(self) -> Exposure | None:
        return Exposure(+self._shown, +self._taken) if self._shown.total() else None  # + drops the zeros

    def count_next(self, store: Store) -> None:
        """Count one period of the present round, or of a new one. A round ends with the open period."""
        if self.is_round_done:
            self._n_to_recount = min(RECOUNTED, len(self._closed))
            self.is_round_done = False
        with store.transaction(writes=False) as connection:
            earlier = self._closed[0] if self._n_to_recount else self._open
            end = earlier.end if self._n_to_recount else _end_of_period(connection, earlier.start)
            counted = _count(connection, earlier.start, end)
        for total, old, new in (
            (self._shown, earlier.shown, counted.shown),
            (self._taken, earlier.taken, counted.taken),
        ):
            total.subtract(old)
            total.update(new)
        if self._n_to_recount:
            self._n_to_recount -= 1
            del self._closed[0]
        elif end == math.inf:
            self._open = counted
            self.is_round_done = True
        else:
            self._open = Period(end, math.inf, Counter(), Counter())
        if end < math.inf and counted.shown:  # a period that has expired is forgotten
            self._closed.append(counted)


def _end_of_period(connection: sa.Connection, start: float) -> float:
    """Return the time at which a period is full, or infinity if it is not full yet."""
    later = sa.select(EXPLORED.c.logged).where(EXPLORED.c.logged > start).order_by(EXPLORED.c.logged)
    return connection.scalar(later.offset(PERIOD_ROWS).limit(1)) or math.inf


def _count(connection: sa.Connection, start: float, end: float) -> Period:
    """Count each item's showings in a period, and those of them that led to an event with it."""
    with_item = sa.exists().where(OUTCOMES.c.item_id == EXPLORED.c.item_id)
    names_the_answer = with_item.where(OUTCOMES.c.answer_id == EXPLORED.c.answer_id)
    is_by_the_user = with_item.where(OUTCOMES.c.user_id == EXPLORED.c.user_id, OUTCOMES.c.logged >= EXPLORED.c.logged)
    is_taken = sa.case((names_the_answer, 1), (is_by_the_user, 1))
    counts = sa.select(EXPLORED.c.item_id, sa.func.count(), sa.func.count(is_taken)).group_by(EXPLORED.c.item_id)
    rows = connection.execute(counts.where(EXPLORED.c.logged >= start, EXPLORED.c.logged < end)).all()
    shown = Counter({item: n_shown for item, n_shown, _ in rows})
    return Period(start, end, shown, Counter({item: n_taken for item, _, n_taken in rows}))
