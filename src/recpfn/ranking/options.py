"""One call's options, checked and turned into integers for the ranking."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
import polars as pl

from recpfn.data.dataset import Dataset
from recpfn.data.histories import Keyed, distinct_keys
from recpfn.data.inputs import Context, EventTypes, Horizon, Moments, OnUnknown, Relation
from recpfn.data.sequences import Sequences
from recpfn.data.times import parse_moment
from recpfn.data.users import code_of
from recpfn.data.visits import are_targets
from recpfn.errors import DataError, DataWarning
from recpfn.io import limits
from recpfn.io.names import listing, option, plain
from recpfn.ranking.rules import Applied, Rules
from recpfn.ranking.top import Request

NEW_NETWORK = 'The default model can: move a saved recommender to it with refresh(model="evidence").'


@dataclass(frozen=True)
class ListOptions:
    k: int = 10
    rules: Rules = field(default_factory=Rules)
    on_unknown: OnUnknown = "warn"
    at: Moments | None = None
    exclude_seen: bool | EventTypes = True
    only_seen: bool = False
    horizon: Horizon | None = None  # None is the next event, whenever it comes
    target: EventTypes | None = None
    context: Context | None = None
    relation: Relation = "next"

    def __post_init__(self) -> None:
        if isinstance(self.k, bool) or not isinstance(self.k, int | np.integer) or not 1 <= self.k <= limits.K:
            raise DataError(f"k must be a whole number from 1 to the limit of {limits.K:,}, not {self.k!r}.")
        for name, value, known in (("horizon", self.horizon or "auto", Horizon), ("relation", self.relation, Relation)):
            if value not in get_args(known):
                raise DataError(f"{name} must be {listing(get_args(known), ' or ')}, not {value!r}.")

    def request(self, data: Dataset, queries: Keyed, reads_everything: bool) -> Request:
        histories, asked_at = queries.sequences, self.times(data, queries.keys)
        if asked_at is not None and histories.times is not None:
            histories = histories.keep(histories.times <= asked_at[histories.owners])
        target, segments = type_numbers(data, self.target, "target"), self._segments(data, queries)
        all_seen, masked = self._masked(data, histories)
        rules = self.rules.applied(data, queries.keys, histories, self.on_unknown)
        if queries.carts is not None:
            masked = masked.joined(queries.carts)
        if self.only_seen:
            rules = _narrowed(rules, histories.keep(are_targets(histories, target)).distinct(), len(data.items))
        if not reads_everything:
            histories, target = self._nearest(histories), ()
        asked = asked_at, self.horizon, target, segments, self.relation
        return Request(histories.last_sessions(data.session_gap), int(self.k), all_seen, masked, rules, *asked)

    def times(self, data: Dataset, keys: pl.Series) -> np.ndarray | None:
        if self.at is None:
            return None
        if not data.has_clock:
            raise DataError("at= (--at) needs a log with a time column.")
        if not isinstance(self.at, Mapping):
            return np.full(len(keys), parse_moment(self.at, data.has_counters))
        moments = dict(zip(distinct_keys(list(self.at), "the keys of at")[0], self.at.values(), strict=False))
        if lacking := [key for key in keys if key not in moments]:
            raise DataError(f"at= has no time for {listing(lacking, most=5)}.")
        seconds = {moment: parse_moment(moment, data.has_counters) for moment in set(moments.values())}
        return np.array([seconds[moments[key]] for key in keys], np.float64)

    def _nearest(self, histories: Sequences) -> Sequences:
        """For a model that reads items and times alone."""
        asked = {"horizon": self.horizon == "visit" and self.at is None, "target": self.target, "context": self.context}
        if ignored := [option(name) for name, value in asked.items() if value]:
            message = f"This model cannot use {', '.join(ignored)}, and answers without. {NEW_NETWORK}"
            warnings.warn(message, DataWarning, stacklevel=6)
        return histories if histories.disliked is None else histories.keep(~histories.disliked)

    def _masked(self, data: Dataset, histories: Sequences) -> tuple[bool, Sequences]:
        """Whether all seen items are masked, and those that are. A disliked one always is."""
        if not self.only_seen and isinstance(self.exclude_seen, Iterable):
            seen = np.isin(histories.column("types"), type_numbers(data, self.exclude_seen, "exclude_seen"))
            return False, histories.keep(seen | histories.column("disliked"))
        if self.exclude_seen and not self.only_seen:
            return True, histories
        return False, histories.tails(0) if histories.disliked is None else histories.keep(histories.disliked)

    def _segments(self, data: Dataset, queries: Keyed) -> np.ndarray | None:
        if self.context is None:
            return queries.segments
        if not isinstance(self.context, Mapping):
            raise DataError(f"context must be {{column: value}}, or that for each query, not {self.context!r:.60}.")
        columns, keys = data.segment_columns, queries.keys
        codes = np.zeros((len(keys), len(columns)), np.int64) if queries.segments is None else queries.segments.copy()
        given: list[tuple[Any, Any]] = [(slice(None), self.context)]
        if self.context and all(isinstance(own, Mapping) for own in self.context.values()):
            places = {key: n for n, key in enumerate(keys)}
            named = distinct_keys(list(self.context), "the keys of context")[0]
            given = [(places.get(key, slice(0)), own) for key, own in zip(named, self.context.values(), strict=False)]
        for rows, own in given:
            for written, value in own.items():
                if (name := plain(str(written))) not in columns:
                    raise DataError(f"context has {written!r}, but the users' columns are {listing(columns)}.")
                codes[rows, list(columns).index(name)] = 0 if value is None else code_of(name, value, columns[name])
        return codes if len(columns) else None


def type_numbers(data: Dataset, given: EventTypes | None, name: str) -> tuple[int, ...]:
    if given is None:
        return ()
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    kinds, known = [str(kind).strip().lower() for kind in listed], data.event_types
    if unknown := [kind for kind in kinds if kind not in known]:
        remedy = f"Its types are {listing(known)}" if known else f"Name its column of types with {option('event')}"
        raise DataError(f"{option(name)} names {listing(unknown)}, but the log has no such event type. {remedy}.")
    return tuple(sorted({known.index(kind) + 1 for kind in kinds}))


def _narrowed(rules: Applied, lists: Sequences, n_items: int) -> Applied:
    """Each query may have the items of its list alone."""
    if rules.only is not None and rules.has_only is not None:
        own, allowed = (x.owners.astype(np.int64) * n_items + x.items for x in (lists, rules.only))
        lists = lists.keep(np.isin(own, allowed) | ~rules.has_only[lists.owners])
    return rules._replace(only=lists, has_only=np.ones(len(lists), bool))
