"""Small logs and questions, whose answers from the first release are held in fixtures/scores-1.parquet."""

import numpy as np
import polars as pl
from samples import START

from recpfn import RecPFN, read_events

N_ITEMS, USERS = 260, [f"u{n}" for n in range(0, 48, 4)]


def shop(users=500, seed=0):
    """Tastes, successors, repeats, tied times, long histories and items with no events. RandomState never changes."""
    rng, rows = np.random.RandomState(seed), []
    appeal = rng.gamma(0.8, size=N_ITEMS) * (np.arange(N_ITEMS) % 26 > 0)
    for user in range(users):
        chances = appeal * (1 + 12 * (np.arange(N_ITEMS) // 20 == rng.randint(13)))
        moment, history = START + rng.randint(60 * 86_400), []
        for _ in range(3 + rng.geometric(0.08)):
            item, kind = rng.choice(N_ITEMS, p=chances / chances.sum()), rng.rand()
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
    hidden = RecPFN(model, calibrate=False, model_options={"without": ["promise", "order", "text"], "candidates": 40})
    late = events.tail(20).with_columns(pl.col("item_id").reverse().replace(events["item_id"][-1], "novel"))
    found = {
        "unseen": full.recommend(USERS),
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
