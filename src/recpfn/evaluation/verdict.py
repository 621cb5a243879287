"""The backtest in words: the decision, and the verdict on who wins, by how much, how surely, and where it loses."""

import polars as pl

from recpfn.evaluation.leads import FEWEST_USERS, Lead
from recpfn.evaluation.metrics import best_model, per_query
from recpfn.evaluation.slices import SLICES
from recpfn.evaluation.slot_tables import SlotTables
from recpfn.evaluation.wording import group_name, model_name, percent

MOST_NAMED = 2  # kinds of query on which a loss is not sure. More are only counted


def write_decision(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], slots: SlotTables, k: int, seed: int) -> str:
    """Say whether to adopt the first model in place of the best other one, or with slots for which of them."""
    if slots.slot_decisions is not None and slots.slot_decisions.height:
        decision = _decision_on_slots(model_name(next(iter(lists))), slots.slot_decisions)
    else:
        decision = _decision_on_models(targets, lists, k, seed)
    if not slots.unjudged:
        return decision
    return f"{decision} This log has no cases for {_in_words(list(slots.unjudged))}."


def _decision_on_models(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], k: int, seed: int) -> str:
    first, *others = lists
    ours = model_name(first)
    if not others:
        return "There is nothing to decide, since only one model was run."
    metric = f"ndcg@{k}"
    scores = {name: per_query(targets, found, [k]) for name, found in lists.items()}
    our_scores = scores.pop(first)
    rival = best_model(scores, metric)
    lead = Lead.of(our_scores, scores[rival], metric, seed)
    theirs = model_name(rival)
    if lead.decision == "adopt":
        return (
            f"Adopt {ours}: it beats the best alternative, {theirs}. An experiment on the site will show what it earns."
        )
    if lead.decision == "keep":
        return (
            f"Keep what you have: {theirs} is {'better than' if lead.is_behind else 'as good as'} {ours} on this log."
        )
    return f"Collect more data: this log does not show whether {ours} or {theirs} is better."


def write_verdict(
    targets: pl.DataFrame,
    lists: dict[str, pl.DataFrame],
    baselines: list[str],
    folds: pl.DataFrame,
    k: int,
    seed: int,
    slots: pl.DataFrame | None = None,
) -> str:
    """Say which model is best, and how sure that is."""
    metric = f"ndcg@{k}"
    scores = {name: per_query(targets, found, [k]) for name, found in lists.items()}
    means = {name: float(table[metric].to_numpy().mean()) for name, table in scores.items()}
    best, *others = sorted(means, key=lambda name: -means[name])
    winner = model_name(best)
    if not others:
        return " ".join([f"{winner} reaches {means[best]:.4f} in {metric.upper()}.", *_slots_behind(lists, slots)])
    lead = Lead.of(scores[best], scores[others[0]], metric, seed)
    if not lead.has_enough_users:
        return (
            f"There are too few cases to tell the models apart: they come from {lead.n_users} users, where it takes "
            f"{FEWEST_USERS}. That {winner} scored highest ({means[best]:.1%}) may be chance."
        )
    sentences = [_lead_sentence(winner, model_name(others[0]), lead)]
    best_rule = next((name for name in [best, *others] if name in baselines), None)
    for name in others[1:]:
        if means[best] and (name not in baselines or name == best_rule):
            subject = f"The best simple rule, {model_name(name)}," if name == best_rule else model_name(name)
            sentences.append(f"{subject} scores {percent(1 - means[name] / means[best])} less than {winner}.")
    if (n_folds := folds["fold"].n_unique()) > 1:
        firsts = folds.filter(metric=metric).filter(pl.col("value") == pl.col("value").max().over("fold"))
        sentences.append(f"{winner} comes first in {firsts.filter(model=best).height} of {n_folds} periods.")
    return " ".join([*sentences, *_describe_losses(targets, lists, best, k, seed), *_slots_behind(lists, slots)])


def _decision_on_slots(ours: str, slots: pl.DataFrame) -> str:
    sentences = []
    if adopted := slots.filter(decision="adopt")["slot"].to_list():
        sentences.append(f"Adopt {ours} for the slot{'s' if len(adopted) > 1 else ''} {_in_words(adopted)}.")
    if kept := slots.filter(decision="keep").select("slot", "rule").rows():
        with_rules = [f"{slot} ({model_name(rule)})" for slot, rule in kept]
        sentences.append(f"Keep a simple rule for {_in_words(with_rules)}.")
    if undecided := slots.filter(decision="collect more data")["slot"].to_list():
        sentences.append(f"Collect more data for the slot{'s' if len(undecided) > 1 else ''} {_in_words(undecided)}.")
    return " ".join(sentences)


def _slots_behind(lists: dict[str, pl.DataFrame], slots: pl.DataFrame | None) -> list[str]:
    if slots is None:
        return []
    behind = slots.filter(pl.col("value") < pl.col("rule_value"))["slot"].to_list()
    ours = model_name(next(iter(lists)))
    sentence = f"{ours} scores less than a simple rule in {len(behind)} of {slots.height} slots: {_in_words(behind)}."
    return [sentence] if behind else []


def _lead_sentence(winner: str, second: str, lead: Lead) -> str:
    rival = f"the best other model, {second}"
    figures = f"a score of {lead.score:.1%} against {lead.rival_score:.1%}"
    if not lead.has_enough_differences:
        return f"{winner} cannot be told apart from {rival}: they differ in too few cases ({figures})."
    if lead.value is None:
        return f"{winner} is ahead of {rival}: {figures}."
    span = f"between {percent(lead.low, True)} and {percent(lead.high, True)} with 95% confidence"
    if lead.is_ahead:
        return f"{winner} is ahead of {rival}, by {percent(lead.value)}. The true lead lies {span} ({figures})."
    return (
        f"{winner} cannot be told apart from {rival}. Its lead of {percent(lead.value)} may be chance: the true one "
        f"lies {span} ({figures})."
    )


def _describe_losses(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], best: str, k: int, seed: int) -> list[str]:
    """Name each kind of query on which another model scores more than the best one, and say whether that is sure."""
    metric = f"ndcg@{k}"
    losses = []
    unsure = []
    for slice_name in SLICES:
        for (group,), part in targets.sort(slice_name).group_by(slice_name, maintain_order=True):
            scores = {model: per_query(part, found, [k]) for model, found in lists.items()}
            leader = best_model(scores, metric)
            lead = Lead.of(scores[best], scores[leader], metric, seed)
            if lead.is_behind and lead.value is not None:
                losses.append(
                    f"on {group_name(str(group))}, where it is {percent(-lead.value)} behind {model_name(leader)}"
                )
            elif lead.score < lead.rival_score:
                unsure.append(group_name(str(group)))
    winner = model_name(best)
    sentences = [f"{winner} loses {'; and '.join(losses)}."] if losses else []
    if unsure:
        kinds = " and on ".join(unsure) if len(unsure) <= MOST_NAMED else f"{len(unsure)} kinds of customer or item"
        sentences.append(
            f"{winner} {'also ' * bool(losses)}scores less than another model on {kinds}, which may be chance."
        )
    return sentences or [f"{winner} is behind on no kind of customer or item."]


def _in_words(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
