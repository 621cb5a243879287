"""From a request and its subjects to the integers that the ranker and the scorer work on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.arguments import Context, EventTypes, ItemLists, Where
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.event_batch import interleave
from recpfn.dataset.feedback import standing_events
from recpfn.dataset.segments import segment_code
from recpfn.dataset.sequences import NO_ITEMS, Sequences
from recpfn.dataset.visits import are_targets
from recpfn.engine.constraints import Constraints
from recpfn.engine.keys import distinct_keys, report_unknown
from recpfn.engine.request import Exposure, Request
from recpfn.engine.rules import RULES
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import (
    Subjects,
    is_per_query,
    lists_for,
    of_histories,
    times_of_asking,
)
from recpfn.errors import DataError, warn
from recpfn.ingest.event_types import PURCHASE, is_purchase
from recpfn.io.names import listing, option, plain
from recpfn.model.scorer import EvidenceScorer
from recpfn.scorer import Scorer
from recpfn.signals.core.queries import NO_MASK, Eligible, Queries

DEFAULT_MODEL_CAN = 'The default model can: move a saved recommender to it with refresh(model="evidence").'


class Resolved(NamedTuple):
    """A call in integers. Where items are variants, `queries` name products, and `constraints` name variants."""

    queries: Queries  # whose `eligible` holds only the masked items: the seen, the disliked and the cart's
    constraints: Constraints
    names: Sequence[str] | pl.Series  # of the subjects, which seed their exploration
    exposure: Exposure | None
    is_public: bool


def resolve(snapshot: Snapshot, request: Request, subjects: Subjects) -> Resolved:
    """Apply a request's options and rules to its subjects."""
    data = snapshot.data
    histories = subjects.sequences
    asked_at = times_of_asking(data, request.at, subjects.keys)
    if asked_at is not None and histories.times is not None:
        histories = histories.keep(histories.times <= asked_at[histories.owners])
    target = target_numbers(data, request.target)
    segments = _segments(data, request.context, subjects)
    standing = standing_events(snapshot.as_products(histories))
    excluded = excluded_types(snapshot, request, subjects.are_pages)
    masked = _masked_items(standing, excluded)
    if subjects.carts is not None:
        masked = masked.append_each(snapshot.as_products(subjects.carts))

    constraints = _apply_rules(snapshot, request, subjects.keys, histories)
    if request.only_seen:
        constraints.restrict(snapshot.variants_of(standing.keep(are_targets(standing, target))))
    queries = Queries(
        histories=snapshot.scorer.usable_events(standing).last_sessions(data.session_gap),
        eligible=Eligible(NO_MASK, NO_ITEMS, masked),
        exclude_seen=excluded is True,
        asked_at=asked_at,
        horizon=request.horizon,
        target=target,
        segments=segments,
        window=_window(data, request),
    )
    queries = drop_unsupported_options(snapshot.scorer, request, queries)
    return Resolved(queries, constraints, subjects.names or subjects.keys, request.exposure, request.is_public)


def drop_unsupported_options(scorer: Scorer, request: Request, queries: Queries) -> Queries:
    """Return the queries without what the model cannot use, and warn if that is anything."""
    if isinstance(scorer, EvidenceScorer):
        return queries
    asked = {
        "horizon": request.horizon == "visit" and request.at is None,
        "target": request.target,
        "context": request.context,
        "within": request.within,
    }
    if ignored := [option(name) for name, value in asked.items() if value]:
        warn(f"This model cannot use {', '.join(ignored)}, and answers without. {DEFAULT_MODEL_CAN}")
    return queries._replace(target=(), window=None)


def type_numbers(data: Dataset, given: EventTypes | None, name: str) -> tuple[int, ...]:
    """Return the numbers of some event types. Order lines with no type are purchases, and have the number 0."""
    if given is None:
        return ()
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    wanted = [str(event_type).strip().lower() for event_type in listed]
    numbers = {name: {number} for number, name in enumerate(data.events.types, 1)}
    if data.events.has_untyped_purchases:
        numbers |= {name: numbers.get(name, set()) | {0} for name in (PURCHASE, *filter(is_purchase, wanted))}
    if unknown := [event_type for event_type in wanted if event_type not in numbers]:
        remedy = f"Its types are {listing(numbers)}" if numbers else f"Name its column of types with {option('event')}"
        raise DataError(f"{option(name)} names {listing(unknown)}, but the log has no such event type. {remedy}.")
    return tuple(sorted({number for event_type in wanted for number in numbers[event_type]}))


def target_numbers(data: Dataset, target: EventTypes | None) -> tuple[int, ...]:
    """Return the numbers of the types to predict. Events with no type count for every target, and need no number."""
    numbers = type_numbers(data, target, "target")
    if not data.events.types:
        return ()
    return tuple(filter(None, numbers)) or numbers


