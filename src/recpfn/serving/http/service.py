"""The parts of one worker, and the work that goes on between requests."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from fastapi import HTTPException

from recpfn.serving.access import SIGNING_KEY_FILE, own_token
from recpfn.serving.http.batching import Batcher
from recpfn.serving.http.metrics import Metrics
from recpfn.serving.http.site import Site
from recpfn.serving.journal.answer_log import AnswerLog
from recpfn.serving.journal.following import LiveFolder
from recpfn.serving.journal.refreshing import RETRY, TICK, Refresher
from recpfn.serving.options import ServiceOptions
from recpfn.serving.storefront.recording import BrowserHistories
from recpfn.serving.storefront.showing import write_default_placements
from recpfn.serving.storefront.visitors import Signer
from recpfn.site.pages import check_placements
from recpfn.site.placements import Placements

MOST_WAITING = 2000  # questions
MOST_PENDING = 1_000_000  # entries that the tables do not hold yet
LEAST_FREE = 1 << 20  # bytes of the folder's disk, under which it counts as full
PAUSE_AFTER_FAILURE = 5  # seconds
AWAKE = 1  # seconds after its last request, from which one of many shops rests
LONGEST_REST = 60  # seconds

Result = TypeVar("Result")


class Service:
    """One worker's state."""

    def __init__(self, options: ServiceOptions, metrics: Metrics | None = None) -> None:
        self.options = options
        self.is_stopping = False
        self.removing = asyncio.Lock()  # so that two removals cannot take the last two users
        self.reading_logs = asyncio.Lock()  # a long log of answers takes a core, so one request at a time reads it
        self.signer = Signer(own_token(options.folder, SIGNING_KEY_FILE) if options.origins else "")
        self._asked_at = time.monotonic()
        self._woken = asyncio.Event()
        self.live = LiveFolder(options)
        self.site = Site(self.live, options.placements)
        self.refresher = Refresher(self.live)
        self.batcher = Batcher(self.live)
        self.log = AnswerLog(self.live)
        self.browsers = BrowserHistories(self.live)
        if options.origins and options.placements is None:
            self._use_default_placements()
        if options.pictures is not None:
            self.live.snapshot.data.item_info.filters.column(options.pictures)  # which refuses an unknown column
        self.metrics = metrics or Metrics(options.stats)
        self.metrics.service = self
        options.stats.note("pid", os.getpid())

    @property
    def problems(self) -> list[str]:
        """The kinds of thing that have failed, for /health."""
        kinds = set(self.live.problems) - {"refresh"}
        if self.refresher.has_failed:
            kinds.add("refresh")
        with contextlib.suppress(OSError):
            if shutil.disk_usage(self.options.folder).free < LEAST_FREE:
                kinds.add("disk")
        return sorted(kinds)

    async def admit(self, count: int = 1) -> None:
        """Refuse questions if too many are waiting, and otherwise catch up with the other workers' changes."""
        if self.batcher.waiting + count > MOST_WAITING:
            raise HTTPException(429, f"{MOST_WAITING:,} questions are waiting.", {"Retry-After": "1"})
        await self.live.be_current()

    def refuse_if_full(self) -> None:
        """Refuse a change if too many are waiting for a refresh."""
        if self.live.pending.count >= MOST_PENDING:
            raise HTTPException(429, f"{MOST_PENDING:,} events are waiting for a refresh.", {"Retry-After": "60"})

    async def in_thread(self, answer: Callable[..., Result], *arguments: Any) -> Result:
        """Answer a question that is not batched. It counts as waiting until it is done."""
        self.batcher.waiting += 1
        try:
            return await asyncio.to_thread(answer, *arguments)
        finally:
            self.batcher.waiting -= 1

    async def wake(self) -> None:
        """Note a request to one of many shops. After a rest, it first sees what has changed in the folder."""
        if self.stay_awake():
            await self.site.watch()
            await self.live.reload()

    def stay_awake(self) -> bool:
        """Have the background tasks run for a while, and return whether they were resting."""
        now = time.monotonic()
        has_rested = now > self._asked_at + AWAKE
        self._asked_at = now
        if has_rested:
            self._woken.set()
            self._woken = asyncio.Event()
        return has_rested

    async def catch_up(self) -> None:
        """Do now what the background tasks would do in time."""
        for job in (self.refresher.catch_up, self.refresher.forget, self.log.maintain, self.browsers.prune):
            await job()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background tasks. On leaving, a service that has its process to itself saves the journal."""
        jobs = self.live.follow, self.refresher.maintain, self.refresher.forget, self.site.watch, self.log.maintain
        tasks = [asyncio.create_task(self._repeat(job)) for job in (*jobs, self.browsers.prune)]
        try:
            yield
        finally:
            self.is_stopping = True
            await self.log.flush()
            if not self.options.is_among_many:
                await self.refresher.finish()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.refresher.abandon()
            await asyncio.to_thread(self._close)  # which waits for the disk

    def _close(self) -> None:
        self.log.close()
        self.live.close()

    async def _repeat(self, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(TICK)
            try:
                await job()
            except Exception:  # the journal keeps everything, so go on answering
                logging.getLogger(__name__).exception("A background task failed.")
                await asyncio.sleep(PAUSE_AFTER_FAILURE)
            if self.options.is_among_many and time.monotonic() > self._asked_at + AWAKE:
                await self._rest()

    async def _rest(self) -> None:
        """Wait for a request or a refresh, since hundreds of idle shops that poll would slow the busy ones."""
        until_refresh = self.refresher.due - time.time()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(until_refresh, LONGEST_REST) if until_refresh > 0 else RETRY):
                await self._woken.wait()

    def _use_default_placements(self) -> None:
        self.site.text = write_default_placements(self.live.snapshot.data)
        self.live.warmup.placements = Placements.of_text(self.site.text, "The default placements")
        check_placements(self.live.snapshot, self.live.warmup.placements)
