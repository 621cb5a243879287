"""Printing. Titles and ids are the users' text: no markup or escape code in them takes effect."""

import re
import sys
from collections.abc import Iterable, Sequence

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: object) -> str:
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: object) -> None:
    print(escape_controls(text))


def note(text: object) -> None:
    """Print on stderr, so that stdout holds data alone."""
    print(escape_controls(text), file=sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: object) -> Text:
        return Text("" if value is None else f"{value:.4g}" if isinstance(value, float) else escape_controls(value))

    table = Table(box=None, show_header=any(header), pad_edge=False)
    for name in header:
        table.add_column(cell(name), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    Console().print(table)
