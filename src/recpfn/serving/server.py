"""Uvicorn, with a limit on how long a client may stall; and the processes that run it."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recpfn.errors import DataError
from recpfn.serving.board import Board

STALLED = 20  # seconds for a whole request to come, and for an answer to be taken
OPEN_REQUESTS = 5  # seconds that a stop waits for them
STOPPING = 25  # seconds, after which workers that have not stopped are killed


class Impatient(HttpToolsProtocol):
    """Uvicorn limits only the pause between requests."""

    waiting_since: float | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.waiting_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        if self.waiting_since is None and (self.cycle is None or self.cycle.response_complete):
            self.waiting_since = time.monotonic()
        super().data_received(data)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.waiting_since = self.waiting_since or time.monotonic()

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
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
    listener.bind((host, port))
    return listener


def run(app: Any, listener: socket.socket, parent: int | None = None) -> None:
    """It listens only once the app is ready."""
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "proxy_headers": False, "ws": "none"}
    server = Server(uvicorn.Config(app, http=Impatient, timeout_graceful_shutdown=OPEN_REQUESTS, **quiet))
    server.parent = parent
    gc.freeze()  # or each full collection would walk the compiler's objects, and stall every request
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        server.run([listener])


def supervise(work: Callable[[int], None], board: Board) -> None:
    """Forks a worker for each row of the board, and again for any that dies. `work` gets this process's id.

    They share what has been imported by now. No frame may have been made yet, since Polars' threads do not survive.
    """
    if not hasattr(os, "fork"):
        raise DataError("--workers needs a system that can fork. Run several services with one --store instead.")
    context, parent, stopping = multiprocessing.get_context("fork"), os.getpid(), list[int]()

    def start(number: int) -> Any:
        def main() -> None:
            for own in (signal.SIGTERM, signal.SIGINT):
                signal.signal(own, signal.SIG_DFL)
            board.worker = number
            work(parent)

        (process := context.Process(target=main)).start()
        return process

    for own in (signal.SIGTERM, signal.SIGINT):
        signal.signal(own, lambda number, _: stopping.append(number))
    gc.freeze()  # a collection would write to every shared page
    workers = [start(number) for number in range(len(board.rows))]
    try:
        while not stopping:
            wait([worker.sentinel for worker in workers], 0.2)
            for number, worker in enumerate(workers):
                if worker.exitcode is not None and not stopping:
                    if not board.rows["pid"][number]:  # it never got ready, and has said why
                        raise SystemExit(abs(worker.exitcode) or 1)
                    time.sleep(0 if board.rows["pid"][number] == worker.pid else 2)
                    workers[number] = start(number)
    finally:
        deadline = time.monotonic() + STOPPING
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(max(deadline - time.monotonic(), 0))
            worker.kill()
