"""Before anything goes live: the gain that each kind of test could detect with a log's traffic, and which to run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import optimize, stats

from recpfn.errors import DataError
from recpfn.evaluation.report import as_columns
from recpfn.evaluation.wording import percent
from recpfn.experiments.boundaries import z_for_power
from recpfn.experiments.comparison import Comparison, Moments, cap_covariate, choose_revenue_cap, compare_votes
from recpfn.experiments.looks import FEWEST_AT_THE_END
from recpfn.experiments.users import EARLIER_PERIOD, classify_log, sum_by_user
from recpfn.experiments.verdicts import date_of
from recpfn.io.time_units import DAY, SMALLEST_DATE
from recpfn.site.plans import DEFAULT_DAYS, LONGEST_DAYS

VISIT_GAP = 1800  # seconds with no event, after which a user's next event starts a visit
LARGEST_GAIN = 10.0  # beyond which a test counts as hopeless
LIST_GAIN = 0.3  # in a list's own clicks, which is about what a better ranker brings
AS_SENSITIVE = 1.1  # a test whose least gain is within this factor of another's
UNITS = (
    "A gain in purchases or revenue is the whole shop's. One in clicks is the slot's own, and is usually far larger."
)


class Sensitivity(NamedTuple):
    """The least gain that one kind of test finds four times in five. It is infinite if the test is hopeless."""

    test: str  # "split" or "interleaving"
    metric: str
    gain: float


@dataclass(frozen=True, repr=False)
class Forecast:
    """What an experiment with two equal arms could detect."""

    traffic: str  # what it rests on, in words
    tests: list[Sensitivity]
    advice: str

    def __repr__(self) -> str:
        rows = [[*row[:2], percent(row.gain, True) if row.gain <= LARGEST_GAIN else "none"] for row in self.tests]
        table = as_columns(["test", "metric", "gain found four times in five"], rows)
        return "\n".join([self.traffic, "", *table, "", UNITS, self.advice])


def plan_experiment(
    events: pl.DataFrame,
    days: int = DEFAULT_DAYS,
    *,
    gain: float = 0.05,
    clicks_per_visit: float = 0.2,
    purchases: Sequence[str] = (),
) -> Forecast:
    """Work out what an experiment could detect, if its traffic is that of the log's last days.

    Args:
        events: The frame of an EventLog.
        days: The experiment's length.
        gain: The least gain in purchases or revenue that is worth finding.
        clicks_per_visit: How often the slot's items are taken, which no log from before the slot can show.
        purchases: The event types that are purchases, if they have unusual names.

    Returns:
        Each kind of test's sensitivity, and which to run.
    """
    if not 1 <= days <= LONGEST_DAYS or not 0 < gain < 100 or not 0 < clicks_per_visit <= 100:
        raise DataError(f"The days are 1 to {LONGEST_DAYS}, and the gain and the clicks per visit are over 0, as 0.05.")
    times = events["timestamp"].to_numpy() if "timestamp" in events.columns else np.zeros(1)
    if np.median(times) < SMALLEST_DATE:
        raise DataError("The log has no dates, so it does not show how many users come in a day.")
    end = float(times.max())
    n_days = min(days, (end - float(times.min())) / DAY)
    if n_days < min(days, 2) / 2:
        raise DataError("The log covers less than a day, which is too little to plan from.")
    start = end - n_days * DAY
    users = _describe_users(events, start, purchases)
    growth = days / n_days
    has_only_buyers = bool((users["purchases"] > 0).all())

    tests = [
        Sensitivity("split", metric, _gain_of_split(users, metric, growth, has_only_buyers))
        for metric in ("revenue", "purchases")
        if users[metric].sum()
    ]
    rates = clicks_per_visit * users["visits"].to_numpy()
    tests.append(Sensitivity("split", "clicks", _gain_in_clicks(rates, growth)))
    tests.append(Sensitivity("interleaving", "clicks", _gain_of_interleaving(rates, growth)))
    if users.height * growth < 2 * FEWEST_AT_THE_END:
        tests = [row._replace(gain=math.inf) for row in tests]

    traffic = [
        f"From {date_of(start)} to {date_of(end)}, {users.height:,} users made {users['visits'].sum():,} visits and "
        f"{users['purchases'].sum():,.0f} purchases.",
        f"The table is for {days} such days, two equal arms, and {clicks_per_visit:g} clicks on the slot a visit.",
    ]
    if has_only_buyers:
        traffic.append("The log has only buyers, so the sales figures assume that nearly all visitors buy nothing.")
    return Forecast(" ".join(traffic), tests, _advise(tests, gain, days))


def _describe_users(events: pl.DataFrame, start: float, purchases: Sequence[str]) -> pl.DataFrame:
    """Return the users since a time, with their visits, purchases, capped revenue and earlier activity."""
    time = pl.col("timestamp")
    lines = classify_log(events.filter(time >= start), purchases)
    visits = lines.group_by("user_id").agg(visits=(time.diff() > VISIT_GAP).fill_null(True).sum())
    before = events.filter(time.is_between(start - EARLIER_PERIOD, start, closed="left"))
    users = visits.join(sum_by_user(lines), "user_id").join(
        before.group_by("user_id").len("earlier"), "user_id", "left"
    )
    cap = choose_revenue_cap(users["revenue"].to_numpy()) or math.inf
    return users.with_columns(pl.col("revenue").clip(upper_bound=cap), pl.col("earlier").fill_null(0).cast(float))


def _gain_of_split(users: pl.DataFrame, metric: str, growth: float, has_only_buyers: bool) -> float:
    moments = Moments.of(users[metric].cast(float).to_numpy(), cap_covariate(users["earlier"].to_numpy()))
    if has_only_buyers:  # among many who buy nothing, the variance is the sum of squares
        comparison = Comparison(1, 1, moments.values, moments.values, moments.squares / moments.values)
    else:
        comparison = Comparison.of(moments, moments)
    return comparison.detectable_gain(z_for_power(), growth / 2)  # each arm gets half of the users


def _gain_in_clicks(rates: np.ndarray, growth: float) -> float:
    """Return the sensitivity of a split, if each user's clicks are Poisson with these means."""
    dispersion = 1 + rates.var() / rates.mean()
    return Comparison(1, 1, rates.sum(), rates.sum(), dispersion).detectable_gain(z_for_power(), growth / 2)


