"""The shops of a folder. Each is loaded on demand, and the least recently used make room for it."""

import asyncio
import contextlib
import logging
import math
import os
import shutil
import time
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from polars.exceptions import PanicException

from recpfn.errors import DataError
from recpfn.io.files import flush_folder
from recpfn.persistence.storage import is_saved
from recpfn.serving.http.app import add_routes, new_app
from recpfn.serving.journal.journal import Journal
from recpfn.serving.journal.stores import NAME as JOURNAL_FILE
from recpfn.serving.options import ServiceOptions
from recpfn.serving.shops import memory
from recpfn.serving.shops.current import ShopExecutor, current_service
from recpfn.serving.shops.memory import MemoryBudget
from recpfn.serving.shops.settings import adopt_secrets, derive_tokens, has_owner
from recpfn.serving.shops.shop import VISITING, LoadedShop, Shop

SCRATCH_PREFIX = ".scratch-"  # of folders that are being uploaded or deleted
LOADS_AT_ONCE = 4
HEADROOM = 0.05  # of the service's memory is kept free, so that a load seldom waits for an unloading
TICK = 1  # seconds between looks at the memory, and at the shops that are due
RETRY = 5  # seconds before a shop that could not be loaded is tried again
UPKEEP_RETRY = 600
OPEN_REQUESTS = 5  # seconds that a deletion or a change of settings waits for a shop's requests

log = logging.getLogger(__name__)


class ShopUnavailable(Exception):
    """A shop cannot be loaded, or has just been deleted."""


