"""When the journal is taken into the folder, and by whom: by whichever worker or replica gets the store's lock."""

import asyncio
import contextlib
import json
import math
import os
import sys
import time
from asyncio.subprocess import PIPE
from pathlib import Path

from filelock import Timeout

from recpfn.engine.changing import is_trace_overdue
from recpfn.errors import DataError
from recpfn.persistence.storage import folder_lock, remove_old_generations
from recpfn.serving.journal.following import LiveFolder
from recpfn.serving.journal.forgetting import forget_removed_users
from recpfn.serving.journal.stores import StoreError
from recpfn.serving.options import ServiceOptions
from recpfn.serving.warmup import Warmup

TICK = 0.2  # seconds between looks at the journal and the folder
NEW_ITEMS = 5  # seconds for which new items gather before a refresh
RETRY = 10  # seconds after a failure
SWEEP = 10  # seconds between looks for old files that every replica has left
LAST_REFRESH = 15  # seconds that a stop waits for it. The journal keeps what it has not taken in by then
NICENESS = 10  # so that answers go first, and a refresh still ends under full load


async def run_refresh(options: ServiceOptions, readapts: bool, warmup: Warmup) -> None:
    """Run refresh.py as a process, and raise its last words if it fails."""
    job = {"folder": str(options.folder), "device": options.device, "store": options.store}
    job |= {"readapts": readapts, "warmup": warmup.to_json()}  # type: ignore[dict-item]
    command = [sys.executable, "-P", "-m", "recpfn.serving.journal.refresh"]
    status, said = await run_process(command, json.dumps(job).encode() + b"\n")
    if status:
        raise OSError(said.strip().rpartition("\n")[2] or f"It ended with the status {status}.")


