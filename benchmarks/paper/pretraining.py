"""The rows of Table 5 that need pretraining: runs of equal budget, each a minute or so on one core.

So that they fit, the networks are 96 wide, their bank is random, and titles are cut to their 96 main axes.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.paper.lab import SMALLEST, Lab, Outcome, mean_ratios
from benchmarks.paper.real_prior import LOGS_SETTING
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.data.encoder import encode
from recpfn.data.vectors import whiten
from recpfn.pretrain.recipe import Recipe, recipe_from
from recpfn.pretrain.run import pretrain

WIDTH = 96
PRIOR = {"shares": {"graph": 1, "latent": 1}, "items": [500, 1000]}
STAGE = {"worlds": 40, "epochs": 2, "steps": 200, "accumulate": 1, "validation_steps": 20, "distractors": 2000}
TINY_STAGE = {"epochs": 1, "steps": 2, "validation_steps": 1, "queries": 2, "supports": 2, "examples": 4}
FREE = {"tied": False, "learning_rate": 1e-3}
# Changes to the shipped recipe on the paper's two priors, by the part of the recipe that they belong to.
FROM_THE_CIRCUIT: dict[str, dict[str, Any]] = {
    "base": {},
    **{f"seed {seed}": {"top": {"seed": seed}} for seed in (1, 2)},
    "untrained": {"stage": {"epochs": 1, "steps": 1, "learning_rate": 1e-12}},
    **{f"{blocks} blocks": {"network": {"blocks": blocks}} for blocks in (4, 6)},
    "type A alone": {"network": {"layers": "A"}},
    **{f"{name} prior alone": {"prior": {"shares": {name: 1}}} for name in ("graph", "latent", "wide")},
    "Beauty and Toys": {"prior": {"shares": {"benchmarks.paper.real_prior:neighbourhood": 1}}},
    "all weights free": {"stage": FREE | {"learning_rate": 3e-4}},
}
RUNS: dict[str, dict[str, Any]] = FROM_THE_CIRCUIT | {
    f"random start, {name}": changes | {"top": {"start": "random"}, "stage": FREE}
    for name, changes in (FROM_THE_CIRCUIT | {"type B alone": {"network": {"layers": "B"}}}).items()
    if name in ("base", "type A alone", "type B alone", "graph prior alone", "latent prior alone")
}


def recipes(lab: Lab) -> Iterator[Row]:
    """Table 5, in pretraining: HR@10 / MRR@10 as multiples of EmbKNN's, and MRR@10 on the run's own held-out worlds."""
    plain = [lab.outcome(log, "embknn") for log in lab.logs(SMALLEST)]
    for name, (outcomes, record) in zip(RUNS, lab.each(_run, [(name,) for name in RUNS]), strict=True):
        yield {
            "run": name,
            "× EmbKNN": [f"{ratio:.2f}" for ratio in mean_ratios(outcomes, plain)],
            "own worlds: network / EmbKNN": [f"{record[key]:.3f}" for key in ("mrr", "baseline_mrr")],
        }


def checkpoint(lab: Lab, name: str) -> Path:
    """Pretrained when it is first needed."""
    folder = lab.work / "runs" / "".join(letter if letter.isalnum() else "-" for letter in name)
    os.environ[LOGS_SETTING] = os.pathsep.join(
        str(lab.data / log) for log in lab.logs(("amazon14_beauty", "amazon14_toys"))
    )
    pretrain(_recipe(name, lab.tiny), folder, device=lab.device)
    return folder


def _run(lab: Lab, name: str) -> tuple[list[Outcome], Row]:
    def last_record() -> Row:
        return json.loads((checkpoint(lab, name) / "log.jsonl").read_text().splitlines()[-1])

    def outcome(log: str) -> Outcome:
        return lab.judged(log, "run", name, fit=lambda: _fit_narrow(lab, log, checkpoint(lab, name)))

    record = lab.kept("run", name, measure=last_record)
    return [outcome(log) for log in lab.logs(SMALLEST)], record


def _fit_narrow(lab: Lab, log: str, folder: Path) -> RecPFN:
    trial = lab.trial(log)
    assert trial.items is not None
    vectors = whiten(encode(trial.items["text"].fill_null("").to_list()), WIDTH, power=0)
    return trial.but(embeddings=vectors).fit(str(folder), device=lab.device)


def _recipe(name: str, tiny: bool) -> Recipe:
    top, network, stage, prior = (RUNS[name].get(part, {}) for part in ("top", "network", "stage", "prior"))
    prior = PRIOR | prior | ({"items": [40, 40], "events": 2000} if tiny else {})
    stage = STAGE | stage | (TINY_STAGE if tiny else {}) | {"prior": prior}
    values = {"bank": {"titles": 0}, "network": {"embedding_width": WIDTH} | network, "stages": [stage]}
    return recipe_from({"extends": "transformer"} | values | top, name)
