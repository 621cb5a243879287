"""Choosing a log's user column and item column together, as the pair that the evidence supports best."""

from typing import NamedTuple

from recpfn.errors import DataError
from recpfn.ingest.options import EventOptions
from recpfn.ingest.roles.evidence import (
    IN_CATALOGUE,
    ORDER_AS_USER,
    PLAUSIBLE,
    Candidate,
    Clue,
    could_be_id,
    named_items,
    named_users,
    order_as_user,
    unnamed_items,
    unnamed_users,
)
from recpfn.ingest.roles.lookup import flag, named_column, none_among, only_one
from recpfn.ingest.roles.names import candidates, has_name, speaks_of
from recpfn.ingest.roles.profiles import KnownIds, Sample
from recpfn.io.names import listing, option, plain

CLOSE_BY_NAME = 0.2  # points between two pairings, under which the caller is asked
CLOSE_BY_VALUES = 1.0
LEADING_USER = 1.2  # for a pair whose user stands before its item, as in most files
ONE_FOLLOWS_FROM_OTHER = -6.0


class Pairing(NamedTuple):
    user: Candidate
    item: Candidate
    points: float


class RoleChoice(NamedTuple):
    """A role's column, why it was chosen, and which came second."""

    column: str
    reason: str
    runner_up: str | None = None
    is_guess: bool = False  # whether no usual name and no option stands behind it


def choose_ids(
    sample: Sample, source: str, options: EventOptions, times: list[str], catalogue: KnownIds | None
) -> tuple[RoleChoice, RoleChoice]:
    """Return the user and the item. If two pairings are close, refuse and give the flags for each.

    Args:
        sample: Of the log.
        source: What messages call it.
        options: A column that they name, or that an earlier fit found, is taken.
        times: The columns that hold times, the likeliest first.
        catalogue: The catalogue's ids, if there is one.
    """
    names = sample.names
    users = _given(sample, source, options, "user")
    items = _given(sample, source, options, "item")
    if users and items and users[0].column == items[0].column:
        raise DataError(f"{source}: {users[0].column!r} cannot be both the user and the item column.")
    free = [name for name in names if name not in [given.column for given in users + items]]
    order = next(candidates(names, "order"), [None])[0]
    items = items or named_items(sample, free, catalogue)
    users = users or named_users(sample, free, order)
    orders = order_as_user(sample, free)

    may_guess = sample.is_telling and not options.is_for_later_events
    wants_item = not any(item.is_sound for item in items) or _lacks_match(items, options, catalogue)
    wants_user = not any(user.points > ORDER_AS_USER + 1 for user in users)
    if may_guess and (wants_item or wants_user):
        named = {candidate.column for candidate in users + items + orders}
        unnamed = [name for name in free if name not in named and name not in times and could_be_id(sample[name])]
        time = sample[times[0]] if times else None
        if wants_item:
            items += [item for item in unnamed_items(sample, unnamed, time, catalogue) if item.points >= PLAUSIBLE]
        if wants_user:
            guessed = unnamed_users(sample, unnamed, time, orders[0].column if orders else None)
            users += [user for user in guessed if user.points >= (ORDER_AS_USER + 2 if orders else PLAUSIBLE)]
    if wants_user:
        _refuse_doubt_of_people(sample, source, free, orders)
        users += orders
    if (options.columns is not None and not options.is_for_later_events and not may_guess) or options.columns:
        users = users or _by_place(names, "column_1")
        items = items or _by_place(names, "column_2")
    return _best_pairing(sample, source, users, items)


def _given(sample: Sample, source: str, options: EventOptions, role: str) -> list[Candidate]:
    """Return the column that an option names, or that had the role in an earlier fit."""
    if (name := getattr(options, role)) is not None:
        return [Candidate(named_column(sample.names, name, source), [Clue(100, "it was named")], True)]
    earlier = [name for name in options.fitted.get(role, ()) if name in sample.names]
    usual = [name for tier in candidates(sample.names, role) for name in tier]
    if role == "user":
        usual += [name for tier in candidates(sample.names, "order") for name in tier]
    earlier += [name for name in usual if name in options.preferred]
    return [Candidate(name, [Clue(100, "the fit had it")], True) for name in earlier[:1]]


def _by_place(names: list[str], name: str) -> list[Candidate]:
    return [Candidate(name, [Clue(PLAUSIBLE, "of its place")], True)] if name in names else []


