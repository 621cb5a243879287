"""One call's options, checked and turned into integers for the ranking."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from recpfn.data import limits
from recpfn.data.attributes import categories_of, matching
from recpfn.data.dataset import Dataset
from recpfn.data.histories import distinct_keys, is_per_query, read_keyed
from recpfn.data.names import listing
from recpfn.data.times import parse_moment
from recpfn.errors import DataError, DataWarning
from recpfn.ranking.top import Request
from recpfn.sequences import Sequences

OnUnknown = Literal["warn", "ignore", "raise"]


def report_unknown(ids: list[str], what: str, outcome: str, on_unknown: OnUnknown, stacklevel: int = 4) -> None:
    if on_unknown not in ("warn", "ignore", "raise"):
        raise DataError(f"on_unknown must be 'warn', 'ignore' or 'raise', not {on_unknown!r}.")
    if ids and on_unknown == "raise":
        raise DataError(f"Unknown {what}: {listing(ids, most=5)}.")
    if ids and on_unknown == "warn":
        warnings.warn(f"Unknown {what}: {listing(ids, most=5)}. {outcome}", DataWarning, stacklevel)


@dataclass(frozen=True)
class Asking:
    k: int
    exclude_seen: bool
    allow: Any
    deny: Any
    where: Any
    cap: Mapping[str, int] | None
    on_unknown: OnUnknown
    at: Any

    def __post_init__(self) -> None:
        if isinstance(self.k, bool) or not isinstance(self.k, int | np.integer) or not 1 <= self.k <= limits.K:
            raise DataError(f"k must be a whole number from 1 to the limit of {limits.K:,}, not {self.k!r}.")

    def request(self, data: Dataset, keys: pl.Series, histories: Sequences) -> Request:
        asked_at = self._times(data, keys)
        if asked_at is not None and histories.times is not None:
            histories = histories.keep(histories.times <= asked_at[histories.owners])
        barred = histories if self.exclude_seen else histories.tails(0)
        allowed = None if self.where is None else matching(data.attributes, self.where)
        only = has_only = None
        if is_per_query(self.allow):
            only, has_only = self._own_lists(data, keys, "allow")
        elif self.allow is not None:
            allowed = self._shared_list(data, "allow") & (True if allowed is None else allowed)
        if is_per_query(self.deny):
            barred = barred.joined(self._own_lists(data, keys, "deny")[0])
        elif self.deny is not None:
            allowed = ~self._shared_list(data, "deny") & (True if allowed is None else allowed)
        cap = categories_of(data.attributes, self.cap) if self.cap else None
        histories = histories.last_sessions(data.session_gap)
        return Request(histories, int(self.k), bool(self.exclude_seen), barred, allowed, only, has_only, cap, asked_at)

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

    def _read(self, data: Dataset, name: str) -> Any:
        lists = read_keyed(getattr(self, name), data.items, name)
        report_unknown(lists.unknown, f"items in {name}", "They are ignored.", self.on_unknown, stacklevel=7)
        return lists
