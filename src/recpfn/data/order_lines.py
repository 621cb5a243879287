"""Exports write an order's customer and date on its first line alone, and a product's title on its first variant."""

import polars as pl

from recpfn.data.columns import Columns
from recpfn.io.names import plain
from recpfn.io.tables import as_text


def with_orders_filled(raw: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """A line takes from its own order alone. One whose first line has no customer stays without."""
    if columns.order is None or raw.is_empty():
        return raw
    shared = list(dict.fromkeys(filter(None, (columns.user, *columns.time, columns.event, columns.guest))))
    if not any(_blank(raw[name]).any() for name in (columns.user, *columns.time)):
        return raw
    names = list(dict.fromkeys([columns.order, *shared]))
    own = pl.DataFrame([raw[name].set(_blank(raw[name]), None) for name in names])  # type: ignore[arg-type]
    if columns.time:  # with no date, a row that has no order could be an event of its own
        opens = pl.any_horizontal(pl.col(names).is_not_null())
        first = pl.when(opens).then(pl.int_range(pl.len())).forward_fill()
        opening = own.select(pl.all().gather(first))
        own = opening.select(
            pl.when(opening[columns.order].is_not_null()).then(name).otherwise(own[name]) for name in names
        )
    order, user = pl.col(columns.order), pl.col(columns.user)
    is_one = order.is_not_null() & (user.drop_nulls().n_unique().over(order) <= 1)  # 0 may stand for no order
    inherited = (
        pl.when(is_one & pl.col(name).is_null())
        .then(pl.col(name).drop_nulls().first().over(order))
        .otherwise(name)
        .alias(name)
        for name in shared
    )
    return raw.with_columns(own.with_columns(inherited))


def with_variants_filled(raw: pl.DataFrame, item: str) -> pl.DataFrame:
    """Shopify's products, whose rows share a Handle. Those that only add a picture go."""
    handle = next((name for name in raw.columns if plain(name) == "handle"), None)
    if handle is None or not raw[handle].drop_nulls().is_duplicated().any():
        return raw
    later = ~raw[handle].is_first_distinct() & raw[handle].is_not_null()
    shared = [own.name for own in raw if own.name != item and _blank(own).filter(later).all()]
    filled = raw.with_columns(
        pl.when(later).then(pl.col(name).first().over(handle)).otherwise(name).alias(name) for name in shared
    )
    return filled.filter(~later | (~_blank(raw[item]) & (item != handle)))


def _blank(column: pl.Series) -> pl.Series:
    return as_text(column).is_null() if column.dtype in (pl.String, pl.Float64) else column.is_null()
