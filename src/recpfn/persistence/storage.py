"""The layout of a saved recommender: a folder whose manifest names one complete generation of files.

A save writes a new generation, switches the manifest to it in one rename, and only then removes the old one. A file
that has not changed is a hard link to the old one, so a save costs what has changed.
"""

import json
import os
import re
import shutil
import stat
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from recpfn.errors import DataError
from recpfn.io.files import (
    PRIVATE_FILE,
    PRIVATE_FOLDER,
    atomic_path,
    flush_folder,
    flush_to_disk,
    read_manifest,
    set_access,
)
from recpfn.persistence.checksums import checksum_of, is_intact, keeping_checks, remember_check

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = "recpfn-recommender"
VERSION = 5
PRIVATE_FROM_VERSION = 5  # earlier releases left a folder open to every account
MANIFEST = "recpfn.json"
LOCK = ".lock"
GENERATION = re.compile(r"data-[0-9a-f]{16}")
LEASED_FILE = "learned.safetensors"  # every generation has its own copy


class StoredFile(NamedTuple):
    """A file of an earlier save, with the very object that was read from it."""

    content: object
    path: Path
    checksum: str


def is_saved(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_folder(folder: Path) -> None:
    """Refuse to save anywhere but in a new or empty folder, or over an earlier save of a known version."""
    if is_saved(folder):
        version = _manifest_entry(folder, "version")  # a damaged manifest leaves nothing to lose
        if isinstance(version, int) and version > VERSION:
            raise DataError(f"{folder} was saved by a newer recpfn. Upgrade, or choose another folder.")
    elif folder.exists() and (not folder.is_dir() or any(map(_is_foreign, folder.iterdir()))):
        raise DataError(f"{folder} exists and is not a saved recommender. Choose a new or empty folder.")


def folder_lock(folder: Path) -> "BaseFileLock":
    """Return the lock that keeps other writers waiting. A thread may hold it more than once."""
    from filelock import FileLock  # it is slow to import, and most runs lock nothing

    if not folder.is_dir():
        raise DataError(f"There is no folder {folder}.")
    return FileLock((folder / LOCK).resolve(), is_singleton=True)


def file_mode(folder: Path) -> int:
    """Return the mode for a folder's files: its manifest's, so that an owner's `chmod -R` lasts, or else private."""
    if not is_saved(folder):
        return PRIVATE_FILE
    mode = stat.S_IMODE((folder / MANIFEST).stat().st_mode) & 0o666 | PRIVATE_FILE
    if not _is_from_before_privacy(folder):
        return mode
    is_shared_with_group = mode & stat.S_IWGRP
    return mode & ~stat.S_IRWXO if is_shared_with_group else PRIVATE_FILE


def close_earlier_save(folder: Path) -> None:
    """Close the files that an earlier release saved to other accounts."""
    if _is_from_before_privacy(folder):
        for generation in _generations_in(folder):
            _set_access_of_all(generation, folder)


class NewGeneration:
    """An empty folder to write a save's files in."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"data-{uuid.uuid4().hex[:16]}"
        self._linked: dict[Path, str] = {}  # with their checksums

    def link(self, name: str, earlier: StoredFile) -> bool:
        """Take a file over from an earlier save, and return whether the file system could."""
        if not is_intact(earlier.path, earlier.checksum):
            return False
        try:
            with keeping_checks({earlier.path: earlier.checksum}):
                os.link(earlier.path, self.path / name)
        except OSError:
            return False
        self._linked[self.path / name] = earlier.checksum
        return True

    def publish(self, record: Mapping[str, Any]) -> None:
        """Flush the files to disk, and switch the manifest to them."""
        folder = self.path.parent
        files = {
            path.relative_to(self.path).as_posix(): path for path in sorted(self.path.rglob("*")) if path.is_file()
        }
        for path in files.values():
            if path not in self._linked:
                flush_to_disk(path)
        with keeping_checks(self._linked):
            _set_access_of_all(self.path, folder)
        for parent in {folder.resolve().parent, folder, *(path.parent for path in files.values())}:
            flush_folder(parent)
        manifest = {"format": FORMAT, "version": VERSION, "data": self.path.name, **record}
        manifest["sha256"] = {name: self._linked.get(path) or checksum_of(path) for name, path in files.items()}
        manifest["bytes"] = {name: path.stat().st_size for name, path in files.items()}
        with atomic_path(folder / MANIFEST, file_mode(folder)) as path:
            path.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        for name, path in files.items():
            if path not in self._linked:
                remember_check(path, manifest["sha256"][name])


@contextmanager
def new_generation(folder: Path, record: Mapping[str, Any]) -> Iterator[NewGeneration]:
    """Yield a generation to write. Its files and `record` replace any earlier save when the block ends."""
    generation = NewGeneration(folder)
    with folder_lock(folder):
        try:
            generation.path.mkdir(PRIVATE_FOLDER)
            yield generation
            generation.publish(record)
        except BaseException:
            if _manifest_entry(folder, "data") != generation.path.name:
                shutil.rmtree(generation.path, ignore_errors=True)
            raise
        remove_old_generations(folder)


def current_generation(folder: Path, verify: bool) -> tuple[Path, dict[str, Any]]:
    """Return the folder of the current files and the manifest, once every file has been checked."""
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    if not GENERATION.fullmatch(str(manifest.get("data"))) or not isinstance(manifest.get("sha256"), dict):
        raise DataError(f"{folder / MANIFEST} is damaged. Restore the folder from a copy, or fit again.")
    generation = folder / manifest["data"]
    for name, checksum in manifest["sha256"].items():
        check_file(generation / name, checksum, verify)
    return generation, manifest


def check_file(path: Path, checksum: str, verify: bool = False) -> None:
    if not is_intact(path, checksum, verify):
        raise DataError(f"{path} is missing, truncated or damaged. Restore it, or fit again.")


class Lease:
    """Keeps a generation on disk for as long as this object lives, here or in a forked process.

    On NFS, a mapped file that another machine deletes crashes its reader. So a service holds a shared lock on the
    generation that it answers from, and only generations without one are removed.
    """

    def __init__(self, generation: Path) -> None:
        descriptor = os.open(generation / LEASED_FILE, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        with suppress(ImportError, OSError):  # Windows keeps a mapped file by itself, and some mounts have no locks
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.stat(generation / LEASED_FILE)


def remove_old_generations(folder: Path) -> None:
    """Remove the generations that are not current and that no service has leased. The folder must be locked."""
    current = _manifest_entry(folder, "data")
    old = [generation for generation in _generations_in(folder) if generation.name != current]
    if not current or not old:
        return
    checksums = {folder / current / name: checksum for name, checksum in _manifest_entry(folder, "sha256").items()}
    with keeping_checks(checksums):
        for generation in filter(_revoke, old):
            shutil.rmtree(generation, ignore_errors=True)


def _generations_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if GENERATION.fullmatch(path.name)]


def _is_from_before_privacy(folder: Path) -> bool:
    return _manifest_entry(folder, "version") not in range(PRIVATE_FROM_VERSION, VERSION + 1)


def _set_access_of_all(generation: Path, folder: Path) -> None:
    """Give a generation's files the folder's mode and owner. Whoever may read them may enter their folders."""
    mode = file_mode(folder)
    may_enter = (mode & 0o444) >> 2
    owned_like = (folder / MANIFEST).stat() if is_saved(folder) else None
    for path in (*generation.rglob("*"), generation):
        inherits_group = path.stat().st_mode & stat.S_ISGID
        set_access(path, mode | may_enter | inherits_group if path.is_dir() else mode, owned_like)


def _revoke(generation: Path) -> bool:
    """Make sure that no lease on a generation can be taken, unless one is held. Return whether none is."""
    try:
        with (generation / LEASED_FILE).open("r+b") as file:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (generation / LEASED_FILE).unlink()
    except BlockingIOError:
        return False
    except (ImportError, OSError):  # it was never finished, or there are no locks here
        pass
    return True


def _manifest_entry(folder: Path, key: str) -> Any:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((folder / MANIFEST).read_bytes())[key]
    return None


def _is_foreign(path: Path) -> bool:
    return not path.name.startswith(".") and not GENERATION.fullmatch(path.name)
