"""One file of any supported format, as a Polars frame."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.delimited import HEADER_WITHIN, distinct_names, header_row, read_delimited
from recpfn.io.names import option


@dataclass(frozen=True)
class FileOptions:
    named: Sequence[str] = ()  # names that columns may have, which help to find the header
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None


def read_file(path: Path, options: FileOptions) -> pl.DataFrame:
    packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    try:
        if suffix in (".parquet", ".pq") and not packed:
            return pl.read_parquet(path, glob=False)
        if suffix in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods") and not packed:
            return _read_workbook(path, options)
        text = _read_text(path, packed, options.encoding)
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        raise DataError(f"{path} cannot be read: {error}") from error
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _read_json_lines(text, str(path))
    is_recbole = suffix in (".inter", ".item")
    return read_delimited(text, str(path), options.named, options.separator, quoted=not is_recbole)


def _read_text(path: Path, packed: bool, encoding: str) -> str:
    """Read in pieces, so that a file past a limit is refused before it fills the memory."""
    content, line, most = bytearray(), 0, _most_unpacked(path, limits.UNPACKED_BYTES)
    with gzip.open(path) if packed else path.open("rb") as file:
        while piece := file.read(limits.LINE_BYTES // 4):
            content += piece
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r"))
            line = line + len(piece) if end < 0 else len(piece) - end - 1
            if line > limits.LINE_BYTES:
                raise DataError(
                    f"{path} has a line past the limit of {limits.LINE_BYTES:,} bytes. Give one record a line."
                )
            if packed and len(content) > most:
                raise DataError(
                    f"{path} unpacks to more than the limit of {most:,} bytes. Unpack it first, or use Parquet."
                )
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError as error:
        raise DataError(f"There is no encoding called {encoding!r}. Try cp1252, latin-1 or utf-16.") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding} text ({error}). "
            f"Name its encoding with {option('encoding')}, such as cp1252 or utf-16."
        ) from error


def _most_unpacked(path: Path, limit: int) -> int:
    return min(limit, max(limits.RATIO_FROM_BYTES, limits.PACKING_RATIO * path.stat().st_size))


def _read_json_lines(text: str, source: str) -> pl.DataFrame:
    """Numbers are kept as they were written: a column may mix 7 and "007", and a float would round a long id."""
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                record = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
                rows.append({key: _as_text(value) for key, value in record.items()})
            except (ValueError, AttributeError, RecursionError) as error:
                raise DataError(
                    f"{source}, line {number}: {line[:60]!r} is not a JSON object. Give one object a line."
                ) from error
    return (
        pl.from_dicts(rows, dict.fromkeys((key for row in rows for key in row), pl.String))
        if any(rows)
        else pl.DataFrame()
    )


def _as_text(value: object) -> str | None:
    if isinstance(value, list):
        return " ".join(filter(None, map(_as_text, value)))
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _read_workbook(path: Path, options: FileOptions) -> pl.DataFrame:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > (
                most := _most_unpacked(path, limits.WORKBOOK_BYTES)
            ):
                raise DataError(f"{path} unpacks to more than the limit of {most:,} bytes. Save it as CSV.")
    try:
        workbook = fastexcel.read_excel(path)
        names = workbook.sheet_names if options.sheet is None else [options.sheet]
        sheets = {name: workbook.load_sheet(name, header_row=None, dtypes="string").to_polars() for name in names}
    except fastexcel.FastExcelError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}") from error
    tops = {name: cells.head(HEADER_WITHIN).fill_null("").rows() for name, cells in sheets.items() if cells.height}
    headers = {name: header_row(rows, options.named) for name, rows in tops.items()}
    tables = [name for name, ((known, _), _) in headers.items() if known > 1] or list(headers)
    if len(tables) > 1:
        raise DataError(
            f"{path} has tables on the sheets {', '.join(map(repr, tables))}. Choose with {option('sheet')}."
        )
    if not tables:
        return pl.DataFrame()
    cells, place = sheets[tables[0]], headers[tables[0]][1]
    return cells.slice(place + 1).rename(dict(zip(cells.columns, distinct_names(tops[tables[0]][place]), strict=True)))
