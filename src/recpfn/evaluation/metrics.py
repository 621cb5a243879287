"""Ranking metrics for each query, and bootstrap intervals over queries."""

import numpy as np
import polars as pl

RESAMPLES, RESAMPLES_AT_ONCE = 1000, 100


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


def intervals(values: np.ndarray, seed: int) -> np.ndarray:
    """(columns, 3): each column's mean and its 95% percentile interval, resampling the rows."""
    rng, count, means = np.random.default_rng(seed), len(values), []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES_AT_ONCE)]
        means.append(np.stack(draws).astype(np.float64) @ values / count)
    mean, (low, high) = values.mean(0), np.quantile(np.concatenate(means), [0.025, 0.975], 0)
    return np.stack([mean, np.minimum(low, mean), np.maximum(high, mean)], 1)
