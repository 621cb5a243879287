"""What the targets were worth, and the share of that which lists held. It is no uplift: all of it was bought anyway."""

import contextlib

import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.roles.names import candidates
from recpfn.ingest.schema import ITEM_ID

NO_UPLIFT = (
    "The share of revenue is what the lists held of what people later bought without them. It is no uplift: only an "
    "experiment shows what they add."
)


def with_revenue(targets: pl.DataFrame, lines: pl.DataFrame, catalogue: Catalogue | None) -> pl.DataFrame:
    """Add each target's revenue, at the log's prices or else the catalogue's. With neither, add nothing."""
    if "price" not in lines.columns and catalogue is not None:
        for name in next(candidates(catalogue.frame.columns, "price"), [])[:1]:
            with contextlib.suppress(DataError):
                prices = catalogue.frame.select(ITEM_ID, price=parse_numbers(catalogue.frame[name], catalogue.source))
                lines = lines.join(prices, ITEM_ID, "left")
    if "price" not in lines.columns:
        return targets
    quantity = pl.col("quantity").fill_null(1) if "quantity" in lines.columns else 1
    worth = lines.group_by("query_id", ITEM_ID).agg(revenue=(pl.col("price") * quantity).clip(0).sum())
    return targets.join(worth, ["query_id", ITEM_ID], "left", maintain_order="left")


def held(targets: pl.DataFrame, lists: pl.DataFrame, ks: list[int]) -> pl.DataFrame:
    """Return query_id, revenue@k for each k, and the query's whole revenue."""
    revenue = pl.col("revenue")
    listed = [revenue.filter(pl.col("rank") <= k).sum().alias(f"revenue@{k}") for k in ks]
    return (
        targets.join(lists, ["query_id", ITEM_ID], "left")
        .group_by("query_id")
        .agg(*listed, revenue.sum())
        .sort("query_id")
    )
