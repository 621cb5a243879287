"""What every experiment shares: the logs under the paper's protocol, and a store of finished measurements."""

import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.logs import MULTILINGUAL, geometric_mean
from benchmarks.studies.trial import Trial
from recpfn import RecPFN
from recpfn.evaluation.metrics import per_query
from recpfn.io.files import atomic_path

SMALLEST = ("amazon18_software", "amazon18_movies", "amazon18_scientific")
WITH_TEXT = (*SMALLEST, "amazon18_arts", "amazon18_games", "yelp", "bili_movie")
STARRED = (*WITH_TEXT, "amazon18_pantry")
OTHER_ENCODER = "intfloat/e5-small-v2"
TINY_LOG = "synthetic"  # what the tiny mode runs on


class Outcome(NamedTuple):
    """For each query, in the order of their ids: 1 / the answer's rank, or 0 past the tenth."""

    reciprocal_ranks: np.ndarray

    @property
    def figures(self) -> tuple[float, float]:
        """HR@10 and MRR@10."""
        return float((self.reciprocal_ranks > 0).mean()), float(self.reciprocal_ranks.mean())


@dataclass(frozen=True)
class Lab:
    data: Path
    work: Path
    tiny: bool = False
    device: str = "auto"
    jobs: int = 1

    def logs(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return (TINY_LOG,) if self.tiny else names

    def trial(self, log: str, share: float = 1) -> Trial:
        """With `share` of the training users. The questions and the catalogue stay the same."""
        return _trial(self.data, log).with_share_of_users(share)

    def each(self, work: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
        """`work(lab, *case)` for each case, in `jobs` processes."""
        if self.jobs == 1:
            return [work(self, *case) for case in cases]
        with ProcessPoolExecutor(self.jobs, get_context("spawn")) as pool:
            return list(pool.map(partial(work, self), *zip(*cases, strict=True)))

    def measure_once(self, *key: object, measure: Callable[[], Any]) -> Any:
        """Measure once, and read the result from its file after that."""
        path = self.work / "results" / f"{re.sub(r'[^A-Za-z0-9.+=]+', '-', ' '.join(map(str, key)))}.json"
        if not path.exists():
            result = json.dumps(measure())
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(path) as temporary:
                temporary.write_text(result, encoding="utf-8")
        return json.loads(path.read_bytes())

    def fit(self, log: str, model: str, share: float = 1, **options: Any) -> RecPFN:
        """`model` may also be "uncalibrated". The `options` are the model's own, and `encoder`."""
        encoder = options.pop("encoder", MULTILINGUAL if log == "bili_movie" else None)
        name = "evidence" if model in ("evidence", "uncalibrated") else model
        calibrate = model != "uncalibrated"
        settings = {"encoder": encoder, "calibrate": calibrate, "device": self.device, "model_options": options}
        return self.trial(log, share).fit(name, **settings)

    def outcome(self, log: str, model: str, share: float = 1, **options: Any) -> Outcome:
        return self.evaluate(log, model, share, *options.items(), fit=lambda: self.fit(log, model, share, **options))

    def evaluate(self, log: str, *key: object, fit: Callable[[], RecPFN]) -> Outcome:
        """Ask the log's questions of what `fit` returns."""

        def measure() -> list[float]:
            trial = self.trial(log)
            return per_query(trial.targets, trial.lists(fit()), [10])["mrr@10"].round(5).to_list()

        return Outcome(np.array(self.measure_once(log, *key, measure=measure)))


@cache
def _trial(data: Path, log: str) -> Trial:
    return Trial.of(data, log, "users")


def short(log: str) -> str:
    return log.removeprefix("amazon18_")


def mean_ratios(ours: list[Outcome], theirs: list[Outcome]) -> list[float]:
    """Of HR@10 and of MRR@10, in geometric mean over the logs."""
    pairs = list(zip(ours, theirs, strict=True))
    return [geometric_mean([a.figures[n] / max(b.figures[n], 1e-9) for a, b in pairs]) for n in range(2)]