async def run_process(command: list[str], given: bytes, folder: Path | None = None) -> tuple[int, str]:
    """Run a command at a low priority with this on its stdin, and return its exit status and its stderr."""
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stderr=PIPE, cwd=folder)
    assert process.stdin is not None and process.stderr is not None
    try:
        with contextlib.suppress(AttributeError, OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        process.stdin.write(given)
        said = (await process.stderr.read()).decode(errors="replace")
        return await process.wait(), said
    finally:
        process.stdin.close()
        if process.returncode is None:
            process.kill()


class Refresher:
    """One worker's part in refreshing the folder."""

    def __init__(self, live: LiveFolder) -> None:
        self.live = live
        self.stats = live.stats
        self.is_running = False  # whether its process is
        self.must_save = False  # what the service has prepared, even if the journal has nothing new
        self._refreshes: set[asyncio.Task] = set()  # that run, or wait for their turn
        self._turn = asyncio.Lock()
        self._next: asyncio.Future | None = None  # the refresh that callers who come now will share
        self._swept_at = 0.0
        self._forgotten = (0, 0)  # the numbers of tombstones and of outages when the logs were last searched

    @property
    def has_failed(self) -> bool:
        """Whether a refresh has failed, and none has succeeded since, here or elsewhere."""
        succeeded_at = max(self.stats.latest("refreshed_at"), self.live.snapshot.origin.saved_at)
        return self.stats.latest("failed_at") > succeeded_at

    @property
    def due(self) -> float:
        """When the next refresh should start."""
        live = self.live
        pending = live.pending
        due = min(pending.first_received + live.options.refresh_seconds, pending.first_new_item + NEW_ITEMS)
        if pending.removals or self.must_save or is_trace_overdue(live.snapshot.origin):
            due = 0
        return max(due, self.stats.latest("failed_at") + RETRY)

    async def maintain(self) -> None:
        """Load a newer save, and start a refresh if one is due."""
        live = self.live
        await live.reload()
        now = time.time()
        if now <= self.stats.latest("failed_at") + RETRY or self._turn.locked():
            return
        with contextlib.suppress(OSError):  # it is reported, and the journal keeps everything
            if now >= self.due:
                await self._refresh(readapts=False, waits=False)
            elif live.saved_until > live.dropped or "journal" in live.problems:
                await self._drop_saved_entries()
            elif now > self._swept_at + SWEEP:
                await self._sweep()

    async def forget(self) -> None:
        """Take the users whom the folder has removed out of the logs, whoever removed them."""
        live = self.live
        tombstones = live.snapshot.origin.tombstones
        state = len(tombstones), live.journal.store.n_outages
        if len(tombstones) and state != self._forgotten and "store" not in live.problems:
            with contextlib.suppress(StoreError):
                await asyncio.to_thread(forget_removed_users, live.folder, live.options.store, tombstones)
                self._forgotten = state

    async def refresh(self) -> None:
        """Adapt to the log anew, with all that was acknowledged before the call."""
        if self._next is None:
            self._next = asyncio.ensure_future(self._refresh(readapts=True, waits=True))
        await asyncio.shield(self._next)

    async def wait_for(self, number: int) -> None:
        """Wait until the folder holds this entry, and the journal no longer does."""
        while self.live.saved_until < number:
            await asyncio.shield(self._refresh(readapts=False, waits=True, until=number))
        await self._drop_saved_entries()
        await self._sweep()

    async def finish(self) -> None:
        """Save what is pending, if that is quick enough for a stop."""
        with contextlib.suppress(OSError):  # TimeoutError is one
            async with asyncio.timeout(LAST_REFRESH):
                await self.live.follow()
                await self.catch_up()

    async def catch_up(self) -> None:
        """Wait until all that is pending now is saved."""
        await self._refresh(readapts=False, waits=True, until=self.live.pending.position)

    async def abandon(self) -> None:
        """End every refresh now, so that none writes to the folder later. The journal keeps everything."""
        if refreshes := list(self._refreshes):
            for refresh in refreshes:
                refresh.cancel()
            await asyncio.wait(refreshes)

    async def _refresh(self, readapts: bool, waits: bool, until: float = math.inf) -> None:
        refresh = asyncio.create_task(self._refresh_in_turn(readapts, waits, until))
        self._refreshes.add(refresh)
        refresh.add_done_callback(self._refreshes.discard)
        try:
            await refresh
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            raise OSError("The shop is stopping. Nothing that was acknowledged is lost.") from None

    async def _refresh_in_turn(self, readapts: bool, waits: bool, until: float) -> None:
        live = self.live
        store = live.journal.store
        async with self._turn:
            if readapts:
                self._next = None
            while not await live.in_journal(store.lead):
                if not waits:
                    return
                await asyncio.sleep(TICK)
            try:
                await self._refresh_as_leader(readapts, until)
                live.problems.pop("refresh", None)
            except OSError as error:
                self.stats.note("failed_at", time.time())
                live.report("refresh", error)
                raise
            finally:
                with contextlib.suppress(StoreError, RuntimeError):
                    await live.in_journal(store.resign)

    async def _refresh_as_leader(self, readapts: bool, until: float) -> None:
        live = self.live
        await live.reload()
        await live.follow()
        if problem := live.problems.get("folder") or live.problems.get("store"):
            raise OSError(problem)
        is_behind = live.saved_until < min(live.pending.position, until)
        if readapts or is_behind or self.must_save or is_trace_overdue(live.snapshot.origin):
            try:
                async with live.options.job_turns:
                    self.is_running = True
                    self.must_save = False
                    await run_refresh(live.options, readapts, live.warmup)
                self.stats.note("refreshed_at", time.time())
                self.stats.note("refreshes", self.stats.own("refreshes") + 1)
                await live.reload()
            finally:
                self.is_running = False
        await self._drop_saved_entries()
        await self._sweep()

    async def _drop_saved_entries(self) -> None:
        number = self.live.saved_until
        await self.live.in_journal(self.live.journal.drop_until, number, writes=True)
        self.live.dropped = max(number, self.live.dropped)

    async def _sweep(self) -> None:
        """Remove the files of earlier saves that no replica answers from any more."""

        def sweep() -> None:
            with contextlib.suppress(Timeout, DataError), folder_lock(self.live.folder).acquire(blocking=False):
                remove_old_generations(self.live.folder)

        self._swept_at = time.time()
        await asyncio.to_thread(sweep)
