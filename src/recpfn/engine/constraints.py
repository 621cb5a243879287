"""What a call's rules ask of its lists, in item numbers. Each rule adds to it, and the ranker reads it."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from recpfn.arguments import ItemLists, OnUnknown, Where
from recpfn.dataset.derived_arrays import DerivedArrays
from recpfn.dataset.details import last_events
from recpfn.dataset.live_catalogue import LiveCatalogue
from recpfn.dataset.sequences import NO_ITEMS, Sequences
from recpfn.engine.keys import report_unknown
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import is_per_query, lists_for, read_lists
from recpfn.errors import DataError, warn
from recpfn.ingest.ids import as_series, id_text

MOST_PAGES = 100  # of a list in which each page is worked out from all before it


class Listed(NamedTuple):
    """A rule's items: one list, or one for each query."""

    lists: Sequences
    is_per_query: bool
    has_list: np.ndarray  # for each query, if the lists are per query


class DeniedValues(NamedTuple):
    of_queries: Sequences  # the values that each query may not have
    holders: Sequences  # each value's items


class QueryMasks(NamedTuple):
    """Filters that differ between queries. Queries with the same key have the same filter."""

    keys: np.ndarray
    mask_for: Callable[[int], np.ndarray]


class Promoted(NamedTuple):
    mask: np.ndarray
    share: float