def _gain_of_interleaving(rates: np.ndarray, growth: float) -> float:
    """Return the sensitivity of interleaving, in which each arm fills half of each list."""
    means, n_users = np.unique(rates / 2, return_counts=True)

    def excess(gain: float) -> float:
        lead = stats.skellam(means * (1 + gain), means)
        votes = compare_votes(growth * n_users @ lead.cdf(-1), growth * n_users @ lead.sf(0))
        return float(votes.z_score()) - z_for_power()

    return optimize.brentq(excess, 0, LARGEST_GAIN, xtol=1e-4) if excess(LARGEST_GAIN) > 0 else math.inf


def _advise(tests: list[Sensitivity], gain: float, days: int) -> str:
    *of_sales, of_clicks, interleaving = tests
    for row in of_sales:
        if row.gain <= gain:
            return f"Run a split with --metric {row.metric}: in {days} days it finds a gain of {percent(gain)}."
    reason = f"A split cannot find a gain of {percent(gain)} in sales in {days} days."
    if not of_sales:
        reason = "The log has no purchases. If their type has an unusual name, give it with --purchase."
    if of_clicks.gain <= min(LIST_GAIN, AS_SENSITIVE * interleaving.gain):
        return f"{reason} Run a split with --metric clicks. It is as sensitive as interleaving, and shows sales."
    if interleaving.gain <= LIST_GAIN:
        return f"{reason} Run interleaving. It says which list people prefer, and not what that adds to sales."
    needed = days * (math.log1p(interleaving.gain) / math.log1p(LIST_GAIN)) ** 2
    if needed > LONGEST_DAYS:
        return f"{reason} There is too little traffic for any live test, so decide with recpfn evaluate."
    return (
        f"{reason} Run interleaving for about {7 * math.ceil(needed / 7)} days, which finds a list that is clicked "
        f"{percent(LIST_GAIN)} more."
    )
