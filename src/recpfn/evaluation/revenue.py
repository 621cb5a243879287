"""What the targets were worth, and the share of that which lists held. It is no uplift: all of it was bought anyway."""

import contextlib

import polars as pl

from recpfn.data.catalogue import ID, Catalogue
from recpfn.data.names import candidates
from recpfn.data.numbers import parse_numbers
from recpfn.errors import DataError

NO_UPLIFT = (
    "The share of revenue is what the lists held of what people later bought without them. It is no uplift: only an "
    "experiment shows what they add."
)


def with_revenue(targets: pl.DataFrame, lines: pl.DataFrame, catalogue: Catalogue | None) -> pl.DataFrame:
    """At the log's prices, or else the catalogue's. With neither, the targets stay as they are."""
    if "price" not in lines.columns and catalogue is not None:
        for name in next(candidates(catalogue.frame.columns, "price"), [])[:1]:
            with contextlib.suppress(DataError):
                prices = catalogue.frame.select(ID, price=parse_numbers(catalogue.frame[name], catalogue.source))
                lines = lines.join(prices, ID, "left")
    if "price" not in lines.columns:
        return targets
    quantity = pl.col("quantity").fill_null(1) if "quantity" in lines.columns else 1
    worth = lines.group_by("query_id", ID).agg(revenue=(pl.col("price") * quantity).clip(0).sum())
    return targets.join(worth, ["query_id", ID], "left", maintain_order="left")


def held(targets: pl.DataFrame, lists: pl.DataFrame, ks: list[int]) -> pl.DataFrame:
    """query_id, revenue@k for each k, and the query's whole revenue."""
    revenue = pl.col("revenue")
    own = [revenue.filter(pl.col("rank") <= k).sum().alias(f"revenue@{k}") for k in ks]
    return targets.join(lists, ["query_id", ID], "left").group_by("query_id").agg(*own, revenue.sum()).sort("query_id")
