"""A merchandiser's rules, for every list of items: as callers write them, and as the ranking applies them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np
import polars as pl

from recpfn.data.dataset import Dataset
from recpfn.data.histories import Keyed, is_per_query, read_keyed
from recpfn.data.inputs import ItemLists, OnUnknown, Where
from recpfn.data.sequences import Sequences
from recpfn.errors import DataError, DataWarning
from recpfn.io.names import listing

FACTORS = (1e-6, 1e6)  # of a boost
NO_PINS = np.empty((0, 2), np.int64)


class RuleKeywords(TypedDict, total=False):
    allow: ItemLists | None
    deny: ItemLists | None
    where: Where | None
    cap: Mapping[str, int] | None
    boost: Sequence[tuple[Where, float]] | None
    pin: Mapping[Any, int] | None
    exclude_same: str | None
    diversity: float


class Applied(NamedTuple):
    allowed: np.ndarray | None = None  # (items,) bool, for all queries
    listed: bool = False  # whether that comes from a list
    only: Sequences | None = None  # for each query, a list of its own, if `has_only` says so
    has_only: np.ndarray | None = None
    denied: Sequences | None = None  # for each query
    families: tuple[Sequences, Sequences] | None = None  # each query's values that it excludes, and each value's items
    cap: tuple[np.ndarray, int] | None = None  # each item's category (or -1), and the most of one in a list
    factors: np.ndarray | None = None  # (items,)
    pins: np.ndarray = NO_PINS  # rows of a rank and an item, by rank
    diversity: float = 0


def report_unknown(ids: list[str], what: str, outcome: str, on_unknown: OnUnknown, stacklevel: int = 4) -> None:
    if on_unknown not in ("warn", "ignore", "raise"):
        raise DataError(f"on_unknown must be 'warn', 'ignore' or 'raise', not {on_unknown!r}.")
    if ids and on_unknown == "raise":
        raise DataError(f"Unknown {what}: {listing(ids, most=5)}.")
    if ids and on_unknown == "warn":
        warnings.warn(f"Unknown {what}: {listing(ids, most=5)}. {outcome}", DataWarning, stacklevel)


@dataclass(frozen=True)
class Rules:
    allow: ItemLists | None = None
    deny: ItemLists | None = None
    where: Where | None = None
    cap: Mapping[str, int] | None = None
    boost: Sequence[tuple[Where, float]] | None = None
    pin: Mapping[Any, int] | None = None
    exclude_same: str | None = None
    diversity: float = 0

    def applied(self, data: Dataset, keys: pl.Series, histories: Sequences, on_unknown: OnUnknown) -> Applied:
        if not isinstance(self.diversity, int | float) or not 0 <= self.diversity <= 1:
            raise DataError(f"diversity must lie between 0 and 1, not {self.diversity!r}.")
        masks, found = (
            [data.offered, None if self.where is None else _matching(data, self.where, "where")],
            dict[str, Any](),
        )
        for name in ("allow", "deny"):
            if (given := getattr(self, name)) is None:
                continue
            lists = read_keyed(given, data.items, name)
            report_unknown(lists.unknown, f"items in {name}", "They are ignored.", on_unknown, stacklevel=7)
            if not is_per_query(given):
                masks.append(_marking(data, lists.sequences.items, name == "allow"))
                found["listed"] = found.get("listed") or name == "allow"
            elif name == "allow":
                found["only"], found["has_only"] = own_lists(lists, keys, name)
            else:
                found["denied"] = own_lists(lists, keys, name)[0]
        if self.exclude_same is not None:
            values, members = data.item_attributes.column(self.exclude_same).families
            own = values.take(histories.items)
            found["families"] = Sequences(own.offsets[histories.offsets], own.items).distinct(), members
        return Applied(
            _all_of(data, [mask for mask in masks if mask is not None]),
            cap=self._cap(data) if self.cap else None,
            factors=self._factors(data) if self.boost else None,
            pins=self._pins(data, on_unknown) if self.pin else NO_PINS,
            diversity=self.diversity,
            **found,
        )

    def _cap(self, data: Dataset) -> tuple[np.ndarray, int]:
        cap = self.cap
        if not isinstance(cap, Mapping) or len(cap) != 1 or not all(isinstance(n, int) and n > 0 for n in cap.values()):
            raise DataError(f"cap must be one column and a whole number, as in {{'category': 2}}, not {cap!r:.60}.")
        [(name, most)] = cap.items()
        return data.item_attributes.column(name).categories, most

    def _factors(self, data: Dataset) -> np.ndarray:
        try:
            boosts = [(where, float(factor)) for where, factor in self.boost or ()]
        except (TypeError, ValueError):
            raise DataError(
                f"boost must be a list of (filter, factor), as in [({{'brand': 'Acme'}}, 1.5)], not {self.boost!r:.60}."
            ) from None
        if faulty := [factor for _, factor in boosts if not FACTORS[0] <= factor <= FACTORS[1]]:
            raise DataError(f"A boost's factor lies between 0.000001 and 1,000,000, and {faulty[0]:g} does not.")
        masks = [(_matching(data, where, "boost"), factor) for where, factor in boosts]

        def multiply() -> tuple[np.ndarray, object]:
            return np.asarray(math.prod(np.where(mask, factor, 1) for mask, factor in masks)), masks

        return data.derived.made(("boost", *((id(mask), factor) for mask, factor in masks)), multiply)[0]

    def _pins(self, data: Dataset, on_unknown: OnUnknown) -> np.ndarray:
        ranks = list(self.pin.values()) if isinstance(self.pin, Mapping) else [None]
        if not all(type(rank) is int and 0 < rank < 2**31 for rank in ranks) or len(set(ranks)) < len(ranks):
            raise DataError(
                f"pin must be {{item: rank}}, with a rank of its own from 1 up for each, not {self.pin!r:.60}."
            )
        pinned = read_keyed({rank: [item] for item, rank in dict(self.pin or {}).items()}, data.items, "pin")
        report_unknown(pinned.unknown, "items in pin", "They are ignored.", on_unknown, stacklevel=8)
        pins = np.column_stack([np.array(ranks)[pinned.sequences.lengths > 0], pinned.sequences.items]).astype(np.int64)
        return pins[np.argsort(pins[:, 0])]


def own_lists(lists: Keyed, keys: pl.Series, name: str) -> tuple[Sequences, np.ndarray]:
    """A list for each query, and whether it was given one."""
    places = {key: n for n, key in enumerate(lists.keys)}
    rows = np.array([places.get(key, -1) for key in keys], np.int64)
    if len(lists.keys) and len(keys) and (rows < 0).all():
        message = f"{name} has lists for {listing(lists.keys, most=5)}, but for none of this call's queries."
        warnings.warn(message, DataWarning, stacklevel=7)
    return lists.sequences.take_or_empty(rows), rows >= 0


def _matching(data: Dataset, where: Where, name: str) -> np.ndarray:
    mask, has_any = data.item_attributes.matching(where, name)
    if not has_any:
        warnings.warn(f"No item matches the filter of {name}: {where!s:.200}", DataWarning, stacklevel=7)
    return mask


def _marking(data: Dataset, items: np.ndarray, value: bool) -> np.ndarray:
    def mark() -> np.ndarray:
        mask = np.full(len(data.items), not value)
        mask[items] = value
        return mask

    return data.derived.made((value, items.tobytes()), mark)


def _all_of(data: Dataset, masks: list[np.ndarray]) -> np.ndarray | None:
    """The masks are kept with the result, since only that keeps their identities from being used again."""
    if len(masks) < 2:
        return masks[0] if masks else None
    return data.derived.made(tuple(map(id, masks)), lambda: (np.logical_and.reduce(masks), masks))[0]
