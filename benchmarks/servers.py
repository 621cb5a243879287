"""Real servers on loopback, each with a folder of its own, for the tests and the benchmarks."""

import contextlib
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
PLACES = [str(Path(__file__).parents[1] / ".servers" / "bin"), *glob.glob("/usr/lib/postgresql/*/bin"), "/usr/sbin"]


def program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*PLACES, os.environ["PATH"]]))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def wait_until(holds: Callable[[], Any], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"That did not come about within {seconds} s.")
        time.sleep(0.05)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, port))


class Postgres:
    """It asks for its password. PostgreSQL does not run as root, so root runs it as nobody."""

    password = "s3cret-w0rd"

    def __init__(self, folder: Path) -> None:
        self.data = folder / "data"
        self.port = free_port()
        self.url = f"postgresql://shop:{self.password}@{HOST}:{self.port}/postgres"
        self._run: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            self._run["user"] = "nobody"
        flags = "-U shop -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync -D".split()  # noqa: SIM905
        subprocess.run([str(program("initdb")), *flags, self.data], check=True, **self._run)

    def start(self) -> None:
        flags = ["-D", str(self.data), "-h", HOST, "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen([str(program("postgres")), *flags], **self._run)
        wait_until(lambda: not subprocess.call([str(program("pg_isready")), "-q", "-h", HOST, "-p", str(self.port)]))

    def crash(self) -> None:
        """All its processes end with no checkpoint, so that the next start is a recovery."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def copy(self) -> None:
        """Take a copy of the running server, which stands for a standby that gets no later rows."""
        flags = ["-d", self.url, "-D", str(self.data.with_name("copy")), "--checkpoint=fast", "--no-sync"]
        subprocess.run([str(program("pg_basebackup")), *flags], check=True, **self._run)

    def fail_over(self) -> None:
        """Crash, and start the copy at the same address."""
        self.crash()
        shutil.rmtree(self.data)
        self.data.with_name("copy").rename(self.data)
        self.start()


@contextlib.contextmanager
def postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextlib.contextmanager
def object_store(folder: Path) -> Iterator[dict[str, str]]:
    """rclone's S3 server, whose buckets are the folder's subfolders. Gives the settings that reach it."""
    port = free_port()
    flags = ["--addr", f"{HOST}:{port}", "--auth-key", "shop,s3cret-key", "--config", "", "--dir-cache-time", "0"]
    with subprocess.Popen([str(program("rclone")), "serve", "s3", folder, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening(port))
            keys = {"AWS_ACCESS_KEY_ID": "shop", "AWS_SECRET_ACCESS_KEY": "s3cret-key"}
            yield keys | {"AWS_ENDPOINT_URL": f"http://{HOST}:{port}", "AWS_EC2_METADATA_DISABLED": "true"}
        finally:
            server.kill()


def nginx_resolves() -> bool:
    """Tell whether the installed nginx can look its upstreams' names up again."""
    said = subprocess.run([str(program("nginx")), "-v"], capture_output=True, text=True, check=True).stderr
    return tuple(map(int, re.findall(r"\d+", said)[:3])) >= (1, 27, 3)


@contextlib.contextmanager
def nginx(ports: Sequence[int], example: bool = True, dns_port: int | None = None) -> Iterator[str]:
    """In front of these ports, as deploy/nginx.conf has it or with no settings at all. Gives its address.

    With `dns_port`, the replicas keep their names, which a name server on loopback resolves.
    """
    port = free_port()
    site = (Path(__file__).parents[1] / "deploy" / "nginx.conf").read_text()
    site = re.sub(r"resolver \S+", f"resolver {HOST}:{dns_port}", site)
    if dns_port is None:
        site = re.sub(r"resolver .*| resolve\b", "", site)
    for name, own in zip(("one", "two"), [*ports, *ports], strict=False):
        site = site.replace(f"{name}:8000", f"{name if dns_port else HOST}:{own}")
    site = site if example else f"server {{ listen 8080; location / {{ proxy_pass http://{HOST}:{ports[0]}; }} }}"
    user = "user root;" if os.geteuid() == 0 else ""  # conda-forge's build would look for a group that Debian lacks
    paths = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(
            f"{user} daemon off; master_process off; pid nginx.pid; events {{}} "
            f"http {{ access_log off; {paths}\n{site.replace('listen 8080', f'listen {HOST}:{port}')} }}"
        )
        with subprocess.Popen([str(program("nginx")), "-p", folder, "-c", "nginx.conf", "-e", "errors"]) as server:
            try:
                wait_until(lambda: is_listening(port), 10)
                yield f"http://{HOST}:{port}"
            finally:
                server.kill()
