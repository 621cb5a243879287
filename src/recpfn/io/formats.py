"""One file of any supported format, as Polars frames."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path, PurePath

import polars as pl

from recpfn.errors import DataError
from recpfn.io.columnar import read_arrow, read_parquet
from recpfn.io.database_files import read_duckdb, read_sqlite
from recpfn.io.delimited import read_delimited
from recpfn.io.feeds import read_feed
from recpfn.io.options import FileOptions
from recpfn.io.packing import STREAMS, members, unpack
from recpfn.io.records import read_json
from recpfn.io.text import pieces_of
from recpfn.io.workbooks import read_workbook

JSON = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
RECBOLE = (".inter", ".item")  # in which a quote is just text


def read_file(path: Path, name: str, options: FileOptions) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield a file's rows in one frame or more, each with the name of the file or of the archive's member."""
    suffix = PurePath(name).suffix.lower()
    if suffix == ".zip":
        for member, member_name in members(path, name, options.table):
            full_name = f"{name}/{member_name}"
            yield from zip(repeat(full_name), _read_plain(member, full_name, PurePath(member_name).suffix, options))
    elif suffix in STREAMS:
        with unpack(path, name) as plain_path:
            inner_suffix = PurePath(name).with_suffix("").suffix
            yield from zip(repeat(name), _read_plain(plain_path, name, inner_suffix, options))
    else:
        yield from zip(repeat(name), _read_plain(path, name, suffix, options))


def has_optional_keys(name: str) -> bool:
    """Tell whether a file's format lets a record leave a column out."""
    return any(suffix.lower() in (*JSON, ".xml") for suffix in PurePath(name).suffixes[-2:])


def _read_plain(path: Path, name: str, suffix: str, options: FileOptions) -> Iterable[pl.DataFrame]:
    """Read a file that is not packed.

    Binary formats are known by their first bytes too, since parts often lack a suffix.
    """
    suffix = suffix.lower()
    if suffix in (".zip", ".tar", ".tgz", ".7z", ".rar", *STREAMS):
        raise DataError(f"{name} is a tar, 7z or rar archive, or is packed twice. Unpack it first.")
    with path.open("rb") as file:
        start = file.read(16)
    if suffix in (".parquet", ".pq") or start[:5] == b"PAR1\x15":
        return read_parquet(path, name, options)
    if suffix in (".feather", ".arrow", ".arrows", ".ipc") or start[:8] == b"ARROW1\0\0":
        return read_arrow(path, name, options, is_stream=start[:6] != b"ARROW1")
    if start == b"SQLite format 3\0":
        return read_sqlite(path, name, options)
    if start[8:12] == b"DUCK" and b"\0" in start[12:]:
        return read_duckdb(path, name, options)
    if suffix in WORKBOOKS:
        return [read_workbook(path, name, options)]
    if suffix in (".xml", ".rss", ".atom"):
        return [read_feed(path, name)]
    if suffix in JSON or start.startswith(b'{"'):
        return read_json(pieces_of(path, name, options.encoding), name, options)
    return read_delimited(path, name, options, is_quoted=suffix not in RECBOLE)
