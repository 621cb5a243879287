"""offset: skip so many places of the list, for its later pages. Ranks go on from there."""

from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, is_whole, number_or_text
from recpfn.errors import DataError
from recpfn.io import limits

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(offset: Any) -> int | None:
    if not is_whole(offset, 0, limits.K):
        raise DataError(f"offset must be a whole number from 0 to the limit of {limits.K:,}, not {offset!r:.60}.")
    return int(offset) or None


def apply(offset: int, constraints: "Constraints") -> None:
    constraints.offset = offset


RULE = Rule(
    "offset",
    parse,
    apply,
    Flag("N", "Skip so many places, for a later page.", number_or_text),
    lambda types: types.Offset,
)
