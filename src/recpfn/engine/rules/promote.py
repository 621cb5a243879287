"""promote: give the items that meet a filter at least a share of each list, spread through it."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from recpfn.engine.rules.rule import Flag, Rule, conditions_with_numbers, filters_with_numbers, is_share
from recpfn.errors import DataError
from recpfn.io import limits

if TYPE_CHECKING:
    from recpfn.engine.constraints import Constraints


class Promotion(NamedTuple):
    where: Any
    share: float


def parse(given: Any) -> list[Promotion] | None:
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


def apply(promotions: list[Promotion], constraints: "Constraints") -> None:
    for where, share in promotions:
        constraints.promote(constraints.matching(where, "promote"), share)


RULE = Rule(
    "promote",
    parse,
    apply,
    Flag(
        "CONDITION:SHARE",
        "A share of each list, as 'launched>=now-30d:0.2'.",
        partial(conditions_with_numbers, flag_name="--promote", advice="a condition and a share, as brand=Acme:0.2"),
        repeats=True,
    ),
    lambda types: types.at_most(types.pairs_of(types.Filter, types.Share), 10),
)
