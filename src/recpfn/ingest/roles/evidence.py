"""The evidence that a column is a log's user or its item, as points with reasons.

A usual name gives 12 points or more, and a name that speaks of the role about 10. Values alone give up to about 8, and
a match with the catalogue 14. A defect, such as counting an order's lines, takes enough away for another column to win.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.ingest.roles.names import candidates, has_name, speaks_of, tiers_of, words_of
from recpfn.ingest.roles.profiles import EMAIL, KnownIds, Profile, Sample
from recpfn.io.names import plain

USUAL_PERSON = 24.0  # for the likeliest name. Each later tier has one point less
SPEAKS_OF_PERSON = 16.0
USUAL_VISIT = 15.5  # for a device or a session, in steps of a half
HOLDS_EMAILS = 11.0
ORDER_AS_USER = 5.0
USUAL_ITEM = 20.0
SPEAKS_OF_ITEM = {"id": 11.0, "label": 9.5}
IN_CATALOGUE = 14.0
DEFECT = -25.0
PLAUSIBLE = 1.5  # points, under which a column is no candidate
FEW_VALUES = 60  # in a sample of a thousand rows or more, as shops, tills and countries have

ATTRIBUTE = re.compile(
    r"type|status|categor|genre|countr|city|region|state|store|shop\b|zip|post|method|channel|depart|brand|colou?r|size|"
    r"currency|staff|employee|seller|terminal|till|register|device|browser|platform|source|address|phone|gender"
)
MEASURE = re.compile(r"quant|qty|count\b|amount|total|price|cost|rating|score|weight|duration|hours?\b|plays|\bage\b")
AMAZON_ID = r"^(B0[0-9A-Z]{8}|\d{9}X)$"


class Clue(NamedTuple):
    points: float
    reason: str


@dataclass
class Candidate:
    """A column with what speaks for and against it in one role."""

    column: str
    clues: list[Clue]
    has_usual_name: bool = False

    @property
    def points(self) -> float:
        return sum(clue.points for clue in self.clues)

    @property
    def is_sound(self) -> bool:
        return all(clue.points >= 0 for clue in self.clues)

    @property
    def reason(self) -> str:
        """The clues in words, the strongest first."""
        for_it = [clue.reason for clue in sorted(self.clues, reverse=True) if clue.points > 0]
        against = [clue.reason for clue in sorted(self.clues) if clue.points < 0]
        return ", ".join(for_it[:3]) + (f", although {', '.join(against[:2])}" if against else "")


def named_items(sample: Sample, names: list[str], catalogue: KnownIds | None) -> list[Candidate]:
    """Return the columns whose names make them candidates for the item."""
    found = [
        Candidate(name, [Clue(USUAL_ITEM - tier.rank, "it has a usual name")], has_usual_name=True)
        for tier in tiers_of(names, "item")
        for name in tier.columns
    ]
    for name in names if sample.is_telling else ():
        if not has_name(name, "item") and (kind := speaks_of(name, "item")):
            found.append(Candidate(name, [Clue(SPEAKS_OF_ITEM[kind], "its name speaks of an item")]))
    fullest = max((sample[candidate.column].filled for candidate in found), default=0)
    has_parent = any(plain(candidate.column) == "parentasin" for candidate in found)
    for candidate in found:
        profile = sample[candidate.column]
        candidate.clues += _common_defects(sample, profile) + _item_defects(sample, profile)
        if sample.is_telling and profile.filled < 0.85 * fullest:
            points = -1.0 if profile.filled > 0.5 * fullest else -10.0
            candidate.clues.append(Clue(points, f"only {profile.filled:.0%} of rows have it"))
        if has_parent and plain(candidate.column) in (
            "asin",
            "parentasin",
        ):  # Amazon's catalogues are keyed by the parent
            points = -1.0 if plain(candidate.column) == "asin" else 0.0
            candidate.clues.append(Clue(points, "it names a variant"))
        elif has_parent and candidate.clues[0].points == USUAL_ITEM:
            candidate.clues.append(Clue(1.0, "it is the shop's own"))
        if catalogue is not None and (overlap := profile.overlap(catalogue)) >= 0.5:
            candidate.clues.append(Clue(IN_CATALOGUE, f"{overlap:.0%} of it matches the catalogue"))
    return found


def named_users(sample: Sample, names: list[str], order: str | None) -> list[Candidate]:
    """Return the columns whose names, or whose e-mail addresses, make them candidates for the user."""
    found = []
    for tier in tiers_of(names, "user"):
        points = USUAL_PERSON - tier.rank if tier.group == 0 else USUAL_VISIT - (tier.rank - 8) / 2
        found += [Candidate(name, [Clue(points, "it has a usual name")], has_usual_name=True) for name in tier.columns]
    has_person = any(
        candidate.points > SPEAKS_OF_PERSON and sample[candidate.column].filled > 0.6 for candidate in found
    )
    for name in names:
        if has_name(name, "user"):
            continue
        if sample.is_telling and (kind := speaks_of(name, "user")):
            points = SPEAKS_OF_PERSON if kind == "id" else HOLDS_EMAILS - 1
            found.append(Candidate(name, [Clue(points, "its name speaks of a person")]))
        elif sample.is_telling and speaks_of(name, "session") == "id":
            found.append(Candidate(name, [Clue(HOLDS_EMAILS + 1, "its name speaks of a session")]))
        elif not has_person and _holds_emails(sample[name]):
            found.append(Candidate(name, [Clue(HOLDS_EMAILS, "it holds e-mail addresses")], has_usual_name=True))

    people = [sample[candidate.column] for candidate in found if not has_name(candidate.column, "session")]
    for candidate in found:
        profile = sample[candidate.column]
        candidate.clues += _common_defects(sample, profile)
        if profile.is_constant:
            candidate.clues.append(Clue(-0.25, "it has one value"))
        if sample.is_telling:
            candidate.clues += _user_defects(profile, people, None if order is None else sample[order])
    return found


def order_as_user(sample: Sample, names: list[str]) -> list[Candidate]:
    """Return the columns of orders, each of which can count as a user if the log names no customer."""
    found = [
        Candidate(name, [Clue(ORDER_AS_USER + 1 - tier.rank, "it names an order")], has_usual_name=True)
        for tier in tiers_of(names, "order")
        for name in tier.columns
    ]
    if not found and sample.is_telling:
        orders = [name for name in names if speaks_of(name, "order") == "id" and could_be_id(sample[name])]
        found = [Candidate(name, [Clue(ORDER_AS_USER, "its name speaks of an order")]) for name in orders]
    return [candidate for candidate in found if not sample.is_blank(candidate.column)]


def could_be_id(profile: Profile) -> bool:
    """Tell whether a column's values could name users, items or orders at all."""
    if profile.dtype.is_nested() or profile.n_distinct < 2 or MEASURE.search(" ".join(words_of(profile.name))):
        return False
    return not (profile.is_flag or profile.is_amount or profile.is_clock or profile.is_date or profile.counts_lines)


