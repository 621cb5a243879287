"""A question with no time of asking is asked at the log's end, after all its events."""

import numpy as np
import polars as pl
from samples import START

from recpfn import RecPFN


def shifting_log():
    """Users come on four days, and the items that everyone chooses change from each day to the next."""
    rng = np.random.default_rng(0)
    days = rng.integers(40, size=(1500, 4)).ravel()
    items = 5 * days + rng.integers(15, size=len(days))
    times = START + 86_400 * days + rng.integers(86_400, size=len(days))
    return pl.DataFrame({"user_id": np.arange(len(days)) // 4, "item_id": items, "timestamp": times})


def test_the_default_time_of_asking_has_the_same_evidence_as_a_second_later():
    log = shifting_log()
    recommender = RecPFN(model_options={"examples": 500}).fit(log)
    users = list(range(200))
    by_default = recommender.recommend(users, k=5)
    just_after = recommender.recommend(users, k=5, at=int(log["timestamp"].max()) + 1)
    both = by_default.join(just_after, on=["user_id", "item_id"])
    assert both.height >= 0.99 * by_default.height
    np.testing.assert_allclose(both["score"], both["score_right"], rtol=0.01)
