"""Real logs with nothing in their ids or row order to lean on, and the grading of lists."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.logs import log_folder
from recpfn.evaluation.metrics import per_query

USER = pl.col("user_id")
TIME = pl.col("timestamp")


def anonymous(folder: Path, name: str = "events") -> pl.DataFrame:
    """One of the log's tables. Every id is replaced by a hash, and events stand in time order."""
    frame = pl.read_parquet(log_folder(folder.parent, folder.name) / f"{name}.parquet")
    frame = frame.with_columns(
        _hash_ids(pl.col(column)) for column in ("user_id", "item_id", "target") if column in frame
    )
    if "history" in frame:
        return frame.with_columns(pl.col("history").list.eval(_hash_ids(pl.element())))
    if name == "items":
        return frame.join(anonymous(folder), "item_id", "semi").sort("item_id")
    return frame.sort("timestamp", "user_id", maintain_order=True)


def as_queries(events: pl.DataFrame) -> pl.DataFrame:
    return events.rename({"user_id": "query_id"})


def leave_last_out(events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """As published: the log lacks each user's last two events, and the history only the answer."""
    events = events.with_columns(after=pl.int_range(pl.len()).reverse().over(USER), events=pl.len().over(USER))
    asked = as_queries(events.filter(pl.col("events") > 2))
    after = pl.col("after")
    log = events.filter(after > 1)
    histories = asked.filter(after > 0)
    answers = asked.filter(after == 0)
    return log.drop("after", "events"), histories.drop("after", "events"), answers


def sample_candidates(events: pl.DataFrame, answers: pl.DataFrame, negatives: int) -> dict[str, list[str]]:
    """For each query: its answer, and so many items that its user never chose, drawn uniformly. They stand by id."""
    rng = np.random.default_rng(0)
    catalogue = events["item_id"].unique().sort().to_numpy()
    chosen_by = dict(events.group_by("user_id").agg("item_id").rows())
    candidates = {}
    for user, answer in answers.select("query_id", "item_id").sort("query_id").rows():
        chosen = set(chosen_by[user])
        drawn = catalogue[rng.choice(len(catalogue), min(negatives + len(chosen), len(catalogue)), replace=False)]
        candidates[user] = sorted([answer, *[item for item in drawn if item not in chosen][:negatives]])
    return candidates


def with_earlier_events(events: pl.DataFrame, answers: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A query for each answer whose user has earlier events: the histories, and those answers."""
    answers = answers.with_columns(query_id=pl.int_range(pl.len()).cast(pl.String))
    pairs = events.join(answers.select("query_id", USER, until=TIME), "user_id", maintain_order="left_right")
    histories = pairs.filter(pl.col("until") > TIME).drop("user_id", "until")
    return histories, answers.join(histories, "query_id", "semi")


def shuffled_lines(events: pl.DataFrame) -> pl.DataFrame:
    return events[np.random.default_rng(0).permutation(events.height)].sort(
        "timestamp", "order_id", maintain_order=True
    )


def with_orders(events: pl.DataFrame) -> pl.DataFrame:
    """An order is a user and a time."""
    events = events.with_columns(order_id=USER + "@" + TIME.cast(pl.String))
    return shuffled_lines(events.unique(["order_id", "item_id"], keep="first", maintain_order=True))


def recall_and_ndcg(lists: pl.DataFrame, answers: pl.DataFrame, k: int = 10) -> list[float]:
    lists = lists.select(pl.first().alias("query_id"), "item_id", "rank")
    answers = answers.select("query_id", "item_id").unique()
    found = answers.join(lists.filter(pl.col("rank") <= k), ["query_id", "item_id"], "left")
    recall = found.group_by("query_id").agg(pl.col("rank").is_not_null().mean())["rank"].to_numpy().mean()
    return [float(recall), float(per_query(answers, lists, [k])[f"ndcg@{k}"].to_numpy().mean())]


def _hash_ids(ids: pl.Expr) -> pl.Expr:
    return ids.cast(pl.String).hash(0).cast(pl.String)
