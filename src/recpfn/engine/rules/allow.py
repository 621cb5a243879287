"""allow: only these items. It is a list, or {query: list}."""

from functools import partial
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, as_given, item_list_in

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def apply(items: Any, constraints: "Constraints") -> None:
    listed = constraints.read_items(items, "allow")
    if listed.is_per_query:
        constraints.restrict(listed.lists, listed.has_list)
    else:
        constraints.require(constraints.mask_of(listed.lists.items))
        constraints.is_listed = True


RULE = Rule(
    "allow",
    as_given,
    apply,
    Flag("FILE", "Only these items; per user with a user column.", partial(item_list_in, name="allow")),
    lambda types: types.Listed,
)
