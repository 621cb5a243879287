"""What an experiment on the site has shown: each arm's clicks, purchases and revenue per user, and how sure that is."""

import json
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from recpfn.errors import DataError
from recpfn.evaluation.report import as_columns, notebook_html, written
from recpfn.evaluation.wording import percent
from recpfn.io.names import listing

FORMAT, VERSION = "recpfn-experiment", 1
METRICS = ("clicks", "purchases", "revenue")
PURCHASES = ("purchase", "buy", "order", "transaction")  # event types, unless others are named
ALPHA, POWER = 0.05, 0.8
SPLIT_ALPHA = 0.001  # stricter, since the split is checked at every look
FEWEST = 100  # users of an arm, under which its mean is too far from normal to judge


@dataclass(frozen=True)
class Outcome:
    """Of one experiment. The first of the `arms` is the control, which the others are compared with."""

    name: str
    metric: str  # the one that the verdict rests on
    verdict: str
    arms: list[dict[str, Any]]  # arm, users, planned share, and for each metric its mean and interval
    differences: list[dict[str, Any]]  # arm, metric, value, low, high, gain, p
    split_p: float
    more_users: int | None  # in all, to find a gain of the size asked for
    winners: list[str]  # the arms that are shown to beat the control


@dataclass(frozen=True, repr=False)
class Experiments:
    outcomes: list[Outcome]

    def __repr__(self) -> str:
        parts = []
        for own in self.outcomes:
            rows = [
                [arm["arm"], f"{arm['users']:,}", *(with_interval(arm[name]) for name in METRICS)] for arm in own.arms
            ]
            lines = as_columns(["arm", "users", *(f"{name} per user" for name in METRICS)], rows)
            parts.append("\n".join([f"Experiment {own.name}", *lines, "", own.verdict]))
        return (
            "\n\n".join(parts) or "No answer of an experiment has been logged. Give a slot arms, and use --log-answers."
        )

    def _repr_html_(self) -> str | None:
        return notebook_html(self)

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        document = {"format": FORMAT, "version": VERSION, "experiments": [vars(own) for own in self.outcomes]}
        return written(json.dumps(document, indent=1) + "\n", path)

    def to_html(self, path: str | os.PathLike | None = None, *, whole: bool = True) -> str:
        from recpfn.evaluation.page import render_experiments

        return written(render_experiments(self, whole), path)


def with_interval(figures: Sequence[float]) -> str:
    return (
        "{:.3g} ({:.3g} to {:.3g})".format(*figures)
        if abs(figures[0]) < 100
        else "{:,.0f} ({:,.0f} to {:,.0f})".format(*figures)
    )


def analyse(
    answers: pl.DataFrame,
    events: pl.DataFrame,
    *,
    metric: str = "purchases",
    control: str | None = None,
    purchases: Sequence[str] = (),
    gain: float = 0.05,
) -> Experiments:
    """From the service's two logs. The `control` is by default the arm of that name, or else the first by name."""
    if metric not in METRICS or not 0 < gain < 100:
        raise DataError(f"The metric is {listing(METRICS, ' or ')}, and the gain to find is a share over 0, as 0.05.")
    kind, outcomes = pl.col("event_type"), []
    is_purchase = kind.is_in([own.lower() for own in purchases or PURCHASES]).fill_null(False)
    events = events.with_columns(bought=is_purchase | (kind.is_null() & pl.col("order_id").is_not_null()))
    for (name,), own in answers.drop_nulls(["experiment", "user_id"]).sort("logged").group_by("experiment"):
        outcomes.append(_outcome(str(name), own, _per_user(own, events), metric, control, gain))
    return Experiments(sorted(outcomes, key=lambda outcome: outcome.name))


