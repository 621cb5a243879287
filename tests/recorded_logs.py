"""Small logs and questions, whose answers are recorded in fixtures/scores.parquet."""

from pathlib import Path

import numpy as np
import polars as pl
from samples import START

from recpfn import RecPFN, read_events

RECORDED_FILE = Path(__file__).parent / "fixtures" / "scores.parquet"
N_ITEMS, USERS = 260, [f"u{n}" for n in range(0, 48, 4)]


def shop(users=500, seed=0):
    """Tastes, successors, repeats, tied times, long histories and items with no events. RandomState never changes."""
    rng, rows = np.random.RandomState(seed), []
    appeal = rng.gamma(0.8, size=N_ITEMS) * (np.arange(N_ITEMS) % 26 > 0)
    for user in range(users):
        weights = appeal * (1 + 12 * (np.arange(N_ITEMS) // 20 == rng.randint(13)))
        moment, history = START + rng.randint(60 * 86_400), []
        for _ in range(3 + rng.geometric(0.08)):
            item, kind = rng.choice(N_ITEMS, p=weights / weights.sum()), rng.rand()
            if history and kind < 0.45:
                item = rng.choice(history) if kind < 0.1 else (history[-1] + 2 * rng.randint(1, 3)) % N_ITEMS
            moment += rng.choice([0, rng.randint(600), rng.randint(200_000)])
            if item % 26:
                history.append(item)
                rows.append((f"u{user}", f"i{item}", int(moment), rng.choice(["view", "buy"])))
    points = rng.randn(13, 24).repeat(20, 0) + 0.7 * rng.randn(N_ITEMS, 24)
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "action"], orient="row")
    return events, {f"i{n}": point for n, point in enumerate(points)}


def answers(model):
    """{case: lists}"""
    events, points = shop()
    full = RecPFN(model).fit(events, embeddings=points)
    weighted = read_events(events, event_weights={"buy": 3}, session_gap="1d")
    hidden = RecPFN(model, calibrate=False, model_options={"without": ["retrieval", "order", "text"], "candidates": 40})
    late = events.tail(20).with_columns(pl.col("item_id").reverse().replace(events["item_id"][-1], "novel"))
    found = {
        "unseen": full.recommend(USERS, exclude_seen=True),
        "seen": full.recommend(USERS, exclude_seen=False),
        "later": full.recommend(USERS, exclude_seen=False, at=START + 100 * 86_400),
        "items": full.recommend_to_items(["i1", "i25", "i26"]),
        "allowed": full.recommend(USERS, allow=[f"i{n}" for n in range(0, N_ITEMS, 13)]),
        "stranger": full.recommend(["stranger"], on_unknown="ignore"),
        "ids alone": RecPFN(model).fit(events.drop("timestamp")).recommend(USERS),
        "weights and sessions": RecPFN(model).fit(weighted).recommend(USERS),
        "hidden groups": hidden.fit(events, embeddings=points).recommend(USERS),
        "patched": full.update(late.with_columns(user_id=pl.lit("u4"))).recommend(USERS),
    }
    return {case: lists.rename({lists.columns[0]: "query"}) for case, lists in found.items()}


def shop_with_everything():
    """The same shop with orders, dislikes, a column of the users, and a catalogue of titles, brands and prices."""
    events, _ = shop(seed=1)
    number = pl.col("item_id").str.slice(1).cast(pl.Int64)
    events = events.with_columns(
        order_id=pl.when(action="buy").then(pl.format("{}-{}", "user_id", "timestamp")),
        rating=pl.when((number + pl.col("timestamp")) % 11 == 0).then(1).otherwise(5),
        region=(number.first().over("user_id") // 20).cast(pl.String),
    )
    # Without these, many titles would be exactly as near as each other, and rounding would choose among them.
    rng = np.random.RandomState(0)
    names = ["".join(rng.choice(list("aeiklmnrst"), rng.randint(4, 30))) for _ in range(N_ITEMS)]
    items = pl.select(item_id=pl.format("i{}", pl.int_range(N_ITEMS))).with_columns(
        title=pl.format("range{} style{} model{} {}", number // 20, number % 2, number // 3, pl.Series(names)),
        brand=pl.format("b{}", number // 10),
        price=1 + number % 17,
    )
    return read_events(events, liked_from=3), items


def answers_to_every_question(model):
    """{case: lists}, for every kind of question."""
    rec = RecPFN(model).fit(*shop_with_everything())
    pages = ["i1", "i25", "i26"]
    rules = {"boost": [({"brand": "b3"}, 3)], "cap": {"brand": 2}, "pin": {"i7": 2}, "diversity": 0.3}
    found = {
        "visit": rec.recommend(USERS, exclude_seen=False, horizon="visit"),
        "again": rec.recommend(USERS, only_seen=True, k=3),
        "purchases": rec.recommend(USERS, target="buy", exclude_seen="buy"),
        "cart": rec.recommend(USERS, after=["i3", "i5"]),
        "filtered": rec.recommend(USERS, where={"price": {"<": 4}}, exclude_same="brand"),
        "rules": rec.recommend(USERS, **rules),
        "segment": rec.recommend(["stranger"], context={"region": "3"}, on_unknown="ignore"),
        "similar": rec.recommend_to_items(pages, relation="similar"),
        "together": rec.recommend_to_items(pages, relation="together"),
        "trending": rec.trending(20).select(pl.lit("all").alias("query"), pl.all(), source=pl.lit("model")),
        "audience": rec.recommend_users(pages, k=20)
        .rename({"item_id": "query", "user_id": "item_id"})
        .with_columns(source=pl.lit("model")),
    }
    found = {case: lists.rename({lists.columns[0]: "query"}) for case, lists in found.items()}
    return answers(model) | found


if __name__ == "__main__":
    cases = answers_to_every_question("evidence")
    columns = pl.col("query", "item_id").cast(str), pl.col("score").cast(pl.Float32), "source"
    pl.concat(lists.select(*columns, case=pl.lit(case)) for case, lists in cases.items()).write_parquet(RECORDED_FILE)
