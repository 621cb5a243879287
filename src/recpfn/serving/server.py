"""Uvicorn, with a limit on how long a client may stall."""

import asyncio
import contextlib
import gc
import os
import socket
import time
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALLED = 20  # seconds for a whole request to come, and for an answer to be taken
UPLOAD_STEP = 1 << 20  # bytes. A larger body has that time anew for each so many
OPEN_REQUESTS = 5  # seconds that a stop waits for them


class StallTrackingProtocol(HttpToolsProtocol):
    """Notes since when a connection has been waiting for its client. Uvicorn limits only the pause between requests."""

    waiting_since: float | None = None
    _bytes_in_step = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.waiting_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        if self.waiting_since is None and (self.cycle is None or self.cycle.response_complete):
            self.waiting_since = time.monotonic()
        super().data_received(data)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._bytes_in_step = 0
        self.waiting_since = self.waiting_since or time.monotonic()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._bytes_in_step += len(body)
        if self._bytes_in_step > UPLOAD_STEP:
            self._bytes_in_step = 0
            self.waiting_since = time.monotonic()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.waiting_since = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self.waiting_since = time.monotonic()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.waiting_since = None


class Server(uvicorn.Server):
    """Cuts off stalled clients once a second."""

    parent: int | None = None  # the supervisor's process, without which a worker stops

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            connections: Any = list(self.server_state.connections)
            for connection in connections:
                if connection.waiting_since and time.monotonic() > connection.waiting_since + STALLED:
                    connection.transport.abort()
            self.should_exit |= self.parent not in (None, os.getppid())
        return await super().on_tick(counter)


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that is bound, but that takes no connections yet."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
    listener.bind((host, port))
    return listener


def run(app: Any, listener: socket.socket, parent: int | None = None) -> None:
    """Serve until a signal comes, or until the process `parent` is gone."""
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "proxy_headers": False, "ws": "none"}
    server = Server(uvicorn.Config(app, http=StallTrackingProtocol, timeout_graceful_shutdown=OPEN_REQUESTS, **quiet))
    server.parent = parent
    gc.freeze()  # or each full collection would walk the compiler's objects, and stall every request
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        server.run([listener])
