"""What dislikes, users' columns and context add."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.contests.jobs import NEWS_CUTS, next_hour
from benchmarks.contests.splits import anonymous, recall_and_ndcg, with_earlier_events
from benchmarks.logs import log_folder
from benchmarks.tables import Row
from recpfn import RecPFN, read_events

LIKED_FROM = 4
COLUMNS = ["device", "region"]


def dislikes(data: Path) -> Iterator[Row]:
    """On ratings: recall@10 / NDCG@10 of each user's last five events that they liked, and recall@10 of the others."""
    events = pl.read_parquet(log_folder(data, "ml_latest_small") / "events.parquet")
    events = events.sort("timestamp", maintain_order=True)
    is_later = pl.int_range(pl.len()).reverse().over("user_id") < 5
    log = events.filter(~is_later)
    later = events.filter(is_later).rename({"user_id": "query_id"})
    liked = later.filter(pl.col("rating") >= LIKED_FROM)
    disliked = later.filter(pl.col("rating") < LIKED_FROM)
    for name, read in (
        ("every rating a like", read_events(log, rating="")),
        ("the default", read_events(log)),
        ("low ones dropped", read_events(log, minimum=LIKED_FROM)),
        ("liked_from=4", read_events(log, liked_from=LIKED_FROM)),
    ):
        lists = RecPFN().fit(read).recommend(log["user_id"].unique(), horizon="step")
        yield {"reading": name, "liked": recall_and_ndcg(lists, liked), "disliked": recall_and_ndcg(lists, disliked)[0]}


def segments(data: Path) -> Iterator[Row]:
    """On globo at its middle cut: recall@10 / NDCG@10 without the readers' device and region, and with them."""
    events = anonymous(data / "globo")
    log, hour, firsts = next_hour(events, NEWS_CUTS[1])
    histories, answers = with_earlier_events(events, hour)
    firsts = firsts.rename({"user_id": "query_id"})
    context = {
        query: dict(zip(COLUMNS, values, strict=True)) for query, *values in firsts.select("query_id", *COLUMNS).rows()
    }
    users = log.select("user_id", *COLUMNS).unique("user_id", keep="last")
    for name, recommender in (
        ("none", RecPFN().fit(log.drop(COLUMNS))),
        ("in the log", RecPFN().fit(log)),
        ("as users=", RecPFN().fit(log.drop(COLUMNS), users=users)),
    ):
        cold_lists = recommender.recommend(firsts["query_id"], context=None if name == "none" else context)
        readers = recall_and_ndcg(recommender.recommend_next(histories), answers)
        yield {
            "columns": name,
            "readers with a history": readers,
            "cold users, by context=": recall_and_ndcg(cold_lists, firsts),
        }
