"""What kind of question each target is, and accuracy for each kind."""

import polars as pl

from recpfn.evaluation.metrics import QUERY_AND_ITEM, per_query
from recpfn.evaluation.splits import Split

SLICES = ("history length", "item popularity", "cold or warm", "repeat or new")
LENGTHS = {1: "1", 4: "2 to 4", 19: "5 to 19", 99: "20 to 99"}


def describe_targets(split: Split, items: pl.DataFrame, masked: pl.DataFrame) -> pl.DataFrame:
    """Return the targets with a column for each slice, `length`, and whether they are `seen`, `masked` or `unknown`.

    `items` has each item that models were told of, with its events. `masked` has the pairs that lists leave out.
    """
    lengths = split.histories["query_id"].value_counts(name="length")
    seen = split.histories.select(QUERY_AND_ITEM).unique().with_columns(seen=True)
    targets = (
        split.targets.join(items, "item_id", "left")
        .join(lengths, "query_id", "left")
        .join(seen, QUERY_AND_ITEM, "left")
        .join(masked.select(*QUERY_AND_ITEM, masked=True).unique(), QUERY_AND_ITEM, "left")
        .with_columns(
            pl.col("events").fill_null(0), pl.col("seen", "masked").fill_null(False), unknown=pl.col("events").is_null()
        )
    )
    length = pl.lit("100 or more")
    for most, label in reversed(LENGTHS.items()):
        length = pl.when(pl.col("length") <= most).then(pl.lit(label)).otherwise(length)
    top_fifth_from = items.filter(pl.col("events") > 0)["events"].quantile(0.8, "higher")
    labels = (
        length,
        _either(pl.col("events") >= top_fifth_from, "top fifth of items", "the rest"),
        _either(pl.col("events") == 0, "cold", "warm"),
        _either(pl.col("seen"), "repeat", "new"),
    )
    return targets.with_columns(**dict(zip(SLICES, labels, strict=True)))


def slice_table(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], k: int) -> pl.DataFrame:
    """Return slice, group, queries, model, metric and value. A basket is divided among the groups."""
    rows = []
    for name in SLICES:
        order = "length" if name == SLICES[0] else name
        for (group,), part in targets.sort(order).group_by(name, maintain_order=True):
            for model, found in lists.items():
                scores = per_query(part, found, [k]).drop("query_id")
                rows += [(name, group, scores.height, model, metric.name, metric.mean()) for metric in scores]
    return pl.DataFrame(rows, ["slice", "group", "queries", "model", "metric", "value"], orient="row")


def _either(condition: pl.Expr, yes: str, no: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))
