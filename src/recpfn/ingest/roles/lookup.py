"""Finding a column by the name that a caller gave or by a usual one, and the messages for when that fails."""

import re

from recpfn.errors import DataError
from recpfn.ingest.roles.names import candidates
from recpfn.ingest.roles.vocabulary import NUMBERED, meaning_of
from recpfn.io.names import flag, listing, option, plain


def named_column(columns: list[str], name: str, source: str) -> str:
    """Return the column that a caller means by a name, in any case and with any punctuation."""
    matches = [name] if name in columns else [column for column in columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise DataError(f"{source} has no column {name!r}. Its columns are {listing(columns)}.{header_hint(columns)}")
    return matches[0]


def find_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str | None:
    """Return the column that the caller named, or else the one with a usual name for the role."""
    if given is not None:
        return named_column(columns, given, source)
    matches = next(candidates(columns, role), None)
    return None if matches is None else only_one(matches, source, setting or role)


def require_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str:
    """Do as `find_column`, and refuse a table that has no such column."""
    found = find_column(columns, role, given, source, setting) if columns else None
    if found is None:
        raise none_among(columns, source, setting or role)
    return found


def only_one(matches: list[str], source: str, setting: str) -> str:
    """Return the one match, or refuse several and give the flag for each."""
    if len(matches) > 1:
        flags = ", or ".join(flag(setting, name) for name in matches[:5])
        cause = f"the {setting} column could be {listing(matches, ' or ')}"
        raise DataError(f"{source}: {cause}. Choose with {option(setting)}: {flags}")
    return matches[0]


def none_among(columns: list[str], source: str, setting: str) -> DataError:
    if not columns:
        return DataError(f"{source} is empty: it has no columns and no rows.")
    remedy = f"Name it with {option(setting)}.{header_hint(columns)}"
    return DataError(f"{source} has no {setting} column among {listing(columns)}. {remedy}")


def header_hint(columns: list[str]) -> str:
    """Return a sentence on files with no header, unless this one plainly has one."""
    if any(meaning_of(name).subject for name in columns if not re.search(r"\d", name)):
        return ""
    opening = "It has no header, so you may" if all(map(NUMBERED.fullmatch, columns)) else "If it has no header,"
    return f" {opening} name its columns in order with {option('columns')}."
