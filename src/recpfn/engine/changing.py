"""From one snapshot to the next: a fit, a change, and a refresh. Each does only as much work as it must."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.changes import Change, update_dataset
from recpfn.dataset.compaction import compact, without_users
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.decisions import decide, with_counted_units
from recpfn.dataset.encoding import have_equal_vectors, with_titles_encoded, without_encoded_titles
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.products import Products
from recpfn.dataset.reinterpreting import reinterpret_events
from recpfn.dataset.retention import apply_retention
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.tombstones import Tombstone, apply_tombstones
from recpfn.dataset.weighting import find_late_strengths, weigh_by_strengths
from recpfn.engine.lists import ranker_for
from recpfn.engine.origin import Origin, Removals
from recpfn.engine.snapshot import Snapshot, source_of
from recpfn.errors import DataError
from recpfn.ingest.ratings import FEWEST_RATINGS
from recpfn.io.time_units import WEEK
from recpfn.model.adaptation_cache import target_in
from recpfn.model.scorer import LARGE_LOG, EvidenceScorer
from recpfn.scorer import Arrays, Learned, Scorer
from recpfn.signals.cooccurrence.table import REACH
from recpfn.zoo.model import Model

PATCHED_SHARE = 0.01  # of the log may be new before the tables are built again
MOST_PATCHED = 50_000  # and at most so many events
# In a large log, where a build takes minutes, a patch may be larger, and removed users are taken out without one.
LARGE_PATCHED_SHARE = 0.03
LARGEST_PATCH = 2_000_000
TRACE_SECONDS = WEEK  # for so long, the sketches and the adaptation of a large log may rest on a removed user


def fit_dataset(
    model: Model, data: Dataset, origin: Origin, partitioning: Partitioning = IN_MEMORY, earlier: Dataset | None = None
) -> Snapshot:
    """Return the snapshot of a settled dataset. The vectors of `earlier` are used again where they still hold."""
    return index_dataset(model, _with_vectors(model, data, earlier), origin, partitioning)


def index_dataset(
    model: Model,
    data: Dataset,
    origin: Origin,
    partitioning: Partitioning = IN_MEMORY,
    learned: Learned | None = None,
    saved: Arrays | None = None,
) -> Snapshot:
    """Fit a scorer to a dataset that has its vectors. It must be settled, unless the scorer can be patched.

    `learned` and `saved` are the adaptation and the tables to use again. With saved tables, no decision is made anew.
    """
    if saved is None:
        data, origin = _with_rating_scale(data, origin)
    products = Products.of(data, partitioning=partitioning)
    model_data = data if products is None else products.data
    if saved is None:
        decisions = decide(data, model_data.events.settled, origin.reading_options, origin.decisions, not origin.unread)
        origin = replace(origin, decisions=decisions)
    scorer = model.new_scorer()
    scorer.fit(source_of(model_data.without_recent(), scorer, partitioning), learned, saved)
    if not model_data.is_settled:
        scorer = _patch(scorer, model_data)
    snapshot = Snapshot(model, data, origin, scorer, products, partitioning)
    ranker_for(snapshot)
    return snapshot


def apply_change(snapshot: Snapshot, change: Change, readapts: bool = False) -> Snapshot:
    """Return the snapshot after a change. This is the one way in which the library and the service change data.

    The networks' adaptation to the log stays, unless `readapts` is set, users leave a log that is not large, or the
    events get their first strengths.
    """
    readapts = readapts or is_trace_overdue(snapshot.origin)
    is_large = len(snapshot.data.events) > LARGE_LOG and isinstance(snapshot.scorer, EvidenceScorer)
    has_leavers = any(user in snapshot.data.users for user in change.removed_users)
    if has_leavers and is_large and not readapts:
        snapshot = _without_users(snapshot, pl.Series(change.removed_users, dtype=pl.String))
        change = replace(change, removed_users=())
        has_leavers = False
    data = update_dataset(snapshot.data, change, snapshot.origin.reading_options, snapshot.partitioning)
    n_new = max(len(data.events) - len(snapshot.data.events), 0)
    origin = replace(snapshot.origin, unread=snapshot.origin.unread + n_new)
    if change.item_columns:
        origin = replace(origin, decisions=with_counted_units(origin.decisions, data))
    snapshot = replace(snapshot, origin=origin)
    has_outgrown = snapshot.origin.began_empty and n_new > 0 and 2 * snapshot.origin.unread >= len(data.events)
    new_columns = [] if change.events is None else change.events.columns
    if options := find_late_strengths(data, new_columns, snapshot.origin.events):
        data = weigh_by_strengths(_apply_retention(snapshot, data), options, snapshot.partitioning)
        return refit(replace(snapshot, origin=replace(snapshot.origin, events=options)), data=data)
    if readapts or has_leavers or has_outgrown:
        return refit(snapshot, data=data)
    return _with_data(snapshot, data, is_large)


def record_departures(snapshot: Snapshot, departures: Sequence[tuple[str, Tombstone]]) -> Snapshot:
    """Return the snapshot with a tombstone for each user whom the next change removes or merges."""
    tombstones = snapshot.origin.tombstones.with_departures(snapshot.data, departures)
    return replace(snapshot, origin=replace(snapshot.origin, tombstones=tombstones))


def apply_removals(snapshot: Snapshot, removals: Removals) -> Snapshot:
    """Return the snapshot with those of another recommender's removals that it lacks, and with no overdue trace."""
    data, origin = _with_departures(snapshot.data, snapshot.origin, removals, snapshot.partitioning)
    snapshot = replace(snapshot, origin=origin)
    if data is not snapshot.data or is_trace_overdue(origin):
        snapshot = refit(snapshot, data=data)
    lacking = set(removals.items).difference(removals_of(snapshot).items)
    return apply_change(snapshot, Change(removed_items=sorted(lacking))) if lacking else snapshot


