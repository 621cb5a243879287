"""When the journal is taken into the folder, and by whom: by whichever worker or replica gets the store's lock."""

import asyncio
import contextlib
import json
import os
import sys
import time
from subprocess import PIPE

from recpfn.serving.live import LiveFolder
from recpfn.serving.options import ServiceOptions
from recpfn.serving.stores import StoreError

TICK = 0.2  # seconds between looks at the journal and the folder
NEW_ITEMS = 5  # seconds for which new items gather before a refresh
RETRY = 10  # seconds after a failure
LAST_FOLD = 15  # seconds that a stop waits for it. The journal keeps what it has not taken in by then
NICENESS = 10  # so that answers go first, and a refresh still ends under full load


async def run_fold(options: ServiceOptions, reread: bool) -> None:
    command = [sys.executable, "-P", "-m", "recpfn.serving.fold", options.folder, options.device, *["reread"] * reread]
    process = await asyncio.create_subprocess_exec(*map(str, command), stdin=PIPE, stderr=PIPE)
    try:
        with contextlib.suppress(AttributeError, OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        said = (await process.communicate(json.dumps(options.store).encode()))[1].decode(errors="replace")
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise OSError(said.strip().rpartition("\n")[2] or f"It ended with the status {process.returncode}.")


class Refresher:
    def __init__(self, live: LiveFolder) -> None:
        self.live, self.board, self._turn = live, live.board, asyncio.Lock()
        self._next: asyncio.Future | None = None  # the refresh that callers who come now will share

    @property
    def has_failed(self) -> bool:
        """Until a refresh succeeds, here or elsewhere."""
        return self.board.latest("failed_at") > max(self.board.latest("refreshed_at"), self.live.snapshot.saved_at)

    async def tend(self) -> None:
        live = self.live
        await live.reload()
        pending, now = live.pending, time.time()
        due = min(pending.first_received + live.options.refresh_seconds, pending.first_new_item + NEW_ITEMS)
        if now > self.board.latest("failed_at") + RETRY and not self._turn.locked():
            with contextlib.suppress(OSError):  # it is reported, and the journal keeps everything
                if pending.removals or now >= due:
                    await self.fold(reread=False, waits=False)
                elif live.folded > live.dropped or "journal" in live.problems:
                    await self._drop()

    async def refresh(self) -> None:
        """Read the log anew, with all that was acknowledged before the call."""
        if self._next is None:
            self._next = asyncio.ensure_future(self.fold(reread=True, waits=True))
        await asyncio.shield(self._next)

    async def wait_for(self, number: int) -> None:
        """Until the folder holds this entry, and the journal no longer does."""
        while self.live.folded < number:
            await asyncio.shield(self.fold(reread=False, waits=True, until=number))
        await self._drop()

    async def finish(self) -> None:
        with contextlib.suppress(OSError):  # TimeoutError is one
            async with asyncio.timeout(LAST_FOLD):
                await self.live.follow()
                await self.fold(reread=False, waits=True, until=self.live.pending.position)

    async def fold(self, reread: bool, waits: bool, until: float = float("inf")) -> None:
        live, store = self.live, self.live.journal.store
        async with self._turn:
            if reread:
                self._next = None
            while not await live.in_journal(store.lead):
                if not waits:
                    return
                await asyncio.sleep(TICK)
            try:
                await live.reload()
                await live.follow()
                if problem := live.problems.get("folder") or live.problems.get("store"):
                    raise OSError(problem)
                if reread or live.folded < min(live.pending.position, until):
                    await run_fold(live.options, reread)
                    self.board.note("refreshed_at", time.time())
                    self.board.note("refreshes", self.board.own("refreshes") + 1)
                    await live.reload()
                await self._drop()
                live.problems.pop("refresh", None)
            except OSError as error:
                self.board.note("failed_at", time.time())
                live.report("refresh", error)
                raise
            finally:
                with contextlib.suppress(StoreError, RuntimeError):
                    await live.in_journal(store.resign)

    async def _drop(self) -> None:
        await self.live.in_journal(self.live.journal.drop_until, folded := self.live.folded, writes=True)
        self.live.dropped = max(folded, self.live.dropped)
