"""min_score: end a list where its scores fall under this. Best-sellers then do not fill it up."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, number_or_text
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(least: Any) -> float:
    if isinstance(least, bool) or not isinstance(least, Real) or not math.isfinite(least):
        raise DataError(f"min_score must be a number, such as 0.2, not {least!r:.60}.")
    return float(least)


def apply(least: float, constraints: "Constraints") -> None:
    constraints.min_score = least


RULE = Rule(
    "min_score", parse, apply, Flag("N", "End each list under this score.", number_or_text), lambda types: types.Number
)
