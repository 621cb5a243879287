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
CUSTOMERS_ORDER = ["order_id", USER_ID]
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
    lines = _as_lines(events)
    is_outdated = _is_cancelled_since(data, lines)
    outdated_rows = lines.filter(is_outdated)["row"]
    may_be_held = pl.col("second").fill_null(-np.inf) <= data.events.end + CLOCK_SKEW
    restated = lines.filter(~is_outdated, may_be_held, ~pl.col("is_posted"))
    cancelled_lines = lines.clear() if cancelled is None else _as_lines(cancelled)

    if restated.height or cancelled_lines.height:
        revision = _Revision(data, restated, cancelled_lines)
        outdated_rows = pl.concat([outdated_rows, revision.anonymous_rows()])
        data = _without_rows(data, revision.held_events, revision.superseded_rows(), partitioning)
    export_end = events["timestamp"].to_numpy().max(initial=-np.inf) if "timestamp" in events.columns else -np.inf
    return with_cancellations(data, cancelled, export_end), events.filter(~_is_among(outdated_rows))


def with_cancellations(data: Dataset, cancelled: pl.DataFrame | None, export_end: float) -> Dataset:
    """Record an export's cancelled lines, without their users. `export_end` is the time of its latest other line."""
    if cancelled is None or "timestamp" not in cancelled.columns:
        return data
    as_of = float(cancelled["timestamp"].to_numpy().max(initial=export_end))
    record = _as_lines(cancelled).select(TIMED_LINE).drop_nulls().with_columns(as_of=as_of)
    if data.cancellations is not None:
        record = pl.concat([data.cancellations, record])
    return replace(data, cancellations=record.group_by(TIMED_LINE).agg(pl.col("as_of").max()).sort(TIMED_LINE))


def _as_lines(events: pl.DataFrame) -> pl.DataFrame:
    """Return what lines are compared by, with each one's row in a frame like an EventLog's."""

    def column_or_null(name: str, kind: type[pl.DataType]) -> pl.Expr:
        return (pl.col(name) if name in events.columns else pl.lit(None)).cast(kind)

    return events.select(
        USER_ID,
        ITEM_ID,
        order_id=column_or_null("order_id", pl.String),
        second=column_or_null("timestamp", pl.Float64).floor(),
        quantity=column_or_null("quantity", pl.Float64),
        is_posted=column_or_null(EVENT_KEY, pl.Int32).is_not_null(),
        is_purchase=~column_or_null("disliked", pl.Boolean).fill_null(False),
    ).with_row_index("row")


def _is_cancelled_since(data: Dataset, lines: pl.DataFrame) -> pl.Series:
    """Mark the lines that an export which was no older than this one has cancelled. A later one may show them paid."""
    if data.cancellations is None or lines.is_empty():
        return pl.repeat(False, lines.height, eager=True)
    as_of = lines.join(data.cancellations, TIMED_LINE, "left", maintain_order="left")["as_of"]
    return (as_of >= lines["second"].fill_null(-np.inf).max()).fill_null(False)


class _Revision:
    """Compares the lines that an export restates or cancels with the held lines of the same orders."""

    def __init__(self, data: Dataset, restated: pl.DataFrame, cancelled: pl.DataFrame) -> None:
        self._data = data
        self._restated = restated
        self._cancelled = cancelled
        self._are_ids_global = _are_order_ids_global(data)
        self.held_events = self._find_held_events()  # all the events of each user who may hold one of the orders
        self._held = _as_lines(self.held_events)
        self._moved = self._find_moved_lines()

    def superseded_rows(self) -> pl.Series:
        """Return the held rows that the export cancels, gives to another customer, or gives another quantity."""
        line_key = LINE if self._are_ids_global else [*LINE, USER_ID]
        cancelled = self._held.join(self._cancelled, line_key, "semi")
        moved = self._moved.filter(~pl.col("new is guest"))
        return pl.concat([cancelled["row"], moved["row"], self._find_edited_lines()["row"]])

    def anonymous_rows(self) -> pl.Series:
        """Return the export's rows that name no customer for an order whose customer is known. The held lines win."""
        return self._moved.filter("new is guest")["new row"]

    def _find_held_events(self) -> pl.DataFrame:
        data = self._data
        stated = pl.concat([self._restated, self._cancelled]).drop_nulls("order_id")
        customers = stated[USER_ID].unique().drop_nulls()
        own_events = events_of_users(data, customers)
        if not self._are_ids_global:  # another user's order of the same id is then another order
            return own_events
        untraced = self._find_untraced_orders(_as_lines(own_events))
        holders = pl.concat([_settled_holders(data, untraced), _recent_holders(data, stated["order_id"])])
        if holders.is_in(customers.implode()).all():
            return own_events
        return events_of_users(data, pl.concat([customers, holders]).unique())

    def _find_untraced_orders(self, own_lines: pl.DataFrame) -> pl.Series:
        """Return the orders that another user than the stated one may hold. Usually there are none.

        An order that an earlier export gave to the same user, or cancelled, was searched for then.
        """
        events = self._data.events
        restated = self._restated
        if events.details is None or EVENT_KEY not in events.details.columns:
            # Only a posted line can have another time than the export's, so a line from after the log's end is new.
            restated = restated.filter(pl.col("second").fill_null(-np.inf) <= events.end)
        cancelled = self._cancelled
        if self._data.cancellations is not None:
            cancelled = cancelled.join(self._data.cancellations, TIMED_LINE, "anti")
        exported_before = own_lines.filter(~pl.col("is_posted"))
        untraced = pl.concat([restated, cancelled]).join(exported_before, CUSTOMERS_ORDER, "anti")
        return untraced["order_id"].drop_nulls().unique()

    def _find_moved_lines(self) -> pl.DataFrame:
        """Pair held lines with the export's, where it gives the order to another user and not to the held one."""
        held = self._held if self._are_ids_global else self._held.clear()
        new = self._restated.select(*TIMED_LINE, IS_ORDER_GUEST.alias("new is guest"), pl.col("row").alias("new row"))
        pairs = held.join(self._restated, CUSTOMERS_ORDER, "anti").join(new, LINE)
        return pairs.filter(pl.col("is_posted") | pl.col("second").eq_missing(pl.col("second_right")))

    def _find_edited_lines(self) -> pl.DataFrame:
        """Return the held lines of each item in an order whose quantity the export states otherwise."""
        keys = [*TIMED_LINE, USER_ID]

        def purchases_in(lines: pl.DataFrame) -> pl.DataFrame:
            return lines.filter("is_purchase").drop_nulls([*keys, "quantity"])

        held = purchases_in(self._held)
        held_totals = held.group_by(keys).agg(held_units=pl.sum("quantity"), n_lines=pl.len())
        new_totals = purchases_in(self._restated).group_by(keys).agg(new_units=pl.sum("quantity"), n_lines=pl.len())
        # An export with another number of such lines may have been cut in the middle of the order.
        totals = held_totals.join(new_totals, [*keys, "n_lines"])
        return held.join(totals.filter(pl.col("held_units") != pl.col("new_units")), keys, "semi")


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
    """Tell whether an order's id is one customer's alone."""
    log = data.events.settled.view(0, min(len(data.events.settled.items), SAMPLE))
    lines = pl.DataFrame({"order": log.column("orders"), "user": log.owners}).filter(pl.col("order") != 0)
    n_users = lines.group_by("order").agg(pl.col("user").n_unique())["user"]
    return (n_users > 1).sum() <= SHARED_ORDERS * len(n_users)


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
