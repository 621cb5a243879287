import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recpfn

FILES = {
    "toy_constant.py": "STEP = 1\n",
    "toy_helper.py": "from recpfn._native.kernels import helper\nfrom recpfn.toy_constant import STEP\n"
    "@helper\ndef add(x): return x + STEP\n",
    "toy.py": "from recpfn._native.kernels import kernel\nfrom recpfn.toy_helper import add\n"
    "@kernel\ndef run(x): return add(x)\n",
}


@pytest.fixture
def package(tmp_path):
    shutil.copytree(
        Path(recpfn.__file__).parent, tmp_path / "recpfn", ignore=shutil.ignore_patterns("weights", "__pycache__")
    )
    for name, text in FILES.items():
        (tmp_path / "recpfn" / name).write_text(text)
    return tmp_path / "recpfn"


def run(package, cache, **settings):
    """The kernel's result, and whether it said that it was compiling."""
    command = [sys.executable, "-B", "-c", "from recpfn.toy import run; print(run(1))"]
    ended = subprocess.run(
        command,
        cwd=package.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)} | settings,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(ended.stdout), "compiling" in ended.stderr


def test_the_cache_notices_an_edit_two_imports_away_and_writes_nothing_beside_the_package(package, tmp_path):
    before = sorted(package.rglob("*"))
    assert [run(package, tmp_path / "cache") for _ in range(2)] == [(2, True), (2, False)]
    (package / "toy_constant.py").write_text("STEP = 5\n")
    assert run(package, tmp_path / "cache") == (6, True)
    assert sorted(package.rglob("*")) == before


def test_kernels_work_with_nowhere_to_cache_them(package):
    assert run(package, package / "toy.py" / "under a file") == (2, True)


def test_shipped_kernels_serve_only_their_own_processor_and_a_damaged_one_is_compiled_again(package, tmp_path):
    run(package, tmp_path / "build")
    shipped = (tmp_path / "build" / "kernels").rename(package / "_native" / "compiled")
    assert run(package, tmp_path / "user") == (2, False)
    assert not (tmp_path / "user").exists()
    assert run(package, tmp_path / "user", NUMBA_CPU_NAME="generic") == (2, True)

    [file] = shipped.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert [run(package, tmp_path / "user") for _ in range(2)] == [(2, True), (2, False)]
