"""Each job takes a log's folder and a way to fit it, and gives its figures."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.contests.splits import (
    TIME,
    USER,
    anonymous,
    as_queries,
    leave_last_out,
    recall_and_ndcg,
    sample_candidates,
    shuffled_lines,
    with_earlier_events,
    with_orders,
)
from recpfn import RecPFN
from recpfn.evaluation.metrics import per_query
from recpfn.io.time_units import HOUR
from recpfn.text.neural_encoder import MINILM

Fit = Callable[..., RecPFN]
NEWS_CUTS = (0.6, 0.8, 0.95)
SAMPLED_NEGATIVES = 99


def published(folder: Path, fit: Fit, items: pl.DataFrame | None = None) -> list[float]:
    """Only ML-1M's published figures had a clock."""
    log, histories, answers = leave_last_out(anonymous(folder))
    unused = [] if folder.name == "ml1m" else ["timestamp"]
    return recall_and_ndcg(fit(log.drop(unused), items).recommend_next(histories.drop(unused)), answers)


def sampled(folder: Path, fit: Fit) -> list[float]:
    """SRPFN's protocol: each user's last item is ranked among 99 that they never chose."""
    events = anonymous(folder).drop("timestamp")
    log, histories, answers = leave_last_out(events)
    candidates = sample_candidates(events, answers, SAMPLED_NEGATIVES)
    return recall_and_ndcg(fit(log).recommend_next(histories, allow=candidates, exclude_seen=False), answers)


def tags(folder: Path, fit: Fit) -> list[float]:
    return published(folder, fit, anonymous(folder, "items"))


def sessions(folder: Path, fit: Fit) -> list[float]:
    """Recall@20 and MRR@20."""
    asked = anonymous(folder, "queries").with_columns(query_id=pl.int_range(pl.len()))
    clicks = asked.select("query_id", item_id="history").explode("item_id")
    lists = fit(anonymous(folder).drop("timestamp")).recommend_next(clicks, k=20, exclude_seen=False)
    return list(
        per_query(asked.select("query_id", item_id="target"), lists, [20]).select("hr@20", "mrr@20").mean().row(0)
    )


def last_orders(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    events = shuffled_lines(anonymous(folder))
    is_last = TIME.max().over(USER) == TIME
    return events.filter(~is_last), as_queries(events.filter(is_last))


def basket(folder: Path, fit: Fit) -> list[float]:
    log, answers = last_orders(folder)
    return recall_and_ndcg(fit(log).recommend(exclude_seen=False), answers)


def later_orders(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first 85% of the log, and the orders of four lines or more after it, as guests' with each line's `place`."""
    events = with_orders(anonymous(folder))
    is_later = TIME.quantile(0.85) < TIME
    later = events.filter(is_later, pl.len().over("order_id") >= 4).drop("user_id")
    return events.filter(~is_later), later.with_columns(
        query_id="order_id", place=pl.int_range(pl.len()).over("order_id")
    )


def cart(folder: Path, fit: Fit) -> list[float]:
    log, later = later_orders(folder)
    in_cart = pl.col("place") <= pl.col("order_id").rank("dense") % 3
    return recall_and_ndcg(fit(log).recommend_next(later.filter(in_cart).drop("place")), later.filter(~in_cart))


def purchase(folder: Path, fit: Fit) -> list[float]:
    events = anonymous(folder)
    is_later = TIME.quantile(0.8) < TIME
    histories, answers = with_earlier_events(events, events.filter(is_later, event_type="purchase"))
    recommender = fit(events.filter(~is_later), events.select("item_id").unique())
    times = dict(answers.select("query_id", TIME).rows())
    return recall_and_ndcg(
        recommender.recommend_next(histories, exclude_seen=False, at=times, target="purchase"), answers
    )


def next_hour(events: pl.DataFrame, share: float) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The log up to a cut, the next hour's clicks, and those of them that are their reader's first."""
    cut = events.select(TIME.quantile(share)).item()
    in_hour = (cut < TIME) & (cut + HOUR >= TIME)
    return events.filter(cut >= TIME), events.filter(in_hour), events.filter(in_hour, USER.is_first_distinct())


def news(folder: Path, fit: Fit) -> list[float]:
    """The third figure is the recall@10 of one list for all cold users."""
    events = anonymous(folder)
    rows = []
    for log, hour, firsts in (next_hour(events, share) for share in NEWS_CUTS):
        recommender = fit(log)
        (histories, answers) = with_earlier_events(events, hour)
        front_page = recommender.recommend(["cold user"])["item_id"].to_list()
        rows.append(
            [
                *recall_and_ndcg(recommender.recommend_next(histories), answers),
                firsts["item_id"].is_in(front_page).mean(),
            ]
        )
    return list(pl.DataFrame(rows, orient="row").mean().row(0))


def arrivals(folder: Path, fit: Fit) -> list[float]:
    items = anonymous(folder, "items")
    (log, histories, answers) = leave_last_out(anonymous(folder))
    shelf = items["item_id"][::10].to_list()
    log, histories = (part.filter(~pl.col("item_id").is_in(shelf)) for part in (log, histories))
    answers = answers.filter(pl.col("item_id").is_in(shelf))
    histories = histories.join(answers, "query_id", "semi", maintain_order="left")
    return recall_and_ndcg(fit(log, items, encoder=MINILM).recommend_next(histories, allow=shelf), answers)


JOBS = {
    published: ("s3_beauty", "s3_sports", "s3_lastfm", "ml1m"),
    sampled: ("s3_beauty", "s3_sports", "s3_lastfm"),
    tags: ("s3_beauty", "s3_sports"),
    sessions: ("diginetica", "yoochoose_64", "tmall"),
    basket: ("tafeng",),
    cart: ("online_retail",),
    purchase: ("retailrocket", "alibaba"),
    news: ("globo",),
    arrivals: ("steam", "amazon14_toys"),
}
