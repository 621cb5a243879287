"""`recpfn serve` under wrk, which must be on the PATH and shares its cores."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks import servers
from benchmarks.speed.bench import Bench
from benchmarks.tables import Row
from recpfn import RecPFN

SCRIPT = Path(__file__).with_name("load.lua")
PLACEMENTS = Path(__file__).with_name("page.toml")
SECONDS = 12
CONNECTIONS = 32
TOKEN = secrets.token_hex(16)
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
UNITS = {"us": 1e-3, "ms": 1, "s": 1e3}


class Replica:
    def __init__(self, folder: Path, *flags: object) -> None:
        self.port = servers.free_port()
        self.address = f"http://{servers.HOST}:{self.port}"
        self.command = [sys.executable, "-m", "recpfn", "serve", *map(str, (folder, "--port", self.port, *flags))]

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, env=os.environ | {"RECPFN_TOKEN": TOKEN}, process_group=0)
        servers.wait_until(lambda: servers.is_listening(self.port), 300)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def processes(self) -> list[psutil.Process]:
        """The first, and its workers. A refresh has a process of its own, which is not among them."""
        first = psutil.Process(self.process.pid)
        return [first, *first.children()] if "--workers" in self.command else [first]

    def processor_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def client(self) -> httpx.Client:
        return httpx.Client(base_url=self.address, headers=AUTHORIZATION, timeout=600, trust_env=False)

    def mib(self) -> float:
        """Each page counts once, however many of them share it."""
        return sum(process.memory_full_info().pss for process in self.processes()) / 2**20


@contextmanager
def start_replica(folder: Path, *flags: object) -> Iterator[Replica]:
    replica = Replica(folder, *flags)
    try:
        replica.start()
        yield replica
    finally:
        replica.kill()


def fresh_beauty(bench: Bench) -> Path:
    shutil.rmtree(folder := bench.work / "served", ignore_errors=True)
    return shutil.copytree(bench.beauty(), folder)


def write_users(folder: Path, path: Path, most: int | None = None) -> Path:
    """Write a saved recommender's users in a random order, for load.lua."""
    path.write_text("\n".join(map(str, RecPFN.load(folder).users.shuffle(seed=0)[:most])))
    return path


def service(bench: Bench) -> Iterator[Row]:
    """On Beauty. Its users ask in turn, so that the cache never has an answer; or a thousand ask again and again."""
    folder = fresh_beauty(bench)
    users = write_users(folder, bench.work / "users.txt")
    few = write_users(folder, bench.work / "few.txt", 1000)
    for workers in (1, 2):
        flags = ["--workers", workers] if workers > 1 else []
        with start_replica(folder, "--placements", PLACEMENTS, *flags) as replica:
            posting = ["-s", str(SCRIPT), replica.address, "--"]
            questions = [*posting, "/recommend", str(users)]
            run_wrk(SECONDS, *questions)  # to warm up
            routes = {
                "/ping": [f"{replica.address}/ping"],
                "/recommend": questions,
                "/recommend, repeated": [*posting, "/recommend", str(few)],
                "a page of three slots": [*posting, "/placements/home", str(users)],
            }
            for route, arguments in routes.items():
                yield {"workers": workers, "route": route} | run_wrk(SECONDS, *arguments) | {"MiB": replica.mib()}
            if workers == 1:
                for route in ("/recommend", "a page of three slots"):
                    yield {"workers": 1, "route": f"{route}, alone"} | run_wrk(
                        SECONDS // 2, *routes[route], connections=1
                    )
                with _keep_refreshing(replica.address):
                    yield {"workers": 1, "route": "/recommend, during refreshes"} | run_wrk(2 * SECONDS, *questions)


@contextmanager
def _keep_refreshing(address: str) -> Iterator[None]:
    def refresh() -> None:
        while not done.is_set():
            httpx.post(f"{address}/refresh", headers=AUTHORIZATION, timeout=600, trust_env=False).raise_for_status()

    done = threading.Event()
    thread = threading.Thread(target=refresh)
    thread.start()
    yield
    done.set()
    thread.join()


def run_wrk(seconds: int, *arguments: str, connections: int = CONNECTIONS) -> Row:
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--latency",
        "-H",
        f"Authorization: Bearer {TOKEN}",
        *arguments,
    ]
    report = subprocess.check_output(command, text=True)
    errors = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
    waits = {
        f"p{n}, ms": float(time) * UNITS[unit] for n, time, unit in re.findall(r"(50|99)%\s+([\d.]+)(\w+)", report)
    }
    rate = float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])
    count = int(re.findall(r"(\d+) requests in", report)[0])
    return (
        {"requests": count, "requests a second": rate} | waits | {"errors": sum(map(int, re.findall(r"\d+", errors)))}
    )
