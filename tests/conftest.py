import os

import pytest
from hypothesis import settings

from benchmarks import servers
from recpfn.io.files import cache_path

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_path()))  # the kernels are shared, and the titles' vectors not
    os.environ["RECPFN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `recpfn` in this process, in an empty folder: (exit status, stdout, stderr)."""
    from recpfn.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def postgres():
    if not servers.program("initdb"):
        pytest.skip("PostgreSQL is not installed")
    with servers.postgres() as server:
        yield server
