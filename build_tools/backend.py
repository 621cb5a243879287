"""The build backend: Hatchling's, with a hook that puts compiled kernels into the wheel.

An editable install compiles nothing, and nor does a build with RECPFN_BUILD_KERNELS=0. Their first runs do.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403 (every other step of a build is Hatchling's own)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parents[1]
SHIPPED = "recpfn/_native/compiled"
NOT_FOR_KERNELS = ("duckdb", "fastexcel", "matplotlib")  # large dependencies, which the build does without


def wants_kernels() -> bool:
    return os.environ.get("RECPFN_BUILD_KERNELS") != "0"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:  # type: ignore[no-redef]
    """Add the package's dependencies, since the hook runs it. Hatchling's setting would burden editable builds too."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = [each for each in project["dependencies"] if wants_kernels() and not each.startswith(NOT_FOR_KERNELS)]
    return build.get_requires_for_build_wheel(config_settings) + needed


class KernelsHook(BuildHookInterface):
    """Runs `compile_kernels.py` on the source tree, and adds what it used to the wheel.

    The wheel stays one for every platform: the kernels are a cache, which any other machine ignores.
    """

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="recpfn-build-")
        if version == "editable" or not wants_kernels():
            return
        kernels = Path(self.scratch.name, "shipped")
        import_path = filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])  # pip's isolation is in that
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(import_path), "RECPFN_CACHE": self.scratch.name}
        command = [sys.executable, "-B", str(ROOT / "build_tools" / "compile_kernels.py"), str(kernels)]
        command += NOT_FOR_KERNELS
        if subprocess.run(command, env=environment).returncode:
            raise RuntimeError("The kernels could not be compiled. Set RECPFN_BUILD_KERNELS=0 to build without them.")
        build_data["force_include"][str(kernels)] = SHIPPED

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
