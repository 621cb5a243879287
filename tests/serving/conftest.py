import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import httpx
import polars as pl
import pytest
from samples import HOSTILE_TITLE, catalogue, ring, vectors

from recpfn import RecPFN


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    folder, titles = tmp_path_factory.mktemp("shop"), [f"Thing {n}" for n in range(40)]
    titles[3], titles[4] = f"Kettle {HOSTILE_TITLE}", f"Teapot {HOSTILE_TITLE}"
    RecPFN().fit(ring(), catalogue().with_columns(title=pl.Series(titles)), vectors(width=8)).save(folder)
    return folder


@pytest.fixture
def shop(original, tmp_path):
    return shutil.copytree(original, tmp_path / "shop")


@pytest.fixture
def serve(shop):
    """Starts `recpfn serve` on the shop: the process, and a client for it."""

    @contextmanager
    def running(token):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "recpfn", "serve", shop, "--port", str(port)]
        with (
            subprocess.Popen(command, env=os.environ | {"RECPFN_TOKEN": token}) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ):
            try:
                while process.poll() is None and not _is_up(client):
                    time.sleep(0.1)
                yield process, client
            finally:
                process.kill()

    with ExitStack() as stack:
        yield lambda token="": stack.enter_context(running(token))


def _is_up(client):
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False
