"""What every experiment shares: the logs under the paper's protocol, and a store of finished measurements."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.studies.trial import Trial
from recpfn import RecPFN
from recpfn.evaluation.metrics import per_query
from recpfn.files import atomic_path

SMALLEST = ("amazon18_software", "amazon18_movies", "amazon18_scientific")
WITH_TEXT = (*SMALLEST, "amazon18_arts", "amazon18_games", "yelp", "bili_movie")
STARRED = (*WITH_TEXT, "amazon18_pantry")
TINY_LOG = "synthetic"  # what the tiny mode runs on


class Outcome(NamedTuple):
    """For each query, in the order of their ids: 1 / the answer's rank, or 0 past the tenth."""

    reciprocal_ranks: np.ndarray

    @property
    def hr(self) -> float:
        return float((self.reciprocal_ranks > 0).mean())

    @property
    def mrr(self) -> float:
        return float(self.reciprocal_ranks.mean())


@dataclass(frozen=True)
class Lab:
    data: Path
    work: Path
    tiny: bool = False
    device: str = "auto"
    jobs: int = 1
    trials: dict[str, Trial] = field(default_factory=dict)

    def logs(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return (TINY_LOG,) if self.tiny else names

    def trial(self, log: str, share: float = 1) -> Trial:
        """With `share` of the training users. The questions and the catalogue stay the same."""
        if log not in self.trials:
            self.trials[log] = Trial.of(self.data, log, "users")
        return self.trials[log].with_share_of_users(share)

    def kept(self, *key: object, measure: Callable[[], Any]) -> Any:
        """Measured once, and read from its file after that."""
        path = self.work / "results" / f"{re.sub(r'[^A-Za-z0-9.+=]+', '-', ' '.join(map(str, key)))}.json"
        if not path.exists():
            result = json.dumps(measure())
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(path) as temporary:
                temporary.write_text(result, encoding="utf-8")
        return json.loads(path.read_bytes())

    def fit(self, trial: Trial, model: str, **options: Any) -> RecPFN:
        return trial.fit(model, device=self.device, **options)

    def outcome(self, log: str, model: str, share: float = 1, **model_options: Any) -> Outcome:
        """`model` may also be "uncalibrated", or the folder of a checkpoint."""

        def lists() -> pl.DataFrame:
            trial = self.trial(log, share)
            if model == "uncalibrated":
                return trial.lists(self.fit(trial, "evidence", calibrate=False))
            return trial.lists(self.fit(trial, model, model_options=model_options))

        return self.judged(log, Path(model).name, share, *model_options.items(), lists=lists)

    def judged(self, log: str, *key: object, lists: Callable[[], pl.DataFrame]) -> Outcome:
        def measure() -> list[float]:
            return per_query(self.trial(log).targets, lists(), [10])["mrr@10"].round(5).to_list()

        return Outcome(np.array(self.kept(log, *key, measure=measure)))
