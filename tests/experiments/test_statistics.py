"""The error rates and the power of the experiments' tests, and what `recpfn plan` promises of them."""

import numpy as np
import polars as pl
import pytest
from samples import START
from scipy import stats

from benchmarks.simulations.experiments import DAYS, LOOKS, Setting, power_if_read_once, simulate
from recpfn import DataError
from recpfn.experiments.boundaries import final_boundary, interim_boundary
from recpfn.experiments.comparison import Comparison, Moments, compare_votes
from recpfn.experiments.planning import plan_experiment

DAY = 86_400


@pytest.mark.parametrize("growth", [1, 2])
def test_twelve_looks_a_day_for_twice_the_planned_length_stay_under_five_percent(growth):
    elapsed = np.arange(1, 24 * DAYS + 1) / (12 * DAYS)
    boundaries = np.where(elapsed == 1, final_boundary(), list(map(interim_boundary, elapsed)))
    information = elapsed**growth
    steps = np.random.default_rng(0).standard_normal((10_000, len(elapsed))) * np.diff(information, prepend=0) ** 0.5
    crosses = np.abs(steps.cumsum(1)) > boundaries * information**0.5
    assert 0.035 < crosses.any(1).mean() < 0.05 and crosses[:, elapsed != 1].any(1).mean() < 0.01


@pytest.mark.parametrize(
    "setting", [Setting(1000, 0.01, 0.1), Setting(1000, 0.2, 0.5), Setting(3000, 0.2, 0.1, is_revenue=True)]
)
def test_a_look_every_day_gives_few_false_verdicts_and_intervals_cover(setting):
    alike = simulate(setting, 0, 400, LOOKS)
    assert alike.verdicts.any(1).mean() <= 0.05
    assert (np.abs(alike.t_scores) > 1.96).any(1).mean() > 0.1  # so the simulation can catch a test that is not valid
    assert simulate(setting, setting.gain, 400).covers[:, -1].mean() >= 0.93


def test_it_has_four_fifths_of_the_power_of_a_test_that_is_read_once():
    setting = Setting(1000, 0.2, 0.5)
    better, shuffled = (simulate(setting, setting.gain, 400, shuffles=shuffles) for shuffles in (False, True))
    assert (better.verdicts > 0).any(1).mean() >= 0.8 * power_if_read_once(shuffled, better) >= 0.4


def test_with_many_events_the_scores_are_the_textbooks():
    rng = np.random.default_rng(0)
    control, other = rng.gamma(2, 1, 20_000), rng.gamma(2, 1.03, 10_000)
    comparison = Comparison.of(*(Moments.of(values, 0 * values) for values in (control, other)))
    assert comparison.z_score() == pytest.approx(stats.ttest_ind(other, control).statistic, rel=0.02)
    exact = stats.binomtest(560, 1000).proportion_ci()
    odds = compare_votes(440, 560).ratio_interval(1.96)
    assert [each / (1 + each) for each in odds] == pytest.approx([exact.low, exact.high], abs=0.001)


def shop(users, buying=0.1, days=28):
    """Each user visits once, and some buy."""
    user = pl.int_range(users)
    return pl.select(
        user_id=user.cast(str),
        item_id=pl.lit("a"),
        timestamp=START + user * days * DAY / (users - 1),
        event_type=pl.when(user % round(1 / buying) == 0).then(pl.lit("purchase")).otherwise(pl.lit("view")),
    )


def test_the_gains_that_a_plan_promises_are_found_four_times_in_five():
    gains = {(row.test, row.metric): row.gain for row in plan_experiment(shop(4000, days=14), 28).tests}
    rng = np.random.default_rng(0)
    buyers = [rng.binomial(4000, 0.1 * factor, 2000) for factor in (1, 1 + gains["split", "purchases"])]
    split = Comparison.of(*(Moments(4000, n, n, n, 0, 0, 0) for n in buyers))
    leads = rng.poisson(0.1 * (1 + gains["interleaving", "clicks"]), (200, 8000)) - rng.poisson(0.1, (200, 8000))
    for comparison in (split, compare_votes((leads < 0).sum(1), (leads > 0).sum(1))):
        assert np.mean(comparison.z_score() > final_boundary()) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(
    ("users", "buying", "advice"),
    [
        (30_000, 0.5, "Run a split with --metric purchases"),
        (5000, 0.1, "Run a split with --metric clicks"),
        (1000, 0.1, "Run interleaving for about"),
        (100, 0.1, "too little traffic for any live test"),
    ],
)
def test_the_command_says_which_test_to_run(command, users, buying, advice):
    shop(users, buying).write_csv("events.csv")
    status, said, _ = command("plan", "events.csv", "--days", 28)
    assert status == 0 and advice in said and f"{users:,} users" in said


def test_a_plan_needs_dates():
    for events in (shop(100).drop("timestamp"), shop(100, days=0.5)):
        with pytest.raises(DataError, match=r"no dates|less than a day"):
            plan_experiment(events)


def test_interleaving_is_advised_where_some_users_visit_far_more_often(command):
    regulars = [shop(2000, days=days).head(100).with_columns(pl.col("timestamp") + days * DAY) for days in range(1, 26)]
    pl.concat([shop(2000), *regulars]).write_csv("events.csv")
    assert "Run interleaving. It says which list people prefer" in command("plan", "events.csv")[1]
