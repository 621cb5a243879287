"""Rows of a page: a user's best categories or brands, each with its best items, and no item twice.

With the history's own items as the groups, these are rows of "because you viewed X".
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.filter_columns import ValueIndex
from recpfn.dataset.sequences import NO_ITEMS, Sequences, offsets_of
from recpfn.engine.lists import make_lists
from recpfn.engine.ranking.ranked import Ranked
from recpfn.engine.request import Request
from recpfn.engine.resolving import Resolved, resolve
from recpfn.engine.subjects import Subjects
from recpfn.errors import DataError
from recpfn.ingest.schema import ITEM_ID
from recpfn.tables.chosen import chosen_items

if TYPE_CHECKING:
    from recpfn.engine.snapshot import Snapshot

BY_HISTORY = ("history", ITEM_ID)
LOOKED_AT = 150  # of a user's best items decide which groups are theirs, or more for a large page
SPARE_GROUPS = 3  # are tried in place of those that turn out to be empty


class Grouped(NamedTuple):
    """Lists in rows. Each entry of `ranked` has a group, and its rank is within that group."""

    ranked: Ranked
    groups: pl.Series
    group_ranks: np.ndarray


def answer(snapshot: "Snapshot", request: Request, subjects: Subjects) -> Grouped:
    if not isinstance(request.by, str):
        raise DataError(f"by must be a column of the catalogue, or 'history', not {request.by!r:.60}.")
    resolved = resolve(snapshot, request, subjects)
    filters = snapshot.data.item_info.filters
    if request.by == ITEM_ID or (request.by in BY_HISTORY and request.by not in filters.names):
        choices = _latest_items(resolved.constraints.histories, request.k + SPARE_GROUPS)
        narrow = partial(_after_item, snapshot)
        names = snapshot.data.items.typed
    else:
        column = filters.column(request.by)
        choices = _best_groups(snapshot, resolved, column.index, request)
        narrow = partial(_within_group, column.index)
        names = column.value_names

    n_queries = len(choices)
    shown = Sequences.empty(n_queries)
    n_rows = np.zeros(n_queries, np.int64)
    parts = []
    groups = []
    group_ranks = []
    for turn in range(int(choices.lengths.max(initial=0))):
        is_asking = (choices.lengths > turn) & (n_rows < request.k)
        if not is_asking.any():
            break
        chosen = np.where(is_asking, choices.items[np.minimum(choices.offsets[:-1] + turn, len(choices.items) - 1)], -1)
        narrowed = narrow(resolved._replace(constraints=resolved.constraints.changed()), chosen)
        narrowed.constraints.deny(shown)
        ranked = make_lists(snapshot, narrowed, request.per_group)
        ranked = ranked.take(is_asking[ranked.queries])
        lists = ranked.lists(n_queries)
        n_rows[lists.lengths > 0] += 1
        shown = shown.joined(lists)
        parts.append(ranked)
        groups.append(chosen[ranked.queries])
        group_ranks.append(n_rows[ranked.queries])
    order = np.argsort(np.concatenate([NO_ITEMS, *(part.queries for part in parts)]), kind="stable")
    return Grouped(
        Ranked.merged(parts),
        names.gather(np.concatenate([NO_ITEMS, *groups])[order]),
        np.concatenate([n_rows[:0], *group_ranks])[order],
    )


def _best_groups(snapshot: "Snapshot", resolved: Resolved, index: ValueIndex, request: Request) -> Sequences:
    """Return each query's groups, best first by the summed scores of the items that their rows would show."""
    plain_list = resolved.constraints.changed(
        pins={}, promoted=(), explored_share=0.0, diversity=0.0, categories=None, most_of_a_category=0, offset=0
    )
    depth = max(LOOKED_AT, 4 * request.k * request.per_group)
    ranked = make_lists(snapshot, resolved._replace(constraints=plain_list), depth)
    worth = np.maximum(ranked.scores, 0) + 1e-9 / ranked.ranks  # fallback rows have only their order
    if plain_list.worth is not None:
        worth *= plain_list.worth[ranked.items]
    values = index.values_of_row.take(ranked.items)
    frame = pl.DataFrame({"query": ranked.queries[values.owners], "group": values.items, "worth": worth[values.owners]})
    totals = frame.group_by("query", "group").agg(pl.col("worth").head(request.per_group).sum())
    totals = totals.sort("query", "worth", "group", descending=[False, True, False])
    n_queries = len(resolved.queries.histories)
    best = Sequences(np.searchsorted(totals["query"].to_numpy(), np.arange(n_queries + 1)), totals["group"].to_numpy())

    # A user whose best items lie in few groups gets the shop's leading groups after those.
    popularity = snapshot.data.events.popularity(len(snapshot.data.items)) + 1e-3
    if plain_list.allowed is not None:
        popularity = np.where(plain_list.allowed, popularity, 0)
    members = index.rows_of_value
    leading = np.argsort(-np.bincount(members.owners, popularity[members.items]), kind="stable")[
        : request.k + SPARE_GROUPS
    ]
    both = best.joined(Sequences.from_matrix(np.tile(leading, (n_queries, 1))))
    return _first(
        chosen_items(replace(both, items=both.items.astype(np.int32)), len(members)), request.k + SPARE_GROUPS
    )


def _latest_items(histories: Sequences, most: int) -> Sequences:
    """Return each history's latest distinct items, latest first, without the disliked ones."""
    backwards = histories.reordered(
        histories.offsets[histories.owners]
        + histories.last_positions[histories.owners]
        - np.arange(len(histories.items))
    )
    return _first(chosen_items(backwards, int(histories.items.max(initial=0)) + 1), most)


def _first(lists: Sequences, most: int) -> Sequences:
    return lists.spans(lists.offsets[:-1], np.minimum(lists.offsets[:-1] + most, lists.offsets[1:]))


def _within_group(index: ValueIndex, resolved: Resolved, groups: np.ndarray) -> Resolved:
    constraints = resolved.constraints

    def mask_for(group: int) -> np.ndarray:
        return constraints.mask_of(index.rows_of_value[group] if group >= 0 else NO_ITEMS)

    constraints.require_by_key(groups, mask_for)
    return resolved


def _after_item(snapshot: "Snapshot", resolved: Resolved, items: np.ndarray) -> Resolved:
    """Ask about one item in place of each whole history. What the history rules out stays out, and so does the item."""
    histories = Sequences(offsets_of(items >= 0), items[items >= 0].astype(np.int32))
    resolved.constraints.deny(histories)
    queries = resolved.queries._replace(
        histories=snapshot.as_products(histories), horizon=None, asked_at=None, window=None
    )
    return resolved._replace(queries=queries)
