"""diversity: from 0 to 1. Best-sellers move down, and so do items like those above them."""

from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, is_share, number_or_text
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(diversity: Any) -> float | None:
    if not is_share(diversity):
        raise DataError(f"diversity must lie between 0 and 1, not {diversity!r:.60}.")
    return float(diversity) or None


def apply(diversity: float, constraints: "Constraints") -> None:
    constraints.diversity = diversity


RULE = Rule(
    "diversity", parse, apply, Flag("N", "From 0, the default, to 1.", number_or_text), lambda types: types.Share
)
