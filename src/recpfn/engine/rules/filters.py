"""The rules that say which items a list may hold: allow, deny, where, where_any, exclude_same and like_item."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from recpfn.engine.rules.rule import CONDITION, Flag, Rule, as_given, checked_filter, filter_of, item_list_in
from recpfn.errors import DataError, warn

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints

MOST_FILTERS = 20  # of where_any, and comparisons of like_item


def _apply_allow(items: Any, constraints: "Constraints") -> None:
    """Allow only these items. They are a list, or {query: list}."""
    listed = constraints.read_items(items, "allow")
    if listed.is_per_query:
        constraints.restrict(listed.lists, listed.has_list)
    else:
        constraints.require(constraints.mask_of(listed.lists.items))
        constraints.is_listed = True


ALLOW = Rule(
    "allow",
    as_given,
    _apply_allow,
    Flag("FILE", "Only these items; per user with a user column.", partial(item_list_in, name="allow")),
    lambda types: types.Listed,
)


def _parse_deny(items: Any) -> Any:
    return None if isinstance(items, list) and not items else items


def _apply_deny(items: Any, constraints: "Constraints") -> None:
    """Allow none of these items. They are a list, or {query: list}."""
    listed = constraints.read_items(items, "deny")
    if listed.is_per_query:
        constraints.deny(listed.lists)
    else:
        constraints.require(constraints.mask_of(listed.lists.items, marked=False))


DENY = Rule(
    "deny",
    _parse_deny,
    _apply_deny,
    Flag("FILE", "Never these items; per user with a user column.", partial(item_list_in, name="deny")),
    lambda types: types.Listed,
)


def _parse_where(where: Any) -> Any:
    """Return a list of filters, all of which must hold. A slot's filter and a request's make such a list."""
    filters = where if isinstance(where, list) and where else [where]
    return [checked_filter(part, "where") for part in filters]


def _apply_where(filters: list[Any], constraints: "Constraints") -> None:
    """Allow only the items whose columns meet the filters, as {"price": {"<": 20}}."""
    constraints.require(constraints.arrays.all_of([constraints.match_filter(where, "where") for where in filters]))


WHERE = Rule(
    "where",
    _parse_where,
    _apply_where,
    Flag("CONDITION", "A filter, as in_stock=1 or 'price<20'.", partial(filter_of, flag_name="--where"), repeats=True),
    lambda types: types.Filter,
)


def _parse_where_any(filters: Any) -> list[Any]:
    if not isinstance(filters, list | tuple) or not 0 < len(filters) <= MOST_FILTERS:
        raise DataError(f"where_any must be a list of 1 to {MOST_FILTERS} filters, not {filters!r:.60}.")
    return [checked_filter(where, "Each filter of where_any") for where in filters]


def _apply_where_any(filters: list[Any], constraints: "Constraints") -> None:
    """Allow only the items that meet at least one of the filters."""
    matches = [constraints.catalogue.match_filter(where, "where_any") for where in filters]
    if not any(match.has_any for match in matches):
        warn(f"No item matches any filter of where_any: {filters!s:.200}")
    constraints.require(constraints.arrays.any_of([match.mask for match in matches]))


def _read_where_any(conditions: list[str]) -> list[Any]:
    return [filter_of([condition], "--where-any") for condition in conditions]


WHERE_ANY = Rule(
    "where_any",
    _parse_where_any,
    _apply_where_any,
    Flag("CONDITION", "A filter, of which one must hold; repeat for each.", _read_where_any, repeats=True),
    lambda types: types.at_most(types.Filters, MOST_FILTERS),
)


def _apply_exclude_same(column: str, constraints: "Constraints") -> None:
    """Allow nothing that shares a column's value with the history, or with the page's item."""
    index = constraints.catalogue.column(column).index
    constraints.deny_by_value(constraints.histories.expand(index.values_of_row).distinct(), index.rows_of_value)


EXCLUDE_SAME = Rule(
    "exclude_same",
    as_given,
    _apply_exclude_same,
    Flag("COLUMN", "Nothing that shares its value with the history.", as_given),
    lambda types: types.Text,
)


def _parse_like_item(comparisons: Any) -> dict[str, str] | None:
    from recpfn.dataset.conditions import check_operator

    if not isinstance(comparisons, Mapping) or not all(isinstance(name, str) for name in comparisons.values()):
        raise DataError(f"like_item must be {{column: operator}}, as in {{'price': '<'}}, not {comparisons!r:.60}.")
    for column, operator in comparisons.items():
        check_operator(operator, f"like_item: {column}")
    return dict(comparisons) or None


def _apply_like_item(comparisons: dict[str, str], constraints: "Constraints") -> None:
    """Allow only the items that compare so with the page's item, as {"category": "=", "price": "<"}.

    For a history, the comparison is with its last item. With no item to compare with, nothing passes.
    """
    catalogue = constraints.catalogue
    for name in comparisons:
        catalogue.unedited_column(name)  # which refuses an unknown column
    constraints.require_for_last_item(
        lambda item: catalogue.arrays.all_of([catalogue.compare(*pair, item) for pair in comparisons.items()])
    )


def _read_like_item(texts: list[str]) -> dict[str, str]:
    conditions = [CONDITION.fullmatch(text) for text in texts]
    if faulty := [text for text, parts in zip(texts, conditions, strict=True) if not parts or parts[3].strip()]:
        raise DataError(f"--like-item takes a column and an operator, as 'price<', not {faulty[0]!r}.")
    return {parts[1]: parts[2] for parts in conditions if parts}


LIKE_ITEM = Rule(
    "like_item",
    _parse_like_item,
    _apply_like_item,
    Flag("COMPARISON", "Compared with the page's item, as category= or 'price<'.", _read_like_item, repeats=True),
    lambda types: types.at_most(types.by_name(types.Text), MOST_FILTERS),
)

RULES = (ALLOW, DENY, WHERE, WHERE_ANY, EXCLUDE_SAME, LIKE_ITEM)
