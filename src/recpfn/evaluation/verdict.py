"""The verdict on all models: who wins, by how much, how surely, and where it loses."""

import polars as pl

from recpfn.evaluation.metrics import intervals, per_query, users_of
from recpfn.evaluation.slices import SLICES
from recpfn.evaluation.wording import group_name, model_name, percent

FEWEST = 30  # queries of a kind, under which no loss is claimed


def verdict_on(
    targets: pl.DataFrame, lists: dict[str, pl.DataFrame], baselines: list[str], folds: pl.DataFrame, k: int, seed: int
) -> str:
    metric = f"ndcg@{k}"
    scores = {name: per_query(targets, found, [k]) for name, found in lists.items()}
    means = {name: float(table[metric].to_numpy().mean()) for name, table in scores.items()}
    best, *others = sorted(means, key=lambda name: -means[name])
    winner = model_name(best)
    if not others:
        return f"{winner} reaches {means[best]:.4f} in {metric.upper()}."
    second, (_, low, _) = others[0], _lead(scores[best], scores[others[0]], metric, seed, relative=False)
    rival = f"the best other model, {model_name(second)}"
    figures = f"a score of {means[best]:.1%} against {means[second]:.1%}"
    if not means[second]:
        sentences = [f"{winner} {'is ahead of' if low > 0 else 'cannot be told apart from'} {rival}: {figures}."]
    else:
        gain, least, most = _lead(scores[best], scores[second], metric, seed, relative=True)
        span = f"between {percent(least, True)} and {percent(min(most, 99), True)} with 95% confidence"
        sentences = [
            f"{winner} is ahead of {rival}, by {percent(gain)}. The true lead lies {span} ({figures})."
            if low > 0
            else f"{winner} cannot be told apart from {rival}. Its lead of {percent(gain)} may be chance: the true "
            f"one lies {span} ({figures})."
        ]
    rule = next((name for name in [best, *others] if name in baselines), None)
    for name in others[1:]:
        if means[best] and (name not in baselines or name == rule):
            own = f"The best simple rule, {model_name(name)}," if name == rule else model_name(name)
            sentences.append(f"{own} scores {percent(1 - means[name] / means[best])} less than {winner}.")
    if (count := folds["fold"].n_unique()) > 1:
        tops = folds.filter(metric=metric).filter(pl.col("value") == pl.col("value").max().over("fold"))
        sentences.append(f"{winner} comes first in {tops.filter(model=best).height} of {count} periods.")
    losses = _losses(targets, lists, best, k, seed)
    ending = f"loses {'; and '.join(losses)}" if losses else "clearly loses on no kind of customer or item"
    return " ".join([*sentences, f"{winner} {ending}."])


def _lead(ours: pl.DataFrame, theirs: pl.DataFrame, metric: str, seed: int, relative: bool) -> list[float]:
    gaps, per = (ours[metric] - theirs[metric]).to_numpy(), theirs[metric].to_numpy() if relative else None
    return intervals(gaps, seed, users_of(ours["query_id"]), per)[0].tolist()


def _losses(targets: pl.DataFrame, lists: dict[str, pl.DataFrame], best: str, k: int, seed: int) -> list[str]:
    found, metric = [], f"ndcg@{k}"
    for name in SLICES:
        for (group,), part in targets.sort(name).group_by(name, maintain_order=True):
            scores = {model: per_query(part, own, [k]) for model, own in lists.items()}
            top = max(scores, key=lambda model: scores[model][metric].sum())
            if (
                top != best
                and scores[top].height >= FEWEST
                and _lead(scores[top], scores[best], metric, seed, False)[1] > 0
            ):
                behind = 1 - float(scores[best][metric].sum()) / float(scores[top][metric].sum())
                found.append(f"on {group_name(str(group))}, where it is {percent(behind)} behind {model_name(top)}")
    return found
