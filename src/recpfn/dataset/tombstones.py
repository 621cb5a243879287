"""The record of users who were removed or merged, by which their earlier events never come back under their id.

It holds a digest of each such id, and not the id. An event from before a removal is dropped, and one from before a
merge goes to the account. An event with no time cannot be shown to be later, so it counts as earlier.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recpfn.dataset.compaction import compact
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.overlap import events_of_users
from recpfn.dataset.parts import Partitioning
from recpfn.dataset.retention import append_events
from recpfn.errors import warn
from recpfn.ingest.schema import EVENT_KEY, USER_ID
from recpfn.io.time_units import SMALLEST_DATE

SCHEMA = pl.Schema(
    {
        "digest": pl.UInt64,
        "at": pl.Float64,
        "until": pl.Float64,
        "account": pl.String,
        "handed on": pl.Float64,
        "account digest": pl.UInt64,
    }
)
IDENTITY = ["digest", "at"]


class Tombstone(NamedTuple):
    """The end of one user id."""

    at: float  # when, by the clock
    until: float = -np.inf  # the log's own time for that, which counters or a fast clock make another
    account: str | None = None  # who has the history now, after a merge
    handed_on: float = -np.inf  # when that account got it, if it came by way of another

    @property
    def account_since(self) -> float:
        return max(self.at, self.handed_on)

    def covers(self, timestamp: float) -> bool:
        """Tell whether an event of this time is from before it."""
        return timestamp <= self.until or SMALLEST_DATE <= timestamp <= self.at


class Tombstones:
    """All of a recommender's tombstones, sorted by digest and then by time. It never changes."""

    def __init__(self, frame: pl.DataFrame | None = None) -> None:
        self.frame = pl.DataFrame(schema=SCHEMA) if frame is None else frame

    def __len__(self) -> int:
        return self.frame.height

    @classmethod
    def of(cls, digests: Sequence[int], tombstones: Sequence[Tombstone]) -> Self:
        rows = [
            (digest, *tombstone, tombstone.account and digest_of(tombstone.account))
            for digest, tombstone in zip(digests, tombstones, strict=True)
        ]
        return cls().union(cls(pl.DataFrame(rows, SCHEMA, orient="row")))

    def with_departures(self, data: Dataset, departures: Sequence[tuple[str, Tombstone]]) -> Self:
        """Add tombstones for users who are about to leave a dataset. Each covers all that it holds of its user."""
        if not departures:
            return self
        users = pl.Series([user for user, _ in departures])
        tombstones = [
            tombstone._replace(until=max(tombstone.until, latest))
            for (_, tombstone), latest in zip(departures, _latest_times(data, users).tolist(), strict=True)
        ]
        return self.union(self.of(list(map(digest_of, users)), tombstones))

    def union(self, other: Self) -> Self:
        """Return the tombstones of both. An account that has itself left since hands on what it got, and its name."""
        frame = pl.concat([self.frame, other.frame]).sort("handed on").unique(IDENTITY, keep="last")
        since = pl.max_horizontal("at", "handed on").alias("since")
        heirs = pl.col("digest", "at", "account", "account digest", "since").name.prefix("next ")
        while True:
            frame = frame.with_columns(since)
            joined = frame.sort("since").join_asof(
                frame.sort("at").select(heirs),
                left_on="since",
                right_on="next at",
                by_left="account digest",
                by_right="next digest",
                strategy="forward",
                allow_exact_matches=False,
                check_sortedness=False,
            )
            has_left = joined["next at"].is_not_null()
            if not has_left.any():
                return type(self)(frame.sort(IDENTITY).drop("since"))
            frame = joined.with_columns(
                pl.when(has_left).then(f"next {source}").otherwise(name).alias(name)
                for name, source in (("account",) * 2, ("account digest",) * 2, ("handed on", "since"))
            ).select(SCHEMA.names())

    def without(self, other: Self) -> Self:
        return type(self)(self.frame.join(other.frame, IDENTITY, "anti", maintain_order="left"))

    def of_user(self, user: str) -> list[Tombstone]:
        """Return a user's tombstones, oldest first."""
        if not len(self):
            return []
        digest = np.uint64(digest_of(user))
        rows = range(self._digests.searchsorted(digest), self._digests.searchsorted(digest, "right"))
        return [Tombstone(*self.frame.row(row)[1:5]) for row in rows]

    def of_users(self, users: pl.Series) -> pl.DataFrame:
        """Return the tombstones of these distinct users, each with its user_id."""
        digests = pl.Series("digest", np.fromiter(map(digest_of, users), np.uint64, len(users)))
        return pl.DataFrame([users.alias(USER_ID), digests]).join(self.frame, "digest")

    def reassign(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return a frame like an EventLog's without removed users' earlier events, and with guests' under accounts."""
        if not len(self) or (found := self.of_users(events[USER_ID].unique())).is_empty():
            return events
        timestamp = pl.col("timestamp") if "timestamp" in events.columns else pl.lit(None, pl.Float64)
        if EVENT_KEY in events.columns:  # its time may be that of the reading
            timestamp = pl.when(pl.col(EVENT_KEY).is_null()).then(timestamp)
        time = pl.col("time")
        is_earlier = time.is_null() | (time <= pl.col("until")) | time.is_between(SMALLEST_DATE, pl.col("at"))
        covered = events.select(USER_ID, time=timestamp).with_row_index().join(found, USER_ID).filter(is_earlier)
        first = covered.sort("index", "at").unique("index", keep="first", maintain_order=True)
        if n_dropped := first["account"].null_count():
            warn(f"{n_dropped:,} events of removed users are left out.")
        users = events[USER_ID].clone().scatter(first["index"], first["account"])
        return events.with_columns(users).drop_nulls(USER_ID)

    def without_departed(self, table: pl.DataFrame, data: Dataset, events: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return a table of users without those who have left, unless the dataset or the events show them back."""
        if not len(self):
            return table
        departed = self.of_users(table[USER_ID])[USER_ID]
        departed = departed.filter(data.users.numbers(departed) < 0)
        if events is not None:
            departed = departed.filter(~departed.is_in(events[USER_ID].implode()))
        return table.filter(~pl.col(USER_ID).is_in(departed.implode())) if len(departed) else table

    @cached_property
    def accounts(self) -> frozenset[str]:
        """The users who have taken in a guest."""
        return frozenset(self.frame["account"].drop_nulls())

    @cached_property
    def _digests(self) -> np.ndarray:
        return self.frame["digest"].to_numpy()


def apply_tombstones(data: Dataset, tombstones: Tombstones, partitioning: Partitioning) -> Dataset:
    """Return a dataset that was made without these tombstones as it would be with them."""
    if not len(tombstones):
        return data
    table = data.user_table
    departed = tombstones.of_users(data.users.text)[USER_ID].unique()
    events = events_of_users(data, departed)
    if not (kept := tombstones.reassign(events)).equals(events):
        data = append_events(compact(data, departed, partitioning=partitioning), kept)
    if table is not None and (table := tombstones.without_departed(table, data)) is not data.user_table:
        data = replace(data, user_table=table)
    if data.set_aside is not None and not (kept := tombstones.reassign(data.set_aside)).equals(data.set_aside):
        data = replace(data, set_aside=kept if kept.height else None)
    return data


def digest_of(user: str) -> int:
    return digest_of_hash(hashlib.sha256(user.encode(errors="replace")).hexdigest()[:32])


def digest_of_hash(user_hash: str) -> int:
    """Hash an id's SHA-256 again, since that of an e-mail address is an identifier in others' databases."""
    return int.from_bytes(hashlib.sha256(f"recpfn tombstone {user_hash}".encode()).digest()[:8])


def _latest_times(data: Dataset, users: pl.Series) -> np.ndarray:
    """Return the time of each user's latest event. Counters know no clock, so there it is the log's end."""
    if not data.events.has_clock or data.events.has_counters:
        return np.full(len(users), data.events.end)
    histories = data.events.histories_of(data.users.numbers(users))
    latest = np.full(len(users), -np.inf)
    np.maximum.at(latest, histories.owners, histories.column("times"))
    return latest
