"""Settings of the whole process, which spare a short run a quarter of its time.

Only the command applies them. A program that imports the library owns its process.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

OPENBLAS_SPIN = "20"  # an idle thread spins for two to this power of cycles before it sleeps. Its default is 28


def tune_process() -> None:
    """Apply the settings that must come before NumPy is imported, and those for the exit."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", OPENBLAS_SPIN)
    atexit.register(gc.freeze)  # the interpreter then ends without searching every module for garbage


@contextmanager
def pause_gc() -> Iterator[None]:
    """Pause the garbage collector for a block of imports, and exempt what they made from later collections.

    Modules live until the exit, so the collector would search their half a million objects again and again in vain.
    """
    n_modules, was_enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > n_modules:
            gc.freeze()
        if was_enabled:
            gc.enable()
