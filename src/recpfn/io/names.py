"""Names of columns, in any case and with any punctuation, and how messages quote them."""

import re
from collections.abc import Iterable
from functools import lru_cache


def plain(name: str) -> str:
    """`Customer ID`, `customer_id` and RecBole's `customer_id:token` all give `customerid`."""
    return re.sub(r"[\W_]+", "", re.sub(r":(token|float)(_seq)?$", "", name.strip())).casefold()


def known_names(cells: Iterable[str], named: Iterable[str]) -> int:
    """How many of a row's cells are among the names that the caller expects."""
    return len({plain(cell) for cell in cells} & _plain_names(tuple(named)))


@lru_cache(maxsize=8)
def _plain_names(names: tuple[str, ...]) -> set[str]:
    return set(map(plain, names))


def option(name: str) -> str:
    """An option as both kinds of user write it."""
    return f"{name}= (--{name.replace('_', '-')})"


def listing(values: Iterable[object], joint: str = ", ", most: int = 20) -> str:
    values = list(values)
    shown = joint.join(repr(value[:60] if isinstance(value, str) else value) for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "") if values else "none"
