"""Delimited text as people save it: with any usual separator, a title above the header, or empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.io.headers import HEADER_WITHIN, distinct_names, find_header, lacks_header, numbered_names
from recpfn.io.names import listing
from recpfn.io.options import FileOptions
from recpfn.io.text import blocks_of_lines

SEPARATORS = (",", "\t", ";", "|")
BLOCK = 16 << 20  # characters that are parsed at a time
TOP = 4 << 20  # characters at the start, in which the header is looked for
LONGEST_SAMPLED_LINE = 100_000  # characters, which is within the csv module's limit on a cell
MOST_HEADER_LINES = 10
DOUBLE_COLON = "::"  # MovieLens's separator
UNIT = "\x1f"  # stands in for it, since parsers take one character
MOVIELENS = {  # its layouts, which are certain if every line is like this
    r"[^:]*::[^:]*::\d\d?(\.\d)?::.*\d.*": ("user_id", "item_id", "rating", "timestamp"),
    r"\d+::\d+::\d\d?(\.\d)?": ("user_id", "item_id", "rating"),
    r"\d+::((?!::).)+::[^\d:]*": ("item_id", "title", "genres"),
}
# Four numbers between tabs could be any log. They are MovieLens 100K's only in a file that has one of its names.
MOVIELENS_100K = {r"\d+\t\d+\t[0-5](\.\d)?\t\d{9,10}": ("user_id", "item_id", "rating", "timestamp")}
FILE_OF_100K = re.compile(r"\bu(\.data|[1-5ab]\.(base|test))\b")


class Dialect(NamedTuple):
    """How a file is laid out, as its first block shows."""

    separator: str
    columns: Sequence[str] | None  # the given names, if the file has no header
    header: str  # the line of names, with its ending
    n_skipped: int  # lines above the first row of data
    is_quoted: bool
    has_padded_quotes: bool  # a space after each separator, which hides the quotes from Polars


def read_delimited(path: Path, source: str, options: FileOptions, is_quoted: bool = True) -> Iterator[pl.DataFrame]:
    """Yield the file's rows in frames. Every column is text, so that ids stay as they were typed."""
    blocks = blocks_of_lines(path, source, options.encoding, min(options.part_bytes or BLOCK, BLOCK))
    first = next(blocks, "")
    if not first or first.isspace():
        yield pl.DataFrame()
        return
    options, normalise = _with_one_character_separator(_first_lines(first), options)
    first = normalise(first)
    dialect = _dialect(first, source, options, is_quoted and options.separator != UNIT)
    first = first[sum(map(len, _first_lines(first)[: dialect.n_skipped])) :]
    n_lines = dialect.n_skipped
    for block in _whole_records(chain([first], map(normalise, blocks)), dialect):
        frame = _parse(block, source, dialect, n_lines)
        n_lines += block.count("\n")
        yield frame


def _first_lines(text: str) -> list[str]:
    return list(islice(io.StringIO(text[:TOP]), HEADER_WITHIN))


def _with_one_character_separator(lines: list[str], options: FileOptions) -> tuple[FileOptions, Callable[[str], str]]:
    """Return the options, and what rewrites the text, such that :: or a run of spaces becomes one character."""
    separator = options.separator
    if separator == DOUBLE_COLON or (separator is None and re.match(r"\s*\w+::", lines[0])):
        return replace(options, separator=UNIT), lambda text: text.replace(DOUBLE_COLON, UNIT)
    if separator == " " or (separator is None and _has_spaces_alone(lines, options)):
        return replace(options, separator=" "), _with_single_spaces
    if separator is not None and len(separator.encode()) != 1:
        raise DataError(f"The separator must be one ASCII character or '::', not {separator!r}.")
    return options, str


def _with_single_spaces(text: str) -> str:
    text = re.sub(r'("[^"\n]*")|[ \t]+', lambda match: match[1] or " ", text)
    return re.sub(r"(?m)^ +| +$", "", text)


def _has_spaces_alone(lines: list[str], options: FileOptions) -> bool:
    """Tell whether spaces separate the columns.

    One column with a name of two words, or with titles, is no such table.
    """
    lines = [line for line in lines if line.strip()]
    if not lines or any(separator in line for line in lines for separator in SEPARATORS):
        return False
    if options.count_known(lines[:1]):
        return False
    if options.count_known(lines[0].split()) > 1:
        return True
    widths = {len(line.split()) for line in lines}
    are_numbers = all(word.isdecimal() for line in lines for word in line.split())
    return widths != {1} and (len(widths) == 1 or are_numbers)


