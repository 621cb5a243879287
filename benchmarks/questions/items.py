"""The questions that need no user."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.contests.jobs import NEWS_CUTS, later_orders, next_hour
from benchmarks.contests.splits import TIME, anonymous, recall_and_ndcg
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.io.time_units import DAY, HOUR

FEWEST_FOR_LIFT = 5  # shared orders. Without a floor, lift lists the rarest items


def top(frame: pl.DataFrame, key: str, by: pl.Expr, k: int = 10) -> pl.DataFrame:
    """A rule's lists."""
    ranked = frame.sort(by, "item_id", descending=True).select(
        key, "item_id", rank=pl.int_range(1, pl.len() + 1).over(key)
    )
    return ranked.filter(pl.col("rank") <= k)


def co_occurrence(events: pl.DataFrame, within: str) -> dict[str, pl.DataFrame]:
    """Lists for each target_item_id, by cosine and by lift."""
    lines = events.select(within, "item_id").unique().with_columns(n=pl.len().over("item_id").cast(float))
    pairs = lines.rename({"item_id": "target_item_id", "n": "m"}).join(lines, within)
    counts = (
        pairs.group_by("target_item_id", "item_id", "m", "n")
        .len()
        .filter(pl.col("target_item_id") != pl.col("item_id"))
    )
    both = pl.col("len")
    expected = pl.col("m") * pl.col("n")
    return {
        "cosine": top(counts, "target_item_id", both / expected.sqrt()),
        "lift": top(counts.filter(both >= FEWEST_FOR_LIFT), "target_item_id", both / expected),
    }


def together(data: Path) -> Iterator[Row]:
    """online_retail: the rest of a later order from one of its lines, and the 100 best-sellers' share of slots."""
    log, later = later_orders(data / "online_retail")
    firsts = later.filter(place=0).select("query_id", target_item_id="item_id")
    recommender = RecPFN().fit(log)
    found = {
        f'relation="{r}"': recommender.recommend_to_items(firsts["target_item_id"], relation=r)
        for r in ("together", "next")
    }
    best_sellers = log["item_id"].value_counts(sort=True)["item_id"].head(100).to_list()
    for name, lists in (found | co_occurrence(log, "order_id")).items():
        own = firsts.join(lists, "target_item_id")
        figures = recall_and_ndcg(own, later.filter(pl.col("place") > 0))
        yield {
            "lists": name,
            "recall@10 / NDCG@10": figures,
            "best-sellers": f"{own['item_id'].is_in(best_sellers).to_numpy().mean():.0%}",
        }


def similar(data: Path) -> Iterator[Row]:
    """s3_beauty, from ids alone: the Jaccard overlap of an item's hidden tags with those of its ten suggestions."""
    events = anonymous(data / "s3_beauty").drop("timestamp")
    items = anonymous(data / "s3_beauty", "items")
    recommender = RecPFN().fit(events)
    asked = items["item_id"][::4]
    found = {f'relation="{r}"': recommender.recommend_to_items(asked, relation=r) for r in ("similar", "next")}
    for name, lists in (found | {"cosine": co_occurrence(events, "user_id")["cosine"]}).items():
        pairs = lists.filter(pl.col("target_item_id").is_in(asked.to_list())).join(items, "item_id")
        pairs = pairs.join(items.select(target_item_id="item_id", own="tags"), "target_item_id")
        tags = pl.col("tags").list
        yield {
            "lists": name,
            "overlap": pairs.select(
                (tags.set_intersection("own").list.len() / tags.set_union("own").list.len()).mean()
            ).item(),
        }


def trending(data: Path) -> Iterator[Row]:
    """globo: the share of the next hour's clicks that one list of ten holds, over three cuts."""
    events = anonymous(data / "globo")
    shares = dict[str, float]()
    for log, hour, _ in (next_hour(events, share) for share in NEWS_CUTS):
        lists = {"trending": RecPFN("popular").fit(log).trending()["item_id"]}
        for name, seconds in (("the last hour's best-sellers", HOUR), ("the last day's", DAY), ("all-time", 1e9)):
            lists[name] = log.filter(TIME.max() - seconds < TIME)["item_id"].value_counts(sort=True)["item_id"].head(10)
        for name, items in lists.items():
            shares[name] = shares.get(name, 0) + hour["item_id"].is_in(items.to_list()).to_numpy().mean() / len(
                NEWS_CUTS
            )
    yield from ({"list": name, "recall@10": float(share)} for name, share in shares.items())
