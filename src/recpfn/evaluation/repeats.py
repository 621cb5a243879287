"""Where repeats are common, the lead on all purchases and that on new ones differ, so a report gives both."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from recpfn.evaluation.contenders import Contest
from recpfn.evaluation.leads import Lead
from recpfn.evaluation.metrics import QUERY_AND_ITEM, best_model, per_query
from recpfn.evaluation.wording import model_name, percent

COMMON = 0.2  # the share of the targets that are repeats
LEADS = {"targets": pl.String, "queries": pl.Int64, "rival": pl.String}
LEADS |= dict.fromkeys(["value", "rival_value", "lead", "low", "high"], pl.Float64)


class View(NamedTuple):
    """The first model's lead over the best other one, on all targets or on the new ones."""

    targets: str  # "all" or "new"
    queries: int
    rival: str
    lead: Lead


def opposite_contests(contests: list[Contest]) -> list[Contest]:
    """Return the contests with the other answer to whether repeats are offered, or none if repeats are rare."""
    masks_any = contests[0].exclude_seen is not False
    n_repeats = sum(
        each.split.targets.join(each.seen if masks_any else each.split.histories, QUERY_AND_ITEM, "semi").height
        for each in contests
    )
    if n_repeats < COMMON * sum(each.split.targets.height for each in contests):
        return []
    return [replace(each, exclude_seen=not masks_any) for each in contests]


def compare_views(
    targets: pl.DataFrame, lists: dict[str, pl.DataFrame], opposite: dict[str, pl.DataFrame], k: int, seed: int
) -> list[View]:
    """Return the lead on all targets with lists that may hold repeats, and on new ones with lists that may not."""
    first = next(iter(lists))
    if first not in opposite or len(opposite) < 2:
        return []
    is_masked = targets["masked"].any()
    new = targets.filter(~pl.col("masked" if is_masked else "seen"))
    views = []
    for name, wanted, found in (
        ("all", targets, opposite if is_masked else lists),
        ("new", new, lists if is_masked else opposite),
    ):
        if wanted.height:
            scores = {model: per_query(wanted, own, [k]) for model, own in found.items()}
            ours = scores.pop(first)
            rival = best_model(scores, f"ndcg@{k}")
            views.append(View(name, ours.height, rival, Lead.of(ours, scores[rival], f"ndcg@{k}", seed)))
    return views


def views_table(views: list[View]) -> pl.DataFrame | None:
    rows = [(*about, lead.score, lead.rival_score, lead.value, lead.low, lead.high) for *about, lead in views]
    return pl.DataFrame(rows, LEADS, orient="row") if rows else None


def describe_views(views: list[View], first: str, targets: pl.DataFrame, events: str) -> list[str]:
    """Say what the report's other figures are about, and give both leads. `events` is what a target is called."""
    if not views or not views[0].lead.has_enough_users:
        return []
    is_masked = targets["masked"].any()
    share = percent(targets["masked" if is_masked else "seen"].to_numpy().mean())
    sentences = [f"These figures are for lists that may hold repeats, which are {share} of all {events}."]
    if is_masked:
        sentences = [
            f"These figures count the {share} of {events} that are repeats as misses, since no list may hold one."
        ]
    for view in views:
        about = f"On new {events} alone, if no list may hold a repeat" if view.targets == "new" else f"On all {events}"
        sentences.append(f"{about}, {model_name(first)} {_describe_standing(view)}.")
    return sentences


def _describe_standing(view: View) -> str:
    lead, rival = view.lead, model_name(view.rival)
    if not lead.is_ahead and not lead.is_behind:
        return f"cannot be told apart from {rival}"
    if lead.value is None:
        return f"is ahead of {rival}, which found nothing"
    return f"is {percent(abs(lead.value))} {'ahead of' if lead.is_ahead else 'behind'} {rival}"
