"""What kind of question each target is, and accuracy for each kind."""

import polars as pl

from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.splits import Split

SLICES = ("history length", "item popularity", "cold or warm", "repeat or new")
LENGTHS = {1: "1", 4: "2 to 4", 19: "5 to 19", 99: "20 to 99"}


def describe_targets(split: Split, catalogue_ids: list[str], masked: pl.DataFrame) -> pl.DataFrame:
    """The targets with a column for each slice, `length`, and whether they are `seen`, `masked` or `unknown`."""
    events = split.context.frame["item_id"].value_counts(name="events")
    lengths = split.histories["query_id"].value_counts(name="length")
    seen = split.histories.select("query_id", "item_id").unique().with_columns(seen=True)
    targets = (
        split.targets.join(events, "item_id", "left")
        .join(lengths, "query_id", "left")
        .join(seen, ["query_id", "item_id"], "left")
        .join(masked.select("query_id", "item_id", masked=True).unique(), ["query_id", "item_id"], "left")
        .with_columns(pl.col("events").fill_null(0), pl.col("seen", "masked").fill_null(False))
    )
    length, cold = pl.lit("100 or more"), pl.col("events") == 0
    for most, label in reversed(LENGTHS.items()):
        length = pl.when(pl.col("length") <= most).then(pl.lit(label)).otherwise(length)
    labels = (
        length,
        _either(pl.col("events") >= events["events"].quantile(0.8, "higher"), "top fifth of items", "the rest"),
        _either(cold, "cold", "warm"),
        _either(pl.col("seen"), "repeat", "new"),
    )
    named = dict(zip(SLICES, labels, strict=True))
    return targets.with_columns(**named, unknown=cold & ~pl.col("item_id").is_in(catalogue_ids))


def slice_table(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], k: int) -> pl.DataFrame:
    """slice, group, queries, model, metric, value. A basket counts in each group with the items that belong there."""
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
