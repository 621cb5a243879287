"""The parts of one worker, and the work that goes on between requests."""

import asyncio
import contextlib
import logging
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from filelock import FileLock, Timeout

from recpfn.errors import DataError
from recpfn.persistence.served import SERVED
from recpfn.persistence.storage import MANIFEST
from recpfn.serving.answer_log import AnswerLog
from recpfn.serving.batching import Batcher
from recpfn.serving.journal import NAME, Journal
from recpfn.serving.live import LiveFolder
from recpfn.serving.options import ServiceOptions
from recpfn.serving.refreshing import TICK, Refresher
from recpfn.serving.site import Site

MOST_WAITING = 2000  # questions
LEAST_FREE = 1 << 20  # bytes of the folder's disk, under which it counts as full


def claim(folder: Path, store: str | None) -> contextlib.ExitStack:
    """A folder has one service with a journal of its own, or any number of replicas that share a store."""
    if not (folder / MANIFEST).is_file():
        raise DataError(f"{folder} is not a saved recommender. Make one with recpfn fit.")
    stack, lock = contextlib.ExitStack(), FileLock(folder / SERVED, thread_local=False)
    try:
        stack.enter_context(lock.acquire(timeout=0 if store is None else 2))
    except Timeout:
        raise DataError(f"{folder} is being served already. Serve a copy of it, or share a --store.") from None
    if store is None:
        return stack
    with stack:
        if (folder / NAME).exists():
            with contextlib.closing(Journal(folder)) as journal:
                if journal.after(0).entries:
                    raise DataError(f"{folder / NAME} holds entries. Serve it once without --store, and stop it.")
    return stack


class Service:
    def __init__(self, options: ServiceOptions) -> None:
        self.options, self.live, self.is_stopping = options, LiveFolder(options), False
        self.site, self.refresher = Site(self.live, options.placements), Refresher(self.live)
        self.batcher, self.log = Batcher(self.live), AnswerLog(self.live)
        if options.pictures is not None:
            self.live.snapshot.data.item_attributes.column(options.pictures)  # refused now, if there is none
        options.board.note("pid", os.getpid())

    @property
    def problems(self) -> list[str]:
        found = {kind for kind in self.live.problems if kind != "refresh"}
        with contextlib.suppress(OSError):
            found |= {"disk"} if shutil.disk_usage(self.options.folder).free < LEAST_FREE else set()
        return sorted(found | {"refresh"} if self.refresher.has_failed else found)

    async def admit(self, count: int = 1) -> None:
        """Before each question."""
        if self.batcher.waiting + count > MOST_WAITING:
            raise HTTPException(429, f"{MOST_WAITING:,} questions are waiting.", {"Retry-After": "1"})
        await self.live.be_current()

    async def in_turn(self, answer: Callable[..., Any], *arguments: Any) -> Any:
        self.batcher.waiting += 1
        try:
            return await asyncio.to_thread(answer, *arguments)
        finally:
            self.batcher.waiting -= 1

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = self.live.follow, self.refresher.tend, self.site.watch, self.log.flush
        tasks = [asyncio.create_task(_repeat(chore)) for chore in chores]
        try:
            yield
        finally:
            self.is_stopping = True
            await self.log.flush()
            await self.refresher.finish()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.live.close()


async def _repeat(chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(TICK)
        try:
            await chore()
        except Exception:  # the journal keeps everything, so go on answering
            logging.getLogger(__name__).exception("A background task failed.")
            await asyncio.sleep(5)
