"""One experiment's outcome: the arms' figures, their differences from the control, the verdict, and their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from recpfn.experiments import verdicts
from recpfn.experiments.boundaries import ALPHA, p_value_of
from recpfn.experiments.comparison import Comparison, mean_with_interval, share_of
from recpfn.experiments.looks import PREFERENCE, Design, Look, choose_look
from recpfn.experiments.users import METRICS
from recpfn.experiments.verdicts import date_of

NO_EXPERIMENT = "No answer of an experiment has been logged. Give a slot arms, and use --log-answers."
HEADINGS = {
    "clicks": ("clicks", "per user"),
    "purchases": ("purchases", "per user"),
    "revenue": ("revenue", "per user"),
    "capped_revenue": ("capped revenue", "per user"),
    PREFERENCE: ("share", "of the votes"),
}


@dataclass(frozen=True)
class Outcome:
    """What one experiment has shown.

    Attributes:
        name: The experiment's.
        metric: The one that the verdict rests on. Of an interleaved experiment it is "preference".
        verdict: The result in plain words, which ends in what to do.
        arms: For each arm, the control first: arm, users, planned share, and each metric's mean, low and high. With
            a cap there is capped_revenue too. Interleaved arms have votes and preference in place of revenue.
        differences: For each other arm and metric: the difference from the control as value, low and high, the
            control's mean, this look's p, and the relative gain_low and gain_high. None is an open end.
        split_p: The p-value of the arms' sizes, given their planned shares.
        more_users: How many more, in all, would find a gain of the size asked for. It is 0 once there is a result.
        winners: The arms that are shown to beat the control.
        ready_on: The date of the final look, while that is to come and there is no result.
        state: "no traffic", "faulty split", "traffic stopped", "too early", "no events", "running", "alike",
            "undecided" or "decided".
        best: The arm that is shown to beat every other, which may be the control.
        covers: The first and the last date of the figures, in UTC.
        days: The planned length.
        revenue_cap: The most that one user's revenue counts in the differences.
    """

    name: str
    metric: str
    verdict: str
    arms: list[dict[str, Any]]
    differences: list[dict[str, Any]]
    split_p: float
    more_users: int | None
    winners: list[str]
    ready_on: str | None = None
    state: str | None = None
    best: str | None = None
    covers: list[str] = field(default_factory=list)
    days: int | None = None
    revenue_cap: float | None = None

    @property
    def columns(self) -> list[str]:
        """The figures of each arm that a table shows."""
        names = (*METRICS, "capped_revenue", PREFERENCE)
        is_shown = {"capped_revenue": self.metric == "revenue"}
        return [name for name in names if name in self.arms[0] and is_shown.get(name, True)]


def outcome_of(name: str, design: Design, users: pl.DataFrame, users_at_end: pl.DataFrame | None) -> Outcome:
    """Return an experiment's outcome, from its users' figures of today and, once it is over, of its planned end."""
    look = choose_look(design, users, users_at_end)
    state, verdict = verdicts.reach_verdict(look)
    is_open = state in verdicts.OPEN_STATES and not design.is_over
    return Outcome(
        name,
        design.metric,
        verdict,
        arms=[_arm_figures(look, arm) for arm in design.arms],
        differences=_differences(look),
        split_p=look.split_p,
        more_users=0 if state in ("decided", "alike") else look.more_users,
        winners=look.winners,
        ready_on=date_of(design.end) if is_open else None,
        state=state,
        best=look.best,
        covers=list(map(date_of, look.period)),
        days=design.plan.days,
        revenue_cap=design.plan.revenue_cap,
    )


def outcome_without_traffic(name: str, design: Design) -> Outcome:
    """Describe an experiment that runs, and that no user has entered."""
    metrics = ("clicks", "purchases", PREFERENCE) if design.plan.is_interleaved else METRICS
    arms = [
        {"arm": arm, "users": 0, "planned": share} | {metric: [0.0, 0.0, 0.0] for metric in metrics}
        for arm, share in design.plan.shares.items()
    ]
    verdict = verdicts.NO_TRAFFIC
    return Outcome(name, design.metric, verdict, arms, [], 1.0, None, [], state="no traffic", days=design.plan.days)


def _arm_figures(look: Look, arm: str) -> dict[str, Any]:
    users = look.users_of(arm)
    figures = {"arm": arm, "users": users.height, "planned": look.design.plan.shares[arm]}
    if not look.design.plan.is_interleaved:
        metrics = [*METRICS, "capped_revenue"] if look.design.plan.revenue_cap else METRICS
        return figures | {metric: mean_with_interval(users[metric].to_numpy(), ALPHA) for metric in metrics}
    votes = look.compare(next(other for other in look.design.arms if other != arm), arm)
    shares = [share_of(odds) for odds in (votes.ratio, *votes.ratio_interval(look.boundary))]
    means = {metric: mean_with_interval(users[metric].to_numpy(), ALPHA) for metric in ("clicks", "purchases")}
    return figures | means | {"votes": int(votes.other_sum), PREFERENCE: shares}


def _differences(look: Look) -> list[dict[str, Any]]:
    control, *others = look.design.arms
    return [
        {"arm": arm, "metric": metric} | _difference(look.compare(control, arm, metric), look.boundary)
        for arm in others
        for metric in ([PREFERENCE] if look.design.plan.is_interleaved else METRICS)
        if min(look.users_of(control).height, look.users_of(arm).height) > 1
    ]


def _difference(comparison: Comparison, boundary: float) -> dict[str, Any]:
    least, most = comparison.ratio_interval(boundary)
    return {
        "value": comparison.difference_at(comparison.ratio),
        "low": comparison.difference_at(least),
        "high": comparison.difference_at(most),
        "control": float(comparison.control_sum / comparison.n_control),
        "p": p_value_of(comparison.z_score()),
        "gain_low": least - 1,
        "gain_high": None if math.isinf(most) else most - 1,
    }


def with_interval(figures: Sequence[float], column: str) -> str:
    """Write a mean with the ends of its interval."""
    number = "{:.0%}" if column == PREFERENCE else "{:.3g}" if abs(figures[0]) < 100 else "{:,.0f}"
    return f"{number} ({number} to {number})".format(*figures)


def describe_period(outcome: Outcome) -> str:
    return f"The figures cover {' to '.join(outcome.covers)}. The plan is for {outcome.days} days."