def _per_user(answers: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Each user counts in their first arm, with all that they bought from then on, whether it was suggested or not."""
    users = answers.group_by("user_id").agg(pl.first("arm"), since=pl.min("logged"), arms=pl.n_unique("arm"))
    bought, order = pl.col("bought"), pl.col("order_id")
    later = events.join(users, "user_id").filter(pl.col("logged") >= pl.col("since"))
    sums = later.group_by("user_id").agg(
        clicks=(~bought & pl.col("answer_id").is_in(answers["answer_id"].implode())).sum(),
        purchases=order.filter(bought).drop_nulls().n_unique() + (bought & order.is_null()).sum(),
        revenue=pl.col("revenue").filter(bought).sum(),
    )
    return users.join(sums, "user_id", "left").with_columns(pl.col(METRICS).fill_null(0).cast(float))


def _outcome(
    name: str, answers: pl.DataFrame, users: pl.DataFrame, metric: str, control: str | None, gain: float
) -> Outcome:
    shares = dict(answers.group_by("arm").agg(pl.last("share")).rows())
    if control is not None and control not in shares:
        raise DataError(f"The experiment {name} has no arm {control!r}, but {listing(sorted(shares))}.")
    names = sorted(shares, key=lambda arm: (arm != (control or "control"), arm))
    values = {arm: users.filter(arm=arm) for arm in names}
    arms: list[dict[str, Any]] = [
        {"arm": arm, "users": own.height, "planned": shares[arm]} | {m: _mean(own[m].to_numpy()) for m in METRICS}
        for arm, own in values.items()
    ]
    alpha = ALPHA / max(len(names) - 1, 1)  # Bonferroni's correction, for several arms against the control
    differences = list(_differences(values, alpha))
    counts, planned = np.array([arm["users"] for arm in arms] + [0]), np.array([*shares.values(), 0.0])
    planned = np.array([shares[arm] for arm in names] + [max(1 - planned.sum(), 0)])  # the last: arms never seen
    kept, planned = planned > 1e-9, planned / planned.sum()
    split_p = float(stats.chisquare(counts[kept], counts.sum() * planned[kept] / planned[kept].sum()).pvalue)
    more = _users_needed(values[names[0]][metric].to_numpy(), users[metric].to_numpy(), planned[:-1], alpha, gain)
    more = None if more is None else max(more - users.height, 0)
    judged = [row for row in differences if row["metric"] == metric]
    is_sound = split_p >= SPLIT_ALPHA and len(names) > 1 and counts[:-1].min() >= FEWEST
    if split_p < SPLIT_ALPHA:
        got = ", ".join(f"{a['arm']} {percent(a['users'] / users.height)} for {percent(a['planned'])}" for a in arms)
        sentences = [f"Do not trust these figures: the split did not come out as planned ({got})."]
    elif not is_sound:
        sentences = [f"It is too early to say: each arm needs {FEWEST} users or more."]
    else:
        sentences = [_sentence(row, names[0]) for row in judged] + ["The split came out as planned."]
    if more is not None:
        enough = f"about {more:,} more users are needed" if more else "there are enough users"
        sentences.append(f"To find a gain of {percent(gain)} four times in five, {enough}.")
    if mixed := int((users["arms"] > 1).sum()):
        sentences.append(
            f"{mixed:,} users saw several arms, after a login or a change of shares, and count in their first."
        )
    winners = [row["arm"] for row in judged if is_sound and row["low"] > 0]
    return Outcome(name, metric, " ".join(sentences), arms, differences, split_p, more, winners)


def _mean(values: np.ndarray) -> list[float]:
    mean = float(values.mean()) if len(values) else 0.0
    reach = float(stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * stats.sem(values)) if len(values) > 1 else 0.0
    return [mean, mean - reach, mean + reach]


def _differences(arms: dict[str, pl.DataFrame], alpha: float) -> Iterator[dict[str, Any]]:
    """By Welch's t-test."""
    (_, control), *others = arms.items()
    for (arm, users), metric in ((pair, metric) for pair in others for metric in METRICS):
        ours, theirs = users[metric].to_numpy(), control[metric].to_numpy()
        if min(len(ours), len(theirs)) < 2:
            continue
        gap = float(ours.mean() - theirs.mean())
        low, high, p = gap, gap, float(gap == 0)
        if ours.std() or theirs.std():
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if one arm's are all the same
                test = stats.ttest_ind(ours, theirs, equal_var=False)
            (low, high), p = map(float, test.confidence_interval(1 - alpha)), float(test.pvalue)
        base = float(theirs.mean())
        yield {"arm": arm, "metric": metric, "value": gap, "low": low, "high": high, "control": base, "p": p}


def _users_needed(
    control: np.ndarray, everyone: np.ndarray, shares: np.ndarray, alpha: float, gain: float
) -> int | None:
    if len(shares) < 2 or not len(control) or control.mean() <= 0:
        return None
    reach = stats.norm.ppf(1 - alpha / 2) + stats.norm.ppf(POWER)
    return math.ceil(everyone.var() * (1 / shares[0] + 1 / shares[1:].min()) * (reach / (gain * control.mean())) ** 2)


def _sentence(row: dict[str, Any], control: str) -> str:
    base = row["control"]
    value, low, high = (
        percent(row[own] / base, True) if base > 0 else f"{row[own]:+.3g}" for own in ("value", "low", "high")
    )
    standing = "beats" if row["low"] > 0 else "loses to" if row["high"] < 0 else "cannot be told apart from"
    span = f"between {low} and {high} with 95% confidence"
    return f"{row['arm']} {standing} {control} in {row['metric']} per user: {value}, {span}."
