"""Loading whatever the caller brings as a table, whose header is found by the names that such tables usually have."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from recpfn.errors import DataError
from recpfn.ingest.options import EventOptions
from recpfn.ingest.overlaps import LogPart, Overlaps
from recpfn.ingest.roles.names import GROUPS
from recpfn.io.names import option, plain
from recpfn.io.options import FileOptions
from recpfn.io.tables import LoadedTable, read_in_parts, read_table

ANY_USUAL = re.compile("|".join(tier for groups in GROUPS.values() for group in groups for tier in group))
A_MOMENT = re.compile(r"^\d{4}-\d\d-\d\d[T ]\d\d:|^1\d{9}(\d{3})?$")


def is_usual(name: str) -> bool:
    """Tell whether a plain name is usual for any role."""
    return ANY_USUAL.fullmatch(name) is not None


def load_table(data: Any, what: str, options: FileOptions | None = None) -> LoadedTable:
    return read_table(data, what, replace(options or FileOptions(), is_usual=is_usual))


def load_in_parts(data: Any, what: str, options: FileOptions) -> Iterator[LoadedTable]:
    overlaps = Overlaps(comes_in_parts=True)
    for table in read_in_parts(data, what, replace(options, is_usual=is_usual)):
        yield LogPart(**vars(table), overlaps=overlaps)


def refuse_data_as_header(table: LoadedTable, options: EventOptions) -> None:
    """Refuse a table whose header is a row of data, since that row would be lost."""
    names = table.frame.columns
    data = list(filter(A_MOMENT.match, names))
    if f"{options.user}{options.item}".isdecimal() and names[0] not in ("0", "1"):  # pandas numbers its columns
        data.append(str(options.user))
    if data and not any(is_usual(plain(name)) for name in names):
        remedy = f"Name its columns in order with {option('columns')}, so that this row is kept."
        raise DataError(f"{table.source} seems to have no header: its first row has {data[0]!r}. {remedy}")
