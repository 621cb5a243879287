"""The cache of compiled kernels.

Numba's own cache looks at a kernel's file alone, so it keeps old machine code when a helper or a constant changes.
Here the key covers every module of the package that the file imports.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, registry, serialize

from recpfn._native.digests import source_digest
from recpfn.io.files import cache_path


class KernelCache(caching.NullCache):
    """Keeps one file for each compiled form, so that processes which compile at once cannot mix theirs up."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce_compiling()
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
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = repr((self.function.__qualname__, str(sig), source_digest(self.function), versions, checks_bounds))
        return kernel_folder() / f"{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def load_compiler() -> None:
    """Load all that any kernel needs, so that processes which are forked afterwards share it."""
    import scipy.linalg  # noqa: F401

    registry.cpu_target.typing_context.refresh()
    registry.cpu_target.target_context.refresh()


def kernel_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_path()) / "kernels"


@cache
def _announce_compiling() -> None:
    print(f"recpfn: compiling kernels for this machine, once. They are kept in {kernel_folder()}.", file=sys.stderr)
