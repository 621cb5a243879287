"""A saved folder that takes events while it answers. All methods belong to the event loop's thread."""

import asyncio
import contextlib
import json
import logging
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from recpfn.errors import DataError
from recpfn.persistence.storage import MANIFEST, locked
from recpfn.ranking.placements import Placements
from recpfn.serving.answers import Asked, warm_up
from recpfn.serving.journal import Entry, Journal
from recpfn.serving.messages import Subject
from recpfn.snapshot import Snapshot


def run_fold(folder: Path, device: str, reread: bool, delisted: Sequence[str] = ()) -> None:
    command = [sys.executable, "-P", "-m", "recpfn.serving.fold", str(folder), device, *["reread"] * reread]
    if (
        ended := subprocess.run(command, input=json.dumps(delisted), capture_output=True, text=True, errors="replace")
    ).returncode:
        raise OSError(ended.stderr.strip().rpartition("\n")[2] or f"It ended with the status {ended.returncode}.")


class LiveFolder:
    def __init__(self, folder: Path, device: str = "auto", placements: Placements | None = None) -> None:
        self.folder, self.device = folder, device
        self._loader = ThreadPoolExecutor(1)  # the allocator keeps freed memory for each thread apart
        self._manifest, self.snapshot = self._loader.submit(self._load, True).result()
        if placements is not None:
            self.snapshot.check(placements)
        self._delisted: set[str] = set()  # items whose removal waits for a fold
        self._claim = FileLock(folder / ".serving", thread_local=False)
        try:
            self._claim.acquire(blocking=False)
        except Timeout:
            raise DataError(f"{folder} is being served already. Serve a copy of it.") from None
        self._journal, self._writer = Journal(folder), ThreadPoolExecutor(1)
        self._folding, self._wanted = asyncio.Lock(), asyncio.Event()
        self.pending: dict[str, tuple[Entry, ...]] = {}  # for each user: what the tables do not hold yet
        self.waiting, self.folds, self.fault = 0, 0, ""
        self._remember(self._journal.after(self._applied))

    async def add(self, events: Sequence[tuple[str, str, str, float | None]]) -> int:
        """How many were new."""
        entries = await self._in_journal(self._journal.add, events)
        self._remember(entries)
        return len(entries)

    async def remove_user(self, user: str) -> None:
        self._remember([await self._in_journal(self._journal.remove_user, user)])
        self._wanted.set()

    async def remove_item(self, item: str) -> None:
        """It leaves the answers at once. Removals that wait together share a fold."""
        self._delisted.add(item)
        self.snapshot = self.snapshot.without_items(pl.Series([item]))
        await self.fold(unless_done=item)

    @property
    def leaving(self) -> set[str]:
        """The users who were removed since the tables were built."""
        return {user for user, entries in self.pending.items() if entries[0].item is None}

    def asked(self, subject: Subject) -> Asked:
        return Asked(subject, self.pending.get(str(subject.user_id), ()) if subject.user_id else ())

    def is_last_user(self, user: str) -> bool:
        leaving = {user, *self.leaving}
        return sum(map(self.snapshot.has_user, leaving)) == self.snapshot.counts[0]

    async def fold(self, reread: bool = False, unless_done: str | None = None) -> None:
        """Take the journal, and any save from outside, into new tables. The old ones answer until then."""
        async with self._folding:
            delisted = sorted(self._delisted)
            if (self.pending or reread or delisted) and (unless_done is None or unless_done in delisted):
                await asyncio.to_thread(run_fold, self.folder, self.device, reread, delisted)
                self._delisted.difference_update(delisted)
            if self._manifest != (self.folder / MANIFEST).read_bytes():
                self._manifest, self.snapshot = await asyncio.wrap_future(self._loader.submit(self._load, False))
                if self._delisted:
                    self.snapshot = self.snapshot.without_items(pl.Series(sorted(self._delisted)))
                left = [entry for entries in self.pending.values() for entry in entries]
                self.pending, self.waiting, self.folds = {}, 0, self.folds + 1
                self._remember(left)
                await self._in_journal(self._journal.drop_until, self._applied)
            self.fault = ""

    @contextlib.asynccontextmanager
    async def running(self, seconds: float) -> AsyncIterator[None]:
        """Folds every so many seconds, after a removal, and at the end."""
        stopping = False

        async def keep_folding() -> None:
            last = False
            while not last:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), seconds)
                self._wanted.clear()
                last = stopping
                try:
                    await self.fold()
                except Exception as error:  # the journal keeps everything, so go on answering and try again
                    self.fault = f"The tables could not be refreshed: {error}"
                    logging.getLogger(__name__).exception(self.fault)

        if self.pending:
            self._wanted.set()
        task = asyncio.create_task(keep_folding())
        try:
            yield
        finally:
            stopping = True
            self._wanted.set()
            await task
            self._loader.shutdown()
            self._writer.shutdown()
            self._journal.close()
            self._claim.release()

    def _load(self, verify: bool) -> tuple[bytes, Snapshot]:
        with locked(self.folder):
            snapshot, manifest = Snapshot.load(self.folder, self.device, verify), (self.folder / MANIFEST).read_bytes()
        warm_up(snapshot)
        return manifest, snapshot

    @property
    def _applied(self) -> int:
        return self.snapshot.position_in(self._journal.name)

    def _remember(self, entries: list[Entry]) -> None:
        applied, grouped = self._applied, {}
        for entry in entries:
            if entry.number > applied:
                if entry.user not in grouped or entry.item is None:
                    grouped[entry.user] = [] if entry.item is None else list(self.pending.get(entry.user, ()))
                grouped[entry.user].append(entry)
                self.waiting += 1
        self.pending.update((user, tuple(own)) for user, own in grouped.items())

    async def _in_journal(self, call: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._writer, call, *arguments)
