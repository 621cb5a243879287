"""From a path, a glob, a folder or a URL to the files that make up one table."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from recpfn.errors import DataError
from recpfn.io.lakes import refuse_files_of_lakes
from recpfn.io.urls import file_system, reported, scheme_of, shown

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
MARKER = re.compile(r"(^|[/\\])(_SUCCESS|_(common_)?metadata|Thumbs\.db|desktop\.ini|README(\.\w+)?)$|\.crc$")


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    name: str  # what messages call it. Its suffixes give its format
    location: str = field(repr=False)
    partitions: dict[str, str | None] = field(default_factory=dict)  # from folders named column=value
    remote: tuple[Any, str] | None = field(default=None, repr=False)  # its file system, and the address that was given

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Yield a plain local file, which can be read more than once."""
        if self.remote is None and Path(self.location).is_file():
            yield Path(self.location)
            return
        with tempfile.TemporaryDirectory(prefix="recpfn-") as folder:
            copy = Path(folder, "part")
            if self.remote is None:  # a pipe
                with open(self.location, "rb") as pipe, copy.open("wb") as file:
                    shutil.copyfileobj(pipe, file)
            else:
                system, address = self.remote
                with reported(address, "read"):
                    system.get_file(self.location, str(copy))
            yield copy


def parts_of(pattern: Any) -> list[Part]:
    """Return the files in natural order (day2 before day10), which is the events' order where they have no time."""
    if scheme_of(pattern):
        return _remote_parts(pattern)
    text = os.path.expanduser(pattern)
    if os.path.isdir(text):
        files = [str(path) for path in Path(text).rglob("*") if path.is_file()]
        relative = {name: Path(name).relative_to(text).as_posix() for name in files}
        found = [name for name in files if is_data(relative[name])]
        if not found:
            raise DataError(f"The folder {text} holds no files of data.")
    elif os.path.exists(text):
        return [Part(text, text)]
    else:
        files = [name for name in glob.glob(text, recursive=True) if os.path.isfile(name)]
        relative = {name: name[_fixed_length(text) :] for name in files}
        asks_for_hidden = text[_fixed_length(text) :].startswith(("_", "."))
        found = [name for name in files if asks_for_hidden or is_data(relative[name])]
        if not found:
            raise DataError(f"There is no file {shown(text)}.")
    refuse_files_of_lakes(file_system(text)[0], [Path(name).resolve().as_posix() for name in found])
    return [Part(name, name, partitions_in(relative[name])) for name in in_natural_order(found)]


def is_data(relative: str) -> bool:
    """Tell a table's files from those that Spark, Hive and macOS put under names that start with _ or a dot."""
    is_hidden = any(name.startswith((".", "_")) and "=" not in name for name in re.split(r"[/\\]", relative))
    return not is_hidden and not MARKER.search(relative)


def partitions_in(relative: str) -> dict[str, str | None]:
    """Return the columns that folders named column=value give to a file."""
    pairs = (folder.partition("=") for folder in Path(relative).parent.parts if "=" in folder)
    return {unquote(key): None if value == NO_PARTITION else unquote(value) for key, _, value in pairs}


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _fixed_length(pattern: str) -> int:
    """Return the length of the folders before the first wildcard."""
    return re.split(r"[*?[]", pattern)[0].rfind("/") + 1


def _remote_parts(address: str) -> list[Part]:
    with reported(address, "read"):
        system, path = file_system(address)
        if system.isfile(path):
            return [Part(shown(address), path, remote=(system, address))]
        is_pattern = glob.has_magic(path)
        start = _fixed_length(path) if is_pattern else len(path.rstrip("/")) + 1
        listed = system.glob(path, detail=True) if is_pattern else system.find(path, detail=True)
        found = [name for name, about in listed.items() if about["type"] == "file" and is_data(name[start:])]
        if not found:
            system.info(path)  # which says why, if access is denied
        if not address.startswith(("http:", "https:")):
            refuse_files_of_lakes(system, found)
    if not found:
        raise DataError(f"There is no file {shown(address)}.")
    return [
        Part(shown(system.unstrip_protocol(name)), name, partitions_in(name[start:]), (system, address))
        for name in in_natural_order(found)
    ]
