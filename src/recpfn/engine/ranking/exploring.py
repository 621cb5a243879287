"""Exploration: which items have had little exposure, how much more each deserves, and the draw for a page.

Each new item has a Beta posterior on the rate at which it is taken when shown. Its weight is the probability that its
rate is the best, so drawing by weight is Thompson sampling. The draw is systematic, so each item's probability of being
shown is known.
"""

import hashlib
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import greater, helper, inline, kernel, lesser, span
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.sequences import Sequences
from recpfn.engine.ranking.fill import (
    CLOSED,
    OPEN,
    Candidates,
    Filling,
    Marks,
    Pages,
    Reserved,
    close_list,
    end_of_pins,
    fill_page,
    open_list,
    set_states,
)
from recpfn.engine.ranking.ranked import EXPLORED, PINNED, Ranked
from recpfn.errors import DataError
from recpfn.ingest.schema import ITEM_ID
from recpfn.io.names import plain
from recpfn.io.time_units import DAY, SMALLEST_DATE
from recpfn.signals.core.timeline import first_from

LAUNCH_COLUMN = re.compile(
    r"(launch|releas|publish|creat|add|list|availab|introduc)\w*|(date)(launched|released|published|created|added)|firstavailable\w*"
)
NEW_FOR = 60 * DAY  # seconds from its launch
FEW_EVENTS = 20  # an item with so many is no longer explored. A shop whose items sell less has a lower bound
MOST_ITEMS = 500  # the newest, which are explored at once
USUAL_RATE = 0.02  # at which a shown item is taken, until the service has measured that
PRIOR_TAKES = 1.0
DRAWS = 400
EVEN_SHARE = 0.02  # of the weight is spread evenly, so that no item's probability falls to nothing
LEAST_RELEVANCE = 0.25  # of an item that the model has not scored for the user, against 1 for the best that it has
PLACE_IN_STRIDE = 0.7  # an explored item stands this far down its part of the page


class Unproven(NamedTuple):
    """The items to explore, and their weights."""

    items: np.ndarray
    weights: np.ndarray


def launch_times(data: Dataset) -> np.ndarray:
    """Return when each item was launched, by the catalogue or else by when an update brought it, or NaN."""
    times = np.full(len(data.items), np.nan)
    if (first_seen := data.descriptions.first_seen) is not None:
        numbers = data.items.numbers(first_seen[ITEM_ID])
        times[numbers[numbers >= 0]] = first_seen["time"].to_numpy()[numbers >= 0]
    filters = data.item_info.filters
    for name in filters.names:
        if holds_launch_dates(data, name):
            dates = filters.column(name).times
            return np.where(np.isnan(dates), times, dates)
    return times


def holds_launch_dates(data: Dataset, name: str) -> bool:
    """Tell whether a column of the catalogue says when its items were launched."""

    def has_dates() -> bool:
        with suppress(DataError):  # it only has the name
            return bool((data.item_info.filters.column(name).times > SMALLEST_DATE).any())
        return False

    return bool(LAUNCH_COLUMN.fullmatch(plain(name))) and data.cache.get_or_compute(("has dates", name), has_dates)


def new_items(
    launched: np.ndarray, first_sold: np.ndarray, popularity: np.ndarray, start: float, now: float
) -> np.ndarray:
    """Return the items that are new and have few events, newest first.

    An item counts as launched when it first sold, if nothing else is known and that was well after the log's start.
    Only where no item has any such date, those that never sold are taken, although some may be dead stock.
    """
    horizon = min(NEW_FOR, (now - start) / 2)
    launched = np.where(np.isnan(launched) & (first_sold > now - horizon), first_sold, launched)
    is_unproven = popularity < min(FEW_EVENTS, max(np.median(popularity[popularity > 0]) if popularity.any() else 0, 1))
    is_new = is_unproven & (launched >= now - NEW_FOR) & (launched <= max(now, time.time()))
    if not is_new.any():
        is_new = np.isnan(launched) & (popularity == 0)
    items = np.flatnonzero(is_new)
    return items[np.argsort(-launched[items], kind="stable")].astype(np.int32)


def newest_allowed(unproven: Unproven, allowed: np.ndarray) -> Unproven:
    """Return the newest MOST_ITEMS of those that are allowed, in rising order. It looks no further than it must."""
    end = 2 * MOST_ITEMS
    while len(kept := np.flatnonzero(allowed[unproven.items[:end]])) < MOST_ITEMS and end < len(unproven.items):
        end *= 4
    kept = kept[:MOST_ITEMS]
    kept = kept[np.argsort(unproven.items[kept])]
    return Unproven(unproven.items[kept], unproven.weights[kept])


