"""One call's options, checked and turned into integers for the ranking."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl

from recpfn.data.attributes import categories_of, matching
from recpfn.data.dataset import Dataset
from recpfn.data.histories import Keyed, distinct_keys, is_per_query, read_keyed
from recpfn.data.inputs import Context, EventTypes, Horizon, ItemLists, Moments, OnUnknown, Where
from recpfn.data.sequences import Sequences
from recpfn.data.times import parse_moment
from recpfn.data.users import code_of
from recpfn.errors import DataError, DataWarning
from recpfn.io import limits
from recpfn.io.names import listing, option, plain
from recpfn.ranking.top import Request

NEW_NETWORK = 'The default model can: move a saved recommender to it with refresh(model="evidence").'


def report_unknown(ids: list[str], what: str, outcome: str, on_unknown: OnUnknown, stacklevel: int = 4) -> None:
    if on_unknown not in ("warn", "ignore", "raise"):
        raise DataError(f"on_unknown must be 'warn', 'ignore' or 'raise', not {on_unknown!r}.")
    if ids and on_unknown == "raise":
        raise DataError(f"Unknown {what}: {listing(ids, most=5)}.")
    if ids and on_unknown == "warn":
        warnings.warn(f"Unknown {what}: {listing(ids, most=5)}. {outcome}", DataWarning, stacklevel)


@dataclass(frozen=True)
class ListOptions:
    k: int = 10
    exclude_seen: bool | EventTypes = True
    allow: ItemLists | None = None
    deny: ItemLists | None = None
    where: Where | None = None
    cap: Mapping[str, int] | None = None
    on_unknown: OnUnknown = "warn"
    at: Moments | None = None
    horizon: Horizon | None = None  # None is the next event, whenever it comes
    target: EventTypes | None = None
    context: Context | None = None

    def __post_init__(self) -> None:
        if isinstance(self.k, bool) or not isinstance(self.k, int | np.integer) or not 1 <= self.k <= limits.K:
            raise DataError(f"k must be a whole number from 1 to the limit of {limits.K:,}, not {self.k!r}.")
        if self.horizon is not None and self.horizon not in get_args(Horizon):
            raise DataError(f"horizon must be {listing(get_args(Horizon), ' or ')}, not {self.horizon!r}.")

    def request(self, data: Dataset, queries: Keyed, reads_everything: bool) -> Request:
        keys, histories, asked_at = queries.keys, queries.sequences, self._times(data, queries.keys)
        if asked_at is not None and histories.times is not None:
            histories = histories.keep(histories.times <= asked_at[histories.owners])
        all_seen, barred = self._masked(data, histories)
        allowed = None if self.where is None else matching(data.attributes, self.where)
        only = has_only = masked = None
        if is_per_query(self.allow):
            only, has_only = self._own_lists(data, keys, "allow")
        elif self.allow is not None:
            allowed = self._shared_list(data, "allow") & (True if allowed is None else allowed)
        if is_per_query(self.deny):
            masked, barred = barred, barred.joined(self._own_lists(data, keys, "deny")[0])
        elif self.deny is not None:
            allowed = ~self._shared_list(data, "deny") & (True if allowed is None else allowed)
        cap = categories_of(data.attributes, self.cap) if self.cap else None
        target, segments = _type_numbers(data, self.target, "target"), self._segments(data, queries)
        if not reads_everything:
            histories, target = self._nearest(histories), ()
        histories, listed = histories.last_sessions(data.session_gap), self.allow is not None and only is None
        filters = barred, allowed, only, has_only, cap
        return Request(
            histories, int(self.k), all_seen, *filters, asked_at, masked, listed, self.horizon, target, segments
        )

    def _nearest(self, histories: Sequences) -> Sequences:
        """For a model that reads items and times alone."""
        asked = {"horizon": self.horizon == "visit" and self.at is None, "target": self.target, "context": self.context}
        if ignored := [option(name) for name, value in asked.items() if value]:
            warnings.warn(
                f"This model cannot use {', '.join(ignored)}, and answers without. {NEW_NETWORK}", DataWarning, 5
            )
        return histories if histories.disliked is None else histories.keep(~histories.disliked)

    def _masked(self, data: Dataset, histories: Sequences) -> tuple[bool, Sequences]:
        """Whether all seen items are masked, and those that are. A disliked one always is."""
        if isinstance(self.exclude_seen, Iterable):
            seen = np.isin(histories.column("types"), _type_numbers(data, self.exclude_seen, "exclude_seen"))
            return False, histories.keep(seen | histories.column("disliked"))
        if self.exclude_seen:
            return True, histories
        return False, histories.tails(0) if histories.disliked is None else histories.keep(histories.disliked)

    def _segments(self, data: Dataset, queries: Keyed) -> np.ndarray | None:
        if self.context is None:
            return queries.segments
        if not isinstance(self.context, Mapping):
            raise DataError(
                f"context must be {{column: value}} or {{query: {{column: value}}}}, not {self.context!r:.60}."
            )
        columns, keys = data.segment_columns, queries.keys
        codes = np.zeros((len(keys), len(columns)), np.int64) if queries.segments is None else queries.segments.copy()
        given: list[tuple[Any, Any]] = [(slice(None), self.context)]
        if self.context and all(isinstance(own, Mapping) for own in self.context.values()):
            places, named = (
                {key: n for n, key in enumerate(keys)},
                distinct_keys(list(self.context), "the keys of context")[0],
            )
            given = [(places.get(key, slice(0)), own) for key, own in zip(named, self.context.values(), strict=False)]
        for rows, own in given:
            for written, value in own.items():
                if (name := plain(str(written))) not in columns:
                    raise DataError(
                        f"context has {written!r}, but the columns that describe users are {listing(columns)}."
                    )
                codes[rows, list(columns).index(name)] = 0 if value is None else code_of(name, value, columns[name])
        return codes if len(columns) else None

    def _times(self, data: Dataset, keys: pl.Series) -> np.ndarray | None:
        if self.at is None:
            return None
        if not data.has_clock:
            raise DataError("at= (--at) needs a log with a time column.")
        if not isinstance(self.at, Mapping):
            return np.full(len(keys), parse_moment(self.at))
        moments = dict(zip(distinct_keys(list(self.at), "the keys of at")[0], self.at.values(), strict=False))
        if lacking := [key for key in keys if key not in moments]:
            raise DataError(f"at= has no time for {listing(lacking, most=5)}.")
        seconds = {moment: parse_moment(moment) for moment in set(moments.values())}
        return np.array([seconds[moments[key]] for key in keys], np.float64)

    def _shared_list(self, data: Dataset, name: str) -> np.ndarray:
        listed = np.zeros(len(data.items), bool)
        listed[self._read(data, name).sequences.items] = True
        return listed

    def _own_lists(self, data: Dataset, keys: pl.Series, name: str) -> tuple[Sequences, np.ndarray]:
        """A list for each query, and whether it was given one."""
        lists = self._read(data, name)
        places = {key: n for n, key in enumerate(lists.keys)}
        rows = np.array([places.get(key, -1) for key in keys], np.int64)
        if len(lists.keys) and len(keys) and (rows < 0).all():
            message = f"{name} has lists for {listing(lists.keys, most=5)}, but for none of this call's queries."
            warnings.warn(message, DataWarning, stacklevel=5)
        return lists.sequences.take_or_empty(rows), rows >= 0

    def _read(self, data: Dataset, name: str) -> Keyed:
        lists = read_keyed(getattr(self, name), data.items, name)
        report_unknown(lists.unknown, f"items in {name}", "They are ignored.", self.on_unknown, stacklevel=7)
        return lists


def _type_numbers(data: Dataset, given: EventTypes | None, name: str) -> tuple[int, ...]:
    if given is None:
        return ()
    kinds = [
        str(kind).strip().lower()
        for kind in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    ]
    if unknown := [kind for kind in kinds if kind not in data.event_types]:
        known = (
            f"Its types are {listing(data.event_types)}"
            if data.event_types
            else f"Name its column of types with {option('event')}"
        )
        raise DataError(f"{option(name)} names {listing(unknown)}, but the log has no such event type. {known}.")
    return tuple(sorted({data.event_types.index(kind) + 1 for kind in kinds}))
