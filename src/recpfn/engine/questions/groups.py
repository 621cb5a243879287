"""Rows of a page: a user's best categories or brands, each with its best items, and no item twice.

With the history's own items as the groups, these are rows of "because you viewed X".
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.feedback import standing_events
from recpfn.dataset.filter_columns import ValueIndex
from recpfn.dataset.sequences import NO_ITEMS, Sequences, offsets_of
from recpfn.engine.lists import make_lists
from recpfn.engine.questions.support import score_supported
from recpfn.engine.ranking.ranked import Ranked
from recpfn.engine.ranking.ranker import ScoreFunction
from recpfn.engine.request import Request
from recpfn.engine.resolving import Resolved, resolve
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects
from recpfn.errors import DataError
from recpfn.ingest.schema import ITEM_ID
from recpfn.signals.core.chosen import chosen_items

BY_HISTORY = ("history", ITEM_ID)
LOOKED_AT = 150  # of a user's best items decide which groups are theirs, or more for a large page
SPARE_GROUPS = 3  # are tried in place of those that turn out to be empty
UNSOLD_WEIGHT = 1e-3  # of an item with no events, in the popularity of its group

Narrow = Callable[[Resolved, np.ndarray], Resolved]  # limits each query to one group


class Grouped(NamedTuple):
    """Lists in rows. Each entry of `ranked` has a group, and its rank is within that group."""

    ranked: Ranked
    groups: pl.Series
    group_ranks: np.ndarray


def answer(snapshot: Snapshot, request: Request, subjects: Subjects) -> Grouped:
    if not isinstance(request.by, str):
        raise DataError(f"by must be a column of the catalogue, or 'history', not {request.by!r:.60}.")
    resolved = resolve(snapshot, request, subjects)
    catalogue = snapshot.catalogue
    score_batch = None
    if request.by == ITEM_ID or (request.by in BY_HISTORY and request.by not in catalogue.names):
        request.refuse_options("A row that follows an item of the history", "horizon", "within")
        histories = standing_events(resolved.constraints.histories)
        choices = _latest_items(histories.keep(snapshot.offer.is_product[histories.items]), request.k + SPARE_GROUPS)
        score_batch = partial(score_supported, snapshot, "next")
        narrow = partial(_after_item, snapshot)
        names = snapshot.data.items.typed
    else:
        column = catalogue.column(request.by)
        choices = _best_groups(snapshot, resolved, column.index, request)
        narrow = partial(_within_group, column.index)
        names = column.value_names

    rows = _Rows(snapshot, resolved, request, narrow, score_batch)
    for offset, size in resolved.constraints.page_bounds(request.per_group):
        page = rows.fill_page(choices, offset, size)

    order = np.argsort(np.concatenate([NO_ITEMS, *(row.ranked.queries for row in page)]), kind="stable")
    return Grouped(
        Ranked.merge([row.ranked for row in page]),
        names.gather(np.concatenate([NO_ITEMS, *(row.groups[row.ranked.queries] for row in page)])[order]),
        np.concatenate([np.empty(0, np.int64), *(row.group_ranks[row.ranked.queries] for row in page)])[order],
    )


class _Row(NamedTuple):
    """The n-th row that was tried for each query."""

    groups: np.ndarray  # for each query, or -1 if it has no such row
    group_ranks: np.ndarray
    ranked: Ranked  # its items on the latest page
    shown: Sequences  # and on all pages so far


class _Rows:
    """Fills the rows page by page. The first page settles which rows there are, and no item comes twice on any."""

    def __init__(
        self,
        snapshot: Snapshot,
        resolved: Resolved,
        request: Request,
        narrow: Narrow,
        score_batch: ScoreFunction | None,
    ) -> None:
        self.snapshot = snapshot
        self.resolved = resolved
        self.k = request.k
        self.narrow = narrow
        self.score_batch = score_batch
        self.rows: list[_Row] = []

    def fill_page(self, choices: Sequences, offset: int, size: int) -> list[_Row]:
        if not offset:
            self._choose_rows(choices, size)
            return self.rows
        for n, row in enumerate(self.rows):
            ranked = self._fill_row(row.groups, [other for other in self.rows if other is not row], offset, size)
            ranked = ranked.take(~_is_in(ranked, row.shown))
            self.rows[n] = row._replace(ranked=ranked, shown=row.shown.append_each(ranked.lists(len(choices))))
        return self.rows

    def _choose_rows(self, choices: Sequences, size: int) -> None:
        """Try each query's groups in turn, until it has enough rows that are not empty."""
        n_rows = np.zeros(len(choices), np.int64)
        for turn in range(int(choices.lengths.max(initial=0))):
            is_asking = (choices.lengths > turn) & (n_rows < self.k)
            if not is_asking.any():
                break
            places = np.minimum(choices.offsets[:-1] + turn, len(choices.items) - 1)
            groups = np.where(is_asking, choices.items[places], -1)
            ranked = self._fill_row(groups, self.rows, 0, size)
            shown = ranked.lists(len(choices))
            n_rows = n_rows + (shown.lengths > 0)
            self.rows.append(_Row(np.where(shown.lengths > 0, groups, -1), n_rows, ranked, shown))

    def _fill_row(self, groups: np.ndarray, others: list[_Row], offset: int, size: int) -> Ranked:
        constraints = self.resolved.constraints.for_page(offset)
        narrowed = self.narrow(self.resolved._replace(constraints=constraints), groups)
        for other in others:
            narrowed.constraints.deny_products(other.shown)
        ranked = make_lists(self.snapshot, narrowed, size, self.score_batch)
        return ranked.take(groups[ranked.queries] >= 0)


