"""Files that recpfn writes: where caches go, atomic writes, and versioned manifests."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recpfn.errors import DataError


def cache_path() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("RECPFN_CACHE") or base / "recpfn")


def cache_folder() -> Path:
    (folder := cache_path()).mkdir(parents=True, exist_ok=True)
    return folder


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Make a folder's new and renamed files survive a power cut. Windows and some network file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block ends without an error."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        flush_to_disk(temporary)
        temporary.replace(path)
        flush_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def read_manifest(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read a JSON object whose `format` is `kind` and whose `version` this release can read."""
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is missing or damaged, so {path.parent} is not a whole {kind}: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != kind or not isinstance(manifest.get("version"), int):
        raise DataError(f"{path} does not describe a {kind}.")
    if manifest["version"] > newest:
        raise DataError(
            f"{path} has format version {manifest['version']}, which is newer than this recpfn reads ({newest}). "
            "Upgrade recpfn."
        )
    return manifest
