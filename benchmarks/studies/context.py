"""What the networks take from the log."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.logs import LAST_LOGS, geometric_mean
from benchmarks.studies.trial import Trial
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.model.scorer import EvidenceScorer
from recpfn.signals.registry import GROUPS

ABLATED = ("amazon14_beauty", "ml100k", "steam", "wikispeedia", "yoochoose")
OF_OTHER_INPUTS = ("lately", "orders", "types", "dislikes", "segments")  # which these logs and questions lack


def swap(data: Path) -> Iterator[Row]:
    """NDCG@10 with calibrate=False, when the examples that the network reads come from another log."""
    trials = [Trial.of(data, name) for name in LAST_LOGS]
    ratios = []
    fitted = [trial.fit(calibrate=False) for trial in trials]
    owns = [trial.score_lists(trial.lists(recommender)).ndcg for trial, recommender in zip(trials, fitted, strict=True)]
    readings = [_scorer(recommender).export_adaptations(complete=True) for recommender in fitted]
    for n, (name, trial, recommender) in enumerate(zip(LAST_LOGS, trials, fitted, strict=True)):
        own = owns[n]
        other = (n + len(trials) // 2) % len(trials)
        scorer = _scorer(recommender)
        scorer.fit(scorer.tables.source, readings[other], scorer.arrays())
        ratios.append(trial.score_lists(trial.lists(recommender)).ndcg / own)
        yield {"log": name, "examples from": LAST_LOGS[other], "change in NDCG@10": f"{ratios[-1] - 1:+.1%}"}
    yield {"log": "geometric mean", "change in NDCG@10": f"{geometric_mean(ratios) - 1:+.1%}"}


def amount(data: Path) -> Iterator[Row]:
    """NDCG@10 by the share of users in the log. The questions and the catalogue stay the same."""
    for name in LAST_LOGS:
        trial = Trial.of(data, name)
        row = {"log": name}
        for share in (0.01, 0.1, 0.5, 1):
            row |= {f"{share:.0%}": f"{trial.with_share_of_users(share).score().ndcg:.4f}"}
        yield row


def ablation(data: Path) -> Iterator[Row]:
    """The change in NDCG@10 when one group of evidence is hidden. The log is read anew; the candidates stay."""
    trials = {name: Trial.of(data, name) for name in ABLATED}
    whole = {name: trial.score().ndcg for name, trial in trials.items()}
    for group in (group.name for group in GROUPS if group.name not in OF_OTHER_INPUTS):
        ratios = {
            name: trial.score(model_options={"without": [group]}).ndcg / whole[name] for name, trial in trials.items()
        }
        ratios["geometric mean"] = geometric_mean(list(ratios.values()))
        yield {"without": group} | {name: f"{ratio - 1:+.1%}" for name, ratio in ratios.items()}


def lag(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10 after an update that adds 10% more events, the log's latest, and after a refresh."""
    for name in ("amazon14_beauty", "ml1m", "steam", "online_retail", "yoochoose"):
        trial = Trial.of(data, name)
        first = round(trial.context.height / 1.1)
        recommender = trial.but(context=trial.context[:first]).fit()
        trial.lists(recommender)  # so that the log is read before it grows
        recommender.update(trial.context[first:])
        updated = trial.score_lists(trial.lists(recommender))
        refreshed = trial.score_lists(trial.lists(recommender.refresh()))
        yield {"log": name, "against a refresh": [f"{updated[n] / refreshed[n] - 1:+.1%}" for n in (0, 1)]}


def _scorer(recommender: RecPFN) -> EvidenceScorer:
    scorer = recommender.snapshot.scorer
    assert isinstance(scorer, EvidenceScorer)
    return scorer