def _is_in(ranked: Ranked, lists: Sequences) -> np.ndarray:
    n_items = int(max(ranked.items.max(initial=0), lists.items.max(initial=0))) + 1
    return np.isin(ranked.queries * n_items + ranked.items, lists.cells(n_items))


def _best_groups(snapshot: Snapshot, resolved: Resolved, index: ValueIndex, request: Request) -> Sequences:
    """Return each query's groups, best first by the summed scores of the items that their rows would show."""
    plain_list = resolved.constraints.replace(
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
    leading = _leading_groups(snapshot, index, plain_list.allowed)[: request.k + SPARE_GROUPS]
    both = best.append_each(Sequences.from_matrix(np.tile(leading, (n_queries, 1))))
    return _first(
        chosen_items(replace(both, items=both.items.astype(np.int32)), len(index.rows_of_value)),
        request.k + SPARE_GROUPS,
    )


def _leading_groups(snapshot: Snapshot, index: ValueIndex, allowed: np.ndarray | None) -> np.ndarray:
    """Return all groups, by the falling popularity of their allowed items."""

    def compute() -> np.ndarray:
        popularity = snapshot.data.events.popularity(len(snapshot.data.items)) + UNSOLD_WEIGHT
        if allowed is not None:
            popularity = np.where(allowed, popularity, 0)
        members = index.rows_of_value
        return np.argsort(-np.bincount(members.owners, popularity[members.items]), kind="stable")

    return snapshot.catalogue.arrays.derive("leading groups", [index, allowed], compute)


def _latest_items(histories: Sequences, most: int) -> Sequences:
    """Return each history's latest distinct items, latest first, without the disliked ones."""
    backwards = histories.reorder(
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


def _after_item(snapshot: Snapshot, resolved: Resolved, items: np.ndarray) -> Resolved:
    """Ask about one item in place of each whole history. What the history rules out stays out, and so does the item."""
    histories = Sequences(offsets_of(items >= 0), items[items >= 0].astype(np.int32))
    resolved.constraints.deny_products(histories)
    queries = resolved.queries._replace(
        histories=snapshot.as_products(histories), horizon=None, asked_at=None, window=None
    )
    return resolved._replace(queries=queries)
