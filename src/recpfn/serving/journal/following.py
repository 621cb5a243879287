"""A saved folder and its journal, as one worker follows them. All methods belong to the event loop's thread."""

import asyncio
import contextlib
import logging
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.fitting import load_snapshot
from recpfn.persistence.storage import MANIFEST, is_saved
from recpfn.serving.journal.applying import (
    check_belonging,
    check_operations,
    with_small_edit,
    with_stock_of,
    without_held_values,
)
from recpfn.serving.journal.entries import News, Operation, Posted
from recpfn.serving.journal.journal import Journal
from recpfn.serving.journal.pending import NOBODY, Pending, Person
from recpfn.serving.journal.stores import StoreError
from recpfn.serving.options import ServiceOptions
from recpfn.serving.warmup import Warmup

CATCHING_UP = 2  # seconds that a question waits for another worker's entries

Result = TypeVar("Result")


class LiveFolder:
    """The folder's latest snapshot, and the journal's entries that it does not hold yet."""

    def __init__(self, options: ServiceOptions) -> None:
        self.options = options
        self.folder = options.folder
        self.stats = options.stats
        self.warmup = Warmup()
        self.problems: dict[str, str] = {}  # what is wrong, by its kind
        self.on_removal: Callable[[str], None] = lambda _: None
        self.dropped = 0  # the last entry that the journal has deleted
        self._loader = ThreadPoolExecutor(1)  # always one thread, since the allocator keeps each one's freed memory
        self._writer = ThreadPoolExecutor(1)
        self._following = asyncio.Lock()
        self._loading = asyncio.Lock()
        self._refused_manifest = b""
        self._must_start_over = False  # with the pending entries, since a failover may have changed them
        self._manifest, snapshot = self._loader.submit(self._load, True).result()
        self._identity = self.folder.stat()
        self.journal = Journal(self.folder, options.store)
        news = self.journal.after(self._position_of(snapshot))
        self.snapshot, self.pending = self._with_news(snapshot, news)

    @property
    def saved_until(self) -> int:
        """The last entry that the snapshot's tables hold."""
        return self._position_of(self.snapshot)

    def person(self, user: object) -> Person:
        return self.pending.person(str(user))

    def visitor(self, user: object) -> Person | None:
        """Do as `person`. An anonymous visitor, who has no id, gives None."""
        return None if user is None else self.person(user)

    def is_last_user(self, user: str) -> bool:
        """Tell whether no events would be left without this user."""
        known = self.snapshot.data.users
        people = self.pending.people | {user: NOBODY}
        staying = {source for person in people.values() for source in person.sources}
        n_leaving = sum(other in known for other in people if other not in staying)
        return n_leaving == len(known) and not any(person.events for person in people.values())

    async def add_events(self, events: Sequence[Posted]) -> int:
        """Check and acknowledge events, and return how many were new."""
        await self._check([event.change for event in events if event.change.values])
        appended = await self.in_journal(self.journal.add_events, events, writes=True)
        await self._acknowledge(appended.head)
        return appended.n_new

    async def add(self, *changes: Operation) -> int:
        """Check and acknowledge changes, and return the last one's number.

        A stock feed posts a few known items at a time. Handing those to threads, and reading them back from the
        journal, would cost more than applying them, so the event loop does that itself where it can.
        """
        self.check_folder()
        checked = self.snapshot
        edited = with_small_edit(checked, changes)
        if edited is None:
            await self._check(changes)
        appended = await self.in_journal(self.journal.add, changes, writes=True)
        is_next = appended.earlier_head == self.pending.position
        if edited is not None and is_next and not self._following.locked() and not self._must_start_over:
            edited = edited if self.snapshot is checked else with_small_edit(self.snapshot, changes)
            if edited is not None:
                self.snapshot = edited
                self.pending.take(appended.entries)
        await self._acknowledge(appended.head)
        return appended.head

    async def be_current(self) -> None:
        """Catch up with all that any worker has acknowledged. If that cannot be had, answers go on without it."""
        await self._catch_up(self.stats.head)

    async def follow(self, until: float = math.inf) -> None:
        """Take in the journal's new entries, unless those up to `until` are in already."""
        with contextlib.suppress(StoreError):
            async with self._following:
                if self.pending.position >= until:
                    return
                start = self.pending.position
                news = await self.in_journal(self.journal.after, start)
                self._must_start_over |= news.follows_loss
                if self._must_start_over:
                    start = self.saved_until
                    news = await self.in_journal(self.journal.after, start)
                has_missed_entries = news.dropped > start
                if not has_missed_entries:
                    await self._take_in(news)
            if has_missed_entries:  # they went into the folder before this worker saw them
                await self.reload()

    async def reload(self) -> None:
        """Move to the folder's latest save, if there is one. The old snapshot answers until the new one is ready."""
        async with self._loading:
            manifest = b""
            try:
                self.check_folder()
                manifest = (self.folder / MANIFEST).read_bytes()
                if manifest == self._manifest:
                    self.problems.pop("folder", None)
                if manifest in (self._manifest, self._refused_manifest):
                    return
                manifest, snapshot = await self._in_loader(self._load, False)
                async with self._following:
                    news = await self.in_journal(self.journal.after, self._position_of(snapshot))
                    self.snapshot, self.pending = await self._in_loader(self._with_news, snapshot, news)
                    self._must_start_over = False
                self._manifest = manifest
                self._writer.submit(self.journal.release_until, self.saved_until)
                self.problems.pop("folder", None)
            except StoreError:
                return
            except (DataError, OSError) as error:
                self._refused_manifest = manifest if isinstance(error, DataError) else b""
                self.report("folder", error)

    def check_folder(self) -> None:
        """Refuse to go on if the folder has been moved away, since entries in its journal would be lost."""
        if not self.folder.is_dir() or not os.path.samestat(self.folder.stat(), self._identity):
            error = OSError("The served folder was moved or replaced. Put it back, or stop the service.")
            self.report("folder", error)
            raise error

    def report(self, kind: str, error: BaseException | str) -> None:
        """Note a problem for /health, and log it if it is new."""
        if kind not in self.problems:
            logging.getLogger(__name__).error("%s: %s", kind, error)
        self.problems[kind] = str(error)

    async def in_journal(self, call: Callable[..., Result], *arguments: Any, writes: bool = False) -> Result:
        """Run a call on the journal's thread, and keep track of whether the store works."""
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._writer, call, *arguments)
        except StoreError as error:
            self.report("journal" if writes else "store", error)
            raise
        # A full disk still reads, so only a write or the end of an outage shows that writing works again.
        if self.problems.pop("store", None) or writes:
            self.problems.pop("journal", None)
        return result

    def close(self) -> None:
        self._loader.shutdown(wait=False, cancel_futures=True)
        self._writer.submit(self.journal.close)
        self._writer.shutdown()

    async def _check(self, changes: Sequence[Operation]) -> None:
        self.check_folder()
        await asyncio.to_thread(check_operations, self.snapshot, changes, self.options.text_ids)

    async def _acknowledge(self, head: int) -> None:
        """Take in a change, and only then tell the workers of it, so that this one's questions never wait for it."""
        await self._catch_up(max(head, self.stats.head))
        self.stats.note("head", max(head, self.stats.own("head")))

    async def _catch_up(self, head: float) -> None:
        if head > self.pending.position and "store" not in self.problems:
            await asyncio.wait([asyncio.ensure_future(self.follow(head))], timeout=CATCHING_UP)

    async def _in_loader(self, call: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._loader, call, *arguments)

    def _position_of(self, snapshot: Snapshot) -> int:
        return snapshot.origin.journal.get(self.journal.name, 0)

    def _load(self, verify: bool) -> tuple[bytes, Snapshot]:
        """Return the manifest and the prepared snapshot. A save between the two only costs another load."""
        manifest = (self.folder / MANIFEST).read_bytes() if is_saved(self.folder) else b""
        # A mapped file that is cut short crashes its reader, and with it all the other shops of the process.
        snapshot = load_snapshot(self.folder, self.options.device, verify, shared=not self.options.is_among_many)
        self.warmup.prepare(snapshot)
        return manifest, snapshot

    def _with_news(self, snapshot: Snapshot, news: News) -> tuple[Snapshot, Pending]:
        """Return a snapshot with all the entries that its tables lack."""
        position = self._position_of(snapshot)
        check_belonging(self.folder, position, news)
        pending = Pending(position, snapshot.origin.tombstones)
        snapshot, news = self._prepare(snapshot, news)
        self._take(snapshot, pending, news)
        return snapshot, pending

    async def _take_in(self, news: News) -> None:
        if self._must_start_over:
            self.snapshot, self.pending = await asyncio.to_thread(self._with_news, self.snapshot, news)
            self._must_start_over = False
        else:
            if news.entries:
                self.snapshot, news = await asyncio.to_thread(self._prepare, self.snapshot, news)
            self._take(self.snapshot, self.pending, news)
        self.dropped = news.dropped

    def _prepare(self, snapshot: Snapshot, news: News) -> tuple[Snapshot, News]:
        """Do the slow part of taking in news: change the stock, and cancel the events that the folder holds."""
        snapshot = with_stock_of(snapshot, news.entries, self._set_aside)
        return snapshot, news._replace(entries=without_held_values(snapshot, news.entries))

    def _take(self, snapshot: Snapshot, pending: Pending, news: News) -> None:
        pending.take(news.entries)
        pending.position = news.head
        for entry in news.entries:
            kind, key, _ = entry.change
            if kind == "item" and key not in snapshot.data.items:
                pending.first_new_item = min(pending.first_new_item, entry.received)
            elif kind == "remove user":
                self.on_removal(key)
        if news.n_set_aside:
            self.report("set_aside", f"{news.n_set_aside:,} changes could not be applied. GET /set_aside lists them.")
        else:
            self.problems.pop("set_aside", None)

    def _set_aside(self, number: int, error: Exception) -> None:
        self._writer.submit(self.journal.set_aside, number, error).result()
