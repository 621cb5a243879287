"""The cache of compiled kernels.

Numba's own cache looks at a kernel's file alone, so it keeps old machine code when a helper or a constant changes.
Here the key covers every module of the package that the file imports.

A kernel is looked for among those that came with the wheel, and then in the user's cache. The key is the same in both,
so a wheel that was built for another processor or another Numba only misses, and its kernels are compiled on first use.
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
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from recpfn._native.digests import source_digest
from recpfn.io.files import cache_path

SHIPPED = Path(__file__).with_name("compiled")  # the wheel's build fills it. A checkout has none
files_in_use: set[Path] = set()  # those that this process has loaded or saved, which is what the build ships


class KernelCache(caching.NullCache):
    """Keeps one file for each compiled form, so that processes which compile at once cannot mix theirs up."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for path in self._candidates(sig, target_context.codegen()):
            try:
                stored = pickle.loads(path.read_bytes())
            except (OSError, EOFError, ImportError, pickle.UnpicklingError):  # another NumPy may have pickled it
                continue
            rtsys.initialize(target_context)  # machine code needs Numba's allocator, but none of its registries
            files_in_use.add(path)
            return compiler.CompileResult._rebuild(target_context, *stored)
        _announce_compiling()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if data.library.has_dynamic_globals:
            return
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            path = kernel_folder() / self._file_name(sig, data.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary = path.with_name(f".{uuid.uuid4().hex}")
            temporary.write_bytes(serialize.dumps(data._reduce()))
            temporary.replace(path)
            files_in_use.add(path)

    def holds(self, sig: Any, codegen: Any) -> bool:
        return any(map(os.path.isfile, self._candidates(sig, codegen)))

    def _candidates(self, sig: Any, codegen: Any) -> list[Path]:
        name = self._file_name(sig, codegen)
        return [SHIPPED / name, kernel_folder() / name]

    def _file_name(self, sig: Any, codegen: Any) -> str:
        """Return a name that differs wherever the machine code might: it covers the processor and all its features."""
        versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, codegen.magic_tuple()
        checks_bounds = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = repr((self.function.__qualname__, str(sig), source_digest(self.function), versions, checks_bounds))
        return f"{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def kernel_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or cache_path()) / "kernels"


@cache
def _announce_compiling() -> None:
    print(f"recpfn: compiling kernels for this machine, once. They are kept in {kernel_folder()}.", file=sys.stderr)
