"""One of many shops: what is kept of it at all times, and its service while it is loaded."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from starlette.types import ASGIApp, Receive, Scope, Send

from recpfn.io.time_units import DAY
from recpfn.serving.access import claim
from recpfn.serving.http.app import list_middleware
from recpfn.serving.http.metrics import Metrics
from recpfn.serving.http.service import Service
from recpfn.serving.journal.refresh import is_preparation_saved
from recpfn.serving.options import ServiceOptions
from recpfn.serving.shops.current import THREADS_PER_SHOP, working_for
from recpfn.serving.shops.settings import read_configuration, read_shop_options
from recpfn.serving.worker_stats import WorkerStats

CHECKING = 1  # seconds between looks at a loaded shop's settings, while requests come
VISITING = DAY  # seconds after which an unloaded shop is loaded to delete what has expired in its logs


class LoadedShop(NamedTuple):
    """A shop's service, with its own threads and its own middleware in front of the shared routes."""

    service: Service
    threads: ThreadPoolExecutor
    app: ASGIApp

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        with working_for(self.service, self.threads):
            await self.service.wake()
            await self.app(scope, receive, send)
            self.service.stay_awake()  # a slow request may have left work for the background tasks


class Shop:
    """All methods belong to the event loop's thread. Whoever loads or unloads it has it `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.tokens: dict[str, str] = {}
        self.loaded: LoadedShop | None = None
        self.metrics: Metrics | None = None  # which outlive an unloading
        self.size = 0  # bytes, while it is loaded
        self.n_requests = 0  # that are being answered
        self.due = math.inf  # when it must be loaded for its upkeep, while it is not
        self.problem: str | None = None  # why it could not be loaded
        self.failed_at = -math.inf
        self._lock = asyncio.Lock()
        self._n_locking = 0  # who hold the lock, or wait for it
        self._configuration: tuple[object, ...] = ()
        self._checked_at = -math.inf
        self._has_saved_preparation = False
        self._running = contextlib.AsyncExitStack()

    @property
    def is_locked(self) -> bool:
        return self._n_locking > 0

    @property
    def is_idle(self) -> bool:
        """Whether unloading it would interrupt nothing."""
        is_refreshing = self.loaded is not None and self.loaded.service.refresher.is_running
        return not self.n_requests and not self.is_locked and not is_refreshing

    @property
    def is_outdated(self) -> bool:
        """Whether its settings or its secrets have changed since they were read."""
        if (now := time.monotonic()) > self._checked_at + CHECKING or self.loaded is None:
            if read_configuration(self.folder) != self._configuration:
                return True
            self._checked_at = now
        return False

    @contextlib.asynccontextmanager
    async def hold_lock(self) -> AsyncIterator[None]:
        self._n_locking += 1
        try:
            async with self._lock:
                yield
        finally:
            self._n_locking -= 1

    def note_configuration(self) -> None:
        self._configuration = read_configuration(self.folder)

    async def load(self, defaults: ServiceOptions, routes: ASGIApp) -> LoadedShop:
        """Open the folder, and start its service's background tasks."""
        async with contextlib.AsyncExitStack() as stack:
            threads = ThreadPoolExecutor(THREADS_PER_SHOP)
            stack.callback(threads.shutdown, wait=False)
            stack.enter_context(await asyncio.wrap_future(threads.submit(claim, self.folder, None)))
            service = await asyncio.wrap_future(threads.submit(self._open, defaults))
            with working_for(service, threads):
                await stack.enter_async_context(service.running())
            self._running = stack.pop_all()
        app = routes
        for kind, arguments, keywords in reversed(list_middleware(service, self.tokens)):
            app = kind(app, *arguments, **keywords)
        self.loaded = LoadedShop(service, threads, app)
        self.problem = None
        return self.loaded

    async def unload(self) -> None:
        """Stop its service, and free its memory. The journal keeps what the tables do not hold yet."""
        if self.loaded is None:
            return
        service = self.loaded.service
        self.loaded = service.metrics.service = None
        self.due = min(service.refresher.due, time.time() + VISITING)
        self._has_saved_preparation = not service.refresher.must_save
        await self._running.aclose()
        del service.live.snapshot  # the service's parts refer to each other, so only a collection would free it

    def _open(self, defaults: ServiceOptions) -> Service:
        self.metrics = self.metrics or Metrics(WorkerStats(), self.name)
        self.metrics.stats.note("head", 0)  # the folder may have another journal by now
        service = Service(read_shop_options(self.folder, replace(defaults, stats=self.metrics.stats)), self.metrics)
        if not self._has_saved_preparation:  # or each later load would adapt to the placements again
            service.refresher.must_save = not is_preparation_saved(self.folder, service.live.snapshot)
        return service
