"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import polars as pl

from recpfn.errors import DataError, warn
from recpfn.io import limits
from recpfn.io.headers import HEADER_WITHIN, distinct_names, find_header, lacks_header, numbered_names
from recpfn.io.names import listing, option
from recpfn.io.options import FileOptions
from recpfn.io.packing import check_unpacked

TOO_LONG = r"^-?\d{16,}$"  # a workbook keeps only 15 digits of a number
OF_TIME = re.compile(r"time|date|stamp|epoch|^ts$", re.IGNORECASE)  # whose last digits do not matter


def read_workbook(path: Path, name: str, options: FileOptions) -> pl.DataFrame:
    """Return the one sheet that holds a table, or the one that was named. Every column is text."""
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        check_unpacked(name, size, path.stat().st_size, limits.WORKBOOK_BYTES)
    try:
        workbook = fastexcel.read_excel(path if path.suffix else path.read_bytes())
        names = workbook.sheet_names if options.sheet is None else [options.sheet]
        sheets = {sheet: workbook.load_sheet(sheet, header_row=None, dtypes="string").to_polars() for sheet in names}
    except fastexcel.FastExcelError as error:
        raise DataError(f"{name} cannot be read as a workbook: {error}") from error

    tops = {sheet: cells.head(HEADER_WITHIN).fill_null("").rows() for sheet, cells in sheets.items() if cells.height}
    headers = {sheet: find_header(rows, options) for sheet, rows in tops.items()}
    tables = [sheet for sheet, header in headers.items() if header.n_known > 1] or list(headers)
    if len(tables) > 1:
        raise DataError(f"{name} has tables on the sheets {listing(tables)}. Choose with {option('sheet')}.")
    if not tables:
        return pl.DataFrame()
    [sheet] = tables
    cells = sheets[sheet]
    if options.columns is not None or lacks_header(tops[sheet], headers[sheet], options):
        n_skipped = 0
        columns = numbered_names(options.columns or (), cells.width, name)
    else:
        n_skipped = headers[sheet].place + 1
        columns = distinct_names(tops[sheet][headers[sheet].place])
    frame = cells.slice(n_skipped).rename(dict(zip(cells.columns, columns, strict=True)))
    _warn_of_lost_digits(workbook, sheet, n_skipped, frame, name)
    return frame


def _warn_of_lost_digits(workbook: Any, sheet: str, n_skipped: int, frame: pl.DataFrame, name: str) -> None:
    """Warn of each column whose long numbers are held as numbers, and not as text."""
    for place, column in enumerate(frame):
        if len(rows := column.str.contains(TOO_LONG).arg_true()) and not OF_TIME.search(column.name):
            cell = workbook.load_sheet(sheet, header_row=None, skip_rows=n_skipped + rows[0], n_rows=1).to_polars()
            if cell.dtypes[place].is_numeric():
                warn(
                    f"{name}: the column {column.name!r} holds numbers such as {column[rows[0]]}, of which a workbook "
                    "keeps only 15 digits. If they are ids, different ones have become the same. Export them as text."
                )
