"""The headline figures, under leave-last-out."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.logs import LAST_LOGS
from benchmarks.studies.trial import Trial
from benchmarks.tables import Row
from recpfn.model.next_event.examples import CANDIDATES


def last(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10, and the share of answers among the candidates."""
    for name in LAST_LOGS:
        trial = Trial.of(data, name)
        fitted = trial.fit()
        candidates = trial.lists(fitted, 2 * CANDIDATES).filter(source="model")
        yield {
            "log": name,
            "default": trial.score_lists(trial.lists(fitted))[:2],
            "calibrate=False": trial.score(calibrate=False)[:2],
            "ids alone": None if trial.items is None else trial.but(items=None).score()[:2],
            "in candidates": f"{trial.score_lists(candidates, 2 * CANDIDATES).hr:.0%}",
        }


def ties(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10 on Beauty."""
    for order, shuffled in (("file order", False), ("shuffled", True)):
        trial = Trial.of(data, "amazon14_beauty", shuffle_ties=shuffled)
        scores = {model: trial.score(model)[:2] for model in ("evidence", "itemknn", "markov")}
        yield {"tied times": order, **scores, "calibrate=False": trial.score(calibrate=False)[:2]}