def _dialect(text: str, source: str, options: FileOptions, is_quoted: bool) -> Dialect:
    lines = _first_lines(text)
    rows_by_separator = {mark: [_cells(line, mark) for line in lines] for mark in options.separator or SEPARATORS}
    headers = {mark: find_header(rows, options) for mark, rows in rows_by_separator.items()}
    separator = max(
        headers, key=lambda mark: (headers[mark].n_known, _is_even(rows_by_separator[mark]), headers[mark].n_filled)
    )
    rows = rows_by_separator[separator]
    is_quoted = is_quoted and not _has_lone_quotes(text, separator)

    columns = options.columns
    layouts = MOVIELENS | (MOVIELENS_100K if FILE_OF_100K.search(source) else {})
    for pattern, names_of_layout in () if columns else layouts.items():
        if all(
            re.fullmatch(pattern, line.strip(" \r\n").replace(UNIT, DOUBLE_COLON)) for line in lines if line.strip()
        ):
            columns = names_of_layout
    if columns is None and lacks_header(rows, headers[separator], options):
        columns = ()
    if columns is not None:
        names = numbered_names(columns, max(map(len, rows)), source)
        return Dialect(separator, columns, separator.join(names) + "\n", 0, is_quoted, False)

    start = headers[separator].place
    end = start + 1
    while is_quoted and "".join(lines[start:end]).count('"') % 2 and end < min(len(lines), start + MOST_HEADER_LINES):
        end += 1  # a quoted name may hold a line break
    if "".join(lines[start:end]).count('"') % 2:
        end = start + 1
    header = "".join(lines[start:end]).removesuffix("\n") + "\n"
    is_padded = f'{separator} "' in text and all(cell.startswith(" ") for cell in header.split(separator)[1:])
    return Dialect(separator, None, header, end, is_quoted, is_padded)


def _is_even(rows: list[list[str]]) -> bool:
    """Tell whether a separator gives all rows one width, which a mark between the items of a cell does not."""
    widths = {len(row) for row in rows if row}
    return len(widths) == 1 and widths != {1}


def _cells(line: str, separator: str) -> list[str]:
    line = line[:LONGEST_SAMPLED_LINE].replace("\0", "")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _has_lone_quotes(text: str, separator: str) -> bool:
    """Tell whether quotes are just text: each line is a whole row, and a cell's opening quote does not close it."""
    if separator not in "\t|" or '"' not in text:
        return False
    lines = pl.Series(text.split("\n")).replace("", None).drop_nulls()
    stays_open = lines.str.contains(r'(^|[\t|])"') & (lines.str.count_matches('"', literal=True) % 2 == 1)
    closes_early = lines.str.contains(r'(^|[\t|])"[^"\t|]+"[^"\t|]')
    return (stays_open | closes_early).any() and lines.str.count_matches(separator, literal=True).n_unique() == 1


def _whole_records(blocks: Iterable[str], dialect: Dialect) -> Iterator[str]:
    """Yield the blocks, but move the lines of a quoted value that is still open at a block's end to the next one."""
    held = ""
    for block in blocks:
        block = held + block
        end = len(block)
        if dialect.is_quoted and block.count('"') % 2:
            opening = re.compile(rf'(?:^|{re.escape(dialect.separator)}) ?"(?:[^"]|"")*+\Z', re.MULTILINE)
            if match := opening.search(block, max(end - limits.LINE_BYTES, 0)):
                end = block.rfind("\n", 0, match.start()) + 1
                while block.count('"', 0, end) % 2 and len(block) - end < limits.LINE_BYTES and end:
                    end = block.rfind("\n", 0, end - 1) + 1  # an earlier value of that record has line breaks too
        held = block[end:]
        if end or not held:
            yield block[:end]
    if held:
        yield held


def _parse(block: str, source: str, dialect: Dialect, n_lines_before: int) -> pl.DataFrame:
    if not dialect.has_padded_quotes:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                (dialect.header + block).encode(),
                separator=dialect.separator,
                infer_schema=False,
                quote_char='"' if dialect.is_quoted else None,
            )
    return _parse_by_rows(block, source, dialect, n_lines_before)


def _parse_by_rows(block: str, source: str, dialect: Dialect, n_lines_before: int) -> pl.DataFrame:
    """Parse slowly, which takes a bare inch mark or a trailing separator, and can name a faulty line."""
    quoting: Any = csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE
    text = io.StringIO(dialect.header + block)
    reader = csv.reader(text, delimiter=dialect.separator, skipinitialspace=True, strict=True, quoting=quoting)
    n_lines_before -= dialect.header.count("\n")
    rows = []
    line = n_lines_before + 1
    try:
        header = next(reader)
        line = n_lines_before + reader.line_num + 1
        for row in reader:
            is_too_long = any(cell.strip() for cell in row[len(header) :])
            if is_too_long and dialect.columns == ():  # with no names at all, rows may be of any length
                header = numbered_names((), len(row), source)
            elif is_too_long:
                raise DataError(
                    f"{source}, line {n_lines_before + reader.line_num}: {len(row)} cells under {len(header)} column "
                    f"names ({listing(row)}). Put quotes around a value that holds {dialect.separator!r}."
                )
            rows.append(row)
            line = n_lines_before + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{source}, line {line}: {error}. Check that each quote there is closed.") from error
    padded = [(row + [""] * len(header))[: len(header)] for row in rows]
    return pl.DataFrame(padded, dict.fromkeys(distinct_names(header), pl.String), orient="row")