def thompson_weights(n_shown: np.ndarray, n_taken: np.ndarray) -> np.ndarray:
    """Return each item's probability of having the highest rate of being taken. The newest items come first.

    The older items that were never shown all have the prior. So the best of their rates is drawn as one number.
    """
    if not n_shown.any():
        return np.full(len(n_shown), 1 / max(len(n_shown), 1))
    usual_rate = min((n_taken.sum() + 1) / (n_shown.sum() + 1 / USUAL_RATE), 0.5)
    prior_misses = PRIOR_TAKES * (1 / usual_rate - 1)
    is_pooled = (n_shown == 0) & (np.arange(len(n_shown)) >= MOST_ITEMS)
    own = np.flatnonzero(~is_pooled)
    n_pooled = len(n_shown) - len(own)

    rng = np.random.default_rng(0)
    misses = prior_misses + np.maximum(n_shown - n_taken, 0)[own]
    rates = rng.beta(PRIOR_TAKES + n_taken[own], misses, (DRAWS, len(own)))
    if n_pooled:
        from scipy.special import betaincinv

        rates = np.column_stack([rates, betaincinv(PRIOR_TAKES, prior_misses, rng.random(DRAWS) ** (1 / n_pooled))])
    n_wins = np.bincount(rates.argmax(1), minlength=len(own) + 1)
    wins = np.full(len(n_shown), n_wins[-1] / max(n_pooled, 1))
    wins[own] = n_wins[:-1]
    return (1 - EVEN_SHARE) * wins / DRAWS + EVEN_SHARE / len(n_shown)


def draws_of(names: Iterable[str], histories: Sequences, seed: int, pages: Pages) -> np.ndarray:
    """Return a number from 0 to 1 for each query and page, which depends on those two alone."""
    prefixes = [f"{seed} {start} ".encode() for start in pages.bounds[:-1].tolist()]
    subjects = (f"{name} ".encode(errors="replace") + histories[n].tobytes() for n, name in enumerate(names))
    digests = (hashlib.blake2b(prefix + subject, digest_size=6).digest() for subject in subjects for prefix in prefixes)
    return np.fromiter(map(int.from_bytes, digests), np.int64).reshape(-1, len(prefixes)) / 2**48


def fill_with_explored(
    filling: Filling,
    pins: Reserved,
    marks: Marks,
    unproven: Unproven,
    share: float,
    draws: np.ndarray,
    on_earlier_pages: np.ndarray,
) -> Ranked:
    """Do as `fill`, and give a share of each page's places to items that are drawn for it.

    Args:
        filling: The lists to fill. The candidates' scores make some items likelier to be drawn than others.
        pins: Those of all pages.
        marks: The working memory.
        unproven: The items to draw from, all of which pass the shared filter, in rising order.
        share: Of a page's places.
        draws: A number from 0 to 1 for each query and page.
        on_earlier_pages: Items that stay off the last page, whatever the draws of the earlier ones now give.
    """
    n_items = len(unproven.items)
    capacity = n_items + len(pins.items)
    urn = _Urn(
        items=np.empty(n_items, np.int32),
        weights=np.empty(n_items),
        probabilities=np.empty(n_items),
        drawn=Reserved(*(np.empty(capacity, column.dtype) for column in pins)),
    )
    ranked = filling.empty_rows()
    kept_off = on_earlier_pages.astype(np.int32)
    return ranked.take(slice(_fill_with_explored(filling, pins, marks, unproven, share, draws, kept_off, urn, ranked)))


class _Urn(NamedTuple):
    """One query's items that can still be drawn, and the draw for its present page."""

    items: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray
    drawn: Reserved  # together with the page's pins


@kernel
def _fill_with_explored(
    filling: Filling,
    pins: Reserved,
    marks: Marks,
    unproven: Unproven,
    share: float,
    draws: np.ndarray,
    on_earlier_pages: np.ndarray,
    urn: _Urn,
    ranked: Ranked,
) -> int:
    bounds = filling.pages.bounds
    size = 0
    for query in range(len(draws)):
        open_list(query, filling, marks)
        _weigh(query, unproven, filling.candidates, urn)
        n_left = len(unproven.items)
        n_listed = n_earlier = first_pin = 0
        for page in range(len(bounds) - 1):
            end_pin = end_of_pins(pins, first_pin, bounds[page + 1])
            if page == len(bounds) - 2:
                set_states(marks, on_earlier_pages, CLOSED)
            n_left = _keep_free(urn, n_left, marks)
            n_reserved = _draw(
                urn, n_left, pins, first_pin, end_pin, bounds[page], bounds[page + 1], share, draws[query, page]
            )
            n_earlier = n_listed
            n_listed = fill_page(query, page, filling, urn.drawn, 0, n_reserved, marks, ranked, size, n_earlier)
            first_pin = end_pin
        set_states(marks, on_earlier_pages, OPEN)
        size = close_list(query, filling, marks, ranked, size, n_earlier, n_listed)
    return size


