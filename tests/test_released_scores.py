"""A version 1 checkpoint gives the lists that it gave in the release that wrote it."""

from pathlib import Path

import polars as pl
import pytest
from released_logs import answers

RECORDED = pl.read_parquet(Path(__file__).parent / "fixtures" / "scores-1.parquet")


@pytest.fixture(scope="module")
def found():
    return answers("evidence-1")


@pytest.mark.parametrize("case", RECORDED["case"].unique(maintain_order=True))
def test_scores_are_those_of_the_release(found, case):
    """Rounding may swap two close items, also across the end of a list."""
    recorded = RECORDED.filter(case=case)
    assert found[case]["score"].to_list() == pytest.approx(recorded["score"].to_list(), rel=0.01)
    both = found[case].join(recorded, ["query", "item_id", "source"])
    assert both.height >= 0.98 * recorded.height
    assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), rel=0.01)
