"""The questions about users."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.contests.jobs import last_orders
from benchmarks.contests.splits import TIME, USER, anonymous, as_queries, leave_last_out, recall_and_ndcg, with_orders
from benchmarks.questions.items import co_occurrence, top
from benchmarks.tables import Row
from recpfn import RecPFN

CAMPAIGNS = 60
MAILED = 200
RESULTS = 200


def again(data: Path) -> Iterator[Row]:
    """tafeng: the items of each user's last order that they had bought before."""
    log, answers = last_orders(data / "tafeng")
    answers = answers.join(as_queries(log), ["query_id", "item_id"], "semi")
    counts = log.group_by("user_id", "item_id").agg(pl.len(), TIME.max())
    lists = {"only_seen=True": RecPFN().fit(log).recommend(answers["query_id"], only_seen=True)}
    lists["own frequencies, then the latest"] = top(counts, "user_id", pl.col("len") + TIME / 1000)
    yield from ({"lists": name, "recall@10 / NDCG@10": recall_and_ndcg(own, answers)} for name, own in lists.items())


def _next_orders(data: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """online_retail up to 85%, and the rest of it, of the customers who are known by then."""
    events = with_orders(anonymous(data / "online_retail"))
    is_later = TIME.quantile(0.85) < TIME
    log = events.filter(~is_later)
    return log, events.filter(is_later).join(log, "user_id", "semi", maintain_order="left")


def cart(data: Path) -> Iterator[Row]:
    """online_retail: the rest of a known customer's next order, from two of its lines."""
    log, later = _next_orders(data)
    later = as_queries(
        later.filter(pl.col("order_id") == pl.col("order_id").first().over(USER)).filter(pl.len().over(USER) > 3)
    )
    in_cart = pl.int_range(pl.len()).over("query_id") < 2
    recommender = RecPFN().fit(log)
    carts = later.filter(in_cart).select("query_id", "item_id")
    answers = later.filter(~in_cart)
    votes = carts.rename({"item_id": "target_item_id"}).join(co_occurrence(log, "order_id")["cosine"], "target_item_id")
    votes = (
        votes.join(carts, ["query_id", "item_id"], "anti")
        .group_by("query_id", "item_id")
        .agg(votes=(1 / pl.col("rank")).sum())
    )
    lists = {
        "after=": recommender.recommend(carts["query_id"], after=carts, exclude_seen=False),
        "the cart alone": recommender.recommend_next(carts),
        "the lines' cosine lists, merged": top(votes, "query_id", pl.col("votes")),
    }
    yield from ({"lists": name, "recall@10 / NDCG@10": recall_and_ndcg(own, answers)} for name, own in lists.items())


def search(data: Path) -> Iterator[Row]:
    """steam: each user's last item among 200 others, drawn in proportion to their sales as a search might give them."""
    log, histories, answers = leave_last_out(anonymous(data / "steam"))
    answers = answers.head(2000)
    sales = log["item_id"].value_counts().sort("item_id")
    rng = np.random.default_rng(0)
    shares = sales["count"].to_numpy() / log.height
    found = {
        query: [item, *sales["item_id"].gather(rng.choice(len(shares), RESULTS, False, shares))]
        for query, item in answers.select("query_id", "item_id").rows()
    }
    histories = histories.join(answers, "query_id", "semi", maintain_order="left")
    for name, model in (("allow=", "evidence"), ("sorted by sales", "popular")):
        yield {
            "lists": name,
            "recall@10 / NDCG@10": recall_and_ndcg(
                RecPFN(model).fit(log).recommend_next(histories, allow=found), answers
            ),
        }


def audience(data: Path) -> Iterator[Row]:
    """online_retail: the share of an item's later buyers among 200 mailed users, over 60 items with 20 or more."""
    log, later = _next_orders(data)
    buyers = (
        later.select("item_id", "user_id").unique().join(log, "item_id", "semi").filter(pl.len().over("item_id") >= 20)
    )
    items = buyers["item_id"].unique().sort().sample(CAMPAIGNS, seed=0).to_frame()
    users = log.group_by("user_id").agg(lines=pl.len(), latest=TIME.max())
    had = log.group_by("item_id", "user_id").agg(bought=TIME.max())
    pairs = items.join(users, how="cross").join(had, ["item_id", "user_id"], "left")
    recommender = RecPFN().fit(log)
    rules = {
        "the most active": ["lines"],
        "the latest to order": ["latest"],
        "its latest buyers, then the most active": ["bought", "lines"],
    }
    rows: dict[str, Row] = {}
    for column, exclude_seen in (("all users", False), ("those who never had it", True)):
        open_pairs = pairs.filter(pl.col("bought").is_null() | (not exclude_seen))
        lists = {"recommend_users": recommender.recommend_users(items["item_id"], k=MAILED, exclude_seen=exclude_seen)}
        for name, keys in rules.items():
            lists[name] = (
                open_pairs.sort(*keys, "user_id", descending=True, nulls_last=True).group_by("item_id").head(MAILED)
            )
        wanted = buyers.join(open_pairs, ["item_id", "user_id"], "semi")
        for name, mailed in lists.items():
            rows.setdefault(name, {"audience": name})[column] = (
                wanted.join(mailed, ["item_id", "user_id"], "semi").height / wanted.height
            )
    yield from rows.values()


def diversity(data: Path) -> Iterator[Row]:
    """online_retail: the items that are new to each known customer in their next order, with the titles."""
    log, later = _next_orders(data)
    answers = as_queries(later.filter(pl.col("order_id") == pl.col("order_id").first().over(USER)))
    recommender = RecPFN().fit(log, anonymous(data / "online_retail", "items"))
    answers = answers.join(as_queries(log), ["query_id", "item_id"], "anti")
    best_sellers = recommender.trending(100)["item_id"].to_list()
    for level in (0, 0.1, 0.3, 0.6, 1):
        lists = recommender.recommend(diversity=level, exclude_seen=True)
        yield {
            "diversity": f"{level:g}",
            "recall@10 / NDCG@10": recall_and_ndcg(lists, answers),
            "items shown": f"{lists['item_id'].n_unique():,}",
            "slots of the 100 best-sellers": f"{lists['item_id'].is_in(best_sellers).to_numpy().mean():.0%}",
        }
