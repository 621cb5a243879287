"""`recpfn serve` under wrk, which must be on the PATH. Both share the same cores. Memory is read from Linux's /proc."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.logs import load_log
from benchmarks.speed.bench import Bench
from benchmarks.tables import Row
from recpfn import RecPFN

PORT = 8611
ADDRESS, SCRIPT = f"http://127.0.0.1:{PORT}", Path(__file__).with_name("load.lua")
SOAK_MINUTES, WRITES = 10, 0.02


def service(bench: Bench) -> Iterator[Row]:
    """On Beauty, for random users, with no cache of answers."""
    with _serving(bench) as (_, questions):
        for connections in (16, 32):
            for name, arguments in (("/ping", [f"{ADDRESS}/ping"]), ("/recommend", [*questions, "0"])):
                yield {"route": name, "connections": connections} | _summary(_wrk(15, connections, *arguments))


def soak(bench: Bench) -> Iterator[Row]:
    """Ten minutes in which one request in fifty sends an event, and the tables are refreshed every minute."""
    with _serving(bench) as (process, questions):
        wrk, memory = _wrk(60 * SOAK_MINUTES, 32, *questions, str(WRITES)), []
        while wrk.poll() is None:
            memory.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) // 256)
            time.sleep(1)
        counted = re.findall(
            r'_count{route="/events",status="200"} (.*)|^recpfn_refreshes (.*)',
            httpx.get(f"{ADDRESS}/metrics").text,
            re.M,
        )
        refreshes, events = (round(float("".join(found))) for found in counted)
        minutes = [sorted(memory[60 * n : 60 * n + 60]) for n in range(SOAK_MINUTES)]
        middles = " ".join(str(minute[len(minute) // 2]) for minute in minutes)
        yield _summary(wrk) | {"events": f"{events:,}", "refreshes": refreshes, "median MiB, by minute": middles}


@contextmanager
def _serving(bench: Bench) -> Iterator[tuple[subprocess.Popen, list[str]]]:
    folder, pairs = bench.work / "served", bench.work / "pairs.tsv"
    shutil.rmtree(folder, ignore_errors=True)
    users = RecPFN.load(shutil.copytree(bench.beauty(), folder)).users
    items = load_log(bench.data, "amazon14_beauty")[0]["item_id"].sample(len(users), seed=0)
    pairs.write_text("".join(f"{user}\t{item}\n" for user, item in zip(users, items, strict=True)))
    command = [sys.executable, "-m", "recpfn", "serve", str(folder), "--port", str(PORT), "--refresh-every", "60"]
    with subprocess.Popen(command) as process:
        try:
            httpx.Client(transport=httpx.HTTPTransport(retries=8)).get(f"{ADDRESS}/health")
            yield process, ["-s", str(SCRIPT), ADDRESS, "--", str(pairs)]
        finally:
            process.terminate()


def _wrk(seconds: int, connections: int, *arguments: str) -> subprocess.Popen:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def _summary(wrk: subprocess.Popen) -> Row:
    report = wrk.communicate()[0]
    errors = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
    [rate], [middle], [slow] = (
        re.findall(rf"^\s*{label}\s+(\S+)", report, re.M) for label in ("Requests/sec:", "50%", "99%")
    )
    return {
        "requests a second": float(rate),
        "p50": middle,
        "p99": slow,
        "errors": sum(map(int, re.findall(r"\d+", errors))),
    }
