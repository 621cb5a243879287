"""deny: never these items. It is a list, or {query: list}."""

from functools import partial
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import Flag, Rule, item_list_in

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


def parse(items: Any) -> Any:
    return None if isinstance(items, list) and not items else items


def apply(items: Any, constraints: "Constraints") -> None:
    listed = constraints.read_items(items, "deny")
    if listed.is_per_query:
        constraints.deny(listed.lists)
    else:
        constraints.require(constraints.mask_of(listed.lists.items, marked=False))


RULE = Rule(
    "deny",
    parse,
    apply,
    Flag("FILE", "Never these items; per user with a user column.", partial(item_list_in, name="deny")),
    lambda types: types.Listed,
)
