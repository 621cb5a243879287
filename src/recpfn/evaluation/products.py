"""Matching by product. If a list shows the right shirt in another size, that is a hit."""

from dataclasses import replace

import polars as pl

from recpfn.dataset.items import Descriptions
from recpfn.evaluation.splits import Split
from recpfn.ingest.schema import ITEM_ID


def by_product(frame: pl.DataFrame, descriptions: Descriptions) -> pl.DataFrame:
    """Return lists or targets with each item replaced by its product's first variant, and no pair twice."""
    if descriptions.product_column is None:
        return frame
    return _as_first_variants(frame, descriptions).unique(["query_id", ITEM_ID], keep="first", maintain_order=True)


def split_by_product(split: Split, descriptions: Descriptions) -> Split:
    """Return a split whose histories and targets name each product by its first variant."""
    if descriptions.product_column is None:
        return split
    return replace(
        split,
        histories=_as_first_variants(split.histories, descriptions),
        targets=by_product(split.targets, descriptions),
        lines=_as_first_variants(split.lines, descriptions),
    )


def counts_by_product(counts: pl.DataFrame, descriptions: Descriptions) -> pl.DataFrame:
    """Sum a frame of item_id and events over each product's variants."""
    if descriptions.product_column is None:
        return counts
    return _as_first_variants(counts, descriptions).group_by(ITEM_ID).sum()


def _as_first_variants(frame: pl.DataFrame, descriptions: Descriptions) -> pl.DataFrame:
    catalogue = descriptions.catalogue
    variants = pl.DataFrame({"item": catalogue[ITEM_ID], "product": catalogue[str(descriptions.product_column)]})
    variants = variants.drop_nulls().with_columns(first=pl.first("item").over("product"))
    names = pl.concat([variants.select(name="item", first="first"), variants.select(name="product", first="first")])
    names = names.unique("name", keep="first")
    return frame.with_columns(pl.col(ITEM_ID).replace(names["name"], names["first"]))
