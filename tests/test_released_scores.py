"""Each released network gives the lists that it gave in the release that shipped it."""

from functools import cache
from pathlib import Path

import polars as pl
import pytest
from released_logs import answers, answers_to_every_question

FIXTURES = Path(__file__).parent / "fixtures"
RECORDED = {
    "evidence-1": pl.read_parquet(FIXTURES / "scores-1.parquet"),
    "evidence-2": pl.read_parquet(FIXTURES / "scores-2.parquet"),
    "evidence": pl.read_parquet(FIXTURES / "scores-3.parquet"),
}
CASES = [(model, case) for model, recorded in RECORDED.items() for case in recorded["case"].unique(maintain_order=True)]


@cache
def lists_of(model):
    return answers(model) if model == "evidence-1" else answers_to_every_question(model)


@pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
@pytest.mark.parametrize(("model", "case"), CASES)
def test_scores_are_those_of_the_release(model, case):
    """Rounding may swap two close items, also across the end of a list."""
    found = lists_of(model)[case]
    recorded = RECORDED[model].filter(case=case)
    # A pinned item that was no candidate used to get a score of 0, and now gets its chance.
    was_unscored = recorded.select((pl.col("source") == "pinned") & (pl.col("score") == 0)).to_series()
    found = found.with_columns(score=pl.when(was_unscored).then(0).otherwise("score"))
    assert found["score"].to_list() == pytest.approx(recorded["score"].to_list(), rel=0.01)
    both = found.join(recorded, ["query", "item_id", "source"])
    assert both.height >= 0.98 * recorded.height
    assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), rel=0.01)
