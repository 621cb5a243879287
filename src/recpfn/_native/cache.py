"""The cache of compiled kernels.

Numba's own looks at a kernel's file alone, and so keeps old machine code when a helper or a constant changes. Here the
key covers every module of the package that the file imports, however indirectly.
"""

import contextlib
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, registry, serialize

from recpfn.io.files import cache_path

PACKAGE = Path(__file__).parents[1]
IMPORTED = re.compile(rb"^(?:from|import) recpfn\.([\w.]+)(?: import (\w+))?", re.MULTILINE)


class KernelCache(caching.NullCache):
    """One file for each compiled form, so that processes which compile at once cannot mix theirs up."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce()
            return None
        return compiler.CompileResult._rebuild(target_context, *stored)

    def save_overload(self, sig: Any, data: Any) -> None:
        if data.library.has_dynamic_globals:
            return
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            path = self._path(sig, data.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_name(f".{uuid.uuid4().hex}")
            temporary.write_bytes(serialize.dumps(data._reduce()))
            temporary.replace(path)

    def holds(self, sig: Any, codegen: Any) -> bool:
        with contextlib.suppress(OSError):
            return self._path(sig, codegen).is_file()
        return False

    def _path(self, sig: Any, codegen: Any) -> Path:
        versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, codegen.magic_tuple()
        key = repr((self.function.__qualname__, str(sig), source_digest(self.function), versions))
        return kernel_folder() / f"{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def load_compiler() -> None:
    """What loading any kernel takes. Processes that are forked after this share it."""
    import scipy.linalg  # noqa: F401

    registry.cpu_target.typing_context.refresh()
    registry.cpu_target.target_context.refresh()


def kernel_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_path()) / "kernels"


def source_digest(function: Callable[..., Any]) -> str:
    """Of the function's file, and of all that it imports from this package. OSError if it has no file."""
    return _digest(Path(function.__code__.co_filename))


@cache
def _digest(file: Path) -> str:
    found, waiting = {}, [file]
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path], imports = _read(path)
            waiting += imports
    return hashlib.sha256(b"".join(sorted(found.values()))).hexdigest()[:16]


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    source, imports = path.read_bytes(), []
    for module, name in IMPORTED.findall(source):
        stem = PACKAGE.joinpath(*module.decode().split("."))
        imports += [path for path in (stem.with_suffix(".py"), stem / f"{name.decode()}.py") if path.is_file()]
    return hashlib.sha256(source).digest(), imports


@cache
def _announce() -> None:
    print(f"recpfn: compiling kernels for this machine, once. They are kept in {kernel_folder()}.", file=sys.stderr)