@helper
def _weigh(query: int, unproven: Unproven, candidates: Candidates, urn: _Urn) -> None:
    """Fill the urn for one query. An item's weight is its own, times its relevance."""
    weights = urn.weights
    best_score = 1e-30
    for n in range(len(weights)):
        weights[n] = 0
    for entry in range(candidates.offsets[query], candidates.offsets[query + 1]):
        place = _place_of(candidates.items[entry], unproven)
        if place >= 0:
            weights[place] = greater(candidates.scores[entry], 0.0)
            best_score = greater(best_score, weights[place])
    for n in range(len(weights)):
        urn.items[n] = unproven.items[n]
        weights[n] = unproven.weights[n] * greater(np.sqrt(weights[n] / best_score), LEAST_RELEVANCE)


@helper
def _keep_free(urn: _Urn, n_items: int, marks: Marks) -> int:
    """Take the items out of the urn that the query may not have or has been shown, and return how many are left."""
    n_kept = 0
    for n in range(n_items):
        urn.items[n_kept] = urn.items[n]
        urn.weights[n_kept] = urn.weights[n]
        n_kept += marks.states[urn.items[n]] == marks.free
    return n_kept


@helper
def _draw(
    urn: _Urn, n_items: int, pins: Reserved, pin: int, end_pin: int, start: int, end: int, share: float, draw: float
) -> int:
    """Write a page's pins and drawn items in order of rank, and return their number. It has the ranks after `start`."""
    probabilities = span(urn.probabilities, 0, n_items)
    for n in range(n_items):
        probabilities[n] = urn.weights[n]
    for pinned in span(pins.items, pin, end_pin):
        place = first_from(urn.items, 0, n_items, pinned)
        if place < n_items and urn.items[place] == pinned:
            probabilities[place] = 0
    n_free = end - start - (end_pin - pin)
    n_drawn = int(np.ceil(_as_probabilities(probabilities, lesser(share * (end - start), float(n_free))) - draw - 1e-9))
    size = n_placed = 0
    passed = 0.0
    # The probabilities are laid end to end. An item is drawn if its stretch holds the draw plus a whole number.
    for n in range(n_items):
        if n_placed >= n_drawn:
            break
        passed += probabilities[n]
        if passed > draw + n_placed:
            n_pins_before = size - n_placed
            rank = start + 1 + int((n_placed + PLACE_IN_STRIDE) * n_free / n_drawn) + n_pins_before
            while pin < end_pin and pins.ranks[pin] <= rank:
                size = _append(urn.drawn, size, pins.ranks[pin], pins.items[pin], PINNED, 1.0)
                pin += 1
                rank += 1
            size = _append(urn.drawn, size, rank, urn.items[n], EXPLORED, probabilities[n])
            n_placed += 1
    for rest in range(pin, end_pin):
        size = _append(urn.drawn, size, pins.ranks[rest], pins.items[rest], PINNED, 1.0)
    return size


@inline
def _place_of(item: int, unproven: Unproven) -> int:
    n = first_from(unproven.items, 0, len(unproven.items), item)
    return n if n < len(unproven.items) and unproven.items[n] == item else -1


@helper
def _as_probabilities(weights: np.ndarray, n_wanted: float) -> float:
    """Scale weights to probabilities that add up to `n_wanted`, with none over 1, and return what they add up to."""
    scale = 0.0
    while True:  # each round lets more items reach 1, and shares what is left among the others
        n_certain = 0
        others = 0.0
        for weight in weights:
            if weight * scale >= 1:
                n_certain += 1
            else:
                others += weight
        if others == 0 or (n_wanted - n_certain) / others <= scale * (1 + 1e-12):
            break
        scale = (n_wanted - n_certain) / others
    total = 0.0
    for n in range(len(weights)):
        weights[n] = lesser(weights[n] * scale, 1.0)
        total += weights[n]
    return total


@inline
def _append(drawn: Reserved, size: int, rank: int, item: int, source: int, propensity: float) -> int:
    drawn.ranks[size] = rank
    drawn.items[size] = item
    drawn.sources[size] = source
    drawn.propensities[size] = propensity
    return size + 1