def inherit_removals(
    data: Dataset, origin: Origin, removals: Removals, partitioning: Partitioning = IN_MEMORY
) -> tuple[Dataset, Origin]:
    """Do as `apply_removals` for a dataset that is yet to be fitted."""
    remaining, origin = _with_departures(data, origin, removals, partitioning)
    if remaining is not data:
        remaining = _with_any_users(compact(remaining, partitioning=partitioning))
    return update_dataset(remaining, Change(removed_items=removals.items), origin.reading_options), origin


def removals_of(snapshot: Snapshot) -> Removals:
    removed = snapshot.data.descriptions.removed
    return Removals(snapshot.origin.tombstones, () if removed is None else tuple(removed.to_series()))


def is_trace_overdue(origin: Origin) -> bool:
    """Tell whether a large log must now be fitted again, so that nothing rests on the users who have left it."""
    return origin.trace_since is not None and time.time() > origin.trace_since + TRACE_SECONDS


def refit(snapshot: Snapshot, model: Model | None = None, data: Dataset | None = None) -> Snapshot:
    """Return what a fresh fit on all the data would give, perhaps with another model or with later data."""
    data = _apply_retention(snapshot, data or snapshot.data)
    origin = replace(snapshot.origin, unread=0, trace_since=None)
    if model is None or (model.encoder == snapshot.model.encoder and snapshot.scorer.uses_vectors):
        return fit_dataset(model or snapshot.model, data, origin, snapshot.partitioning, snapshot.data)
    return fit_dataset(model, without_encoded_titles(data), origin, snapshot.partitioning)


def as_baseline(snapshot: Snapshot, name: str) -> Snapshot:
    """Return the same data, answered by a baseline. That is fitted once for each state of the log."""

    def fit() -> Snapshot:
        model = Model.baseline(name)
        scorer = model.new_scorer()
        scorer.fit(source_of(snapshot.model_data, scorer, snapshot.partitioning))
        return Snapshot(model, snapshot.data, snapshot.origin, scorer)

    baseline = snapshot.cache.get_or_compute(("baseline", name), fit)
    edited = snapshot.edited_catalogue
    return replace(baseline, data=snapshot.data, products=snapshot.products, edited_catalogue=edited)


def fit_with_shipped_weights(outdated: Model, data: Dataset, origin: Origin, partitioning: Partitioning) -> Snapshot:
    """Move the data of a folder that was saved with an earlier release's weights to this release's."""
    model = outdated.with_name(outdated.settings.model)
    data = apply_retention(data, origin.events, partitioning)
    if model.encoder == outdated.encoder:
        return index_dataset(model, data, origin, partitioning)
    return fit_dataset(model, without_encoded_titles(data), origin, partitioning)


