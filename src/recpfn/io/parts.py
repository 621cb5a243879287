"""From a path, a glob, a folder or a URL to the files that make up one table."""

import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from recpfn.errors import DataError
from recpfn.io.urls import file_system, reported, scheme_of, shown

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    name: str  # what messages call it. Its suffixes give its format
    location: str = field(repr=False)
    partitions: dict[str, str | None] = field(default_factory=dict)  # from folders named column=value
    remote: tuple[Any, str] | None = field(default=None, repr=False)  # its file system, and the address given

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A plain local file, which can be read more than once."""
        if self.remote is None and Path(self.location).is_file():
            yield Path(self.location)
            return
        with tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
            copy = Path(folder, "part")
            if self.remote is None:  # a pipe
                copy.write_bytes(Path(self.location).read_bytes())
            else:
                with reported(self.remote[1], "read"):
                    self.remote[0].get_file(self.location, str(copy))
            yield copy


def parts_of(pattern: Any) -> list[Part]:
    """In natural order (day2 before day10), which is the events' order where they have no time."""
    if scheme_of(pattern):
        return _remote(pattern)
    text = os.path.expanduser(pattern)
    if os.path.isdir(text):
        paths = (path for path in Path(text).rglob("*") if path.is_file())
        found = [str(path) for path in paths if is_data(path.relative_to(text).as_posix())]
        if not found:
            raise DataError(f"The folder {text} holds no files of data.")
        return [Part(name, name, partitions_in(os.path.relpath(name, text))) for name in in_natural_order(found)]
    if os.path.exists(text):
        return [Part(text, text)]
    found = [name for name in glob.glob(text, recursive=True) if os.path.isfile(name) and not _is_marker(name)]
    if not found:
        raise DataError(f"There is no file {shown(text)}.")
    return [Part(name, name, partitions_in(name[_fixed_length(text) :])) for name in in_natural_order(found)]


def is_data(relative: str) -> bool:
    """Spark, Hive and macOS put their own files under names that start with _ or a dot."""
    if "_delta_log" in (names := relative.split("/")) or ".hoodie" in names or relative.endswith(".metadata.json"):
        raise DataError("This is a Delta, Hudi or Iceberg table, whose files may hold deleted rows. Export it first.")
    return not _is_marker(relative) and not any(name[:1] in "._" and "=" not in name for name in names)


def partitions_in(relative: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in Path(relative).parent.parts if "=" in folder)
    return {unquote(key): None if value == NO_PARTITION else unquote(value) for key, _, value in pairs}


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))


def _is_marker(name: str) -> bool:
    return bool(
        re.search(r"(^|[/\\])(_SUCCESS|_(common_)?metadata|Thumbs\.db|desktop\.ini|README(\.\w+)?)$|\.crc$", name)
    )


def _fixed_length(pattern: str) -> int:
    """Of the folders before the first wildcard."""
    return re.split(r"[*?[]", pattern)[0].rfind("/") + 1


def _remote(address: str) -> list[Part]:
    with reported(address, "read"):
        system, path = file_system(address)
        if system.isfile(path):
            return [Part(shown(address), path, remote=(system, address))]
        start = _fixed_length(path) if glob.has_magic(path) else len(path.rstrip("/")) + 1
        listed = system.glob(path, detail=True) if glob.has_magic(path) else system.find(path, detail=True)
        found = [name for name, about in listed.items() if about["type"] == "file" and is_data(name[start:])]
        if not found:
            system.info(path)  # which says why, if access is denied
    if not found:
        raise DataError(f"There is no file {shown(address)}.")
    return [
        Part(shown(system.unstrip_protocol(name)), name, partitions_in(name[start:]), (system, address))
        for name in in_natural_order(found)
    ]
