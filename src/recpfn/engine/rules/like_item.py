"""like_item: only items that compare so with the page's item, as {"category": "=", "price": "<"}.

For a history, the comparison is with its last item. With no item to compare with, nothing passes.
"""

from collections.abc import Mapping
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import CONDITION, Flag, Rule
from recpfn.errors import DataError

if TYPE_CHECKING:
    import numpy as np

    from recpfn.engine.constraints import Constraints


def parse(comparisons: Any) -> dict[str, str] | None:
    from recpfn.dataset.conditions import check_operator

    if not isinstance(comparisons, Mapping) or not all(isinstance(name, str) for name in comparisons.values()):
        raise DataError(f"like_item must be {{column: operator}}, as in {{'price': '<'}}, not {comparisons!r:.60}.")
    for column, operator in comparisons.items():
        check_operator(operator, f"like_item: {column}")
    return dict(comparisons) or None


def apply(comparisons: dict[str, str], constraints: "Constraints") -> None:
    columns = [(constraints.filters.column(name), operator) for name, operator in comparisons.items()]

    def mask_for(item: int) -> "np.ndarray":
        return reduce(and_, (column.compares(operator, item) for column, operator in columns))

    constraints.require_for_last_item(("like_item", *comparisons.items()), mask_for)


def read(texts: list[str]) -> dict[str, str]:
    conditions = [CONDITION.fullmatch(text) for text in texts]
    if faulty := [text for text, parts in zip(texts, conditions, strict=True) if not parts or parts[3].strip()]:
        raise DataError(f"--like-item takes a column and an operator, as 'price<', not {faulty[0]!r}.")
    return {parts[1]: parts[2] for parts in conditions if parts}


RULE = Rule(
    "like_item",
    parse,
    apply,
    Flag("COMPARISON", "Compared with the page's item, as category= or 'price<'.", read, repeats=True),
    lambda types: types.at_most(types.by_name(types.Text), 20),
)
