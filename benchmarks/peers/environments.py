"""Making a peer's virtual environment, and running a contender in a process of its own."""

import os
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


def peers_python(work: Path, package: str) -> Path:
    folder = work / package
    requirements = Path(__file__).with_name(f"{package}.txt")
    python = folder / "bin" / "python"
    installed = folder / requirements.name
    if not installed.exists() or installed.read_bytes() != requirements.read_bytes():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        installed.write_bytes(requirements.read_bytes())
    return python


def run(*command: object, threads: int = 1, **more: str) -> str:
    """What the command printed."""
    settings = os.environ | dict.fromkeys(THREAD_SETTINGS, str(threads)) | more
    return subprocess.check_output([*map(str, command)], cwd=ROOT, env=settings, text=True)
