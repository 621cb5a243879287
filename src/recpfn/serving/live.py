"""A saved folder and its journal, as one worker follows them. All methods belong to the event loop's thread."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from recpfn.data.changes import Person
from recpfn.errors import DataError
from recpfn.persistence.storage import MANIFEST
from recpfn.serving.answer_cache import AnswerCache
from recpfn.serving.answers import warm_up
from recpfn.serving.fold import check_belonging
from recpfn.serving.journal import Change, Entry, Journal, News, Posted
from recpfn.serving.options import ServiceOptions
from recpfn.serving.pending import Pending
from recpfn.serving.stores import StoreError
from recpfn.snapshot import Snapshot

CATCHING_UP = 2  # seconds that a question waits for another worker's entries


class LiveFolder:
    def __init__(self, options: ServiceOptions) -> None:
        self.options, self.folder, self.board = options, options.folder, options.board
        self.problems: dict[str, str] = {}  # what is wrong, by its kind
        self.on_removal: Callable[[str], None] = lambda _: None
        self.prepare: Callable[[Snapshot], None] = warm_up
        self._loader = ThreadPoolExecutor(1)  # the allocator keeps freed memory for each thread apart
        self._manifest, snapshot = self._loader.submit(self._load, True).result()
        self._identity, self._refused = os.stat(self.folder), b""
        self.journal, self._writer = Journal(self.folder, options.store), ThreadPoolExecutor(1)
        self._following, self._loading = asyncio.Lock(), asyncio.Lock()
        self.dropped = 0
        self._snapshot, self.pending = self._on_top(snapshot, self.journal.after(snapshot.position_in(self.name)))
        self.answers = AnswerCache()

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    @snapshot.setter
    def snapshot(self, snapshot: Snapshot) -> None:
        if snapshot is not self._snapshot:
            self._snapshot, self.answers = snapshot, AnswerCache()

    @property
    def name(self) -> str:
        return self.journal.name

    @property
    def folded(self) -> int:
        """The last entry that the tables hold."""
        return self.snapshot.position_in(self.name)

    def person(self, user: object) -> Person:
        return self.pending.person(str(user))

    def is_last_user(self, user: str) -> bool:
        people = self.pending.people | {user: Person(())}
        staying = {source for person in people.values() for source in person.sources}
        leaving = sum(self.snapshot.has_user(own) for own in people if own not in staying)
        return leaving == self.snapshot.counts[0] and not any(person.events for person in people.values())

    async def add_events(self, events: Sequence[Posted]) -> int:
        """How many were new."""
        self.check_folder()
        accepted, head = await self.in_journal(self.journal.add_events, events, writes=True)
        await self._acknowledge(head)
        return accepted

    async def add(self, *changes: Change) -> int:
        """The last one's number."""
        self.check_folder()
        await self._acknowledge(head := await self.in_journal(self.journal.add, changes, writes=True))
        return head

    async def _acknowledge(self, head: int) -> None:
        self.board.note("head", max(head, self.board.own("head")))
        await self.be_current()

    async def be_current(self) -> None:
        """With all that any worker has acknowledged. If that cannot be had, answers go on without."""
        if (head := self.board.head) > self.pending.position and "store" not in self.problems:
            await asyncio.wait([asyncio.ensure_future(self.follow(head))], timeout=CATCHING_UP)

    async def follow(self, until: float = float("inf")) -> None:
        """Take in new entries."""
        with contextlib.suppress(StoreError):
            async with self._following:
                if self.pending.position >= until:
                    return
                news = await self.in_journal(self.journal.after, self.pending.position)
                if is_whole := news.dropped <= self.pending.position:
                    self.snapshot = await self._taken(self.snapshot, news.entries)
                    self.pending.take(news.entries)
                    self.dropped = news.dropped
                    self._note(self.snapshot, self.pending, news.entries)
            if not is_whole:  # they went into the folder before this worker saw them
                await self.reload()

    async def reload(self) -> None:
        """Move to the folder's latest save, if there is one. The old tables answer until then."""
        async with self._loading:
            manifest = b""
            try:
                self.check_folder()
                if (manifest := (self.folder / MANIFEST).read_bytes()) in (self._manifest, self._refused):
                    if manifest == self._manifest:
                        self.problems.pop("folder", None)
                    return
                manifest, snapshot = await self._in_loader(self._load, False)
                async with self._following:
                    news = await self.in_journal(self.journal.after, snapshot.position_in(self.name))
                    self.snapshot, self.pending = await self._in_loader(self._on_top, snapshot, news)
                self._manifest = manifest
                self.problems.pop("folder", None)
            except StoreError:
                return
            except (DataError, OSError) as error:
                self._refused = manifest if isinstance(error, DataError) else b""
                self.report("folder", error)

    def check_folder(self) -> None:
        """Entries would be lost if they went to the journal of a folder that has been moved away."""
        if not self.folder.is_dir() or not os.path.samestat(os.stat(self.folder), self._identity):
            error = OSError("The served folder was moved or replaced. Put it back, or stop the service.")
            self.report("folder", error)
            raise error

    def report(self, kind: str, error: BaseException) -> None:
        if kind not in self.problems:
            logging.getLogger(__name__).error("%s: %s", kind, error)
        self.problems[kind] = str(error)

    async def in_journal(self, call: Callable[..., Any], *arguments: Any, writes: bool = False) -> Any:
        """A full disk still reads, so only a write shows that writing works again."""
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._writer, call, *arguments)
        except StoreError as error:
            self.report("journal" if writes else "store", error)
            raise
        if self.problems.pop("store", None) or writes:
            self.problems.pop("journal", None)
        return result

    def close(self) -> None:
        self._loader.shutdown(wait=False, cancel_futures=True)
        self._writer.submit(self.journal.close)
        self._writer.shutdown()

    async def _in_loader(self, call: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._loader, call, *arguments)

    def _load(self, verify: bool) -> tuple[bytes, Snapshot]:
        """A save during this gives an older manifest than the snapshot's, which only costs another load."""
        manifest = (self.folder / MANIFEST).read_bytes() if (self.folder / MANIFEST).is_file() else b""
        self.prepare(snapshot := Snapshot.load(self.folder, self.options.device, verify, mapped=True))
        return manifest, snapshot

    def _on_top(self, snapshot: Snapshot, news: News) -> tuple[Snapshot, Pending]:
        pending = Pending(position := snapshot.position_in(self.name), snapshot.forgotten)
        check_belonging(self.folder, position, news)
        pending.take(news.entries)
        self._note(snapshot, pending, news.entries)
        return _with_stock(snapshot, news.entries), pending

    async def _taken(self, snapshot: Snapshot, entries: list[Entry]) -> Snapshot:
        if any(entry.change.kind in ("item", "remove item") for entry in entries):
            return await asyncio.to_thread(_with_stock, snapshot, entries)
        return snapshot

    def _note(self, snapshot: Snapshot, pending: Pending, entries: list[Entry]) -> None:
        for _, received, (kind, key, _) in entries:
            if kind == "item" and not snapshot.has_item(key):
                pending.first_new_item = min(pending.first_new_item, received)
            elif kind == "remove user":
                self.on_removal(key)


def _with_stock(snapshot: Snapshot, entries: list[Entry]) -> Snapshot:
    own = Pending(0, {})
    own.take(entry for entry in entries if entry.change.kind in ("item", "remove item"))
    return snapshot.with_stock(own.items, pl.Series(sorted(own.delisted), dtype=pl.String)) if own.count else snapshot
