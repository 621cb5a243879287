"""On simulated visitors."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from recpfn.evaluation.experiment import analyse


def visitors(count, gain, seed, treated=0.5):
    """Some buy far more often than others, and prices are skewed."""
    rng = np.random.default_rng(seed)
    users, is_treated = pl.Series(np.arange(count)).cast(str), rng.random(count) < treated
    answers = pl.DataFrame({"answer_id": users, "user_id": users, "arm": np.where(is_treated, "<b>", "control")})
    orders = rng.poisson(rng.gamma(0.5, 0.8, count) * (1 + gain * is_treated))
    buyers = users.gather(np.repeat(np.arange(count), orders))
    events = pl.DataFrame({"user_id": buyers, "revenue": rng.lognormal(3, 1, len(buyers))}).with_columns(
        logged=2.0,
        event_type=pl.lit("purchase"),
        order_id=pl.int_range(pl.len()).cast(str),
        answer_id=pl.lit(None, str),
    )
    return answers.with_columns(logged=1.0, experiment=pl.lit("home"), share=0.5), events


@pytest.mark.parametrize("metric", ["purchases", "revenue"])
def test_with_no_gain_one_run_in_twenty_claims_a_difference(metric):
    verdicts = [analyse(*visitors(1000, 0, seed), metric=metric).outcomes[0].verdict for seed in range(200)]
    assert 0.02 < np.mean(["beats" in own or "loses" in own for own in verdicts]) < 0.085


def test_a_planted_gain_is_found_four_times_in_five_with_the_users_that_were_asked_for():
    needed = 1000 + analyse(*visitors(1000, 0.3, 0), gain=0.3).outcomes[0].more_users
    outcomes = [analyse(*visitors(needed, 0.3, seed)).outcomes[0] for seed in range(1, 61)]
    assert 0.65 < np.mean([own.winners == ["<b>"] for own in outcomes]) < 0.95
    gains = [
        row["value"] / row["control"] for own in outcomes for row in own.differences if row["metric"] == "purchases"
    ]
    assert np.mean(gains) == pytest.approx(0.3, abs=0.04)


def test_nothing_is_claimed_from_a_faulty_split_few_users_or_earlier_purchases():
    for given, words in ((visitors(5000, 1, 0, treated=0.45), "did not come out"), (visitors(120, 9, 0), "too early")):
        [outcome] = analyse(*given).outcomes
        assert words in outcome.verdict and not outcome.winners
    answers, events = visitors(1000, 9, 0)
    assert not analyse(answers, events.with_columns(logged=0.0)).outcomes[0].winners


def test_its_json_still_has_all_that_format_1_had():
    old = json.loads((Path(__file__).parents[1] / "fixtures" / "experiment-1.json").read_text())
    new = json.loads(analyse(*visitors(300, 0, 0)).to_json())
    assert new["version"] == old["version"] and old["experiments"][0].keys() <= new["experiments"][0].keys()
    assert new["experiments"][0]["differences"] == [pytest.approx(row) for row in old["experiments"][0]["differences"]]


def test_its_page(page):
    page.set_content(analyse(*visitors(5000, 0.5, 0)).to_html())
    assert page.locator(".verdict").inner_text().startswith("<b> beats control") and not page.locator("b").count()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