def excluded_types(snapshot: Snapshot, request: Request, is_page: bool = False) -> bool | tuple[int, ...]:
    """Return the numbers of the event types whose items are left out of a history's list, or True for all."""
    if request.only_seen:
        return False
    if isinstance(request.exclude_seen, Iterable):
        return type_numbers(snapshot.data, request.exclude_seen, "exclude_seen")
    if request.exclude_seen is not None:
        return bool(request.exclude_seen)
    if is_page:
        return True
    decisions = snapshot.origin.decisions
    if decisions.offers_repeats or snapshot.scorer.offers_only_seen:
        return False
    types = snapshot.data.events.types
    taking = decisions.taking_numbers(types)
    return True if len(taking) > len(types) else tuple(taking)


def users_among(data: Dataset, among: Where | None) -> np.ndarray | None:
    """Return the mask of the users who meet a filter, or None if there is no filter."""
    if among is None or (isinstance(among, Mapping) and not among):
        return None
    mask, has_any = data.user_info.filters.match_filter(among, "among")
    if not has_any:
        warn(f"No user matches the filter of among: {among!s:.200}")
    return mask


def _apply_rules(snapshot: Snapshot, request: Request, keys: pl.Series, histories: Sequences) -> Constraints:
    on_offer = snapshot.offer.allowed_mask([*request.rules.get("where", ()), *request.rules.get("where_any", ())])
    constraints = Constraints(snapshot, keys, histories, on_offer, request.on_unknown)
    for name, value in request.rules.items():
        RULES[name].apply(value, constraints)
    if request.shown is not None and len(request.shown):
        constraints.deny_products(Sequences.from_matrix(np.tile(request.shown, (len(histories), 1))))
    if request.exposure is not None and request.exposure.on_earlier_pages:
        items = snapshot.item_ids.numbers(pl.Series(request.exposure.on_earlier_pages))
        constraints.on_earlier_pages = snapshot.with_all_variants(Sequences.from_arrays([items[items >= 0]])).items
    return constraints


def _window(data: Dataset, request: Request) -> float | None:
    if request.within is not None and (not data.events.has_clock or data.events.has_counters):
        raise DataError(f"{option('within')} needs a log with dates in a time column.")
    return request.within


def _masked_items(histories: Sequences, excluded: bool | tuple[int, ...]) -> Sequences:
    """Return the items that each history rules out. A disliked one always is."""
    if excluded is True:
        return histories
    if excluded:
        return histories.keep(np.isin(histories.column("types"), excluded) | histories.column("disliked"))
    return Sequences.empty(len(histories)) if histories.disliked is None else histories.keep(histories.disliked)


def _segments(data: Dataset, context: Context | None, subjects: Subjects) -> np.ndarray | None:
    """Return the subjects' segment codes, with the values of `context` in place of those that are known."""
    if context is None:
        return subjects.segments
    if not isinstance(context, Mapping):
        raise DataError(f"context must be {{column: value}}, or that for each query, not {context!r:.60}.")
    columns = data.segment_columns
    codes = (
        np.zeros((len(subjects.keys), len(columns)), np.int64)
        if subjects.segments is None
        else subjects.segments.copy()
    )
    given: list[tuple[Any, Any]] = [(slice(None), context)]
    if context and all(isinstance(values, Mapping) for values in context.values()):
        places = {key: n for n, key in enumerate(subjects.keys)}
        named, _ = distinct_keys(list(context), "the keys of context")
        given = [(places.get(key, slice(0)), values) for key, values in zip(named, context.values(), strict=False)]
    for rows, values in given:
        for written, value in values.items():
            if (name := plain(str(written))) not in columns:
                raise DataError(f"context has {written!r}, but the users' columns are {listing(columns)}.")
            codes[rows, list(columns).index(name)] = segment_code(name, value, columns[name])
    return codes if len(columns) else None


def with_carts(snapshot: Snapshot, users: Subjects, after: ItemLists | None, request: Request) -> Subjects:
    """Append each user's open cart to their history. One plain list is every user's cart.

    Events with no time of their own happen at the time of asking, or else at the log's end.
    """
    if after is None:
        return users
    events = snapshot.data.events
    histories = users.sequences
    given = of_histories(snapshot, after)
    report_unknown(given.unknown, "items in after", "They are left out.", request.on_unknown)
    if is_per_query(after):
        carts, _ = lists_for(given, users.keys, "after")
    else:
        carts = given.sequences.take(np.zeros(len(histories), int))
    if events.has_clock and carts.times is None:
        now = times_of_asking(snapshot.data, request.at, users.keys)
        if now is None:  # a second on, so that the cart stands after a last order of that very moment
            now = np.full(len(carts), events.end + 1.0)
            np.maximum.at(now, histories.owners, histories.column("times") + 1.0)
        carts = replace(carts, times=now[carts.owners])
    later = replace(carts, orders=None, times=carts.times if events.has_clock else None)
    return users._replace(sequences=interleave(histories, later), carts=carts)