class ShopPool:
    """All methods belong to the event loop's thread. `defaults.folder` holds the shops' folders."""

    def __init__(self, defaults: ServiceOptions, budget: MemoryBudget, operator_token: str) -> None:
        self.root = defaults.folder
        self.budget = budget
        self.job_turns = asyncio.Semaphore(budget.n_jobs)
        self.defaults = replace(defaults, is_among_many=True, job_turns=self.job_turns)
        self.shops: dict[str, Shop] = {}
        self.loaded: OrderedDict[str, Shop] = OrderedDict()  # the least recently used first
        self.most_loaded = memory.allow_open_files()
        self.n_loads = 0
        self._routes = new_app()  # making them takes as long as loading a shop
        add_routes(self._routes, current_service)
        self._operator_token = operator_token
        self._secret_owners = {operator_token.encode(): ""}
        self._loading = asyncio.Semaphore(LOADS_AT_ONCE)
        self._loading_bytes = 0
        self._making_room = asyncio.Lock()
        for scratch in self.root.glob(f"{SCRATCH_PREFIX}*"):
            _delete_folder(scratch)
        for folder in sorted(self.root.iterdir(), key=lambda folder: (not has_owner(folder), folder.name)):
            self._register(folder)  # those first that own their secrets, so that it is a copy which gets new ones

    def find(self, name: str) -> Shop | None:
        """Return a shop, also one whose folder has come since the start. A name is never read as a path."""
        if name not in self.shops and name in os.listdir(self.root):
            self._register(self.root / name)
        return self.shops.get(name)

    def find_all(self) -> list[Shop]:
        for name in set(os.listdir(self.root)) - self.shops.keys():
            self._register(self.root / name)
        return [shop for _, shop in sorted(self.shops.items()) if shop.folder.exists()]

    def new_scratch_path(self) -> Path:
        return self.root / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"

    async def follow_configuration(self, shop: Shop) -> None:
        """Read a shop's tokens again if its settings or secrets have changed, and have its next request load it."""
        if shop.is_outdated:
            async with shop.hold_lock():
                if shop.is_outdated and self.shops.get(shop.name) is shop:
                    await self._unload_when_quiet(shop)
                    self._read_tokens(shop)

    @contextlib.asynccontextmanager
    async def keep_loaded(self, shop: Shop) -> AsyncIterator[LoadedShop]:
        """Keep a shop loaded within the block."""
        if (loaded := shop.loaded) is None or shop.is_locked:
            async with shop.hold_lock():
                loaded = shop.loaded or await self._load(shop)
        self.loaded.move_to_end(shop.name)
        shop.n_requests += 1
        try:
            yield loaded
        finally:
            shop.n_requests -= 1

    async def delete(self, shop: Shop) -> None:
        """Delete a shop's folder. One rename ends the shop. What a kill leaves of it goes at the next start."""
        scratch = self.new_scratch_path()
        async with shop.hold_lock():
            if self.shops.get(shop.name) is not shop:
                return
            await self._unload_when_quiet(shop)
            with contextlib.suppress(FileNotFoundError):
                shop.folder.rename(scratch)
            del self.shops[shop.name]
        await asyncio.to_thread(flush_folder, self.root)
        await asyncio.to_thread(_delete_folder, scratch)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background tasks, and on leaving unload every shop."""
        asyncio.get_running_loop().set_default_executor(ShopExecutor())
        tasks = [asyncio.create_task(self._watch_memory()), asyncio.create_task(self._keep_up())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await asyncio.gather(*map(self._unload, list(self.loaded.values())))

    def _register(self, folder: Path) -> None:
        with contextlib.suppress(OSError):  # a folder that this account may not enter is no shop
            is_alias = folder.is_symlink() and folder.resolve().parent == self.root.resolve()
            if not folder.name.startswith(".") and not is_alias and is_saved(folder):
                self.shops[folder.name] = shop = Shop(folder)
                self._read_tokens(shop)

    def _read_tokens(self, shop: Shop) -> None:
        shop.tokens = {"operator": self._operator_token}
        shop.failed_at = -math.inf
        try:
            if is_saved(shop.folder):
                shop.tokens |= derive_tokens(adopt_secrets(shop.folder, self._secret_owners))
        except OSError as error:
            self._note_failure(shop, error)
        shop.note_configuration()

    async def _load(self, shop: Shop) -> LoadedShop:
        if self.shops.get(shop.name) is not shop or time.monotonic() < shop.failed_at + RETRY:
            raise ShopUnavailable
        async with self._loading:
            try:
                if shop.problem is not None:
                    self._read_tokens(shop)
                shop.size = memory.estimate_size(shop.folder)
                if shop.size > self.budget.service / 2:
                    raise DataError(f"It takes {shop.size >> 20:,} MiB, which needs a higher --memory-limit.")
                self._loading_bytes += shop.size
                try:
                    await self._make_room(self.budget.service, self.most_loaded - 1)
                    loaded = await shop.load(self.defaults, self._routes)
                finally:
                    self._loading_bytes -= shop.size
            except (Exception, PanicException) as error:  # whatever a damaged folder raises concerns that shop alone
                self._note_failure(shop, error)
                raise ShopUnavailable from error
        self.loaded[shop.name] = shop
        self.n_loads += 1
        return loaded

    def _note_failure(self, shop: Shop, error: BaseException) -> None:
        if shop.problem != str(error):
            log.error("The shop %r cannot be loaded: %s", shop.name, error)
        shop.problem = str(error)
        shop.failed_at = time.monotonic()

    async def _make_room(self, most_bytes: float, most_shops: int) -> None:
        """Unload idle shops until this process, with the shops that it is loading, is within these limits."""
        async with self._making_room:
            excess = memory.resident_bytes() + self._loading_bytes - most_bytes
            is_short_of_memory = excess > 0
            while excess > 0 or len(self.loaded) > most_shops:
                if (shop := next((shop for shop in self.loaded.values() if shop.is_idle), None)) is None:
                    break
                async with shop.hold_lock():
                    await self._unload(shop)
                excess -= shop.size
            if is_short_of_memory:
                await asyncio.to_thread(memory.release_freed_memory)

    async def _unload(self, shop: Shop) -> None:
        self.loaded.pop(shop.name, None)
        try:
            await shop.unload()
        except Exception:  # the journal has everything, and the request that needs the room is another shop's
            log.exception("The shop %r did not stop cleanly.", shop.name)

    async def _unload_when_quiet(self, shop: Shop) -> None:
        deadline = time.monotonic() + OPEN_REQUESTS
        while shop.n_requests and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await self._unload(shop)

    async def _watch_memory(self) -> None:
        """Make room also between loads, since a shop grows with its cached answers and its pending events."""
        while True:
            await asyncio.sleep(TICK)
            if len(self.loaded) > 1:
                await self._make_room((1 - HEADROOM) * self.budget.service, self.most_loaded)

    async def _keep_up(self) -> None:
        """Load the shops that no request loads, one at a time, when their journals are due to be taken in."""
        for shop in list(self.shops.values()):
            with contextlib.suppress(DataError, OSError):  # its first request reports it
                if shop.loaded is None and (shop.folder / JOURNAL_FILE).exists():
                    async with shop.hold_lock():
                        has_entries = await asyncio.to_thread(_has_entries, shop.folder)
                    shop.due = min(shop.due, time.time() + (0 if has_entries else VISITING))
        while True:
            unloaded = [shop for shop in self.shops.values() if shop.loaded is None]
            shop = min(unloaded, key=lambda shop: shop.due, default=None)  # type: ignore[assignment]
            if shop is None or shop.due > time.time():
                await asyncio.sleep(TICK)
                continue
            shop.due = time.time() + UPKEEP_RETRY
            try:
                async with self.keep_loaded(shop) as loaded:
                    await loaded.service.catch_up()
            except ShopUnavailable:
                continue
            except Exception:
                log.exception("The upkeep of the shop %r failed.", shop.name)


def _has_entries(folder: Path) -> bool:
    with contextlib.closing(Journal(folder)) as journal:
        return bool(journal.after(0).entries)


def _delete_folder(folder: Path) -> None:
    """Delete a folder. Of a link to one, the link alone goes."""
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
