"""Catalogues that write a product's title and other columns on its first variant alone."""

import polars as pl

from recpfn.ingest.roles.names import candidates
from recpfn.ingest.shapes.order_lines import is_blank


def with_variants_filled(raw: pl.DataFrame, item: str, product: str | None) -> pl.DataFrame:
    """Give each later variant the columns that only first variants have. A row that only adds a picture is dropped."""
    product = product or next(candidates(raw.columns, "product"), [None])[0] or _column_shared_with_untitled(raw, item)
    if product is None or not raw[product].drop_nulls().is_duplicated().any():
        return raw
    is_later = ~raw[product].is_first_distinct() & ~is_blank(raw[product])
    shared = [column.name for column in raw if column.name != item and is_blank(column).filter(is_later).all()]
    filled = raw.with_columns(
        pl.when(is_later).then(pl.col(name).first().over(product)).otherwise(name).alias(name) for name in shared
    )
    return filled.filter(~is_later if item == product else ~is_later | ~is_blank(raw[item]))


def _column_shared_with_untitled(raw: pl.DataFrame, item: str) -> str | None:
    """Return the column whose value is new on exactly the rows that have a title."""
    title = next(candidates(raw.columns, "text"), [None])[0]
    if title is None or not (is_untitled := is_blank(raw[title])).any() or is_untitled.all():
        return None
    for column in raw:
        is_filled = column.name != item and not column.dtype.is_nested() and not is_blank(column).any()
        if is_filled and (column.is_first_distinct() != is_untitled).all() and is_untitled.sum() >= 2:
            return column.name
    return None
