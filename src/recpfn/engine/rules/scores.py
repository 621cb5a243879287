"""The rules that weigh or cut the model's scores: boost, maximise, min_score and diversity."""

import math
import re
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from recpfn.engine.rules.rule import Flag, Rule, conditions_with_numbers, filters_with_numbers, is_share, number_or_text
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.dataset.attributes import ColumnFilters
    from recpfn.engine.constraints import Constraints

LEAST_FACTOR = 1e-6
MOST_FACTOR = 1e6
MOST_BOOSTS = 20  # of one request over HTTP
WORTHLESS = 1e-6  # for maximise, an empty or negative value counts as this share of the mean one


class Boost(NamedTuple):
    where: Any
    factor: float


def _parse_boost(given: Any) -> list[Boost] | None:
    boosts = [Boost(*pair) for pair in filters_with_numbers(given, "boost", "factor", "[({'brand': 'Acme'}, 1.5)]")]
    if faulty := [boost.factor for boost in boosts if not LEAST_FACTOR <= boost.factor <= MOST_FACTOR]:
        raise DataError(f"A boost's factor lies between 0.000001 and 1,000,000, and {faulty[0]:g} does not.")
    return boosts or None


def _apply_boost(boosts: list[Boost], constraints: "Constraints") -> None:
    """Multiply the scores of the items that meet each filter by its factor. One under 1 lowers them.

    The product is cached as one array, so a repeated call needs no filter's own mask, however many they are.
    """
    import numpy as np

    from recpfn.dataset.attributes import columns_of_filter, key_of_filter

    def multiply(rows: "ColumnFilters") -> np.ndarray:
        factors = np.ones(rows.frame.height)
        unmatched = []
        for where, factor in boosts:
            mask = rows.mark(where, "boost")
            factors[mask] *= factor
            if not mask.any():
                unmatched.append(where)
        rows.arrays.put(("unmatched boosts", key), unmatched)
        return factors

    catalogue = constraints.catalogue
    key = frozenset(enumerate([(key_of_filter(where), factor) for where, factor in boosts]))  # which keeps its hash
    columns = (name for boost in boosts for name in columns_of_filter(boost.where))
    constraints.factors = catalogue.evaluate(("boost", key), columns, multiply)
    for where in catalogue.arrays.get(("unmatched boosts", key)) or ():
        constraints.match_filter(where, "boost")  # which warns, unless an edit has given it a match


BOOST = Rule(
    "boost",
    _parse_boost,
    _apply_boost,
    Flag(
        "CONDITION:N",
        "A factor on the score, as brand=Acme:1.5.",
        partial(conditions_with_numbers, flag_name="--boost", advice="a condition and a factor, as brand=Acme:1.5"),
        repeats=True,
    ),
    lambda types: types.at_most(types.pairs_of(types.Filter, types.Number), MOST_BOOSTS),
)


class Goal(NamedTuple):
    column: str
    strength: float = 1.0


def _parse_maximise(given: Any) -> Goal | None:
    parts = [given] if isinstance(given, str) else given
    if isinstance(given, Mapping) and given.keys() == set(Goal._fields):
        parts = [given["column"], given["strength"]]
    if not isinstance(parts, list | tuple) or len(parts) not in (1, 2) or not isinstance(parts[0], str):
        raise DataError(f"maximise must be a column, or (column, strength) as in ('margin', 0.5), not {given!r:.60}.")
    goal = Goal(*parts)
    if not is_share(goal.strength):
        raise DataError(f"The strength of maximise must lie between 0 and 1, not {goal.strength!r:.60}.")
    return goal


def _apply_maximise(goal: Goal, constraints: "Constraints") -> None:
    """Rank by probability × a column's value ** strength. Scores stay probabilities, so they need not fall."""
    import numpy as np

    def find_mean() -> float:
        try:
            values = catalogue.unedited_column(goal.column).numbers
        except DataError as error:
            raise DataError(f"maximise needs a column of numbers. {error}") from None
        if not (values > 0).any():
            raise DataError(f"maximise needs a column with a number over 0, and {goal.column!r} has none.")
        return values[values > 0].mean()

    def weigh(rows: "ColumnFilters") -> np.ndarray:
        values = rows.column(goal.column).numbers
        return np.where(values > 0, values / mean, WORTHLESS) ** goal.strength

    catalogue = constraints.catalogue
    mean = catalogue.arrays.get_or_compute(("mean", goal.column), find_mean)
    constraints.worth = catalogue.evaluate(("worth", goal), [goal.column], weigh) if goal.strength else None


def _read_maximise(text: str) -> Any:
    parts = re.fullmatch(r"(.+):([\d.]+)", text)
    return (parts[1], number_or_text(parts[2])) if parts else text


MAXIMISE = Rule(
    "maximise",
    _parse_maximise,
    _apply_maximise,
    Flag("COLUMN[:N]", "Rank by probability times this column, as margin or margin:0.5.", _read_maximise),
    lambda types: types.Text | types.pair_of(types.Text, types.Share),
)


def _parse_min_score(least: Any) -> float:
    if isinstance(least, bool) or not isinstance(least, Real) or not math.isfinite(least):
        raise DataError(f"min_score must be a number, such as 0.2, not {least!r:.60}.")
    return float(least)


def _apply_min_score(least: float, constraints: "Constraints") -> None:
    """End a list where its scores fall under this. Best-sellers then do not fill it up."""
    constraints.min_score = least


MIN_SCORE = Rule(
    "min_score",
    _parse_min_score,
    _apply_min_score,
    Flag("N", "End each list under this score.", number_or_text),
    lambda types: types.Number,
)


def _parse_diversity(diversity: Any) -> float | None:
    if not is_share(diversity):
        raise DataError(f"diversity must lie between 0 and 1, not {diversity!r:.60}.")
    return float(diversity) or None


def _apply_diversity(diversity: float, constraints: "Constraints") -> None:
    """Move best-sellers down, and items that are like those above them. See `recpfn.engine.ranking.diversity`."""
    constraints.diversity = diversity


DIVERSITY = Rule(
    "diversity",
    _parse_diversity,
    _apply_diversity,
    Flag("N", "From 0, the default, to 1.", number_or_text),
    lambda types: types.Share,
)

RULES = (BOOST, MAXIMISE, MIN_SCORE, DIVERSITY)
