"""The build backend. The wheel with its kernels is built and run by the test of the Dockerfile."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call_backend(call, **settings):
    code = f"import sys; sys.path.insert(0, 'build_tools'); import backend; print(backend.{call})"
    return subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
    )


def test_only_a_build_that_compiles_needs_the_dependencies():
    for_wheel = call_backend("get_requires_for_build_wheel()").stdout
    assert "numba" in for_wheel and "matplotlib" not in for_wheel
    assert call_backend("get_requires_for_build_wheel()", RECPFN_BUILD_KERNELS="0").stdout == "[]\n"
    for_editable = call_backend("get_requires_for_build_editable()")
    assert for_editable.returncode == 0 and "numba" not in for_editable.stdout


@pytest.mark.parametrize(("step", "settings"), [("build_editable", {}), ("build_wheel", {"RECPFN_BUILD_KERNELS": "0"})])
def test_a_build_without_kernels_never_runs_the_package(step, settings, tmp_path):
    built = call_backend(f"{step}({str(tmp_path)!r})", NUMBA_DISABLE_JIT="1", **settings)  # which recpfn refuses
    with zipfile.ZipFile(tmp_path / built.stdout.strip()) as wheel:
        assert not [name for name in wheel.namelist() if "_native/compiled/" in name]


def test_a_build_that_cannot_compile_fails_and_names_the_way_out(tmp_path):
    built = call_backend(f"build_wheel({str(tmp_path)!r})", NUMBA_DISABLE_JIT="1")
    assert built.returncode and "RECPFN_BUILD_KERNELS=0" in built.stderr
    assert not list(tmp_path.iterdir())
