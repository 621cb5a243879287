"""Each model's figures with their intervals, the paired differences to the best baseline, and the verdict."""

import numpy as np
import polars as pl

from recpfn.data.dataset import Dataset
from recpfn.evaluation.metrics import intervals

FIGURES = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64}


def measure(
    name: str, scores: pl.DataFrame, lists: pl.DataFrame, data: Dataset, ks: list[int], seed: int
) -> pl.DataFrame:
    """model, metric, value, low, high. Coverage is a plain count, so its interval is a point.

    coverage@k is the share of the catalogue that is in any list. popularity@k is the mean percentile of the listed
    items by their events: 0.5 for random lists, and near 1 for the best-sellers.
    """
    rows = [
        (name, metric, *row) for metric, row in zip(scores.columns, intervals(scores.to_numpy(), seed), strict=True)
    ]
    percentiles = (pl.Series(data.histories.popularity(len(data.items))).rank().to_numpy() - 0.5) / len(data.items)
    numbers = data.items.numbers(lists["item_id"])
    lists = lists.with_columns(percentile=percentiles[numbers]).filter(numbers >= 0)
    for k in ks:
        top = lists.filter(pl.col("rank") <= k)
        means = top.group_by("query_id").agg(pl.mean("percentile")).sort("query_id").drop("query_id").to_numpy()
        rows.append((name, f"coverage@{k}", *[top["item_id"].n_unique() / len(data.items)] * 3))
        rows.append((name, f"popularity@{k}", *(intervals(means, seed)[0] if len(means) else np.zeros(3))))
    return pl.DataFrame(rows, {"model": pl.String, "metric": pl.String} | FIGURES, orient="row")


def compare(scores: dict[str, pl.DataFrame], baselines: list[str], metric: str, seed: int) -> tuple[pl.DataFrame, str]:
    """The verdict is on the first model. With no baseline beside it, the best of the other models stands in."""
    first, *others = scores
    means = {name: float(table[metric].to_numpy().mean()) for name, table in scores.items()}
    best = max([name for name in baselines if name != first] or others, key=means.__getitem__, default=None)
    rows = [
        (name, measured, best, *row)
        for name, table in scores.items()
        if best not in (None, name)
        for measured, row in zip(table.columns, intervals((table - scores[str(best)]).to_numpy(), seed), strict=True)
    ]
    schema = {"model": pl.String, "metric": pl.String, "baseline": pl.String} | FIGURES
    differences = pl.DataFrame(rows, schema, orient="row")
    if best is None:
        return differences, f"{first} reaches {means[first]:.4f} in {metric.upper()}."
    gap, low, high = differences.filter(model=first, metric=metric).select(list(FIGURES)).row(0)
    standing = "is ahead of" if low > 0 else "is behind" if high < 0 else "cannot be told apart from"
    return differences, (
        f"{first} {standing} the best {'baseline' if best in baselines else 'other model'}, {best}: {metric.upper()} "
        f"{means[first]:.4f} against {means[best]:.4f} (difference {gap:+.4f}, 95% interval {low:+.4f} to {high:+.4f})."
    )
