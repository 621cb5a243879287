"""Answering /recommend from a cache, or else in batches, which share the cost of a call among their questions."""

import asyncio
import re
import weakref
from collections import OrderedDict, deque
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from recpfn.engine.request import Exposure
from recpfn.engine.rules import RULES
from recpfn.engine.snapshot import Snapshot
from recpfn.serving.http.answers import Asked, recommend
from recpfn.serving.http.messages import Question, Subject
from recpfn.serving.http.naming import Reply
from recpfn.serving.journal.following import LiveFolder
from recpfn.serving.journal.pending import Person
from recpfn.serving.warmup import Goal, adapt_to

NOW = re.compile("now(?![a-z])", re.IGNORECASE)  # as in a filter on "now-7d", but not in an id such as "snowboard"
LARGEST_BATCH = 16  # small enough that one batch is answered while the loop sends the one before
SUBJECT_FIELDS = {"user_id", "history", "item_id"}
OWN_TO_A_QUESTION = {*RULES, "context", "after"}
CACHED_ANSWERS = 4096  # of about 4 KiB each, for ten items
LONGEST_QUESTION = 2000  # characters
LONGEST_LIST = 30


class Batch(NamedTuple):
    """Questions with the same options, each with the future that takes its answer."""

    kind: Hashable
    exposure: Exposure | None
    questions: list[Question]
    futures: list[asyncio.Future]


class Batcher:
    """Answers /recommend on one thread, a batch at a time."""

    def __init__(self, live: LiveFolder) -> None:
        self.live = live
        self.waiting = 0
        self._cache = AnswerCache(live.snapshot)
        self._open: dict[Hashable, Batch] = {}  # for each kind of question, the batch that the next one joins
        self._queue: deque[Batch] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._draining: asyncio.Task | None = None

    def resolve(self, subject: Subject) -> Asked:
        return Asked(subject, self.live.visitor(subject.user_id))

    async def answer(self, question: Question, exposure: Exposure | None = None) -> Reply:
        """Return the answer from the cache, or else from the next batch of its kind."""
        key = key_of(question)
        person = self.resolve(question).person
        if not self._cache.is_for(self.live.snapshot):
            self._cache = AnswerCache(self.live.snapshot)
        cache = self._cache
        if key is not None and (cached := cache.get(key, person)) is not None:
            return cached
        if question.target is not None or question.within is not None:
            await self.adapt_to(Goal.of(question.target, question.within))
        answer = await self._join_batch(question, exposure)
        if key is not None:
            cache.put(key, person, answer)
        return answer

    async def adapt_to(self, goal: Goal) -> None:
        """Adapt to a new goal on another thread, so that other questions do not wait. Later snapshots come adapted."""
        if goal != Goal() and goal not in self.live.warmup.goals:
            await asyncio.to_thread(adapt_to, self.live.snapshot, goal)
            self.live.warmup.remember(goal)

    def _join_batch(self, question: Question, exposure: Exposure | None) -> asyncio.Future:
        kind = _kind_of(question)
        batch = self._open.get(kind)
        if batch is None or len(batch.questions) >= LARGEST_BATCH:
            batch = self._open[kind] = Batch(kind, exposure, [], [])
            self._queue.append(batch)
        batch.questions.append(question)
        batch.futures.append(asyncio.get_running_loop().create_future())
        self.waiting += 1
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return batch.futures[-1]

    async def _drain(self) -> None:
        while self._queue:
            batch = self._queue.popleft()
            if self._open.get(batch.kind) is batch:
                del self._open[batch.kind]
            asked = [self.resolve(question) for question in batch.questions]
            job = self._thread.submit(recommend, self.live.snapshot, batch.questions[0], asked, batch.exposure)
            work = asyncio.wrap_future(job)
            await asyncio.wait([work])
            self.waiting -= len(asked)
            for place, future in enumerate(batch.futures):
                if future.done():  # its request was cancelled
                    continue
                if error := work.exception():
                    future.set_exception(error)
                else:
                    future.set_result(work.result()[place])


def _kind_of(question: Question) -> Hashable:
    """Return a value that is equal for questions which can be answered together."""
    given = question.model_fields_set
    is_personal_page = question.user_id is not None and question.item_id is not None
    if is_personal_page or not OWN_TO_A_QUESTION.isdisjoint(given):
        return object()
    options = tuple((name, str(getattr(question, name))) for name in sorted(given - SUBJECT_FIELDS))
    return question.user_id is None, question.item_id is None, options


def key_of(question: Question) -> str | None:
    """Return a question's key, or None if its answer is too large to keep, or may change with the clock or by lot."""
    text = question.model_dump_json(exclude_unset=True)
    is_large = len(text) > LONGEST_QUESTION or question.k > LONGEST_LIST
    return None if is_large or NOW.search(text) or "explore" in question.model_fields_set else text


class AnswerCache:
    """The answers of one snapshot, on the event loop's thread. Any change of tables or stock makes a new snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = weakref.ref(snapshot)  # so that old tables are freed at once
        self._answers: OrderedDict[str, tuple[Person | None, Reply]] = OrderedDict()

    def is_for(self, snapshot: Snapshot) -> bool:
        return self._snapshot() is snapshot

    def get(self, key: str, person: Person | None) -> Reply | None:
        """Return an answer, unless its user has changed since."""
        held = self._answers.get(key)
        if held is None or held[0] != person:
            return None
        self._answers.move_to_end(key)
        return dict(held[1])

    def put(self, key: str, person: Person | None, answer: Reply) -> None:
        self._answers[key] = person, dict(answer)
        if len(self._answers) > CACHED_ANSWERS:
            self._answers.popitem(last=False)
