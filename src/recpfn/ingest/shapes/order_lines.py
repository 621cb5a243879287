"""Exports that write an order's customer and date on its first line alone."""

import polars as pl

from recpfn.ingest.roles.log import Roles
from recpfn.io.tables import as_text


def with_orders_filled(raw: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Give each line what its own order has. An order whose first line has no customer stays without one."""
    if roles.order is None or raw.is_empty():
        return raw
    if not any(is_blank(raw[name]).any() for name in (roles.user, *roles.time)):
        return raw
    shared = list(dict.fromkeys(filter(None, (roles.user, *roles.time, roles.event, roles.guest))))
    names = list(dict.fromkeys([roles.order, *shared]))
    lines = pl.DataFrame([raw[name].set(is_blank(raw[name]), None) for name in names])  # type: ignore[arg-type]
    if roles.time:  # with no date, a row that has no order could be an event of its own
        lines = _with_unnumbered_lines_filled(lines, roles.order)
    order = pl.col(roles.order)
    is_one_order = order.is_not_null() & (
        pl.col(roles.user).drop_nulls().n_unique().over(order) <= 1
    )  # 0 may mean none
    inherited = (
        pl.when(is_one_order & pl.col(name).is_null())
        .then(pl.col(name).drop_nulls().first().over(order))
        .otherwise(name)
        .alias(name)
        for name in shared
    )
    return raw.with_columns(lines.with_columns(inherited))


def start_of_last_order(raw: pl.DataFrame, roles: Roles) -> int:
    """Return the row at which the last order starts. In a table that comes in parts, it may go on in the next."""
    if roles.order is None:
        return raw.height
    orders = as_text(raw[roles.order].tail(10_000)).forward_fill()
    return raw.height - (orders.rle().struct["len"][-1] if len(orders) and orders[-1] is not None else 0)


def is_blank(column: pl.Series) -> pl.Series:
    return as_text(column).is_null() if column.dtype in (pl.String, pl.Float64) else column.is_null()


def _with_unnumbered_lines_filled(lines: pl.DataFrame, order: str) -> pl.DataFrame:
    """Give each row that has none of these columns those of the row above, if that one has an order."""
    has_any = pl.any_horizontal(pl.all().is_not_null())
    above = lines.select(pl.all().gather(pl.when(has_any).then(pl.int_range(pl.len())).forward_fill()))
    return above.select(pl.when(above[order].is_not_null()).then(name).otherwise(lines[name]) for name in lines.columns)
