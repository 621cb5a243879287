"""What is known of the users: their table, and the log's columns at their latest event."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from recpfn.dataset.attributes import ColumnFilters
from recpfn.dataset.details import rows_or_nulls
from recpfn.dataset.events import Events
from recpfn.dataset.numbering import IdMap
from recpfn.dataset.segments import segment_codes
from recpfn.ingest.schema import OTHER_PREFIX, USER_ID
from recpfn.io.names import literal_name


@dataclass(frozen=True)
class UserInfo:
    """Looks up users' columns by user number."""

    users: IdMap
    events: Events
    table: pl.DataFrame | None
    segment_columns: Mapping[str, bool]

    def segments_of(self, users: np.ndarray, ids: pl.Series | Sequence[str | None] | None = None) -> np.ndarray | None:
        """Return the users' segment codes, or None if there are no segments. `ids` name those whose number is -1."""
        if not self.segment_columns:
            return None
        return segment_codes(self.segment_columns, *self.frames_of(users, ids), count=len(users))

    @cached_property
    def filters(self) -> ColumnFilters:
        """Filters on a frame with a row for each user number."""
        merged = self.users.text.to_frame(USER_ID)
        for frame in self.frames_of(np.arange(len(self.users))):
            for column in frame:
                if column.dtype == pl.String:
                    name = literal_name(column.name.removeprefix(OTHER_PREFIX))
                    earlier = merged.get_column(name, default=column)
                    merged = merged.with_columns(column.fill_null(earlier).alias(name))
        return ColumnFilters(merged.drop("event_type", "order_id", strict=False), "The table of users")

    def frames_of(
        self, users: np.ndarray, ids: pl.Series | Sequence[str | None] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield frames with a row for each of the users, from the oldest knowledge to the latest."""
        events = self.events
        if self.table is not None:
            keys = self.users.text.gather(users) if ids is None else pl.Series(ids, dtype=pl.String)
            yield _rows_of(self.table, keys)
        if events.details is not None:
            settled_users = np.where(users < len(events.settled), users, -1)
            yield rows_or_nulls(events.details, events.settled.offsets[settled_users + 1] - 1)
        if events.recent is not None and events.recent_details is not None:
            latest_rows = np.full(len(self.users) + 1, -1)
            latest_rows[events.recent.owners] = np.arange(events.n_recent)
            yield rows_or_nulls(events.recent_details, latest_rows[users])

    def frames_at(self, users: np.ndarray, positions: np.ndarray) -> Iterator[pl.DataFrame]:
        """Do as `frames_of`, with the log's columns at these settled events, or at none where a position is -1."""
        if self.table is not None:
            yield _rows_of(self.table, self.users.text.gather(users))
        if self.events.details is not None:
            yield rows_or_nulls(self.events.details, positions)


def _rows_of(table: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    return keys.to_frame(USER_ID).join(table, USER_ID, "left", maintain_order="left")
