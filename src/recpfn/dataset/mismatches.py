"""Data that does not suit the log that it came with."""

import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.errors import DataError, warn
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.embeddings import Embeddings
from recpfn.ingest.events import EventLog
from recpfn.ingest.schema import USER_ID
from recpfn.io.names import listing
from recpfn.io.time_units import SMALLEST_DATE

UNDESCRIBED = 0.05  # the share of a log's items that fees and delisted products explain


def warn_of_unusable_items(
    logged: pl.Series, catalogue: Catalogue | None, embeddings: Embeddings | None, uses_vectors: bool
) -> None:
    """Warn if the catalogue or the embeddings lack many of the log's items, or if the catalogue has no text."""
    if catalogue is not None:
        _warn_of_lacking_items(logged, catalogue.all_ids, catalogue.source)
    if not uses_vectors:
        return
    if embeddings is not None:
        _warn_of_lacking_items(logged, embeddings.ids, "The embeddings")
    elif catalogue is not None and not catalogue.text_columns and catalogue.options.text is None:
        warn(
            f"{catalogue.source} has no title column among {listing(catalogue.source_columns)}, so its text is not "
            "used. Name one with read_items(text=) (--items-text)."
        )


def warn_of_unusable_users(data: Dataset, are_read: bool) -> None:
    """Warn if the model cannot read the table of users, or if none of them is in the log."""
    if data.user_table is None:
        return
    ids = data.user_table[USER_ID]
    if not are_read:
        warn("This model cannot use the users' columns. The default one can.")
    elif (data.users.numbers(ids) < 0).all():
        warn(f"The users: none of the ids ({listing(ids.head(3))}) is in the log ({listing(data.users.text.head(3))}).")


def check_kind_of_times(log: EventLog, data: Dataset) -> None:
    """Refuse new events that have mere numbers as times where the dataset has dates, since they would count as 1970."""
    times = log.frame.get_column("timestamp", default=pl.Series(dtype=pl.Float64))
    if data.events.has_clock and not data.events.has_counters and len(times) and (times < SMALLEST_DATE).all():
        raise DataError(f"{log.report.source} has times such as {times[0]:g}, where the log has dates. Give dates.")


def _warn_of_lacking_items(logged: pl.Series, described: pl.Series, source: str) -> None:
    lacking = logged.filter(~logged.is_in(described.implode()))
    if len(lacking) == len(logged) > 0:
        warn(f"{source}: none of the ids ({listing(described.head(3))}) is in the log ({listing(logged.head(3))}).")
    elif len(lacking) > UNDESCRIBED * len(logged):
        warn(
            f"{source}: only {1 - len(lacking) / len(logged):.0%} of the log's items are there. It lacks "
            f"{listing(lacking.head(3))}, and has ids such as {described[0]!r}. Do both use the same kind of id?"
        )
