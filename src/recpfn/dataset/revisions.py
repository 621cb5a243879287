"""Orders that a later export states anew: as cancelled, under another customer, or with other quantities.

The held lines of such an order leave the dataset, so that it is what a fit on the later export would be.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.compaction import compact
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.overlap import events_of_users
from recpfn.dataset.parts import Partitioning
from recpfn.dataset.retention import append_events
from recpfn.ingest.schema import EVENT_KEY, ITEM_ID, ORDER_GUEST_PREFIX, USER_ID
from recpfn.io.time_units import DAY

LINE = ["order_id", ITEM_ID]
TIMED_LINE = [*LINE, "second"]  # since some shops count each customer's orders from 1
SAMPLE = 200_000  # events that show whether an order's id is one customer's
SHARED_ORDERS = 0.01  # the share of the ids that may have several, as typing errors do
CLOCK_SKEW = DAY  # seconds by which an export's line may be later than the posted one
IS_ORDER_GUEST = pl.col(USER_ID).str.starts_with(ORDER_GUEST_PREFIX)


def revise_orders(
    data: Dataset, events: pl.DataFrame, cancelled: pl.DataFrame | None, partitioning: Partitioning
) -> tuple[Dataset, pl.DataFrame]:
    """Return the dataset without the lines that an export supersedes, and the export without its outdated ones."""
    if "order_id" not in events.columns:
        return data, events
    new = _as_lines(events)
    is_outdated = _is_cancelled_since(data, new)
    outdated_rows = new.filter(is_outdated)["row"]
    may_be_held = pl.col("second").fill_null(-np.inf) <= data.events.end + CLOCK_SKEW
    restated = new.filter(~is_outdated, may_be_held, ~pl.col("is_posted"))
    cancelled_lines = new.clear() if cancelled is None else _as_lines(cancelled)
    if restated.height or cancelled_lines.height:
        data, anonymous_rows = _supersede_held_lines(data, restated, cancelled_lines, partitioning)
        outdated_rows = pl.concat([outdated_rows, anonymous_rows])
    return with_cancellations(data, events, cancelled), events.filter(~_is_among(outdated_rows))


def with_cancellations(data: Dataset, events: pl.DataFrame, cancelled: pl.DataFrame | None) -> Dataset:
    """Record an export's cancelled lines, with the time of its latest line and without their users."""
    if cancelled is None or "timestamp" not in cancelled.columns:
        return data
    as_of = pl.concat([events.get_column("timestamp", default=cancelled["timestamp"]), cancelled["timestamp"]]).max()
    record = _as_lines(cancelled).select(TIMED_LINE).drop_nulls().with_columns(as_of=as_of)
    if data.cancellations is not None:
        record = pl.concat([data.cancellations, record])
    return replace(data, cancellations=record.group_by(TIMED_LINE).agg(pl.col("as_of").max()).sort(TIMED_LINE))


def _as_lines(events: pl.DataFrame) -> pl.DataFrame:
    """Return what lines are compared by, with each one's row in a frame like an EventLog's."""

    def stated(name: str, kind: type[pl.DataType]) -> pl.Expr:
        return (pl.col(name) if name in events.columns else pl.lit(None)).cast(kind)

    return events.select(
        USER_ID,
        ITEM_ID,
        order_id=stated("order_id", pl.String),
        second=stated("timestamp", pl.Float64).floor(),
        quantity=stated("quantity", pl.Float64),
        is_posted=stated(EVENT_KEY, pl.Int32).is_not_null(),
        is_purchase=~stated("disliked", pl.Boolean).fill_null(False),
    ).with_row_index("row")


def _is_cancelled_since(data: Dataset, lines: pl.DataFrame) -> pl.Series:
    """Mark the lines that an export which was no older than this one has cancelled. A later one may show them paid."""
    if data.cancellations is None or lines.is_empty():
        return pl.repeat(False, lines.height, eager=True)
    as_of = lines.join(data.cancellations, TIMED_LINE, "left", maintain_order="left")["as_of"]
    return (as_of >= lines["second"].fill_null(-np.inf).max()).fill_null(False)


def _supersede_held_lines(
    data: Dataset, restated: pl.DataFrame, cancelled: pl.DataFrame, partitioning: Partitioning
) -> tuple[Dataset, pl.Series]:
    """Take the held lines out that an export states otherwise, or cancels.

    Also return the export's rows that give no customer for an order whose customer is known. The held lines win there.
    """
    are_ids_global = _are_order_ids_global(data)
    stated = pl.concat([restated, cancelled]).drop_nulls("order_id")
    held_events = events_of_users(data, stated[USER_ID].unique().drop_nulls())
    if are_ids_global:
        untraced = _untraced_orders(data, _as_lines(held_events), restated, cancelled)
        holders = pl.concat([_settled_holders(data, untraced), _recent_holders(data, stated["order_id"])]).unique()
        if not holders.is_in(stated[USER_ID].implode()).all():
            held_events = events_of_users(data, pl.concat([stated[USER_ID].drop_nulls(), holders]).unique())

    held = _as_lines(held_events)
    moved = _under_other_users(held if are_ids_global else held.clear(), restated)
    superseded_rows = [
        _with_other_quantities(held, restated),
        moved.filter(~pl.col("new is guest"))["row"],
        held.join(cancelled, LINE if are_ids_global else [*LINE, USER_ID], "semi")["row"],
    ]
    data = _without_rows(data, held_events, pl.concat(superseded_rows), partitioning)
    return data, moved.filter("new is guest")["new row"]


