"""What a rule declares, and the checks that several rules share."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints

CONDITION = re.compile(r"([^<>=!]+?)\s*([<>=!]{1,2})(.*)", re.DOTALL)


class Flag(NamedTuple):
    """A rule on the command line."""

    metavar: str
    help: str
    read: Callable[[Any], Any]  # from the flag's text, or its list of texts, to what the library takes
    repeats: bool = False


@dataclass(frozen=True)
class Rule:
    """One rule.

    Attributes:
        name: Its keyword in the library, its key over HTTP and in a placements file, and its flag.
        parse: Checks a caller's value, and returns it in its usual form, or None if it asks for nothing.
        apply: Adds the parsed value to a call's constraints.
        flag: How the command takes it.
        schema: Gives its type over HTTP, from the module `recpfn.engine.schemas`.
    """

    name: str
    parse: Callable[[Any], Any]
    apply: Callable[[Any, "Constraints"], None]
    flag: Flag
    schema: Callable[[ModuleType], Any]


def as_given(value: Any) -> Any:
    return value


def is_whole(value: object, least: int, most: float = 2**31 - 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def is_share(value: object) -> bool:
    """Tell whether a value is a number from 0 to 1."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def checked_filter(where: Any, name: str) -> Any:
    """Return a filter, which is a mapping or a Polars expression."""
    if not isinstance(where, Mapping) and type(where).__module__.partition(".")[0] != "polars":
        raise DataError(f"{name} must be {{column: value}} or a Polars expression, not {where!r:.60}.")
    return where


def filters_with_numbers(given: Any, name: str, number: str, example: str) -> list[tuple[Any, float]]:
    """Return a list of (filter, number). Each may also be written {"where": filter, NUMBER: number}, as in TOML."""
    try:
        pairs = [
            (pair["where"], pair[number]) if isinstance(pair, Mapping) and len(pair) == 2 else pair for pair in given
        ]
        found = [(where, float(value)) for where, value in pairs]
    except (TypeError, ValueError, KeyError):
        raise DataError(f"{name} must be a list of (filter, {number}), as in {example}, not {given!r:.60}.") from None
    return [(checked_filter(where, name), value) for where, value in found]


def number_or_text(text: str) -> Any:
    """Read a flag's number. Other text is left for the rule to refuse."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return text


def filter_of(conditions: list[str] | None, flag_name: str) -> dict[str, dict[str, Any]] | None:
    """Read conditions such as price<20. Several values with = are alternatives, and all other conditions must hold."""
    where: dict[str, dict[str, Any]] = {}
    for condition in conditions or ():
        if not (parts := CONDITION.fullmatch(condition)):
            raise DataError(f"{flag_name} takes a column, one of = != < <= > >=, and a value, not {condition!r}.")
        column, operator, value = parts.groups()
        tests = where.setdefault(column, {})
        if operator in ("=", "==", "!="):
            tests.setdefault("!=" if operator == "!=" else "=", []).append(value)
        else:
            tests[operator] = value
    return where or None


def conditions_with_numbers(texts: list[str], flag_name: str, advice: str) -> list[tuple[Any, str]]:
    """Read flags that are written CONDITION:NUMBER."""
    if faulty := [text for text in texts if not re.search(r":[\d.]+$", text)]:
        raise DataError(f"{flag_name} takes {advice}, not {faulty[0]!r}.")
    parts = [text.rpartition(":") for text in texts]
    return [(filter_of([condition], flag_name), number) for condition, _, number in parts]


def pairs(texts: list[str] | None, flag_name: str) -> list[tuple[str, str]]:
    """Read flags that are written NAME=VALUE."""
    if faulty := [text for text in texts or () if "=" not in text]:
        raise DataError(f"{flag_name} takes NAME=VALUE, not {faulty[0]!r}.")
    return [(name, value) for name, _, value in (text.partition("=") for text in texts or ())]


def item_list_in(path: str, name: str) -> Any:
    """Read a file of items, which may have a user column for a list for each user."""
    from recpfn.engine.subjects import read_item_list

    return read_item_list(path, name)
