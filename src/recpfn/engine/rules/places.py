"""The rules that share out the places of a list: promote, explore, pin, cap and offset."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from recpfn.engine.rules.rule import (
    Flag,
    Rule,
    conditions_with_numbers,
    filters_with_numbers,
    is_share,
    is_whole,
    number_or_text,
    pairs,
)
from recpfn.errors import DataError
from recpfn.io import limits

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints

MOST_PROMOTIONS = 10  # of one request over HTTP


class Promotion(NamedTuple):
    where: Any
    share: float


def _parse_promote(given: Any) -> list[Promotion] | None:
    promotions = [
        Promotion(*pair) for pair in filters_with_numbers(given, "promote", "share", "[({'new': 'yes'}, 0.2)]")
    ]
    if faulty := [promotion.share for promotion in promotions if not is_share(promotion.share)]:
        raise DataError(f"A share of promote must lie between 0 and 1, and {faulty[0]:g} does not.")
    if len(promotions) > limits.PROMOTIONS:
        raise DataError(f"promote takes at most {limits.PROMOTIONS} filters.")
    if (total := sum(promotion.share for promotion in promotions)) > 1 + 1e-9:
        raise DataError(f"The shares of promote add up to {total:g}, which is more than the whole list.")
    return [promotion for promotion in promotions if promotion.share] or None


def _apply_promote(promotions: list[Promotion], constraints: "Constraints") -> None:
    """Give the items that meet each filter at least its share of the list, spread through it."""
    for where, share in promotions:
        constraints.promote(constraints.match_filter(where, "promote"), share)


PROMOTE = Rule(
    "promote",
    _parse_promote,
    _apply_promote,
    Flag(
        "CONDITION:SHARE",
        "A share of each list, as 'launched>=now-30d:0.2'.",
        partial(conditions_with_numbers, flag_name="--promote", advice="a condition and a share, as brand=Acme:0.2"),
        repeats=True,
    ),
    lambda types: types.at_most(types.pairs_of(types.Filter, types.Share), MOST_PROMOTIONS),
)


def _parse_explore(share: Any) -> float | None:
    if not is_share(share):
        raise DataError(f"explore must be a share between 0 and 1, not {share!r:.60}.")
    return float(share) or None


def _apply_explore(share: float, constraints: "Constraints") -> None:
    """Give a share of the places to items with little exposure. See `recpfn.engine.ranking.exploring`."""
    constraints.explore(share)


EXPLORE = Rule(
    "explore",
    _parse_explore,
    _apply_explore,
    Flag("SHARE", "The share of places for new items, as 0.1.", number_or_text),
    lambda types: types.Share,
)


def _parse_pin(pins: Any) -> Mapping[Any, int] | None:
    ranks = list(pins.values()) if isinstance(pins, Mapping) else [None]
    if not all(is_whole(rank, 1) for rank in ranks) or len(set(ranks)) < len(ranks):
        raise DataError(f"pin must be {{item: rank}}, with a rank of its own from 1 up for each, not {pins!r:.60}.")
    return pins or None


def _apply_pin(pins: Mapping[Any, int], constraints: "Constraints") -> None:
    """Put each item at its rank, as {"SKU9": 1}, unless a filter leaves it out."""
    for (name, rank), item in zip(pins.items(), constraints.read_each(list(pins), "pin"), strict=True):
        if item >= 0:
            constraints.pins[int(rank)] = item
        if str(name) in constraints.snapshot.data.items:
            constraints.pinned_variants.append(item)


def _read_pin(texts: list[str]) -> dict[str, Any]:
    return {item: number_or_text(rank) for item, rank in pairs(texts, "--pin")}


PIN = Rule(
    "pin",
    _parse_pin,
    _apply_pin,
    Flag("ID=RANK", "Put an item at a rank, as SKU9=1.", _read_pin, repeats=True),
    lambda types: types.at_most(types.by_name(types.K), types.MOST_K),
)


def _parse_cap(cap: Any) -> Mapping[str, int] | None:
    if not isinstance(cap, Mapping) or len(cap) > 1 or not all(is_whole(most, 1) for most in cap.values()):
        raise DataError(f"cap must be one column and a whole number, as in {{'category': 2}}, not {cap!r:.60}.")
    return cap or None


def _apply_cap(cap: Mapping[str, int], constraints: "Constraints") -> None:
    """List at most so many items of one kind, as {"category": 2}. Pins count, and are never dropped for it."""
    [(column, most)] = cap.items()
    constraints.categories = constraints.catalogue.column(column).categories
    constraints.most_of_a_category = int(most)


def _read_cap(text: str) -> dict[str, Any]:
    return {column: number_or_text(most) for column, most in pairs([text], "--cap")}


CAP = Rule(
    "cap",
    _parse_cap,
    _apply_cap,
    Flag("COLUMN=N", "The most of one kind in a list, as category=2.", _read_cap),
    lambda types: types.at_most(types.by_name(types.K), 1),
)


def _parse_offset(offset: Any) -> int | None:
    if not is_whole(offset, 0, limits.K):
        raise DataError(f"offset must be a whole number from 0 to the limit of {limits.K:,}, not {offset!r:.60}.")
    return int(offset) or None


def _apply_offset(offset: int, constraints: "Constraints") -> None:
    """Skip so many places of the list, for its later pages. Ranks go on from there."""
    constraints.offset = offset


OFFSET = Rule(
    "offset",
    _parse_offset,
    _apply_offset,
    Flag("N", "Skip so many places, for a later page.", number_or_text),
    lambda types: types.Offset,
)

RULES = (PROMOTE, EXPLORE, PIN, CAP, OFFSET)
