"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.delimited import HEADER_WITHIN, distinct_names, header_row, numbered_names
from recpfn.io.names import option
from recpfn.io.options import FileOptions
from recpfn.io.packing import check_unpacked


def read_workbook(path: Path, name: str, options: FileOptions) -> pl.DataFrame:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        check_unpacked(name, size, path.stat().st_size, limits.WORKBOOK_BYTES)
    try:
        workbook = fastexcel.read_excel(path if path.suffix else path.read_bytes())
        names = workbook.sheet_names if options.sheet is None else [options.sheet]
        sheets = {own: workbook.load_sheet(own, header_row=None, dtypes="string").to_polars() for own in names}
    except fastexcel.FastExcelError as error:
        raise DataError(f"{name} cannot be read as a workbook: {error}") from error
    tops = {own: cells.head(HEADER_WITHIN).fill_null("").rows() for own, cells in sheets.items() if cells.height}
    headers = {own: header_row(rows, options.named) for own, rows in tops.items()}
    tables = [own for own, ((known, _), _) in headers.items() if known > 1] or list(headers)
    if len(tables) > 1:
        raise DataError(
            f"{name} has tables on the sheets {', '.join(map(repr, tables))}. Choose with {option('sheet')}."
        )
    if not tables:
        return pl.DataFrame()
    cells, place = sheets[tables[0]], headers[tables[0]][1]
    if options.columns is not None:
        return cells.rename(dict(zip(cells.columns, numbered_names(options.columns, cells.width, name), strict=True)))
    return cells.slice(place + 1).rename(dict(zip(cells.columns, distinct_names(tops[tables[0]][place]), strict=True)))
