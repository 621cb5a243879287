"""The service's Prometheus metrics."""

import time
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recpfn.serving.live import LiveFolder

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 10)


def registry_of(live: LiveFolder) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    for name, meaning, value in (
        ("pending_entries", "Events and removals that the tables do not hold yet.", lambda: live.waiting),
        ("refreshes", "Times that the tables were replaced since the start.", lambda: live.folds),
        ("stale", "1 if the last refresh failed.", lambda: bool(live.fault)),
        ("users", "In the tables.", lambda: live.snapshot.counts[0]),
        ("items", "In the tables.", lambda: live.snapshot.counts[1]),
    ):
        Gauge(f"recpfn_{name}", meaning, registry=registry).set_function(value)
    return registry


class Timing:
    """Labelled by the route's pattern, so that no id becomes a label."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        times = Histogram(
            "recpfn_request_seconds", "To the answer.", ("route", "status"), registry=registry, buckets=SECONDS
        )
        self.app = app
        self._series: Any = cache(times.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._series(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, timed)
