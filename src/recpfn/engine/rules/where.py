"""where: only the items whose columns meet a filter, as {"price": {"<": 20}}."""

from functools import partial
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, checked_filter, filter_of

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(where: Any) -> Any:
    """Return a list of filters, all of which must hold. A slot's filter and a request's make such a list."""
    filters = where if isinstance(where, list) and where else [where]
    return [checked_filter(part, "where") for part in filters]


def apply(filters: list[Any], constraints: "Constraints") -> None:
    for where in filters:
        constraints.require(constraints.matching(where, "where"))


RULE = Rule(
    "where",
    parse,
    apply,
    Flag("CONDITION", "A filter, as in_stock=1 or 'price<20'.", partial(filter_of, flag_name="--where"), repeats=True),
    lambda types: types.Filter,
)
