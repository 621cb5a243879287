"""The log of answers, which experiments and resting read. It lives beside the journal."""

import contextlib
import json
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from recpfn.serving.journal import LOGS, Journal
from recpfn.serving.live import LiveFolder
from recpfn.serving.stores import StoreError

MOST_UNWRITTEN = 100_000  # answers, while the store is down. Later ones are not logged
PRUNING = 600  # seconds between deletions of what is too old


class Answered(NamedTuple):
    answer_id: str
    logged: float
    user_id: str | None
    slot: str
    experiment: str | None
    arm: str | None
    share: float | None  # of users that the arm was planned to get
    items: str  # a JSON list


class AnswerLog:
    """Answers do not wait for the disk: they are written a few times a second, and a kill loses those since."""

    def __init__(self, live: LiveFolder) -> None:
        self.live, self.keeps, self._pruned_at = live, live.options.keep_answers, 0.0
        self._unwritten: list[Answered] = []
        live.on_removal = self._forget

    def add(self, user: object, slot: str, items: Sequence[str], arm: tuple = (None, None, None)) -> str:
        """Its id. `arm` is the experiment, the arm and its share."""
        key, who = uuid.uuid4().hex, None if user is None else str(user)
        if len(self._unwritten) < MOST_UNWRITTEN:
            self._unwritten.append(Answered(key, time.time(), who, slot, arm[0], arm[1], arm[2], json.dumps(items)))
        return key

    async def flush(self) -> None:
        if self.keeps is None:
            return
        rows, self._unwritten = self._unwritten, []
        start = time.time() - self.keeps if time.time() > self._pruned_at + min(PRUNING, self.keeps) else None
        if rows or start:
            try:
                await self.live.in_journal(_write, self.live.journal, rows, start, writes=True)
                self._pruned_at = time.time() if start else self._pruned_at
            except StoreError:
                self._unwritten[:0] = [row for row in rows if row.user_id not in self.live.pending.removals]

    async def ignored(self, user: str, seconds: float) -> dict[str, list[tuple[float, str]]]:
        """For each slot: when it showed the user an item that they have had no event on since, and which."""
        shown = [(row.slot, row.logged, row.items) for row in self._unwritten if row.user_id == user]
        acted: dict[str, float] = {}
        if "store" not in self.live.problems:
            with contextlib.suppress(StoreError):
                written, acted = await self.live.in_journal(_seen, self.live.journal, user, time.time() - seconds)
                shown += written
        found: dict[str, list[tuple[float, str]]] = {}
        for slot, at, items in set(shown):
            found.setdefault(slot, []).extend((at, item) for item in json.loads(items) if at > acted.get(item, 0))
        return found

    def _forget(self, user: str) -> None:
        self._unwritten = [row for row in self._unwritten if row.user_id != user]


def resting(shown: Sequence[tuple[float, str]], times: int, seconds: float) -> list[str]:
    counts = Counter(item for at, item in shown if at > time.time() - seconds)
    return [item for item, count in counts.items() if count >= times]


def read_logs(journal: Journal) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The answers, and the events that came while answers were logged."""
    outcomes = "logged", "user_id", "item_id", "event_type", "order_id", "revenue", "answer_id"
    with journal.store.transaction(writes=False) as cursor:
        first, second = (
            pl.DataFrame(
                cursor.run(f"SELECT * FROM {table} ORDER BY logged"),
                {name: pl.Float64 if name in ("logged", "share", "revenue") else pl.String for name in names},
                orient="row",
            )
            for table, names in zip(LOGS, (Answered._fields, outcomes), strict=True)
        )
    return first, second


def _write(journal: Journal, rows: list[Answered], start: float | None) -> None:
    with journal.store.transaction(writes=True) as cursor:
        if rows and not cursor.run("SELECT 1 FROM recpfn_answers WHERE answer_id = ?", rows[0].answer_id):
            cursor.run_each("INSERT INTO recpfn_answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        for table in LOGS * (start is not None):
            cursor.run(f"DELETE FROM {table} WHERE logged < ?", start)


def _seen(journal: Journal, user: str, start: float) -> tuple[list[tuple], dict[str, float]]:
    with journal.store.transaction(writes=False) as cursor:
        shown = cursor.run(
            "SELECT slot, logged, items FROM recpfn_answers WHERE user_id = ? AND logged > ?", user, start
        )
        acted = cursor.run("SELECT item_id, max(logged) FROM recpfn_outcomes WHERE user_id = ? GROUP BY item_id", user)
    return shown, dict(acted)
