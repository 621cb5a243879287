"""cap: at most so many items of one kind in a list, as {"category": 2}. Pins count, and are never dropped for it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, is_whole, number_or_text, pairs
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(cap: Any) -> Mapping[str, int] | None:
    if not isinstance(cap, Mapping) or len(cap) > 1 or not all(is_whole(most, 1) for most in cap.values()):
        raise DataError(f"cap must be one column and a whole number, as in {{'category': 2}}, not {cap!r:.60}.")
    return cap or None


def apply(cap: Mapping[str, int], constraints: "Constraints") -> None:
    [(column, most)] = cap.items()
    constraints.categories = constraints.filters.column(column).categories
    constraints.most_of_a_category = int(most)


def read(text: str) -> dict[str, Any]:
    return {column: number_or_text(most) for column, most in pairs([text], "--cap")}


RULE = Rule(
    "cap",
    parse,
    apply,
    Flag("COLUMN=N", "The most of one kind in a list, as category=2.", read),
    lambda types: types.at_most(types.by_name(types.K), 1),
)