def unnamed_items(
    sample: Sample, names: list[str], time: Profile | None, catalogue: KnownIds | None
) -> list[Candidate]:
    """Weigh columns as the item by their values."""
    profiles = [sample[name] for name in names]
    found = []
    for profile in profiles:
        clues = _likeness_to_an_id(profile, words_points=2.0)
        if has_name(profile.name, "text"):
            clues.append(Clue(1.5, "it is named as a title"))
        if profile.share_like(AMAZON_ID) > 0.3:
            clues.append(Clue(6.0, "it holds Amazon's product ids"))
        if (cohesion := _cohesion(profile, time)) > 0.15:
            clues.append(Clue(-3 * cohesion, "it stays the same from row to row"))
        if finer := [other for other in profiles if _is_attribute_of(profile, other) and _cohesion(other, time) < 0.15]:
            clues.append(Clue(-2.0, f"it follows from {finer[0].name!r}"))
        if catalogue is not None and (overlap := profile.overlap(catalogue)) >= 0.5:
            clues.append(Clue(IN_CATALOGUE * overlap**4, f"{overlap:.0%} of it matches the catalogue"))
        found.append(Candidate(profile.name, clues))
    return found


def unnamed_users(sample: Sample, names: list[str], time: Profile | None, order: str | None) -> list[Candidate]:
    """Weigh columns as the user by their values. An order has one time and one user, and a user has one region."""
    profiles = [sample[name] for name in names]
    orders = [profile for profile in profiles if time is not None and profile.determines(time)]
    orders += [] if order is None else [sample[order]]
    found = []
    for profile in profiles:
        clues = _likeness_to_an_id(profile, words_points=0.5)
        if (cohesion := _cohesion(profile, time)) > 0.15:
            clues.append(Clue(3 * cohesion, "it stays the same from row to row"))
        if profile in orders:
            clues.append(Clue(-1.5, "each value has one time, as an order has"))
        elif any(_is_attribute_of(profile, other) for other in orders):
            clues.append(Clue(2.5, "each value has several orders"))
        lasting = [other for other in profiles if other not in orders and _likeness_points(other) > 2]
        if finer := [other for other in lasting if _is_attribute_of(profile, other)]:
            clues.append(Clue(-3.0, f"it follows from {finer[0].name!r}"))
        found.append(Candidate(profile.name, clues))
    return found


def is_till(device: Profile, orders_or_users: Profile) -> bool:
    """Tell whether a column of devices names a shop's few tills, each of which serves many."""
    is_filled = (device.codes >= 0) & (orders_or_users.codes >= 0)
    n_served = len(np.unique(orders_or_users.codes[is_filled]))
    has_few = device.n_distinct <= 3 or device.top_share >= 0.3 or device.share_like(r"^\D*\d\d?$") == 1
    return "device" in plain(device.name) and has_few and n_served >= 3 * device.n_distinct


def _common_defects(sample: Sample, profile: Profile) -> list[Clue]:
    return [Clue(DEFECT - IN_CATALOGUE, "it is empty")] if sample.is_blank(profile.name) else []


