"""Ranking metrics and revenue for each query, and bootstrap intervals over queries."""

import contextlib
from collections.abc import Mapping

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.roles.names import candidates
from recpfn.ingest.schema import ITEM_ID

RESAMPLES = 1000
RESAMPLES_AT_ONCE = 100
FOLD_MARK = "\x1f"  # between a fold's number and a user
QUERY_AND_ITEM = ["query_id", "item_id"]
RANK_IN_QUERY = pl.int_range(1, pl.len() + 1).over("query_id")  # of rows that stand best first
NO_UPLIFT = (
    "The share of revenue is what the lists held of what people later bought without them. It is no uplift: only an "
    "experiment shows what they add."
)


def per_query(targets: pl.DataFrame, lists: pl.DataFrame, ks: list[int]) -> pl.DataFrame:
    """Return query_id, then hr@k, ndcg@k and mrr@k, sorted by query. A query with no list scores 0.

    With several targets, HR asks for any one, MRR for the first, and NDCG divides by the best that is possible.
    """
    ranked = targets.select(QUERY_AND_ITEM).join(lists, QUERY_AND_ITEM, "left")
    rank = pl.col("rank").cast(pl.Float64)
    columns = {}
    for k in ks:
        is_hit = (rank <= k).fill_null(False)
        ideal_ranks = pl.int_range(1, pl.len() + 1).head(k)
        columns[f"hr@{k}"] = is_hit.any().cast(pl.Float64)
        columns[f"ndcg@{k}"] = _discounted_gain(rank.filter(is_hit)) / _discounted_gain(ideal_ranks)
        columns[f"mrr@{k}"] = (1 / rank.filter(is_hit).min()).fill_null(0)
    return ranked.group_by("query_id").agg(**columns).sort("query_id")


def best_model(scores: Mapping[str, pl.DataFrame], metric: str) -> str:
    """Return the name of the best of some results of `per_query`. Among equals, that is the first."""
    return max(scores, key=lambda name: scores[name][metric].sum())


def intervals(
    values: np.ndarray, seed: int, users: np.ndarray | None = None, per: np.ndarray | None = None
) -> np.ndarray:
    """Return (columns, 3): each column's mean and its 95% percentile interval, from resampling the rows.

    Rows of one of the `users` are resampled together. With `per`, a figure is the column's sum over that one's.
    """
    values = np.column_stack([values, np.ones(len(values)) if per is None else per])
    if users is not None:
        numbers = np.unique(users, return_inverse=True)[1]
        values = np.column_stack([np.bincount(numbers, column) for column in values.T])
    rng = np.random.default_rng(seed)
    n_rows = len(values)
    sums = [values.sum(0, keepdims=True)]
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = [np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows) for _ in range(RESAMPLES_AT_ONCE)]
        sums.append(np.stack(draws).astype(np.float64) @ values)
    totals = np.concatenate(sums)
    means = totals[:, :-1] / np.maximum(totals[:, -1:], 1e-12)
    low, high = np.quantile(means[1:], [0.025, 0.975], 0)
    return np.stack([means[0], np.minimum(low, means[0]), np.maximum(high, means[0])], 1)


def users_of(queries: pl.Series) -> np.ndarray | None:
    """Return a number for each query's user if these are a backtest's queries, of which a user has several."""
    if not queries.str.contains(FOLD_MARK, literal=True).any():
        return None
    return queries.str.split(FOLD_MARK).list.last().rank("dense").to_numpy()


def _discounted_gain(ranks: pl.Expr) -> pl.Expr:
    return (1 / (ranks + 1).log(2)).sum()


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
    worth = lines.group_by(QUERY_AND_ITEM).agg(revenue=(pl.col("price") * quantity).clip(0).sum())
    return targets.join(worth, QUERY_AND_ITEM, "left", maintain_order="left")


def revenue_per_query(targets: pl.DataFrame, lists: pl.DataFrame, ks: list[int]) -> pl.DataFrame:
    """Return query_id, the revenue of the targets in the top k for each k, and the query's whole revenue."""
    revenue = pl.col("revenue")
    listed = [revenue.filter(pl.col("rank") <= k).sum().alias(f"revenue@{k}") for k in ks]
    return targets.join(lists, QUERY_AND_ITEM, "left").group_by("query_id").agg(*listed, revenue.sum()).sort("query_id")
