"""Each slot's figures: every model's scores, the lead over the best rule, and what `maximise` trades."""

from typing import Any, NamedTuple

import polars as pl

from recpfn.evaluation.comparison import FIGURES
from recpfn.evaluation.folds import pool_folds
from recpfn.evaluation.leads import Lead
from recpfn.evaluation.metrics import QUERY_AND_ITEM, best_model, intervals, per_query, users_of
from recpfn.evaluation.slots import Trial
from recpfn.site.slots import Slot

OF_SLOT = {"slot": pl.String, "question": pl.String, "queries": pl.Int64}
SCORES = OF_SLOT | {"model": pl.String, "metric": pl.String} | FIGURES
DECISIONS = OF_SLOT | {"rule": pl.String} | dict.fromkeys(["value", "rule_value", "lead", "low", "high"], pl.Float64)
TRADE_OFFS = {"slot": pl.String, "column": pl.String} | dict.fromkeys(["strength", "hits", "worth"], pl.Float64)
NO_QUESTIONS = {  # why a split may have none for a question
    "again": "No held-out event is a repeat.",
    "audience": "No held-out event has both a user and an item that the models know.",
    **dict.fromkeys(("cart", "together"), "No held-out basket has two items. It takes orders, and a split in time."),
    **dict.fromkeys(("next", "similar"), "Each held-out item is the same as the one before it."),
}


class SlotTables(NamedTuple):
    """See the attributes of `Report` that have these names."""

    placements: pl.DataFrame | None = None
    slot_decisions: pl.DataFrame | None = None
    trade_offs: pl.DataFrame | None = None
    unjudged: dict[str, str] | None = None


def slot_tables(folds: list[dict[str, Trial]], slots: dict[str, Slot | None], seed: int) -> SlotTables:
    """Score each slot's whole list."""
    if not slots:
        return SlotTables()
    score_rows: list[tuple] = []
    decision_rows: list[tuple] = []
    trade_off_rows: list[tuple] = []
    unjudged = {}
    for name, slot in slots.items():
        trials = [fold[name] for fold in folds if name in fold]
        if not trials:
            unjudged[name] = NO_QUESTIONS.get(slot.question if slot else "audience", "The split has no targets.")
            continue
        trial = _pool_trials(trials)
        length = _length_of(slot, trial)
        scores = {model: per_query(trial.targets, lists, [length]) for model, lists in trial.lists.items()}
        ours = next(iter(scores.values()))
        about = (name, slot.question if slot else "audience", ours.height)
        for model, table in scores.items():
            figures = intervals(table.drop("query_id").to_numpy(), seed, users_of(table["query_id"]))
            score_rows += [
                (*about, model, metric, *row) for metric, row in zip(("hr", "ndcg", "mrr"), figures, strict=True)
            ]
        decision_rows.append(
            about + _compare_with_best_rule(ours, {rule: scores[rule] for rule in trial.rules}, length, seed)
        )
        for strength, lists in trial.by_strength.items():
            assert slot is not None
            hits = lists.join(trial.targets, QUERY_AND_ITEM, "semi")
            column = slot.request.rules["maximise"].column
            trade_off_rows.append(
                (name, column, strength, hits.height / ours.height, hits["worth"].sum() / ours.height)
            )
    return SlotTables(
        pl.DataFrame(score_rows, SCORES, orient="row"),
        pl.DataFrame(decision_rows, DECISIONS | {"decision": pl.String}, orient="row"),
        pl.DataFrame(trade_off_rows, TRADE_OFFS, orient="row") if trade_off_rows else None,
        unjudged or None,
    )


def _pool_trials(trials: list[Trial]) -> Trial:
    first = trials[0]
    return Trial(
        pool_folds([trial.targets for trial in trials]),
        {model: pool_folds([trial.lists[model] for trial in trials]) for model in first.lists},
        first.rules,
        {strength: pool_folds([trial.by_strength[strength] for trial in trials]) for strength in first.by_strength},
    )


def _length_of(slot: Slot | None, trial: Trial) -> int:
    if slot is None:
        return int(trial.lists["active"]["rank"].to_numpy().max(initial=1))
    return slot.k * slot.per_group if slot.question == "groups" else slot.k


def _compare_with_best_rule(
    ours: pl.DataFrame, rules: dict[str, pl.DataFrame], length: int, seed: int
) -> tuple[Any, ...]:
    metric = f"ndcg@{length}"
    best = best_model(rules, metric)
    lead = Lead.of(ours, rules[best], metric, seed)
    return best, lead.score, lead.rival_score, lead.value, lead.low, lead.high, lead.decision