def _with_data(snapshot: Snapshot, data: Dataset, is_large: bool) -> Snapshot:
    """Return the snapshot of a dataset that extends ours: with the same tables, with patched ones, or with new ones."""
    old = snapshot.data
    if not is_large or data.descriptions.embeddings is not old.descriptions.embeddings:
        data = _with_vectors(snapshot.model, data, old)
    products = Products.of(data, snapshot.products, snapshot.partitioning)
    model_data = data if products is None else products.data
    has_new_descriptions = data.items is not old.items and data.descriptions.catalogue is not old.descriptions.catalogue
    is_patchable = isinstance(snapshot.scorer, EvidenceScorer)
    tables_hold = (
        have_equal_vectors(data, old)
        and model_data.events.settled.items is snapshot.model_data.events.settled.items
        and (is_large or not has_new_descriptions or not is_patchable)
    )
    if tables_hold and data.events.recent is old.events.recent and data.items is old.items:
        return replace(snapshot, data=data, products=products)  # only stock or the like has changed
    n_settled = len(data.events.settled.items)
    most = (
        min(LARGE_PATCHED_SHARE * n_settled, LARGEST_PATCH)
        if is_large
        else min(PATCHED_SHARE * n_settled, MOST_PATCHED)
    )
    can_patch = is_patchable and (is_large or data.events.recent is not None)
    if tables_hold and can_patch and data.events.n_recent <= most:
        scorer = _patch(snapshot.scorer, model_data)
        return Snapshot(snapshot.model, data, snapshot.origin, scorer, products, snapshot.partitioning, snapshot.stored)
    data = _with_vectors(snapshot.model, _apply_retention(snapshot, data), old)
    return index_dataset(
        snapshot.model, data, snapshot.origin, snapshot.partitioning, _reusable_adaptation(snapshot, data)
    )


def _without_users(snapshot: Snapshot, users: pl.Series) -> Snapshot:
    """Take users' events out of a large log, and out of its tables, without building the costly ones again."""
    scorer = snapshot.scorer
    assert isinstance(scorer, EvidenceScorer)
    settled = snapshot.model_data.events.settled
    numbers = snapshot.data.users.numbers(users)
    leaving = settled.take(numbers[(numbers >= 0) & (numbers < len(settled))]).sessions(snapshot.data.session_gap)
    data = _with_any_users(without_users(snapshot.data, users, snapshot.partitioning))
    origin = replace(snapshot.origin, unread=snapshot.origin.unread + len(leaving.items))
    origin = replace(origin, trace_since=origin.trace_since or time.time())
    saved = scorer.arrays_without(scorer.usable_events(leaving))
    return replace(
        index_dataset(snapshot.model, data, origin, snapshot.partitioning, scorer.export_adaptations(), saved),
        stored=snapshot.stored,
    )


def _with_departures(
    data: Dataset, origin: Origin, removals: Removals, partitioning: Partitioning
) -> tuple[Dataset, Origin]:
    if not len(removals.users.without(origin.tombstones)):
        return data, origin
    tombstones = origin.tombstones.union(removals.users)
    data = apply_tombstones(data, tombstones.without(origin.tombstones), partitioning)
    return data, replace(origin, tombstones=tombstones)


def _apply_retention(snapshot: Snapshot, data: Dataset) -> Dataset:
    return _with_any_users(apply_retention(data, snapshot.origin.events, snapshot.partitioning))


def _with_rating_scale(data: Dataset, origin: Origin) -> tuple[Dataset, Origin]:
    """Find the scale of ratings that have come since a fit which had none, once there are enough."""
    rated = data.events.settled.rated
    if origin.events.liked_from is not None or rated is None or np.count_nonzero(rated) < FEWEST_RATINGS:
        return data, origin
    data, options = reinterpret_events(data, origin.events)
    return data, replace(origin, events=options)


def _with_any_users(data: Dataset) -> Dataset:
    if not len(data.users) and data.descriptions.catalogue.is_empty():
        raise DataError("Without those users there would be no events. Delete the recommender instead.")
    return data


def _patch(scorer: Scorer, data: Dataset) -> Scorer:
    assert isinstance(scorer, EvidenceScorer)
    before, after = data.events.changed_stretches(REACH) if data.events.recent is not None else [Sequences.empty(0)] * 2
    before = scorer.usable_events(before.sessions(data.session_gap))
    after = scorer.usable_events(after.sessions(data.session_gap))
    return scorer.patch(before, after, len(data.items))


def _reusable_adaptation(snapshot: Snapshot, data: Dataset) -> Learned | None:
    """Return the adaptation that holds for a later state of the log. None does once it has gained a kind of input."""
    if _kinds_of_input(data) != _kinds_of_input(snapshot.data):
        return None
    learned = snapshot.scorer.export_adaptations()
    if data.events.types == snapshot.data.events.types:
        return learned
    return {name: values for name, values in learned.items() if not target_in(name)}  # the types have new numbers


def _kinds_of_input(data: Dataset) -> set[str]:
    kinds = set(data.events.settled.columns) - {"weights", "quantities", "rated"}
    return kinds if data.item_info.vectors is None else kinds | {"vectors"}


def _with_vectors(model: Model, data: Dataset, earlier: Dataset | None) -> Dataset:
    if not model.new_scorer().uses_vectors:
        return data
    return with_titles_encoded(data, model.encode, earlier, model.encoder.encodes_each_alone)
