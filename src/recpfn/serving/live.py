"""A saved folder that takes events while it answers. All methods belong to the event loop's thread."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from recpfn.errors import DataError
from recpfn.fitted import Fitted
from recpfn.saved import read_saved, write_saved
from recpfn.serving.answers import warm_up
from recpfn.serving.journal import Entry, Journal
from recpfn.storage import MANIFEST, locked


class LiveFolder:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.folder, self.device = folder, device
        self._manifest, self.fitted = self._load(verify=True)
        self._claim = FileLock(folder / ".serving", thread_local=False)
        try:
            self._claim.acquire(blocking=False)
        except Timeout:
            raise DataError(f"{folder} is being served already. Serve a copy of it.") from None
        self._journal, self._writer = Journal(folder), ThreadPoolExecutor(1)
        self._folding, self._wanted = asyncio.Lock(), asyncio.Event()
        self.pending: dict[str, tuple[Entry, ...]] = {}  # for each user: what the tables do not hold yet
        self.waiting, self.folds, self.fault = 0, 0, ""
        self._remember(self._journal.after(self._applied(self.fitted)))
        warm_up(self.fitted)

    async def add(self, events: Sequence[tuple[str, str, str, float | None]]) -> int:
        """How many were new."""
        entries = await self._in_journal(self._journal.add, events)
        self._remember(entries)
        return len(entries)

    async def remove_user(self, user: str) -> None:
        self._remember([await self._in_journal(self._journal.remove_user, user)])
        self._wanted.set()

    def is_last_user(self, user: str) -> bool:
        known = self.fitted.data.users
        leaving = {user, *(key for key, entries in self.pending.items() if entries[0].item is None)}
        return sum(known.number(key) >= 0 for key in leaving) == len(known)

    async def fold(self, reread: bool = False) -> None:
        """Take the journal, and any save from outside, into new tables. The old ones answer until then."""
        async with self._folding:
            entries = await self._in_journal(self._journal.after, 0)
            if entries or reread or self._manifest != (self.folder / MANIFEST).read_bytes():
                self._manifest, self.fitted = await asyncio.to_thread(self._folded, entries, reread)
                left = [entry for entries in self.pending.values() for entry in entries]
                self.pending, self.waiting, self.folds = {}, 0, self.folds + 1
                self._remember(left)
                await self._in_journal(self._journal.drop_until, self._applied(self.fitted))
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
            self._writer.shutdown()
            self._journal.close()
            self._claim.release()

    def _folded(self, entries: list[Entry], reread: bool) -> tuple[bytes, Fitted]:
        with locked(self.folder):
            manifest, fitted = self._load(verify=False)
            if (entries := [entry for entry in entries if entry.number > self._applied(fitted)]) or reread:
                write_saved(self.folder, self._with(fitted, entries, reread))
                manifest, fitted = self._load(verify=False)  # mapped, which lets go of what building took
        warm_up(fitted)
        return manifest, fitted

    def _with(self, fitted: Fitted, entries: list[Entry], reread: bool) -> Fitted:
        """A removal has taken the user's earlier events out of the journal, so removals go first."""
        schema = {"number": pl.Int64, "user_id": pl.String, "item_id": pl.String, "timestamp": pl.Float64}
        events, removes = pl.DataFrame(entries, schema, orient="row"), pl.col("item_id").is_null()
        if (fitted.data.users.numbers(leaving := events.filter(removes)["user_id"]) >= 0).any():
            fitted = fitted.refreshed(without_users=leaving)
        events = events.filter(~removes).drop([] if fitted.data.has_clock else ["timestamp"])
        data = fitted.data.extended(events, None, None)
        fitted = replace(fitted, data=data).refreshed() if reread else fitted.updated(data)
        position = {self._journal.name: entries[-1].number} if entries else fitted.origin.journal
        return replace(fitted, origin=replace(fitted.origin, journal=position))

    def _load(self, verify: bool) -> tuple[bytes, Fitted]:
        with locked(self.folder):
            fitted = read_saved(self.folder, self.device, verify)
            return (self.folder / MANIFEST).read_bytes(), fitted

    def _applied(self, fitted: Fitted) -> int:
        return fitted.origin.journal.get(self._journal.name, 0)

    def _remember(self, entries: list[Entry]) -> None:
        applied, grouped = self._applied(self.fitted), {}
        for entry in entries:
            if entry.number > applied:
                if entry.user not in grouped or entry.item is None:
                    grouped[entry.user] = [] if entry.item is None else list(self.pending.get(entry.user, ()))
                grouped[entry.user].append(entry)
                self.waiting += 1
        self.pending.update((user, tuple(own)) for user, own in grouped.items())

    async def _in_journal(self, call: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._writer, call, *arguments)
