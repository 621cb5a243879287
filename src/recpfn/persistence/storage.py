"""A saved recommender: a folder whose manifest names one complete generation of files.

A save writes a new generation, switches the manifest to it in one rename, and only then removes the old one.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from recpfn.errors import DataError
from recpfn.io.files import atomic_path, flush_folder, flush_to_disk, read_manifest

FORMAT, VERSION = "recpfn-recommender", 3
MANIFEST, LOCK = "recpfn.json", ".lock"
GENERATION = re.compile(r"data-[0-9a-f]{16}")
LARGE = 16 << 20  # bytes. A file past it is mapped into memory, not read


def is_saved(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_folder(folder: Path) -> None:
    """A save may go to a new or empty folder, or over an earlier one of a version that this release knows."""
    if is_saved(folder):
        try:
            version = json.loads((folder / MANIFEST).read_bytes())["version"]
        except (ValueError, KeyError, TypeError):
            return  # damaged, so there is nothing to lose
        if isinstance(version, int) and version > VERSION:
            raise DataError(f"{folder} was saved by a newer recpfn. Upgrade, or choose another folder.")
    elif folder.exists() and (
        not folder.is_dir()
        or any(path.name[0] != "." and not GENERATION.fullmatch(path.name) for path in folder.iterdir())
    ):
        raise DataError(f"{folder} exists and is not a saved recommender. Choose a new or empty folder.")


def locked(folder: Path) -> BaseFileLock:
    """Keeps other writers waiting. A thread may hold it more than once."""
    if not folder.is_dir():
        raise DataError(f"There is no folder {folder}.")
    return FileLock((folder / LOCK).resolve(), is_singleton=True)


@contextmanager
def new_generation(folder: Path, record: dict[str, Any]) -> Iterator[Path]:
    """An empty folder to write in. Its files and `record` replace the earlier save when the block ends."""
    check_folder(folder)
    generation = folder / f"data-{uuid.uuid4().hex[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        try:
            generation.mkdir()
            yield generation
            files = sorted(path for path in generation.rglob("*") if path.is_file())
            for path in files:
                flush_to_disk(path)
            for own in {folder.resolve().parent, folder, *(path.parent for path in files)}:
                flush_folder(own)
            named = {path.relative_to(generation).as_posix(): path for path in files}
            manifest = {"format": FORMAT, "version": VERSION, "data": generation.name} | record
            manifest["sha256"] = {name: _checksum(path) for name, path in named.items()}
            manifest["bytes"] = {name: path.stat().st_size for name, path in named.items()}
            with atomic_path(folder / MANIFEST) as path:
                path.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        except Exception:
            shutil.rmtree(generation, ignore_errors=True)
            raise
        for old in folder.iterdir():
            if GENERATION.fullmatch(old.name) and old != generation:
                shutil.rmtree(old, ignore_errors=os.name == "nt")  # Windows keeps a mapped file until the next save


def current_generation(folder: Path, verify: bool) -> tuple[Path, dict[str, Any]]:
    """The folder of the files, and the manifest. Each is checked: a large one by its size, unless `verify`."""
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    if not GENERATION.fullmatch(str(manifest.get("data"))) or not isinstance(manifest.get("sha256"), dict):
        raise DataError(f"{folder / MANIFEST} is damaged. Restore the folder from a copy, or fit again.")
    generation = folder / manifest["data"]
    for name, checksum in manifest["sha256"].items():
        path, size = generation / name, manifest.get("bytes", {}).get(name, 0)
        by_size = size > LARGE and not verify
        if not path.is_file() or (path.stat().st_size != size if by_size else _checksum(path) != checksum):
            raise DataError(f"{generation / name} is missing, truncated or damaged. Restore it, or fit again.")
    return generation, manifest


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
