"""Finding the header among the first rows of a file, and naming the columns of a file that has none."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from recpfn.errors import DataError
from recpfn.io.names import option
from recpfn.io.options import FileOptions

HEADER_WITHIN = 50  # rows
FEWEST_ROWS = 4  # from which a first row can be seen to be like the others
BASKET_WIDTHS = 5  # different lengths of rows, from which they are baskets, and not rows with stray separators
WIDE = 5  # columns, from which a header may leave one of them unnamed
STARTS_WITH_DIGIT = re.compile(r"\s*[-+]?\d")
CODE = re.compile(r"^\S*\d\S*\d\S*\d\S*$|^\S+@\S+\.\w+$|^https?://")


class Header(NamedTuple):
    """A row that may be the header. Of two in differently split files, the greater is the likelier."""

    n_known: int
    n_filled: int
    place: int


def find_header(rows: Sequence[Sequence[str]], options: FileOptions) -> Header:
    """Return the likeliest header: the row with the most known names, or else the first that is about full."""
    headers = [Header(options.count_known(row), _count_filled(row), place) for place, row in enumerate(rows)]
    widest = max((header.n_filled for header in headers), default=0)
    # A stray separator makes a row of data wider than the header, so the usual width counts, and not the greatest.
    usual = min(widest, median_high([len(row) for row in rows if len(row) > 1] or [0]))
    full = usual - (usual >= WIDE)

    def merit(header: Header) -> tuple[int, bool, int]:
        # One known word proves little: a title may hold one, and so may a row of data below the header.
        is_wide_and_known = header.n_known > 0 and 2 * header.n_filled > widest
        n_known = header.n_known if header.n_known > 1 else 0
        return n_known, is_wide_and_known, 0 if is_wide_and_known else min(header.n_filled, full)

    return max(headers, key=merit, default=Header(0, 0, 0))


def _count_filled(row: Sequence[str]) -> int:
    """Count a row's cells that are not empty. A blank first one counts too, as pandas leaves it above its index."""
    n_later = sum(bool(cell.strip()) for cell in row[1:])
    return n_later + bool(n_later or (row and row[0].strip()))


def lacks_header(rows: Sequence[Sequence[str]], header: Header, options: FileOptions) -> bool:
    """Tell whether the row that would be the header is really a row of data."""
    if not options.may_lack_header or header.n_known > 1 or len(rows) < FEWEST_ROWS:
        return False
    cells = [cell.strip() for cell in rows[header.place]]
    others = [[cell.strip() for cell in row] for place, row in enumerate(rows) if place != header.place and any(row)]
    if cells[:2] == ["0", "1"] and cells == list(map(str, range(len(cells)))):  # pandas numbers its columns
        return False
    widths = {len(row) for row in others}
    if len(widths) >= BASKET_WIDTHS and max(widths) > len(cells):
        return True
    for n, cell in enumerate(cells):
        column = [row[n] for row in others if n < len(row) and row[n]]
        if column and STARTS_WITH_DIGIT.match(cell) and all(map(STARTS_WITH_DIGIT.match, column)):
            return True
        if _is_like_the_rest(cell, column):
            return True
    values = {cell for row in others if row != cells for cell in row if cell}
    return 2 * sum(cell in values for cell in cells) >= header.n_filled > 0


def _is_like_the_rest(cell: str, column: Sequence[str]) -> bool:
    """Tell whether a cell is a code, an e-mail address or a URL, as those below it are. A column's name is none."""
    if CODE.search(cell):
        codes = [other for other in column if CODE.search(other) and _has_letters(other) == _has_letters(cell)]
        return 2 * len(codes) > len(column) > 0
    forms = [re.sub(r"\d+", "0", text) for text in (cell, *column)]  # for short codes such as U7
    return "0" in forms[0] and len(set(forms)) == 1 and len(column) > 0


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def numbered_names(given: Sequence[str], width: int, source: str) -> list[str]:
    """Return the names of a file with no header: the given ones, and column_N for the rest."""
    if len(given) > width:
        raise DataError(f"{source} has {width} columns, but {option('columns')} names {len(given)}.")
    return distinct_names([(given[n] if n < len(given) else "") or f"column_{n + 1}" for n in range(width)])


def distinct_names(header: Sequence[str]) -> list[str]:
    """Mark repeated names, the way that Polars marks them."""
    return [f"{name}_duplicated_{n}" if name in header[:n] else name for n, name in enumerate(header)]
