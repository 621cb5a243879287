"""Whether a log's users take items again, and which of its event types count as taking an item."""

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_history, starts_visit
from recpfn.ingest.event_types import is_browsing, is_cart_step, is_consumption, is_purchase

LEADS_TO = 0.3  # the share of one type's items that had another type first, from which that other one is browsing
MOST_TESTED_TYPES = 12  # with unknown names, the commonest
MOST_EVENTS = 50  # that one user counts as
COMMON_SHARE = 0.03  # of the events after a user's first, from which repeats are common
FEWEST_REPEATERS = 5  # users, or a third of them in a tiny log


def find_browsing_types(log: Sequences, names: tuple[str, ...]) -> list[str]:
    """Return the event types that leave an item still to be taken, by their names or by their place in the funnel."""
    if not names:
        return []
    types = log.column("types")
    counts = np.bincount(types, minlength=len(names) + 1)
    in_orders = np.bincount(types, log.column("orders") != 0, len(names) + 1)
    browsing = [name for name in names if is_browsing(name)]
    if len(browsing) == len(names) and not counts[0] and not any(map(is_cart_step, names)):
        return []  # as on a news site, where a view is all that there is

    commonest = [number for number in np.argsort(-counts, kind="stable")[:MOST_TESTED_TYPES].tolist() if number]
    firsts = {number: _first_positions(log, (types == number) & ~log.column("disliked")) for number in commonest}
    for number in commonest:
        name = names[number - 1]
        is_known = (
            name in browsing or is_purchase(name) or is_consumption(name) or in_orders[number] > counts[number] / 2
        )
        later_steps = [other for other in commonest if other != number and not is_browsing(names[other - 1])]
        leads_on = any(_leads_to(firsts[number], firsts[other]) for other in later_steps)
        if not is_known and leads_on:
            browsing.append(name)
    return sorted(browsing)


def repeat_share(taken: Sequences) -> float:
    """Return the share of events, after each user's first order or moment, whose item the user had taken before.

    Doubled rows, a page that is loaded twice and a new rating are no repeats. A few users cannot make repeats common.
    """
    if not len(taken.items):
        return 0.0
    is_reload = ~starts_visit(taken) & (taken.items == np.roll(taken.items, 1))
    taken = taken.keep(~is_reload)
    cells = taken.cells(int(taken.items.max()) + 1)
    by_cell = np.argsort(cells, kind="stable")
    earlier, later = by_cell[:-1], by_cell[1:]

    is_rated = taken.column("rated") > 0
    is_repeat = (cells[later] == cells[earlier]) & ~(is_rated[later] & is_rated[earlier])
    if taken.times is not None:
        is_repeat &= taken.times[later] > taken.times[earlier]
    if taken.orders is not None:
        is_repeat &= (taken.orders[later] != taken.orders[earlier]) | (taken.orders[later] == 0)

    n_repeats = np.bincount(taken.owners[later[is_repeat]], minlength=len(taken))
    n_later = np.bincount(taken.owners[_follows_the_first(taken)], minlength=len(taken))
    if np.count_nonzero(n_repeats) < min(FEWEST_REPEATERS, max(len(taken) / 3, 1)):
        return 0.0
    votes = np.minimum(MOST_EVENTS / np.maximum(n_later, 1), 1)
    return float(n_repeats @ votes / max(float(n_later @ votes), 1))


def _follows_the_first(log: Sequences) -> np.ndarray:
    """Mark the events that are neither a user's first, nor of its order or its time."""
    firsts = log.offsets[log.owners]
    is_later = ~starts_history(log)
    if log.times is not None:
        is_later &= log.times > log.times[firsts]
    if log.orders is not None:
        is_later &= (log.orders != log.orders[firsts]) | (log.orders == 0)
    return is_later


def _first_positions(log: Sequences, is_marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of a user and an item that have a marked event, sorted, and the position of each one's first."""
    positions = np.flatnonzero(is_marked)
    cells, firsts = np.unique(log.cells(int(log.items.max()) + 1)[positions], return_index=True)
    return cells, positions[firsts]


def _leads_to(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> bool:
    """Tell whether many of the other type's items had the one type first, which is the commoner."""
    _, in_one, in_other = np.intersect1d(one[0], other[0], assume_unique=True, return_indices=True)
    n_before = int(np.count_nonzero(one[1][in_one] < other[1][in_other]))
    return n_before > LEADS_TO * len(other[0]) and n_before > 2 * len(in_one) / 3 and len(one[0]) > len(other[0])
