"""The rows of Table 5 that need no pretraining, and the run times of Table 6."""

from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np

from benchmarks.paper.comparisons import ready_seconds
from benchmarks.paper.lab import OTHER_ENCODER, SMALLEST, Lab, Outcome, mean_ratios, short
from benchmarks.paper.rivals import rival_run
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.dataset.sequences import Sequences

CHANGES: dict[str, dict[str, Any]] = {
    "4 queries share their supports": {"shared": 4},
    "the selector of Eq. 16": {"selection": "overlap"},
    "no supports": {"supports": 0},
    "random supports": {"selection": "random"},
    **{f"{n} supports": {"supports": n} for n in (2, 8, 32)},
    "a tenth of the log": {"share": 0.1},
    "λ = 1": {"decay": 1},
    "η = 3": {"eta": 3},
    "e5-small-v2, with no new pretraining": {"encoder": OTHER_ENCODER},
}
OF_EVIDENCE: dict[str, dict[str, Any]] = {
    "no examples": {"examples": 0},
    "no evidence from supports": {"without": ["supports"]},
    "a tenth of the log": {"share": 0.1},
    "e5-small-v2": {"encoder": OTHER_ENCODER},
}


def context(lab: Lab) -> Iterator[Row]:
    """Table 5, at inference: the shipped networks' change in HR@10 / MRR@10."""
    changes = [("transformer", *pair) for pair in CHANGES.items()] + [
        ("evidence", *pair) for pair in OF_EVIDENCE.items()
    ]
    changes = [change for change in changes if not (lab.tiny and "encoder" in change[2])]
    logs = lab.logs(SMALLEST)
    found = iter(lab.each(_outcome, [(log, model, options) for model, _, options in changes for log in logs]))
    for model, name, _ in changes:
        unchanged = [lab.outcome(log, model) for log in logs]
        yield {"model": model, "change": name} | changes_row(logs, [next(found) for _ in logs], unchanged)


def changes_row(logs: tuple[str, ...], changed: list[Outcome], unchanged: list[Outcome]) -> Row:
    """Each log's own column has MRR@10 alone."""
    row: Row = {
        short(log): f"{mean_ratios([a], [b])[1] - 1:+.0%}" for log, a, b in zip(logs, changed, unchanged, strict=True)
    }
    return row | {"geometric mean": [f"{ratio - 1:+.1%}" for ratio in mean_ratios(changed, unchanged)]}


def run_times(lab: Lab) -> Iterator[Row]:
    """Table 6, on Scientific: processor time, with the titles already encoded."""
    [log] = lab.logs(("amazon18_scientific",))

    def query_seconds(model: str) -> float:
        trial = lab.trial(log)
        fitted = lab.fit(log, model)
        fitted.recommend(fitted.users[:1], exclude_seen=False)
        started = process_time()
        trial.lists(fitted)
        return (process_time() - started) / trial.targets.height

    for model in ("transformer", "evidence"):
        query = lab.measure_once(log, model, "query", measure=lambda model=model: query_seconds(model))  # type: ignore[misc]
        yield {
            "model": model,
            "preparing, s": f"{ready_seconds(lab, log, model):.2f}",
            "an epoch, s": None,
            "a query, ms": f"{1000 * query:.2f}",
        }
    for model in () if lab.tiny else ("SASRec", "FDSA"):
        run = rival_run(lab, log, model, seed=0, epochs=3)
        yield {
            "model": model,
            "an epoch, s": run["curve"][-1][0] / 3,
            "a query, ms": f"{1000 * run['query_seconds']:.2f}",
        }


def _outcome(lab: Lab, log: str, model: str, options: dict[str, Any]) -> Outcome:
    if "shared" not in options:
        return lab.outcome(log, model, **options)
    return lab.evaluate(
        log, model, *options.items(), fit=lambda: _share_supports(lab.fit(log, model), options["shared"])
    )


def _share_supports(fitted: RecPFN, size: int) -> RecPFN:
    """As in the paper's batches, each run of `size` queries reads all their supports together."""
    scorer: Any = fitted.snapshot.scorer
    own = scorer.windows_of

    def windows_of(histories: Sequences) -> np.ndarray:
        chosen = np.pad(own(histories), ((0, -len(histories) % size), (0, 0)), constant_values=-1)
        return chosen.reshape(len(chosen) // size, -1).repeat(size, 0)[: len(histories)]

    scorer.windows_of = windows_of
    return fitted
