"""The log of answers, which experiments, resting and exploration read. It lives beside the journal."""

import asyncio
import contextlib
import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from recpfn.engine.request import NO_EXPOSURE, Exposure
from recpfn.serving.journal import answer_tables
from recpfn.serving.journal.answer_tables import Answered, Explored, Showing
from recpfn.serving.journal.exposure import ExposureCounter
from recpfn.serving.journal.following import LiveFolder
from recpfn.serving.journal.stores import StoreError, open_store
from recpfn.site.placements import Assignment
from recpfn.site.plans import INTERLEAVED, Plan
from recpfn.site.slots import Slot

MOST_UNWRITTEN = 100_000  # answers, while the store is down. Later ones are not logged
PRUNING = 600  # seconds between deletions of what is too old
COUNTING = 10  # seconds between counts of what explored items have led to
PERIODS_AT_ONCE = 12  # of the log that are counted before new answers are written again
VISIT = 1800  # seconds after a first page, in which a request with an offset continues its list

Result = TypeVar("Result")
NO_ARM = Assignment()


class Paging(NamedTuple):
    """Which page of which list an answer is."""

    offset: int | None = None
    list_key: str | None = None  # only a list that explores has one


UNPAGED = Paging()


class AnswerLog:
    """Collects answers, and writes them a few times a second. So none waits for the disk, and a kill loses the last.

    It has a connection and a thread of its own, so that its work never delays a posted event.
    """

    def __init__(self, live: LiveFolder) -> None:
        self.live = live
        self.keeps = live.options.keep_answers
        self.exposure: Exposure | None = None
        self._unwritten: list[tuple[Answered, list[Explored]]] = []
        self._plans: dict[str, Plan] | None = None  # as they were last written
        self._pruned_at = 0.0
        self._pruned_until = 0.0  # earlier rows are gone, but for those that these experiments need:
        self._kept_experiments: list[str] = []
        self._counter = ExposureCounter()
        self._counted_at = 0.0
        self._thread = ThreadPoolExecutor(1)
        self._store = open_store(live.folder, live.options.store) if self.keeps else None
        live.on_removal = self._forget

    def add(
        self,
        user: object,
        slot: str,
        items: Sequence[Mapping[str, Any]],
        arm: Assignment = NO_ARM,
        paging: Paging = UNPAGED,
    ) -> str:
        """Log the suggestions of one list, and return the answer's id."""
        answer_id = uuid.uuid4().hex
        if len(self._unwritten) < MOST_UNWRITTEN:
            now = time.time()
            user_id = None if user is None else str(user)
            listed = json.dumps([item["item_id"] for item in items])
            teams = json.dumps([item.get("arm") for item in items]) if arm.arm == INTERLEAVED else None
            answer = Answered(answer_id, now, user_id, slot, *arm, listed, teams, *paging)
            explored = [
                Explored(answer_id, now, user_id, item["item_id"], item["propensity"])
                for item in items
                if "propensity" in item
            ]
            self._unwritten.append((answer, explored))
        return answer_id

    def add_answer(self, user: object, answer: dict[str, Any], paging: Paging) -> dict[str, Any]:
        """Log a reply that belongs to no slot, if answers are logged, and return it with its id."""
        if self.keeps:
            answer["answer_id"] = self.add(user, "", answer["items"], paging=paging)
        return answer

    async def maintain(self) -> None:
        """Write new answers, delete some old ones, and count what exploration has found."""
        if self.keeps is None:
            return
        await self.flush()
        now = time.time()
        with contextlib.suppress(StoreError):
            if now > self._pruned_at + min(PRUNING, self.keeps):
                is_done = await self._prune(now - self.keeps)
                self._pruned_at = now if is_done else self._pruned_at
            if now > self._counted_at + COUNTING:
                await self._count_exposure()

    async def flush(self) -> None:
        """Write the answers that are not written yet, and the experiments' plans."""
        if self.keeps is None:
            return
        rows = self._unwritten
        self._unwritten = []
        placements = self.live.warmup.placements
        plans = {} if placements is None else placements.plans
        try:
            if rows:
                await self._in_store(answer_tables.write, rows)
            if plans != self._plans:
                await self._in_store(answer_tables.write_plans, plans)
                self._plans = plans
        except StoreError as error:
            self.live.report("journal", error)
            self._unwritten[:0] = [row for row in rows if row[0].user_id not in self.live.pending.removals]

    async def find_entered_arms(self, user: str | None) -> dict[str, str]:
        """Return the arm in which an account entered each experiment, if it has taken in a guest."""
        placements = self.live.warmup.placements
        if user is None or placements is None or not placements.plans or "store" in self.live.problems:
            return {}
        ids = {user, *self.live.person(user).sources}
        if len(ids) == 1 and user not in self.live.snapshot.origin.tombstones.accounts:
            return {}
        entries: list[Any] = [(row.logged, row.experiment, row.arm) for row, _ in self._unwritten if row.user_id in ids]
        with contextlib.suppress(StoreError):
            entries += await self._in_store(answer_tables.read_entries, list(ids))
        latest_first = sorted(entries, key=lambda entry: -entry[0])
        return {experiment: arm for _, experiment, arm in latest_first if arm is not None}

    async def find_exposure(self, paging: Paging) -> Exposure | None:
        """Return what exploration has found. For a later page, it also has the items of the visit's earlier pages."""
        offset, list_key = paging
        if not offset or list_key is None or self.keeps is None:
            return self.exposure
        pages = {row.items for row, _ in self._unwritten if row.list_key == list_key and (row.skipped or 0) < offset}
        if "store" not in self.live.problems:
            with contextlib.suppress(StoreError):
                pages |= await self._in_store(answer_tables.read_earlier_pages, list_key, offset, time.time() - VISIT)
        items = {item for page in pages for item in json.loads(page)}
        return (self.exposure or NO_EXPOSURE)._replace(on_earlier_pages=sorted(items))

    async def find_resting(
        self, user: str | None, slots: Mapping[str, Slot], offset: int | None = None
    ) -> dict[str, list[str]]:
        """Return, for each slot with `rest_after`, the items that it has shown this user in vain too often.

        A request with an offset gets those that rested for its visit's first page, so that both count in one list.
        """
        slots = {name: slot for name, slot in slots.items() if slot.rest_after}
        if user is None or not slots or self.keeps is None:
            return {}
        now = time.time()
        unwritten = (row for row, _ in self._unwritten if row.user_id == user)
        showings = {Showing(row.slot, row.logged, row.items, row.skipped) for row in unwritten}
        last_events: dict[str, float] = {}
        if "store" not in self.live.problems:
            start = now - max(slot.rest_for for slot in slots.values())
            with contextlib.suppress(StoreError):
                written, last_events = await self._in_store(answer_tables.seen_by, user, start)
                showings |= written
        resting = {}
        for name, slot in slots.items():
            lately = [showing for showing in showings if showing.slot == name and showing.logged > now - slot.rest_for]
            if offset:
                visit_start = max([now - VISIT, *(showing.logged for showing in lately if not showing.skipped)])
                lately = [showing for showing in lately if showing.logged < visit_start]
            ignored = Counter(
                item
                for showing in lately
                for item in json.loads(showing.items)
                if showing.logged > last_events.get(item, 0)
            )
            resting[name] = [item for item, count in ignored.items() if count >= (slot.rest_after or 0)]
        return resting

    def close(self) -> None:
        if self._store is not None:
            self._thread.submit(self._store.close)
        self._thread.shutdown()

    async def _count_exposure(self) -> None:
        """Go on with a round of counting. A long log's first round takes many calls."""
        for _ in range(PERIODS_AT_ONCE):
            await self._in_store(self._counter.count_next)
            if self._counter.is_round_done:
                self._counted_at = time.time()
                exposure = self._counter.exposure
                self.exposure = self.exposure if exposure == self.exposure else exposure  # rankings are cached by it
                return

    async def _prune(self, end: float) -> bool:
        """Delete some of the rows from before a time, and return whether that is done."""
        if self._plans is None:  # the store does not know yet which experiments run
            return False
        experiments = await self._in_store(answer_tables.find_kept_experiments, end)
        if experiments != self._kept_experiments:
            self._kept_experiments = experiments
            self._pruned_until = 0.0
        self._pruned_until = await self._in_store(answer_tables.prune, self._pruned_until, end, experiments)
        return self._pruned_until >= end

    async def _in_store(self, call: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, self._store, *arguments)

    def _forget(self, user: str) -> None:
        self._unwritten = [row for row in self._unwritten if row[0].user_id != user]
