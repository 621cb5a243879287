import numpy as np
import polars as pl
from samples import START

from recpfn import RecPFN
from recpfn.engine.request import Request
from recpfn.engine.resolving import with_carts
from recpfn.engine.subjects import of_histories


def test_a_cart_stands_after_an_order_that_is_later_than_the_log():
    log = pl.DataFrame({"user_id": [1, 1, 2, 2], "item_id": list("abcd"), "timestamp": START, "order_id": [1, 1, 2, 2]})
    snapshot = RecPFN().fit(log).snapshot
    posted = pl.DataFrame({"query_id": 1, "item_id": ["a", "b"], "timestamp": START + 500, "order_id": 3})
    subjects = with_carts(snapshot, of_histories(snapshot, posted), ["c"], Request("next"))
    history = snapshot.scorer.prepare_log(subjects.sequences)
    assert snapshot.data.items.text[int(history.items[-1])] == "c"
    assert np.array_equal(history.times, START + np.array([500, 500, 501]))
