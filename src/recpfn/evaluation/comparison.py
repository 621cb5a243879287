"""Each model's figures with their intervals, and the paired differences to the best baseline."""

import numpy as np
import polars as pl

from recpfn.data.dataset import Dataset
from recpfn.evaluation.metrics import intervals, per_query, users_of
from recpfn.evaluation.revenue import held

FIGURES = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64}


def measure(
    name: str, targets: pl.DataFrame, lists: pl.DataFrame, data: Dataset, ks: list[int], seed: int
) -> pl.DataFrame:
    """model, metric, value, low, high. Coverage is a plain count, so its interval is a point.

    coverage@k is the share of the catalogue that is in any list. popularity@k is the mean percentile of the listed
    items by their events: 0.5 for random lists, and near 1 for the best-sellers.
    """
    scores = per_query(targets, lists, ks)
    users, scores = users_of(scores["query_id"]), scores.drop("query_id")
    figures = dict(zip(scores.columns, intervals(scores.to_numpy(), seed, users), strict=True))
    if "revenue" in targets.columns:
        worth = held(targets, lists, ks).drop("query_id")
        shares = intervals(worth.drop("revenue").to_numpy(), seed, users, per=worth["revenue"].to_numpy())
        figures |= zip(worth.columns, shares, strict=False)
    rows = [(name, metric, *row) for metric, row in figures.items()]
    percentiles = (pl.Series(data.histories.popularity(len(data.items))).rank().to_numpy() - 0.5) / len(data.items)
    numbers = data.items.numbers(lists["item_id"])
    lists = lists.with_columns(percentile=percentiles[numbers]).filter(numbers >= 0)
    for k in ks:
        top = lists.filter(pl.col("rank") <= k)
        means = top.group_by("query_id").agg(pl.mean("percentile")).sort("query_id").drop("query_id").to_numpy()
        rows.append((name, f"coverage@{k}", *[top["item_id"].n_unique() / len(data.items)] * 3))
        rows.append((name, f"popularity@{k}", *(intervals(means, seed)[0] if len(means) else np.zeros(3))))
    return pl.DataFrame(rows, {"model": pl.String, "metric": pl.String} | FIGURES, orient="row")


def compare(
    scores: dict[str, pl.DataFrame], baselines: list[str], metric: str, seed: int, users: np.ndarray | None = None
) -> pl.DataFrame:
    """With no baseline beside the first model, the best of the other models stands in."""
    first, *others = scores
    means = {name: float(table[metric].to_numpy().mean()) for name, table in scores.items()}
    best = max([name for name in baselines if name != first] or others, key=means.__getitem__, default=None)
    rows = [
        (name, measured, best, *row)
        for name, table in scores.items()
        if best not in (None, name)
        for measured, row in zip(
            table.columns, intervals((table - scores[str(best)]).to_numpy(), seed, users), strict=True
        )
    ]
    schema = {"model": pl.String, "metric": pl.String, "baseline": pl.String} | FIGURES
    return pl.DataFrame(rows, schema, orient="row")
