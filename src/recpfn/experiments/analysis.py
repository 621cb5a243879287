"""Analysing all experiments in a service's logs."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.errors import DataError
from recpfn.experiments.comparison import choose_revenue_cap
from recpfn.experiments.looks import PREFERENCE, Design
from recpfn.experiments.outcomes import outcome_of, outcome_without_traffic
from recpfn.experiments.results import Experiments
from recpfn.experiments.users import (
    IS_CLICK,
    METRICS,
    classify,
    earlier_activity,
    earlier_revenues,
    slot_figures,
    summarise_answers,
    team_figures,
    trace_answers,
    user_figures,
)
from recpfn.io.names import listing
from recpfn.io.time_units import DAY
from recpfn.site.plans import Plan

MOST_TYPES = 100  # that are remembered, to name them if none is a purchase


def analyse(answers: pl.DataFrame, events: pl.DataFrame, **options: Any) -> Experiments:
    """Analyse each experiment in whole logs of answers and events. The options are those of `analyse_parts`."""
    in_experiments = answers.drop_nulls(["experiment", "user_id"])
    starts = dict(in_experiments.group_by("experiment").agg(pl.min("logged")).rows())
    return analyse_parts([(summarise_answers(answers), trace_answers(events, answers))], starts, **options)


def analyse_parts(
    parts: Iterable[tuple[pl.DataFrame, pl.DataFrame]],
    starts: Mapping[str, float],
    *,
    metric: str = "purchases",
    control: str | None = None,
    purchases: Sequence[str] = (),
    gain: float = 0.05,
    plans: Mapping[str, Plan] | None = None,
    log: Dataset | None = None,
    now: float | None = None,
) -> Experiments:
    """Analyse each experiment. The result stays valid however often this is called while an experiment runs.

    Args:
        parts: The logs, some users at a time: their answers as `summarise_answers` gives them, and their events as
            `trace_answers` does. Of each part, only a few numbers for each user are kept.
        starts: The time of each experiment's first answer.
        metric: What decides: "purchases", "clicks" or "revenue".
        control: The control of every experiment that has an arm of this name.
        purchases: The event types that are purchases, if they have unusual names.
        gain: The least gain that is worth finding, from which the users still needed are worked out. Arms that
            differ by less are alike.
        plans: Each experiment's design. With no control named, that is the arm "control", or else the first by name.
        log: The served log. What it has from before an experiment reduces the noise, and sets the cap on revenue.
        now: The time of this look.

    Returns:
        The outcomes, and each slot's figures.
    """
    if metric not in METRICS or not 0 < gain < 100:
        raise DataError(f"The metric is {listing(METRICS, ' or ')}, and the gain to find is a share over 0, as 0.05.")
    plans = defaultdict(Plan, plans or {})
    now = time.time() if now is None else now
    tally = _Tally(starts, plans, log, now)
    for answers, events in parts:
        tally.add(answers, classify(events, purchases))
    waiting = {name for name, plan in plans.items() if plan.shares and plan.withdrawn is None} - tally.users.keys()
    names = sorted(tally.users.keys() | waiting)
    all_arms = sorted({arm for name in names for arm in tally.shares_of(name)})
    if control is not None and all_arms and control not in all_arms:
        raise DataError(f"The experiments have no arm {control!r}, but {listing(all_arms)}.")
    outcomes = []
    for name in names:
        plan = _with_control_first(plans[name], tally.shares_of(name), control)
        its_metric = PREFERENCE if plan.is_interleaved else metric
        design = Design(
            plan, its_metric, gain, tally.obstacle(its_metric), starts.get(name, now), tally.latest[name], now
        )
        if name in waiting:
            outcomes.append(outcome_without_traffic(name, design))
            continue
        users = pl.concat(tally.users[name])
        at_end = pl.concat(tally.users_at_end[name]) if design.is_over else None
        if plan.revenue_cap is None and not plan.is_interleaved:
            before = earlier_revenues(design.start, plan.days, log, tuple(purchases))
            pooled = (users if at_end is None else at_end)["revenue"].to_numpy()  # which is blind to the arms
            cap = choose_revenue_cap(before) or choose_revenue_cap(pooled)
            design = design._replace(plan=plan._replace(revenue_cap=cap))
        outcomes.append(outcome_of(name, design, users, at_end))
    slots = [] if tally.slots is None else tally.slots.with_columns(pl.col("revenue").round(2)).sort("slot").to_dicts()
    return Experiments(outcomes, slots)


def _with_control_first(plan: Plan, shares: Mapping[str, float], asked: str | None) -> Plan:
    control = next(arm for arm in (asked, plan.control, "control", *shares) if arm is not None and arm in shares)
    return plan._replace(shares={control: shares[control], **shares}, control=control)


class _Tally:
    """What the verdicts need of the parts so far."""

    def __init__(self, starts: Mapping[str, float], plans: Mapping[str, Plan], log: Dataset | None, now: float) -> None:
        self.users: dict[str, list[pl.DataFrame]] = defaultdict(list)  # by experiment
        self.users_at_end: dict[str, list[pl.DataFrame]] = defaultdict(list)  # of those that are over
        self.latest: dict[str, float] = defaultdict(float)  # the time of the latest answer
        self._shares: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)  # each arm's latest, after its time
        self._plans = plans
        self._now = now
        self.slots: pl.DataFrame | None = None
        self._starts = starts
        self._log = log
        self._types: set[str] = set()
        self._has_clicks = self._has_named_answer = self._has_purchases = self._has_revenue = False

    def add(self, answers: pl.DataFrame, events: pl.DataFrame) -> None:
        for (name,), its_answers in (
            answers.filter(pl.col("experiment").is_in(list(self._starts))).drop_nulls("user_id").group_by("experiment")
        ):
            self._add_users(str(name), its_answers, events)
        if "slot" in answers.columns:
            figures = slot_figures(answers, events)
            self.slots = figures if self.slots is None else pl.concat([self.slots, figures]).group_by("slot").sum()
        self._types.update(
            events["event_type"].drop_nulls().unique().sort().head(max(MOST_TYPES - len(self._types), 0))
        )
        self._has_clicks |= events.select(IS_CLICK.any()).item()
        self._has_named_answer |= events["answer_id"].is_not_null().any()
        self._has_purchases |= events["is_purchase"].any()
        self._has_revenue |= bool(events.filter("is_purchase")["revenue"].sum())

    def shares_of(self, name: str) -> dict[str, float]:
        """Return the planned share of each arm that has one, or that users have been in."""
        plan = self._plans[name]
        if plan.is_interleaved:
            return dict(plan.shares)
        seen = {arm: share for arm, (_, share) in self._shares[name].items()}
        return dict(sorted({**plan.shares, **seen}.items()))

    def obstacle(self, metric: str) -> str | None:
        """Say why the events cannot show the metric, if they cannot."""
        if metric in ("clicks", PREFERENCE):
            has_events = self._has_clicks or (metric == PREFERENCE and self._has_named_answer)
            return None if has_events else "There are no clicks yet. Send each event with its list's answer_id."
        if not self._has_purchases:
            if not self._types:
                return "There are no purchases yet. Send each with the type purchase, or use --metric clicks."
            found = f"There are no purchases yet: the events' types are {listing(sorted(self._types))}."
            return f"{found} If one of them is a purchase, name it with --purchase. Otherwise use --metric clicks."
        if metric == "revenue" and not self._has_revenue:
            return "No purchase has a price, so nothing can be said of revenue. Send each with its price."
        return None

    def _add_users(self, name: str, answers: pl.DataFrame, events: pl.DataFrame) -> None:
        plan = self._plans[name]
        end = self._starts[name] + plan.days * DAY
        logged = pl.col("logged")
        self.users[name].append(self._figures(name, answers, events.filter(logged <= (plan.withdrawn or math.inf))))
        if self._now >= end:
            in_time = answers.filter(pl.col("since") < end), events.filter(logged < min(end, plan.withdrawn or end))
            self.users_at_end[name].append(self._figures(name, *in_time))
        shares = self._shares[name]
        latest_of_arms = answers.sort("latest", maintain_order=True).unique("arm", keep="last")
        for arm, latest, share in latest_of_arms.select("arm", "latest", "share").rows():
            shares[arm] = max(shares.get(arm, (latest, share)), (latest, share))
            self.latest[name] = max(self.latest[name], latest)

    def _figures(self, name: str, answers: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
        plan = self._plans[name]
        if plan.is_interleaved:
            users = team_figures(name, answers, events, list(plan.shares))
        else:
            users = user_figures(name, answers, events)
            users = users.with_columns(earlier=earlier_activity(users["user_id"], self._starts[name], self._log))
        return users.drop("user_id").with_columns(pl.col("arm").cast(pl.Categorical))
