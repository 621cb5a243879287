"""Finding a column by the name that a caller gave or by a usual one, and the messages for when that fails."""

import shlex

from recpfn.errors import DataError
from recpfn.ingest.roles.names import candidates, is_usual
from recpfn.io.names import listing, option, plain


def named_column(columns: list[str], name: str, source: str) -> str:
    """Return the column that a caller means by a name, in any case and with any punctuation."""
    matches = [name] if name in columns else [column for column in columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise DataError(f"{source} has no column {name!r}. Its columns are {listing(columns)}.{_header_hint(columns)}")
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
        raise DataError(
            f"{source}: the {setting} column could be {listing(matches, ' or ')}. "
            f"Choose with {option(setting)}: {flags}"
        )
    return matches[0]


def flag(setting: str, column: str) -> str:
    """Return the flag that chooses a column, ready to be pasted into a shell."""
    joint = "=" if column.startswith("-") else " "
    return f"--{setting}{joint}{shlex.quote(column)}"


def none_among(columns: list[str], source: str, setting: str) -> DataError:
    if not columns:
        return DataError(f"{source} is empty: it has no columns and no rows.")
    remedy = f"Name it with {option(setting)}.{_header_hint(columns)}"
    return DataError(f"{source} has no {setting} column among {listing(columns)}. {remedy}")


def _header_hint(columns: list[str]) -> str:
    if sum(is_usual(plain(name)) for name in columns) > 1:
        return ""
    return f" If the file has no header, name its columns in order with {option('columns')}."