def _item_defects(sample: Sample, profile: Profile) -> list[Clue]:
    if profile.is_constant:
        return [Clue(DEFECT, "it has one value")]
    if counts_within_orders(sample, profile):
        return [Clue(DEFECT - IN_CATALOGUE, "it counts 1, 2, 3 within each order")]
    if sample.is_telling and profile.is_row_number:
        return [Clue(-10.0, "it numbers the rows")]
    return []


def counts_within_orders(sample: Sample, profile: Profile) -> bool:
    """Tell whether a column numbers each order's lines, in whatever order the rows stand."""
    numbers = profile.whole_numbers
    if profile.counts_lines or numbers is None or np.nanmin(numbers) != 1 or not sample.is_telling:
        return profile.counts_lines
    for name in next(candidates(sample.names, "order"), []):
        orders = sample[name].codes
        if name != profile.name and (orders >= 0).all() and not sample[name].is_unique:
            by_order = np.lexsort((numbers, orders))
            places = np.arange(len(orders)) - np.searchsorted(orders[by_order], orders[by_order])
            if (numbers[by_order] == places + 1).mean() > 0.95:
                return True
    return False


def _user_defects(profile: Profile, people: list[Profile], order: Profile | None) -> list[Clue]:
    if has_name(profile.name, "session"):
        is_shared = order is not None and is_till(profile, order)
        return [Clue(DEFECT, "many orders share each value, as they share a till")] if is_shared else []
    others = [other for other in people if other is not profile and not other.is_constant]
    if fuller := [other for other in others if profile.filled <= 0.6 * other.filled]:
        return [Clue(DEFECT / 2, f"only {profile.filled:.0%} of rows have it, and more have {fuller[0].name!r}")]
    if (
        order is not None
        and profile.n_distinct == order.n_distinct
        and (profile.is_unique or profile.determines(order))
    ):
        returning = [
            other for other in others if other.filled >= profile.filled and other.n_distinct < order.n_distinct
        ]
        if any(speaks_of(other.name, "user") != "label" for other in returning):
            return [Clue(DEFECT / 2, "it is new with every order")]
    return []


def _likeness_points(profile: Profile) -> float:
    return sum(clue.points for clue in _likeness_to_an_id(profile, words_points=0.5))


def _likeness_to_an_id(profile: Profile, words_points: float) -> list[Clue]:
    numbers = profile.whole_numbers
    clues = []
    if numbers is not None and np.nanmax(numbers) <= 12:
        clues.append(Clue(-1.0, "it holds small numbers"))
    elif numbers is not None and np.nanmin(numbers) <= 1 and profile.top_share > 0.3 and np.nanmedian(numbers) <= 3:
        clues.append(Clue(-1.0, "it holds counts"))
    elif numbers is not None:
        clues.append(Clue(2.0, "it holds whole numbers"))
    elif profile.share_like(r"^(https?:)?/") > 0.5:
        clues.append(Clue(0.5, "it holds addresses of pages"))
    elif profile.share_like(r"^\S*\d\S*$") > 0.8:
        clues.append(Clue(3.5, "it holds codes"))
    elif profile.n_distinct <= 4:
        clues.append(Clue(-1.0, "it holds a few words"))
    else:
        clues.append(Clue(words_points, "it holds words"))

    name = " ".join(words_of(profile.name))
    if ATTRIBUTE.search(name):
        clues.append(Clue(-5.0, "its name speaks of something else"))
    elif re.search(r"^id | id$", name):
        clues.append(Clue(2.0, "it is named as an id"))
    if profile.is_row_number:
        clues.append(Clue(DEFECT, "it numbers the rows"))
    elif profile.is_unique:
        clues.append(Clue(-3.0, "no value repeats"))
    else:
        clues.append(Clue(1.0, "its values repeat"))
    if len(profile.values) >= 1000 and profile.n_distinct < FEW_VALUES:
        clues.append(Clue(-5.0, f"it has only {profile.n_distinct} values"))
    if profile.filled < 0.5:
        clues.append(Clue(-2.0, f"only {profile.filled:.0%} of rows have it"))
    return clues


def _cohesion(profile: Profile, time: Profile | None) -> float:
    """Return how much more often than by chance a value stays the same from row to row, in the file or in time."""
    rows = np.arange(len(profile.codes))
    in_file = profile.agreement(rows[:-1], rows[1:])
    if time is None:
        return in_file
    in_time = np.argsort(time.codes if time.numbers is None else time.numbers, kind="stable")
    return max(in_file, profile.agreement(in_time[:-1], in_time[1:]))


def _is_attribute_of(profile: Profile, other: Profile) -> bool:
    """Tell whether a column only groups another's values, as a category groups items."""
    return other.n_distinct > profile.n_distinct and other.determines(profile)


def _holds_emails(profile: Profile) -> bool:
    return profile.dtype == pl.String and profile.share_like(EMAIL) > 0.5 and not profile.is_constant
