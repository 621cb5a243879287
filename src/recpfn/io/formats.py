"""One file of any supported format, as Polars frames."""

from collections.abc import Iterator
from pathlib import Path, PurePath

import polars as pl

from recpfn.errors import DataError
from recpfn.io.columnar import read_arrow, read_parquet
from recpfn.io.database_files import read_duckdb, read_sqlite
from recpfn.io.delimited import read_delimited
from recpfn.io.feeds import read_feed
from recpfn.io.options import FileOptions
from recpfn.io.packing import STREAMS, members, unpacked
from recpfn.io.records import read_json
from recpfn.io.text import pieces_of, read_lines
from recpfn.io.workbooks import read_workbook

JSON = (".jsonl", ".ndjson", ".json")


def read_file(path: Path, name: str, options: FileOptions) -> Iterator[tuple[str, pl.DataFrame]]:
    """A zip archive gives a frame for each of its files, and any other file one. Each comes with its name."""
    suffix = PurePath(name).suffix.lower()
    if suffix == ".zip":
        for member, own in members(path, name, options.table):
            yield f"{name}/{own}", _read_plain(member, f"{name}/{own}", PurePath(own).suffix.lower(), options)
    elif suffix in STREAMS:
        with unpacked(path, name) as plain:
            yield name, _read_plain(plain, name, PurePath(name).with_suffix("").suffix.lower(), options)
    else:
        yield name, _read_plain(path, name, suffix, options)


def has_optional_keys(name: str) -> bool:
    return any(suffix.lower() in (*JSON, ".xml") for suffix in PurePath(name).suffixes[-2:])


def _read_plain(path: Path, name: str, suffix: str, options: FileOptions) -> pl.DataFrame:
    """Binary formats are known by their first bytes too, since parts often have no suffix."""
    if suffix in (".zip", ".tar", ".tgz", ".7z", ".rar", *STREAMS):
        raise DataError(f"{name} is a tar, 7z or rar archive, or is packed twice. Unpack it first.")
    with path.open("rb") as file:
        start = file.read(16)
    if suffix in (".parquet", ".pq") or start[:5] == b"PAR1\x15":
        return read_parquet(path, name)
    if suffix in (".feather", ".arrow", ".arrows", ".ipc") or start[:8] == b"ARROW1\0\0":
        return read_arrow(path, name, is_stream=start[:6] != b"ARROW1")
    if start == b"SQLite format 3\0":
        return read_sqlite(path, name, options)
    if start[8:12] == b"DUCK" and b"\0" in start[12:]:
        return read_duckdb(path, name, options)
    if suffix in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"):
        return read_workbook(path, name, options)
    if suffix in (".xml", ".rss", ".atom"):
        return read_feed(path, name)
    if suffix in JSON or start.startswith(b'{"'):
        return read_json(pieces_of(path, name, options.encoding), name)
    text = read_lines(path, name, options.encoding)
    return read_delimited(text, name, options, quoted=suffix not in (".inter", ".item"))
