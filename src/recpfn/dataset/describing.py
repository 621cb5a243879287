"""The decisions that were made for a log, as the few lines that `fit` and `inspect` print."""

from collections.abc import Iterator

import numpy as np

from recpfn.dataset.availability import find_restrictions
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.decisions import Decisions, mark_catalogued, with_counted_units
from recpfn.ingest.dislikes import RATING_RANGE
from recpfn.ingest.event_types import is_return
from recpfn.ingest.options import EventOptions, ItemOptions, ReadingOptions
from recpfn.ingest.strengths import strength_scale
from recpfn.io.names import listing


def describe_decisions(data: Dataset, decisions: Decisions, options: ReadingOptions) -> list[str]:
    """Return a sentence for each decision that bears on this log, with the flag that overrules it."""
    on_repeats = _on_repeats(decisions) if len(data.events) else ()
    return [*on_repeats, *_on_items(data, decisions, options.items), *_on_events(data, options.events)]


def _on_repeats(decisions: Decisions) -> Iterator[str]:
    if decisions.offers_repeats:
        share = f"{decisions.repeat_share:.0%}"
        yield f"Lists include what a user has had, since {share} of later events are repeats (--exclude-seen all)."
    elif decisions.browsing_types:
        yield (
            "Lists leave out what a user has had, since repeats are rare, but not what only had events of the type "
            f"{listing(decisions.browsing_types, ' or ', most=5)} (--include-seen, --exclude-seen TYPE)."
        )
    else:
        yield "Lists leave out what a user has had, since repeats are rare (--include-seen)."


def _on_items(data: Dataset, decisions: Decisions, options: ItemOptions) -> Iterator[str]:
    counted = with_counted_units(decisions, data).counted_units
    for reason, columns, is_unavailable in find_restrictions(data.item_info.filters, options.available, counted):
        yield (
            f"Not offered: {_count(is_unavailable, 'item')} {reason} by {listing(columns, ' or ')} "
            "(a filter on that column, or --items-available '')."
        )
    lacking = data.items.text.filter(~mark_catalogued(data))
    fees = list(decisions.fees)
    if decisions.is_catalogue_complete and len(lacking):
        yield f"Not offered, since the catalogue lacks them: {listing(lacking.sort(), most=5)} (--items-partial)."
        fees = sorted(set(fees) - set(lacking))
    if fees:
        yield f"Not offered, since they are fees or the like: {listing(fees, most=8)} (--fee ID, or --fee '')."


def _on_events(data: Dataset, options: EventOptions) -> Iterator[str]:
    events = data.events
    quantities = events.settled.quantities
    if quantities is not None and (is_returned := quantities < 0).any():
        kinds = "Refunds and negative quantities" if any(map(is_return, events.types)) else "Negative quantities"
        yield f"{kinds} cancel what was bought: {_count(is_returned, 'line')} (--no-returns)."
    if events.settled.rated is not None and options.liked_from is not None:
        unrated = "" if options.unrated is None else f", and {options.unrated:g} is no rating"
        yield f"A rating under {options.liked_from:g} speaks against its item{unrated} (--liked-from N)."
        if RATING_RANGE in options.fitted:
            yield "A higher rating counts more (--strength '')."
    if scale := strength_scale(options):
        own_length = "its item's length, or else from " if scale.uses_lengths else ""
        full = f"{own_length}{listing([scale.column])} {scale.full:g}"
        yield f"An event counts in full from {full}, and less below that (--strength '')."
    if statuses := options.fitted.get("status"):
        yield f"Cancelled, voided and failed orders, by {listing(statuses, ' or ')}, are no purchases (--status '')."
    if (is_guest := data.users.typed.is_null().to_numpy()).any():
        yield f"Kept as evidence of what goes together: {_count(is_guest, 'order')} with no customer (--no-guests)."


def _count(is_marked: np.ndarray, noun: str) -> str:
    count = np.count_nonzero(is_marked)
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
