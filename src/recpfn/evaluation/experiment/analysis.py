"""Analysing all experiments in a service's logs."""

from collections.abc import Mapping, Sequence

import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.errors import DataError
from recpfn.evaluation.experiment.outcomes import Plan, outcome_of
from recpfn.evaluation.experiment.results import Experiments
from recpfn.evaluation.experiment.users import IS_CLICK, METRICS, classified, slot_figures, user_figures
from recpfn.io.names import listing


def analyse(
    answers: pl.DataFrame,
    events: pl.DataFrame,
    *,
    metric: str = "purchases",
    control: str | None = None,
    purchases: Sequence[str] = (),
    gain: float = 0.05,
    controls: Mapping[str, str] | None = None,
    log: Dataset | None = None,
) -> Experiments:
    """Judge each experiment. The result stays valid however often this is called while an experiment runs.

    Args:
        answers: The service's log of answers.
        events: The events that came while answers were logged.
        metric: What decides: "purchases", "clicks" or "revenue".
        control: The control of every experiment that has an arm of this name.
        purchases: The event types that are purchases, if they have unusual names.
        gain: The least gain that is worth finding, from which the users still needed are worked out.
        controls: {experiment: its control}. Otherwise that is the arm named "control", or else the first by name.
        log: The served log. Users' activity in it from before an experiment shortens the wait.

    Returns:
        The outcomes, and each slot's figures.
    """
    if metric not in METRICS or not 0 < gain < 100:
        raise DataError(f"The metric is {listing(METRICS, ' or ')}, and the gain to find is a share over 0, as 0.05.")
    events = classified(events, purchases)
    in_experiments = answers.drop_nulls(["experiment", "user_id"]).sort("logged", maintain_order=True)
    all_arms = in_experiments["arm"].unique().sort().to_list()
    if control is not None and all_arms and control not in all_arms:
        raise DataError(f"The experiments have no arm {control!r}, but {listing(all_arms)}.")
    obstacle = _obstacle(events, metric)
    outcomes = []
    for (name,), its_answers in in_experiments.group_by("experiment"):
        shares = dict(its_answers.group_by("arm").agg(pl.last("share")).sort("arm").rows())
        choices = [control, (controls or {}).get(str(name)), "control", *shares]
        its_control = next(arm for arm in choices if arm is not None and arm in shares)
        plan = Plan({its_control: shares[its_control]} | shares, metric, gain, obstacle)
        outcomes.append(outcome_of(str(name), user_figures(its_answers, events, log), plan))
    return Experiments(sorted(outcomes, key=lambda outcome: outcome.name), slot_figures(answers, events))


def _obstacle(events: pl.DataFrame, metric: str) -> str | None:
    """Say why the events cannot show the metric, if they cannot."""
    if metric == "clicks":
        has_clicks = events.select(IS_CLICK.any()).item()
        return None if has_clicks else "No click has been recognised. Send each event with its list's answer_id."
    if not events["is_purchase"].any():
        types = events["event_type"].drop_nulls().unique().sort().to_list()
        found = f"The events' types are {listing(types)}" if types else "No event with a type or an order has come"
        return f"No purchase has been recognised, so nothing can be said. {found}. Name the type with --purchase."
    if metric == "revenue" and not events.filter("is_purchase")["revenue"].sum():
        return "No purchase has a price, so nothing can be said of revenue. Send each with its price."
    return None
