"""Names of columns, in any case and with any punctuation, and how messages quote them."""

import re
import shlex
from collections.abc import Iterable


def plain(name: str) -> str:
    """Return a name without case and punctuation: `Customer ID` and RecBole's `customer_id:token` give `customerid`."""
    return re.sub(r"[\W_]+", "", re.sub(r":(token|float)(_seq)?$", "", name.strip())).casefold()


def literal_name(name: str) -> str:
    """Return a name that Polars takes as it is. It would read `*` and `^…$` as patterns, so those get a space."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def option(name: str) -> str:
    """Return an option's name as the library and the command write it."""
    return f"{name}= (--{name.replace('_', '-')})"


def flag(setting: str, value: str) -> str:
    """Return a flag with its value, ready to be pasted into a shell."""
    joint = "=" if value.startswith("-") else " "
    return f"--{setting}{joint}{shlex.quote(value)}"


def listing(values: Iterable[object], joint: str = ", ", most: int = 20) -> str:
    """Quote some values for a message."""
    values = list(values)
    shown = joint.join(repr(value[:60] if isinstance(value, str) else value) for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "") if values else "none"
