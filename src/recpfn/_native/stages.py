"""Stages: functions of three structs, each compiled by itself and called through its address.

Numba compiles on one thread. So where many are missing from the cache, a second process works through them from the
other end, and this one finds them there when it gets that far.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from recpfn._native.cache import KernelCache
from recpfn._native.kernels import OPTIONS
from recpfn._native.structs import Struct
from recpfn._native.threads import thread_count

Stage = Callable[[Struct, Struct, Struct], None]
WORTH_A_HELPER = 10  # stages, which take longer to compile than a process takes to start
_binding = threading.Lock()
_ready: set[tuple[Stage, tuple]] = set()


def bind(calls: Sequence[tuple[Stage, Struct, Struct, Struct]]) -> np.ndarray:
    """A row for `run` for each: the addresses of the stage and of its arguments, which the caller keeps alive."""
    forms = [(stage, tuple(struct._numba_type_ for struct in structs)) for stage, *structs in calls]
    with _binding, _helped([form for form in forms if form not in _ready and not _is_cached(*form)]):
        code = [_compiled(*form).address for form in forms]
        _ready.update(forms)
    rows = [[own, *(struct.address for struct in call[1:])] for own, call in zip(code, calls, strict=True)]
    return np.array(rows, np.int64).reshape(-1, 4)


def _uncompiled(stage: Stage, arguments: tuple) -> Any:
    function: Any = CFunc(stage, (arguments, types.void), {}, OPTIONS | {"nopython": True})
    function._cache = KernelCache(stage)
    return function


def _is_cached(stage: Stage, arguments: tuple) -> bool:
    function = _uncompiled(stage, arguments)
    return function._cache.holds(function._sig, function._targetdescr.target_context.codegen())


@cache
def _compiled(stage: Stage, arguments: tuple) -> Any:
    (function := _uncompiled(stage, arguments)).compile()
    return function


@contextlib.contextmanager
def _helped(missing: list[tuple[Stage, tuple]]) -> Iterator[None]:
    """Whatever becomes of the helper, this process compiles what it does not find."""
    with contextlib.ExitStack() as stack:
        if len(missing) >= WORTH_A_HELPER and thread_count() > 1:
            with contextlib.suppress(OSError, AttributeError, pickle.PicklingError):
                work, quiet = pickle.dumps(missing[::-1]), subprocess.DEVNULL
                settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
                command = [sys.executable, "-P", "-m", __name__]
                helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=settings)
                sender = threading.Thread(target=helper.communicate, args=[work])
                sender.start()
                stack.callback(sender.join)
                stack.callback(helper.kill)
        yield


if __name__ == "__main__":
    for wanted in pickle.load(sys.stdin.buffer):
        _compiled(*wanted)
