"""What play counts and ratings add: python -m benchmarks.strength DATA [LOG ...].

Each user's last ten events are held out, or a fifth of them if that is fewer. Only the strong ones are to be found: a
play count over that user's median, or a rating of 4 or more. ALS gets the best of its settings, chosen on the test.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares

from benchmarks.logs import log_folder
from benchmarks.tables import Row, print_table
from recpfn import RecPFN

LOGS = ("lastfm_plays", "ml_latest_small")
K = 10
HELD_OUT = 10
STRONG_RATING = 4
NEUTRAL_RATING = 2.5
ALS_FACTORS = 32
ALS_ALPHAS = (3, 10)  # an event's mean confidence, where an unseen pair has 1
ALS_REGULARIZATIONS = (10, 40)


def split(events: pl.DataFrame, is_strong: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the events to fit, and the strong ones among the others."""
    is_held = (pl.int_range(pl.len()).reverse() < pl.min_horizontal(pl.len() // 5, HELD_OUT)).over("user_id")
    return events.filter(~is_held), events.filter(is_held, is_strong)


def user_ndcgs(lists: pl.DataFrame, targets: pl.DataFrame) -> np.ndarray:
    """Return the NDCG of each user who has targets, in the order of their ids."""
    gains = (
        lists.join(targets, ["user_id", "item_id"]).group_by("user_id").agg(dcg=(1 / (pl.col("rank") + 1).log(2)).sum())
    )
    users = targets.group_by("user_id").len().join(gains, "user_id", "left").fill_null(0).sort("user_id")
    ideal = np.cumsum(1 / np.log2(np.arange(K) + 2))
    return users["dcg"].to_numpy() / ideal[users["len"].clip(upper_bound=K).to_numpy() - 1]


def best_als_ndcg(context: pl.DataFrame, targets: pl.DataFrame, confidence: pl.Expr) -> float:
    """A negative confidence is one in a dislike."""
    users, items = (context[name].unique().sort() for name in ("user_id", "item_id"))
    cells = [context[ids.name].rank("dense").to_numpy() - 1 for ids in (users, items)]
    values = context.with_columns(value=confidence)["value"].to_numpy()
    matrix = sp.csr_matrix((values / np.abs(values).mean(), cells), dtype=np.float32)
    ndcgs = []
    for alpha, regularization in product(ALS_ALPHAS, ALS_REGULARIZATIONS):
        model = AlternatingLeastSquares(ALS_FACTORS, regularization, alpha, use_gpu=False, random_state=0)
        model.fit(matrix, show_progress=False)
        best, _ = model.recommend(np.arange(len(users)), matrix, K)
        rows, places = np.divmod(np.arange(best.size), K)
        lists = pl.DataFrame([users.gather(rows), items.gather(best.ravel()), pl.Series("rank", places + 1)])
        ndcgs.append(user_ndcgs(lists, targets).mean())
    return float(max(ndcgs))


def measure(data: Path, log: str) -> Row:
    events = pl.read_parquet(log_folder(data, log) / "events.parquet").sort("timestamp", maintain_order=True)
    if "rating" in events.columns:
        column = "rating"
        is_strong = pl.col(column) >= STRONG_RATING
        confidence = (pl.col(column) - NEUTRAL_RATING).replace(0, -0.1)  # a zero would drop out of the matrix
    else:
        column = "play_count"
        events = events.rename({"quantity": column})
        relative = pl.col(column) / pl.col(column).median().over("user_id")
        is_strong = relative > 1
        confidence = relative.log1p()
    context, targets = split(events, is_strong)
    ours, ignoring = (
        user_ndcgs(RecPFN().fit(own).recommend(k=K, exclude_seen=True), targets)
        for own in (context, context.drop(column))
    )
    error = (ours - ignoring).std() / np.sqrt(len(ours)) / ignoring.mean()
    return {
        "log": log,
        "recpfn": float(ours.mean()),
        "ignoring the column": float(ignoring.mean()),
        "gain": f"{ours.mean() / ignoring.mean() - 1:+.1%} ± {error:.1%}",
        "ALS with confidence": best_als_ndcg(context, targets, confidence),
        "ALS ignoring it": best_als_ndcg(context, targets, pl.lit(1.0)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("logs", nargs="*", default=LOGS)
    arguments = parser.parse_args()
    print_table("NDCG@10 on strong events", [measure(arguments.data, log) for log in arguments.logs])


if __name__ == "__main__":
    main()
