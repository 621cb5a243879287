"""Each model's figures with their intervals, and the paired differences to the best baseline."""

import numpy as np
import polars as pl

from recpfn.evaluation.metrics import best_model, intervals, per_query, revenue_per_query, users_of

FALL_BACK = ("repeat", "viewed")  # with repeats masked, these rules are left with another's lists
FIGURES = {"value": pl.Float64, "low": pl.Float64, "high": pl.Float64}


def measure(
    name: str, targets: pl.DataFrame, lists: pl.DataFrame, items: pl.DataFrame, ks: list[int], seed: int
) -> pl.DataFrame:
    """Return one model's rows of model, metric, value, low and high. `items` has each item_id with its events.

    coverage@k is the share of the catalogue that is in any list, and its interval is a point. popularity@k is the
    mean percentile of the listed items by their events: 0.5 for random lists, and near 1 for the best-sellers.
    """
    scores = per_query(targets, lists, ks)
    users = users_of(scores["query_id"])
    scores = scores.drop("query_id")
    figures = dict(zip(scores.columns, intervals(scores.to_numpy(), seed, users), strict=True))
    if "revenue" in targets.columns:
        worth = revenue_per_query(targets, lists, ks).drop("query_id")
        shares = intervals(worth.drop("revenue").to_numpy(), seed, users, per=worth["revenue"].to_numpy())
        figures |= zip(worth.columns, shares, strict=False)
    rows = [(name, metric, *row) for metric, row in figures.items()]
    percentiles = items.select("item_id", percentile=(pl.col("events").rank() - 0.5) / pl.len())
    lists = lists.join(percentiles, "item_id", maintain_order="left")
    for k in ks:
        top = lists.filter(pl.col("rank") <= k)
        coverage = top["item_id"].n_unique() / items.height
        means = top.group_by("query_id").agg(pl.mean("percentile")).sort("query_id").drop("query_id").to_numpy()
        rows.append((name, f"coverage@{k}", coverage, coverage, coverage))
        rows.append((name, f"popularity@{k}", *(intervals(means, seed)[0] if len(means) else np.zeros(3))))
    return pl.DataFrame(rows, {"model": pl.String, "metric": pl.String} | FIGURES, orient="row")


def find_twins(lists: dict[str, pl.DataFrame], baselines: list[str]) -> dict[str, str]:
    """Return, for each simple rule whose lists are all another's, that other one. The first model is no twin."""
    rules = [name for name in baselines if name != next(iter(lists))]
    distinct: dict[str, pl.DataFrame] = {}
    twins = {}
    for name in sorted(rules, key=lambda name: name in FALL_BACK):
        own = lists[name].select("query_id", "rank", "item_id").sort("query_id", "rank")
        if twin := next((other for other, theirs in distinct.items() if own.equals(theirs)), None):
            twins[name] = twin
        else:
            distinct[name] = own
    return twins


def compare(
    scores: dict[str, pl.DataFrame], baselines: list[str], metric: str, seed: int, users: np.ndarray | None = None
) -> pl.DataFrame:
    """Return each model's differences to the best baseline. With none beside the first model, any other stands in."""
    first, *others = scores
    rivals = [name for name in baselines if name != first] or others
    rows = []
    if rivals:
        best = best_model({name: scores[name] for name in rivals}, metric)
        for name in [name for name in scores if name != best]:
            figures = intervals((scores[name] - scores[best]).to_numpy(), seed, users)
            rows += [(name, column, best, *row) for column, row in zip(scores[name].columns, figures, strict=True)]
    return pl.DataFrame(rows, {"model": pl.String, "metric": pl.String, "baseline": pl.String} | FIGURES, orient="row")