class Constraints:
    """What the rules ask of a call. A repeated rule gives the very same arrays, so they can be cache keys."""

    allowed: np.ndarray | None = None  # (items,) bool, for all queries
    is_listed = False  # whether the caller named those one by one
    only: Sequences | None = None  # for each query a list of its own, where `has_only` says so
    has_only: np.ndarray | None = None
    denied: Sequences | None = None  # for each query
    denied_values: DeniedValues | None = None
    query_masks: QueryMasks | None = None
    factors: np.ndarray | None = None  # on each item's score
    worth: np.ndarray | None = None  # a factor that only the order heeds
    min_score: float | None = None
    diversity = 0.0
    categories: np.ndarray | None = None  # each item's, or -1
    most_of_a_category = 0
    promoted: tuple[Promoted, ...] = ()
    explored_share = 0.0
    offset = 0
    on_earlier_pages = NO_ITEMS  # where the service knows that, for a list that explores

    def __init__(
        self,
        snapshot: Snapshot,
        keys: pl.Series,
        histories: Sequences,
        allowed: np.ndarray | None,
        on_unknown: OnUnknown,
    ) -> None:
        self.snapshot = snapshot
        self.keys = keys
        self.histories = histories
        self.allowed = allowed
        self.on_unknown = on_unknown
        self.pins: dict[int, int] = {}  # {rank: item}
        self.pinned_variants: list[int] = []  # those that a pin names by their own id, and not by their product's

    def replace(self, **fields: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def for_page(self, offset: int) -> Self:
        """Return the constraints of the page that is asked for, or of an earlier one."""
        return self.replace() if offset == self.offset else self.replace(offset=offset, on_earlier_pages=NO_ITEMS)

    def page_bounds(self, size: int) -> list[tuple[int, int]]:
        """Return the offset and the length of each page up to the one that is asked for."""
        if self.offset > MOST_PAGES * size:
            raise DataError(f"This list has at most {MOST_PAGES} pages, and the offset {self.offset:,} is past them.")
        starts = sorted({0, *range(self.offset, 0, -size)})
        return [(start, end - start) for start, end in pairwise([*starts, self.offset + size])]

    # What rules look up.

    @property
    def catalogue(self) -> LiveCatalogue:
        return self.snapshot.catalogue

    @property
    def arrays(self) -> DerivedArrays:
        return self.snapshot.catalogue.arrays

    def match_filter(self, where: Where, rule: str) -> np.ndarray:
        """Return the mask of the items that meet a filter, and warn if there are none."""
        mask, has_any = self.catalogue.match_filter(where, rule)
        if not has_any:
            warn(f"No item matches the filter of {rule}: {where!s:.200}")
        return mask

    def read_items(self, items: ItemLists, rule: str) -> Listed:
        lists = read_lists(items, self.snapshot.item_ids, rule)
        report_unknown(lists.unknown, f"items in {rule}", "They are ignored.", self.on_unknown)
        if not is_per_query(items):
            return Listed(lists.sequences, False, np.empty(0, bool))
        per_query, has_list = lists_for(lists, self.keys, rule)
        return Listed(per_query, True, has_list)

    def read_each(self, items: list[Any], rule: str) -> list[int]:
        """Return the number of each item, or -1."""
        item_ids = self.snapshot.item_ids
        if (numbers := item_ids.items.plainly_known(items)) is None:
            names = id_text(as_series(items, rule), rule)
            numbers = item_ids.numbers(names)
            report_unknown(
                names.filter(numbers < 0).to_list(), f"items in {rule}", "They are ignored.", self.on_unknown
            )
        return numbers.tolist()

    def mask_of(self, items: np.ndarray, marked: bool = True) -> np.ndarray:
        """Return a mask that is `marked` for these items alone."""

        def mark() -> np.ndarray:
            mask = np.full(len(self.snapshot.data.items), not marked)
            mask[items] = marked
            return mask

        return self.arrays.get_or_compute((marked, items.tobytes()), mark)

    # What rules ask for.

    def require(self, mask: np.ndarray) -> None:
        """Allow only the marked items."""
        self.allowed = mask if self.allowed is None else self.arrays.all_of([self.allowed, mask])

    def require_for_last_item(self, mask_for: Callable[[int], np.ndarray]) -> None:
        """Allow each query only the items of `mask_for(its last item)`, where an empty history has the item -1."""
        last_items = np.append(self.histories.items, -1)[last_events(self.histories)]
        self.require_by_key(last_items, mask_for)

    def require_by_key(self, keys: np.ndarray, mask_for: Callable[[int], np.ndarray]) -> None:
        """Allow each query only the items of `mask_for(its key)`."""
        earlier = self.query_masks
        if earlier is None:
            self.query_masks = QueryMasks(keys, mask_for)
            return
        both, joint_keys = np.unique(np.column_stack([earlier.keys, keys]), axis=0, return_inverse=True)
        arrays = self.arrays

        def joint_mask_for(key: int) -> np.ndarray:
            return arrays.all_of([earlier.mask_for(int(both[key, 0])), mask_for(int(both[key, 1]))])

        self.query_masks = QueryMasks(joint_keys.ravel(), joint_mask_for)

    def restrict(self, lists: Sequences, has_list: np.ndarray | None = None) -> None:
        """Allow each query that has a list only the items of that list."""
        has_list = np.ones(len(lists), bool) if has_list is None else has_list
        if self.only is not None and self.has_only is not None:
            n_items = len(self.snapshot.data.items)
            passes = np.isin(lists.cells(n_items), self.only.cells(n_items)) | ~self.has_only[lists.owners]
            lists = lists.keep(passes).append_each(self.only.keep(~has_list[self.only.owners]))
            has_list = has_list | self.has_only
        self.only = lists
        self.has_only = has_list

    def deny(self, lists: Sequences) -> None:
        """Deny each query the items of its list."""
        self.denied = lists if self.denied is None else self.denied.append_each(lists)

    def deny_products(self, lists: Sequences) -> None:
        """Deny each query the items of its list, and their other variants."""
        self.deny(self.snapshot.with_all_variants(lists))

    def deny_by_value(self, values: Sequences, holders: Sequences) -> None:
        self.denied_values = DeniedValues(values, holders)

    def promote(self, mask: np.ndarray, share: float) -> None:
        self.promoted += (Promoted(mask, share),)
        self._check_shares()

    def explore(self, share: float) -> None:
        self.explored_share = share
        self._check_shares()

    def _check_shares(self) -> None:
        if (total := self.explored_share + sum(promoted.share for promoted in self.promoted)) > 1 + 1e-9:
            raise DataError(
                f"The shares of promote and explore add up to {total:g}, which is more than the whole list."
            )
