from math import log2

import numpy as np
import polars as pl
import pytest

from recpfn.evaluation.metrics import intervals, per_query


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("a", (1, 1, 1)),
        ("c", (1, 0.5, 1 / 3)),
        ("d", (0, 0, 0)),
        ("z", (0, 0, 0)),
        ("bz", (1, (1 / log2(3)) / (1 + 1 / log2(3)), 0.5)),
        ("abcdz", (1, 1, 1)),
    ],
)
def test_hr_ndcg_and_mrr_at_3_for_the_list_abcd(targets, expected):
    lists = pl.DataFrame({"query_id": "q", "item_id": list("abcd"), "rank": [1, 2, 3, 4]})
    found = per_query(pl.DataFrame({"query_id": "q", "item_id": list(targets)}), lists, [3])
    assert found.select("hr@3", "ndcg@3", "mrr@3").row(0) == pytest.approx(expected)


def test_the_bootstrap_gives_a_proportions_known_interval():
    hits = (np.arange(2500) < 500).astype(float)[:, None]
    assert intervals(hits, seed=0)[0] == pytest.approx([0.2, 0.2 - 1.96 * 0.008, 0.2 + 1.96 * 0.008], abs=0.002)