def _untraced_orders(data: Dataset, held: pl.DataFrame, restated: pl.DataFrame, cancelled: pl.DataFrame) -> pl.Series:
    """Return the orders of an export that another user than the stated one may hold. Usually there are none.

    An order that an earlier export gave to the same user, or cancelled, was searched for then.
    """
    if data.events.details is None or EVENT_KEY not in data.events.details.columns:
        # Only a posted line can have another time than the export's, so a line from after the log's end is new.
        restated = restated.filter(pl.col("second").fill_null(-np.inf) <= data.events.end)
    if data.cancellations is not None:
        cancelled = cancelled.join(data.cancellations, TIMED_LINE, "anti")
    untraced = pl.concat([restated, cancelled]).join(held.filter(~pl.col("is_posted")), ["order_id", USER_ID], "anti")
    return untraced["order_id"].drop_nulls().unique()


def _settled_holders(data: Dataset, orders: pl.Series) -> pl.Series:
    """Return the user of each settled line of these orders. If there are any orders, this searches the whole log."""
    positions = _rows_of_orders(data.events.details, orders)
    return data.users.text.gather(np.searchsorted(data.events.settled.offsets, positions, side="right") - 1)


def _recent_holders(data: Dataset, orders: pl.Series) -> pl.Series:
    recent = data.events.recent
    rows = _rows_of_orders(data.events.recent_details, orders)
    return data.users.text.gather(rows if recent is None else recent.owners[rows])


def _rows_of_orders(details: pl.DataFrame | None, orders: pl.Series) -> np.ndarray:
    if orders.is_empty() or details is None or "order_id" not in details.columns:
        return np.empty(0, np.int64)
    return details["order_id"].is_in(orders.implode()).arg_true().to_numpy()


def _are_order_ids_global(data: Dataset) -> bool:
    log = data.events.settled.view(0, min(len(data.events.settled.items), SAMPLE))
    lines = pl.DataFrame({"order": log.column("orders"), "user": log.owners}).filter(pl.col("order") != 0)
    n_users = lines.group_by("order").agg(pl.col("user").n_unique())["user"]
    return (n_users > 1).sum() <= SHARED_ORDERS * len(n_users)


def _with_other_quantities(held: pl.DataFrame, new: pl.DataFrame) -> pl.Series:
    """Return the held rows of each item in an order whose quantity the export states otherwise."""
    keys = [*TIMED_LINE, USER_ID]
    held, new = (lines.filter("is_purchase").drop_nulls([*keys, "quantity"]) for lines in (held, new))
    totals = [lines.group_by(keys).agg(pl.col("quantity").sum(), n_lines=pl.len()) for lines in (held, new)]
    both = totals[0].join(totals[1], keys)
    # An export with another number of such lines may have been cut in the middle of the order.
    edited = both.filter(pl.col("quantity") != pl.col("quantity_right"), pl.col("n_lines") == pl.col("n_lines_right"))
    return held.join(edited, keys, "semi")["row"]


def _under_other_users(held: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Pair held lines with the export's, where it gives the order to another user and not to the held one."""
    theirs = new.select(*TIMED_LINE, IS_ORDER_GUEST.alias("new is guest"), pl.col("row").alias("new row"))
    pairs = held.join(new, ["order_id", USER_ID], "anti").join(theirs, LINE)
    return pairs.filter(pl.col("is_posted") | pl.col("second").eq_missing(pl.col("second_right")))


def _without_rows(data: Dataset, held: pl.DataFrame, rows: pl.Series, partitioning: Partitioning) -> Dataset:
    """Take some rows out of the dataset. `held` has all the events of their users."""
    if rows.is_empty():
        return data
    is_dropped = _is_among(rows)
    users = held.filter(is_dropped)[USER_ID].unique()
    is_affected = pl.col(USER_ID).is_in(users.implode())
    kept = held.filter(~is_dropped, is_affected)
    titles = data.descriptions.logged_titles
    titles = pl.concat([titles.filter(~is_affected), titles.join(kept, [USER_ID, ITEM_ID], "semi")])
    rest = append_events(compact(data, users, partitioning=partitioning), kept)
    return replace(rest, user_table=data.user_table, descriptions=replace(rest.descriptions, logged_titles=titles))


def _is_among(rows: pl.Series) -> pl.Expr:
    return pl.int_range(pl.len()).is_in(rows.cast(pl.Int64).implode())
