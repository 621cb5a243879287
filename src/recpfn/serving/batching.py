"""Questions that arrive while others are being answered go together, which shares the cost of a call among them."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from recpfn.serving.answer_cache import key_of
from recpfn.serving.answers import Asked, recommend
from recpfn.serving.live import LiveFolder
from recpfn.serving.messages import Question, Subject

LARGEST = 16  # small enough that one batch is answered while the loop sends the one before
Batch = list[tuple[Question, asyncio.Future]]


class Batcher:
    def __init__(self, live: LiveFolder) -> None:
        self.live, self.waiting = live, 0
        self._open: dict[object, Batch] = {}  # for each kind of question, the batch that the next one joins
        self._queue: deque[tuple[object, Batch]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._draining: asyncio.Task | None = None

    def asked(self, subject: Subject) -> Asked:
        return Asked(subject, None if subject.user_id is None else self.live.person(subject.user_id))

    async def answer(self, q: Question) -> dict[str, Any]:
        key, person, cache = key_of(q), self.asked(q).person, self.live.answers
        if key is None:
            return await self._in_a_batch(q)
        if (found := cache.get(key, person)) is None:
            cache.put(key, person, found := await self._in_a_batch(q))
        return found

    async def _in_a_batch(self, q: Question) -> dict[str, Any]:
        is_own = q.rules or q.context or q.after is not None
        shared = q.k, str(q.exclude_seen), q.only_seen, q.at, q.horizon, str(q.target), q.relation
        kind = object() if is_own else (q.user_id is None, q.item_id is None, *shared)
        future = asyncio.get_running_loop().create_future()
        if len(self._open.get(kind, ())) in (0, LARGEST):
            self._open[kind] = []
            self._queue.append((kind, self._open[kind]))
        self._open[kind].append((q, future))
        self.waiting += 1
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._queue:
            (kind, queue), live = self._queue.popleft(), self.live
            if self._open[kind] is queue:
                del self._open[kind]
            batch = [self.asked(q) for q, _ in queue]
            work = asyncio.wrap_future(self._thread.submit(recommend, live.snapshot, queue[0][0], batch))
            await asyncio.wait([work])
            self.waiting -= len(queue)
            for n, (_, future) in enumerate(queue):
                if not future.done():  # it is, if its request was cancelled
                    future.set_exception(error) if (error := work.exception()) else future.set_result(work.result()[n])
