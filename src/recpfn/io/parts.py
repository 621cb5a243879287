"""From a path, a glob, a folder or a URL to the files that make up one table."""

import glob
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from recpfn.errors import DataError
from recpfn.io.lakes import folders_above, refuse_files_of_lakes
from recpfn.io.urls import file_system, redact, report_errors, scheme_of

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
                with report_errors(address, "read"):
                    system.get_file(self.location, str(copy))
            yield copy


def parts_of(pattern: Any) -> list[Part]:
    """Return the files in natural order (day2 before day10), which is the events' order where they have no time."""
    if scheme_of(pattern):
        return _remote_parts(pattern)
    text = os.path.expanduser(pattern)
    if os.path.isdir(text):
        files = list(_files_under(text))
        relative = {name: Path(name).relative_to(text).as_posix() for name in files}
        found = [name for name in files if is_data(relative[name])]
        if not found:
            raise DataError(f"The folder {text} holds no files of data.")
    elif os.path.exists(text):
        return [Part(text, text)]
    else:
        files = _files_matching(text)
        relative = {name: name[_fixed_length(text) :] for name in files}
        asks_for_hidden = text[_fixed_length(text) :].startswith(("_", "."))
        found = [name for name in files if asks_for_hidden or is_data(relative[name])]
        if not found:
            raise DataError(f"There is no file {redact(text)}.")
    system = file_system(text)[0]
    refuse_files_of_lakes(system, [Path(name).resolve().as_posix() for name in found])
    uncommitted = _find_uncommitted(system, {Path(name).absolute().as_posix(): name for name in found})
    return [Part(name, name, partitions_in(relative[name])) for name in in_natural_order({*found} - uncommitted)]


def is_data(relative: str) -> bool:
    """Tell a table's files from those that Spark, Hive and macOS put under names that start with _ or a dot."""
    is_hidden = any(name.startswith((".", "_")) and "=" not in name for name in re.split(r"[/\\]", relative))
    return not is_hidden and not MARKER.search(relative)


def partitions_in(relative: str) -> dict[str, str | None]:
    """Return the columns that folders named column=value give to a file."""
    pairs = (folder.partition("=") for folder in Path(relative).parent.parts if "=" in folder)
    return {unquote(key): None if value == NO_PARTITION else unquote(value) for key, _, value in pairs}


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _files_under(folder: str) -> Iterator[str]:
    """Yield a folder's files, also those behind links. A folder that cannot be read, or a broken link, is an error."""
    entered = {os.path.realpath(folder)}
    for parent, folders, files in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        targets = {os.path.realpath(os.path.join(parent, name)): name for name in sorted(folders) if is_data(name)}
        folders[:] = [name for target, name in targets.items() if target not in entered]  # a link may lead back
        entered.update(targets)
        for path in (os.path.join(parent, name) for name in files if is_data(name)):
            if not os.path.exists(path):
                raise DataError(f"{path} cannot be read: it is a broken link, or is closed to this account.")
            if os.path.isfile(path):
                yield path


def _files_matching(pattern: str) -> list[str]:
    """Return the files of a glob. Python's glob passes over folders that it cannot read, so each is tried."""
    steps = Path(pattern).parts
    for n, step in enumerate(steps[1:], 1):
        parents = os.path.join(*steps[:n], "**" if step == "**" else "", "")
        for folder in glob.glob(parents, recursive=True) if glob.has_magic(os.path.join(*steps[: n + 1])) else ():
            try:
                os.scandir(folder).close()
            except OSError as error:
                if is_data(folder[_fixed_length(pattern) :]):
                    _refuse_folder(error)
    return [name for name in glob.glob(pattern, recursive=True) if os.path.isfile(name)]


def _refuse_folder(error: OSError) -> None:
    raise DataError(f"The folder {error.filename} cannot be read ({error.strerror}), so its rows would be missing.")


def _find_uncommitted(system: Any, files: dict[str, str]) -> set[str]:
    """Return the files that failed batches of Spark's Structured Streaming left. `files` has them by full path.

    Each batch lists the files that it committed in _spark_metadata: a line with a version, and then JSON lines.
    """
    left: set[str] = set()
    for folder in folders_above(files):
        batches = []
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # a folder above may be closed to us
            batches = system.ls(f"{folder}/_spark_metadata", detail=False)
        if not batches:
            continue
        committed: dict[str, bool] = {}
        for batch in in_natural_order(name for name in batches if re.search(r"/\d+(\.compact)?$", name)):
            try:
                entries = map(json.loads, system.cat_file(batch).splitlines()[1:])
                committed |= {unquote(entry["path"].rpartition("/")[2]): entry["action"] == "add" for entry in entries}
            except (ValueError, KeyError, TypeError) as error:
                raise DataError(f"{batch} is damaged, so it is not known which files Spark committed.") from error
        inside = [path for path in files if path.startswith(f"{folder}/")]
        left |= {files[path] for path in inside if not committed.get(PurePosixPath(path).name)}
    return left


def _fixed_length(pattern: str) -> int:
    """Return the length of the folders before the first wildcard."""
    return re.split(r"[*?[]", pattern)[0].rfind("/") + 1


def _remote_parts(address: str) -> list[Part]:
    with report_errors(address, "read"):
        system, path = file_system(address)
        if system.isfile(path):
            return [Part(redact(address), path, remote=(system, address))]
        is_pattern = glob.has_magic(path)
        start = _fixed_length(path) if is_pattern else len(path.rstrip("/")) + 1
        listed = system.glob(path, detail=True) if is_pattern else system.find(path, detail=True)
        found = [name for name, about in listed.items() if about["type"] == "file" and is_data(name[start:])]
        if not found:
            system.info(path)  # which says why, if access is denied
        if not address.startswith(("http:", "https:")):
            refuse_files_of_lakes(system, found)
            found = list({*found} - _find_uncommitted(system, {name: name for name in found}))
    if not found:
        raise DataError(f"There is no file {redact(address)}.")
    return [
        Part(redact(system.unstrip_protocol(name)), name, partitions_in(name[start:]), (system, address))
        for name in in_natural_order(found)
    ]
