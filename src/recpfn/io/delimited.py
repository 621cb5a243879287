"""Delimited text as people save it: any usual separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io.names import known_names, listing

SEPARATORS = (",", "\t", ";", "|")
HEADER_WITHIN = 50  # rows
UNIT = "\x1f"  # stands in for MovieLens's two-character separator
MOVIELENS = {4: ["user_id", "item_id", "rating", "timestamp"], 3: ["item_id", "title", "genres"]}


def header_row(rows: Sequence[Sequence[str]], named: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like a header, and its place: most known names, then most cells, then first."""
    if not rows:
        return (0, 0), 0
    looks = [(known_names(row, named), sum(bool(cell.strip()) for cell in row)) for row in rows]
    widest = max(cells for _, cells in looks)
    # One known word proves little: a title may hold one, and so may a row of data below the header.
    ranks = [(known if known > 1 else 0, known > 0 and 2 * cells > widest, cells) for known, cells in looks]
    place = max(range(len(rows)), key=lambda n: (ranks[n][:2], 0 if ranks[n][1] else ranks[n][2], -n))
    return looks[place], place


def read_delimited(text: str, source: str, named: Sequence[str], separator: str | None, quoted: bool) -> pl.DataFrame:
    """Every column as text, so that ids stay as they were typed."""
    lines = [line for line, _ in zip(io.StringIO(text[: 4 << 20]), range(HEADER_WITHIN), strict=False)]
    if not text.strip():
        return pl.DataFrame()
    if separator == "::" or (separator is None and re.match(r"\s*\w+::", lines[0])):
        names = MOVIELENS.get(lines[0].count("::") + 1)
        if names and not known_names(lines[0].split("::")[:1], named):
            text = "::".join(names) + "\n" + text
        return read_delimited(text.replace("::", UNIT), source, named, UNIT, quoted=False)
    if separator is not None and len(separator.encode()) != 1:
        raise DataError(f"The separator must be one ASCII character or '::', not {separator!r}.")

    def cells(line: str, separator: str) -> list[str]:
        return next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator, skipinitialspace=True), [])

    found = {s: header_row([cells(line, s) for line in lines], named) for s in (separator or SEPARATORS)}
    separator = max(found, key=lambda s: found[s][0])
    skipped = found[separator][1]
    body = text[sum(map(len, lines[:skipped])) :]
    if f'{separator} "' in body and all(cell.startswith(" ") for cell in lines[skipped].split(separator)[1:]):
        return _read_strictly(body, source, separator, skipped)  # a space after each separator hides the quotes
    try:
        return pl.read_csv(body.encode(), separator=separator, infer_schema=False, quote_char='"' if quoted else None)
    except pl.exceptions.PolarsError:
        return _read_strictly(body, source, separator, skipped, quoted)


def _read_strictly(body: str, source: str, separator: str, skipped: int, quoted: bool = True) -> pl.DataFrame:
    """Row by row, which is slow, but takes a bare inch mark or a trailing separator and can name a faulty line."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
    rows, line = [], skipped + 1
    try:
        header = next(reader)
        for row in reader:
            if any(cell.strip() for cell in row[len(header) :]):
                raise DataError(
                    f"{source}, line {skipped + reader.line_num}: {len(row)} cells under {len(header)} column names "
                    f"({listing(row)}). Put quotes around a value that holds {separator!r}."
                )
            rows.append((row + [""] * len(header))[: len(header)])
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{source}, line {line}: {error}. Check that each quote there is closed.") from error
    return pl.DataFrame(rows, dict.fromkeys(distinct_names(header), pl.String), orient="row")


def distinct_names(header: Sequence[str]) -> list[str]:
    """Repeated names are marked the way Polars marks them."""
    return [f"{name}_duplicated_{n}" if name in header[:n] else name for n, name in enumerate(header)]
