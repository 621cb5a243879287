"""Ranking metrics for each query, and bootstrap intervals over queries."""

import numpy as np
import polars as pl

RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100
FOLD_MARK = "\x1f"  # between a fold's number and a user


def per_query(targets: pl.DataFrame, lists: pl.DataFrame, ks: list[int]) -> pl.DataFrame:
    """query_id, then hr@k, ndcg@k and mrr@k, sorted by query. A query with no list scores 0.

    With several targets, HR asks for any one, MRR for the first, and NDCG divides by the best that is possible.
    """
    ranked = targets.select("query_id", "item_id").join(lists, ["query_id", "item_id"], "left")
    rank, columns = pl.col("rank").cast(pl.Float64), {}
    for k in ks:
        hit, ideal = (rank <= k).fill_null(False), pl.int_range(1, pl.len() + 1).head(k)
        columns[f"hr@{k}"] = hit.any().cast(pl.Float64)
        columns[f"ndcg@{k}"] = (1 / (rank.filter(hit) + 1).log(2)).sum() / (1 / (ideal + 1).log(2)).sum()
        columns[f"mrr@{k}"] = (1 / rank.filter(hit).min()).fill_null(0)
    return ranked.group_by("query_id").agg(**columns).sort("query_id")


def intervals(
    values: np.ndarray, seed: int, users: np.ndarray | None = None, per: np.ndarray | None = None
) -> np.ndarray:
    """(columns, 3): each column's mean and its 95% percentile interval, resampling the rows.

    Rows of one of the `users` are resampled together. With `per`, a figure is the column's sum over that one's.
    """
    values = np.column_stack([values, np.ones(len(values)) if per is None else per])
    if users is not None:
        numbers = np.unique(users, return_inverse=True)[1]
        values = np.column_stack([np.bincount(numbers, column) for column in values.T])
    rng, count, sums = np.random.default_rng(seed), len(values), [values.sum(0, keepdims=True)]
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES_AT_ONCE)]
        sums.append(np.stack(draws).astype(np.float64) @ values)
    totals = np.concatenate(sums)
    means = totals[:, :-1] / np.maximum(totals[:, -1:], 1e-12)
    mean, (low, high) = means[0], np.quantile(means[1:], [0.025, 0.975], 0)
    return np.stack([mean, np.minimum(low, mean), np.maximum(high, mean)], 1)


def users_of(queries: pl.Series) -> np.ndarray | None:
    """In a backtest a query's id is its fold's and its user's, and one user's queries are alike."""
    if not queries.str.contains(FOLD_MARK, literal=True).any():
        return None
    return queries.str.split(FOLD_MARK).list.last().rank("dense").to_numpy()