def _lacks_match(items: list[Candidate], options: EventOptions, catalogue: KnownIds | None) -> bool:
    """Tell whether there is a catalogue that none of the named columns matches."""
    has_match = any(clue.points == IN_CATALOGUE for item in items for clue in item.clues)
    return catalogue is not None and options.item is None and not has_match


def _refuse_doubt_of_people(sample: Sample, source: str, names: list[str], orders: list[Candidate]) -> None:
    """Ask, in a table too small to tell, whether a column that speaks of a person is the user, or else the order is."""
    if orders and not sample.is_telling:
        people = [name for name in names if speaks_of(name, "user") and not has_name(name, "user")]
        only_one([*people, orders[0].column], source, "user")


def _best_pairing(
    sample: Sample, source: str, users: list[Candidate], items: list[Candidate]
) -> tuple[RoleChoice, RoleChoice]:
    pairings = [
        Pairing(user, item, user.points + item.points + _pair_points(sample, user, item))
        for item in items
        for user in users
        if user.column != item.column
    ]
    if not pairings:
        raise none_among(sample.names, source, "user" if items else "item")
    pairings.sort(key=lambda pairing: -pairing.points)
    best = pairings[0]
    if plain(best.item.column) == "appid" and sample[best.item.column].is_constant and len(sample) >= 5:
        raise DataError(
            f"{source}: {best.item.column!r} has one value throughout, so it is not the item. "
            f"Name that with {option('item')}, among {listing(sample.names)}."
        )
    _refuse_close_pairings(source, pairings)
    runner_up_user = next((other.user for other in pairings if other.user.column != best.user.column), None)
    runner_up_item = next((other.item for other in pairings if other.item.column != best.item.column), None)
    return _choice(best.user, users, runner_up_user), _choice(best.item, items, runner_up_item)


def _pair_points(sample: Sample, user: Candidate, item: Candidate) -> float:
    """Return what the two columns say of each other, unless their names speak for both."""
    if min(user.clues[0].points, item.clues[0].points) >= ORDER_AS_USER:
        return 0.0
    of_user = sample[user.column]
    of_item = sample[item.column]
    if of_user.determines(of_item) or of_item.determines(of_user):
        return ONE_FOLLOWS_FROM_OTHER
    are_unnamed = max(user.clues[0].points, item.clues[0].points) < ORDER_AS_USER
    lacks_catalogue = not any("catalogue" in clue.reason for clue in item.clues)
    is_leading = sample.names.index(user.column) < sample.names.index(item.column)
    return LEADING_USER if are_unnamed and lacks_catalogue and is_leading else 0.0


def _refuse_close_pairings(source: str, pairings: list[Pairing]) -> None:
    best = pairings[0]

    def is_close(other: Pairing) -> bool:
        differing = [pair for pair in ((best.user, other.user), (best.item, other.item)) if pair[0] is not pair[1]]
        are_named = all(candidate.clues[0].points >= ORDER_AS_USER for pair in differing for candidate in pair)
        return best.points - other.points < (CLOSE_BY_NAME if are_named else CLOSE_BY_VALUES)

    close = list(filter(is_close, pairings))[:4]
    if len({pairing.user.column for pairing in close}) == 1:
        only_one([pairing.item.column for pairing in close], source, "item")
    elif len({pairing.item.column for pairing in close}) == 1:
        only_one([pairing.user.column for pairing in close], source, "user")
    else:
        hint = " The file has no header." if best.user.column.startswith("column_") else ""
        pairs = " or ".join(f"{pairing.user.column!r} and {pairing.item.column!r}" for pairing in close)
        flags = ", or ".join(f"{flag('user', user.column)} {flag('item', item.column)}" for user, item, _ in close)
        raise DataError(f"{source}: the user and the item could be {pairs}.{hint} Choose with user= and item=: {flags}")


def _choice(best: Candidate, candidates: list[Candidate], runner_up: Candidate | None) -> RoleChoice:
    overrules_a_name = any(
        other.has_usual_name
        and other.clues[0].points > best.clues[0].points
        and other.clues[1:]
        and not _is_void(other)
        for other in candidates
    )
    second = None if runner_up is None else f"{runner_up.column} ({runner_up.reason})"
    return RoleChoice(best.column, best.reason, second, is_guess=not best.has_usual_name or overrules_a_name)


def _is_void(candidate: Candidate) -> bool:
    """Tell whether a column lost for a reason that needs no word: it says nothing at all."""
    return any(clue.reason in ("it is empty", "it has one value") for clue in candidate.clues)
