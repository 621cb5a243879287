"""Stages: functions of three records, each compiled by itself and called through its address.

Numba compiles on one thread. Where many stages are missing from the cache, a second process therefore works through
them from the other end, and this one finds them in the cache when it gets that far.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from recpfn._native.cache import KernelCache
from recpfn._native.kernels import OPTIONS
from recpfn._native.structs import Struct
from recpfn._native.threads import thread_count

Stage = Callable[[Any, Any, Any], None]  # each takes its own kinds of Struct
WORTH_A_HELPER = 10  # missing stages, which take longer to compile than a process takes to start


class StageForm(NamedTuple):
    """A stage with the types that it is compiled for."""

    stage: Stage
    argument_types: tuple


class StageCall(NamedTuple):
    """A stage with its arguments."""

    stage: Stage
    query: Struct
    tables: Struct
    out: Struct

    @property
    def form(self) -> StageForm:
        return StageForm(self.stage, (self.query._numba_type_, self.tables._numba_type_, self.out._numba_type_))


_binding = threading.Lock()
_compiled_forms: set[StageForm] = set()


def bind(calls: Sequence[StageCall]) -> np.ndarray:
    """Compile the stages, and return a row of addresses for each, which a kernel passes to `run_stage`.

    The caller must keep the calls' records alive.
    """
    with _binding:
        missing = [call.form for call in calls if call.form not in _compiled_forms and not _is_cached(call.form)]
        with _helper_process(missing):
            rows = [
                [_compile(call.form).address, call.query.address, call.tables.address, call.out.address]
                for call in calls
            ]
        _compiled_forms.update(call.form for call in calls)
    return np.array(rows, np.int64).reshape(-1, 4)


def _as_c_function(form: StageForm) -> Any:
    function: Any = CFunc(form.stage, (form.argument_types, types.void), {}, OPTIONS | {"nopython": True})
    function._cache = KernelCache(form.stage)
    return function


def _is_cached(form: StageForm) -> bool:
    function = _as_c_function(form)
    return function._cache.holds(function._sig, function._targetdescr.target_context.codegen())


@cache
def _compile(form: StageForm) -> Any:
    function = _as_c_function(form)
    function.compile()
    return function


@contextlib.contextmanager
def _helper_process(missing: list[StageForm]) -> Iterator[None]:
    """Let a second process compile while the block runs. If it fails, this process compiles what it does not find."""
    with contextlib.ExitStack() as stack:
        if len(missing) >= WORTH_A_HELPER and thread_count() > 1:
            with contextlib.suppress(OSError, AttributeError, pickle.PicklingError):
                work = pickle.dumps([tuple(form) for form in reversed(missing)])
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
                sender = threading.Thread(target=process.communicate, args=[work])
                sender.start()
                stack.callback(sender.join)
                stack.callback(process.kill)
        yield


if __name__ == "__main__":
    for wanted in pickle.load(sys.stdin.buffer):
        _compile(StageForm(*wanted))
