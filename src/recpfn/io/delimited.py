"""Delimited text as people save it: any usual separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from recpfn.errors import DataError
from recpfn.io.names import known_names, listing, option
from recpfn.io.options import FileOptions

SEPARATORS = (",", "\t", ";", "|")
HEADER_WITHIN = 50  # rows
UNIT = "\x1f"  # stands in for MovieLens's two-character separator
MOVIELENS = {4: ["user_id", "item_id", "rating", "timestamp"], 3: ["item_id", "title", "genres"]}
RATINGS = re.compile(r"\d+\t\d+\t[0-5](\.\d)?\t\d{9,10}")  # MovieLens 100K and its like, whose layout is certain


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


def read_delimited(text: str, source: str, options: FileOptions, quoted: bool) -> pl.DataFrame:
    """Every column as text, so that ids stay as they were typed."""
    lines = [line for line, _ in zip(io.StringIO(text[: 4 << 20]), range(HEADER_WITHIN), strict=False)]
    separator, filled = options.separator, [line for line in lines if line.strip()]
    if not filled and not text.strip():
        return pl.DataFrame()
    if separator == "::" or (separator is None and re.match(r"\s*\w+::", lines[0])):
        names = (
            None if known_names(lines[0].split("::")[:1], options.named) else MOVIELENS.get(lines[0].count("::") + 1)
        )
        options = replace(options, separator=UNIT, columns=options.columns or names or options.columns)
        return read_delimited(text.replace("::", UNIT), source, options, quoted=False)
    if separator == " " or (separator is None and _has_spaces_alone(filled, options)):
        text = re.sub(r"(?m)^ +| +$", "", re.sub(r'("[^"\n]*")|[ \t]+', lambda run: run[1] or " ", text))
        lines, separator = text[: 4 << 20].split("\n", HEADER_WITHIN)[:HEADER_WITHIN], " "
        lines = [line + "\n" for line in lines]
    if separator is not None and len(separator.encode()) != 1:
        raise DataError(f"The separator must be one ASCII character or '::', not {separator!r}.")

    def cells(line: str, separator: str) -> list[str]:
        return next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator, skipinitialspace=True), [])

    found = {s: header_row([cells(line, s) for line in lines], options.named) for s in (separator or SEPARATORS)}
    separator, columns = max(found, key=lambda s: found[s][0]), options.columns
    if not columns and filled and all(RATINGS.fullmatch(line.strip()) for line in filled):
        columns = MOVIELENS[4]
    skipped = found[separator][1] if columns is None else -1
    body = text[sum(map(len, lines[:skipped])) :] if columns is None else text
    if columns is not None:
        header = numbered_names(columns, max(len(cells(line, separator)) for line in lines), source)
        body = separator.join(header) + "\n" + body
    elif f'{separator} "' in body and all(cell.startswith(" ") for cell in lines[skipped].split(separator)[1:]):
        return _read_strictly(body, source, separator, skipped)  # a space after each separator hides the quotes
    quoted = quoted and not _has_lone_quotes(body, separator)
    try:
        return pl.read_csv(body.encode(), separator=separator, infer_schema=False, quote_char='"' if quoted else None)
    except pl.exceptions.PolarsError:
        return _read_strictly(body, source, separator, skipped, quoted)


def numbered_names(given: Sequence[str], width: int, source: str) -> list[str]:
    """For a file with no header."""
    if len(given) > width:
        raise DataError(f"{source} has {width} columns, but {option('columns')} names {len(given)}.")
    return distinct_names([(given[n] if n < len(given) else "") or f"column_{n + 1}" for n in range(width)])


def _has_spaces_alone(lines: list[str], options: FileOptions) -> bool:
    """One column with a name of two words, or with titles, is no such table."""
    if not lines or any(separator in line for line in lines for separator in SEPARATORS):
        return False
    if known_names(lines[:1], options.named):
        return False
    widths = {len(line.split()) for line in lines}
    return known_names(lines[0].split(), options.named) > 1 or (len(widths) == 1 and widths != {1})


def _has_lone_quotes(body: str, separator: str) -> bool:
    """Where each line is a whole row, a quote that opens a cell and is not closed on its line is just text."""
    if separator not in "\t|" or '"' not in body:
        return False
    lines = pl.Series(body.split("\n")).replace("", None).drop_nulls()
    opens = lines.str.contains(r'(^|[\t|])"') & (lines.str.count_matches('"', literal=True) % 2 == 1)
    return opens.any() and lines.str.count_matches(separator, literal=True).n_unique() == 1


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
