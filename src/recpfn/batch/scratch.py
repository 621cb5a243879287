"""The folder in which a fit in parts keeps its finished stages, so that it can resume after a kill."""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recpfn.io.files import cache_path, make_private_folder, naming_write_errors
from recpfn.io.time_units import WEEK

DISK_PER_EVENT = 250  # bytes, for the cleaned log, the sorted log and the tables
ABANDONED_AFTER = WEEK  # after which a killed fit's folder is removed
UNFINISHED = "unfinished"


def scratch_root() -> Path:
    """Return the folder for files that are as large as the log. It is not /tmp, which is often held in memory."""
    return make_private_folder(Path(os.environ.get("RECPFN_SCRATCH") or cache_path() / "scratch").resolve())


def folder_for_unnamed_files() -> Path | None:
    """Return the scratch root, or None for the system's temporary folder if that is read-only."""
    with suppress(OSError):
        if os.access(root := scratch_root(), os.W_OK):
            return root
    return None


def check_disk(n_events: int) -> None:
    """Refuse to start a fit for which the scratch folder's disk has no room."""
    needed = n_events * DISK_PER_EVENT
    free = shutil.disk_usage(scratch_root()).free
    if free < needed:
        raise OSError(
            errno.ENOSPC,
            f"This fit needs about {needed / 2**30:,.1f} GiB of disk, and {scratch_root()} has {free / 2**30:,.1f}. "
            "Free some, or set RECPFN_SCRATCH to a folder on another disk.",
        )


class Scratch:
    """One fit's folder. A stage is a subfolder, which gets its name only when it is finished."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unfinished = folder / UNFINISHED

    def has(self, stage: str) -> bool:
        return (self.folder / stage).is_dir()

    def stage(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return a stage's folder, which `write` fills unless an earlier run has done so."""
        if not self.has(name):
            (self.unfinished / name).mkdir()
            write(self.unfinished / name)
            (self.unfinished / name).rename(self.folder / name)
        return self.folder / name


@contextmanager
def scratch_for(key: str) -> Iterator[Scratch]:
    """Yield the folder of the fit with this key. It is removed however the block ends, so only a kill leaves it."""
    from filelock import FileLock  # it is slow to import, and most runs lock nothing

    root = scratch_root()
    _remove_abandoned(root)
    scratch = Scratch(make_private_folder(root / f"fit-{key}"))
    with FileLock(scratch.folder / ".lock"), naming_write_errors(root):
        try:
            shutil.rmtree(scratch.unfinished, ignore_errors=True)
            make_private_folder(scratch.folder)  # a fit of the same key may have ended while this one waited
            scratch.unfinished.mkdir()
            yield scratch
        finally:  # arrays that are mapped from its files stay valid
            shutil.rmtree(scratch.folder, ignore_errors=True)


def _remove_abandoned(root: Path) -> None:
    from filelock import FileLock, Timeout

    for folder in root.glob("fit-*"):
        with suppress(OSError, Timeout):
            if folder.stat().st_mtime < time.time() - ABANDONED_AFTER:
                with FileLock(folder / ".lock", timeout=0):
                    shutil.rmtree(folder)
