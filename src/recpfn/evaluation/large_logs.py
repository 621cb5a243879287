"""Evaluating within a memory limit: questions come from a sample of users, and the rest of the log stays on disk."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from recpfn import sizing
from recpfn.batch.cleaning import LogParts
from recpfn.batch.on_disk import OnDisk
from recpfn.evaluation.splits import Split
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.events import EventLog, read_events


class SampledLog(NamedTuple):
    """A log, divided by user."""

    sample: EventLog
    others: list[pl.DataFrame]  # the other users' events, mapped from files. A log that fits in memory has none

    def add_other_users(self, split: Split) -> Split:
        """Return a split of the sample with the other users' events in its context, as far as its cut allows."""
        if not self.others:
            return split
        others = self.others
        if split.moment is not None:
            on_disk = OnDisk(sizing.LARGEST_PART)
            others = [on_disk.join_frames([part.filter(pl.col("timestamp") <= split.moment)]) for part in others]
        frame = pl.concat([split.context.frame, *others], how="diagonal", rechunk=False)
        return replace(split, context=replace(split.context, frame=frame))


def read_sampled(events: Any, options: Mapping[str, Any], catalogue: Catalogue | None, memory_limit: Any) -> SampledLog:
    """Read a log whole, or under a memory limit so that only a sample of about one part is in memory."""
    if isinstance(events, SampledLog):
        return events
    limit = sizing.limit_in_bytes(memory_limit)
    if sizing.is_read_whole(events, limit):
        return SampledLog(read_events(events, catalogue=catalogue, **options), [])
    on_disk = OnDisk(sizing.events_per_part(limit or sizing.default_limit()))
    parts = LogParts(events, options, catalogue, on_disk.events_per_part)
    if parts.is_whole:
        return SampledLog(parts.first, [])
    frames = [on_disk.join_frames([part.frame]) for part in parts if len(part)]
    one_in = math.ceil(sum(frame.height for frame in frames) / on_disk.events_per_part)
    is_sampled = pl.col("user_id").hash() % one_in == 0
    sample = pl.concat([frame.filter(is_sampled) for frame in frames], how="diagonal")
    others = [on_disk.join_frames([frame.filter(~is_sampled)]) for frame in frames]
    return SampledLog(replace(parts.first, frame=sample), others)
