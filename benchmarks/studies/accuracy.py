"""The headline figures, under the two published protocols."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.logs import LAST_LOGS, geometric_mean
from benchmarks.studies.trial import Trial
from benchmarks.tables import Row
from recpfn.ranking.evidence import EvidenceOptions

CANDIDATES = EvidenceOptions().candidates
PAPER_LOGS = (*(f"amazon18_{name}" for name in ("software", "scientific", "arts", "movies", "games")), "yelp")


def last(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10, and the share of answers among the candidates."""
    for name in LAST_LOGS:
        trial = Trial.of(data, name)
        fitted = trial.fit()
        candidates = trial.lists(fitted, 2 * CANDIDATES).filter(source="model")
        yield {
            "log": name,
            "default": trial.judge(trial.lists(fitted))[:2],
            "calibrate=False": trial.score(calibrate=False)[:2],
            "ids alone": None if trial.items is None else trial.but(items=None).score()[:2],
            "in candidates": f"{trial.judge(candidates, 2 * CANDIDATES).hr:.0%}",
        }


def users(data: Path) -> Iterator[Row]:
    """HR@10 / MRR@10 under the paper's protocol."""
    rows = []
    for name in PAPER_LOGS:
        trial = Trial.of(data, name, "users")
        scores = {model: trial.score(model) for model in ("embknn", "transformer", "evidence")}
        rows.append(scores | {"calibrate=False": trial.score(calibrate=False)})
        yield {"log": name} | {model: (score.hr, score.mrr) for model, score in rows[-1].items()}
    yield {"log": "× EmbKNN, geometric mean"} | {
        model: [f"{geometric_mean([row[model][n] / row['embknn'][n] for row in rows]):.2f}" for n in (0, 2)]
        for model in rows[0]
    }


def ties(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10 on Beauty."""
    for order, shuffled in (("file order", False), ("shuffled", True)):
        trial = Trial.of(data, "amazon14_beauty", shuffle_ties=shuffled)
        scores = {model: trial.score(model)[:2] for model in ("evidence", "itemknn", "markov")}
        yield {"tied times": order, **scores, "calibrate=False": trial.score(calibrate=False)[:2]}
