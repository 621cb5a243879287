"""The rows of Table 5 that need pretraining: short runs of equal budget. They want a GPU, and --jobs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.paper.inference import ABLATED
from benchmarks.paper.lab import OTHER_ENCODER, Lab, Outcome, mean_ratios
from benchmarks.paper.real_prior import LOGS_SETTING
from benchmarks.tables import Row
from recpfn.pretrain.recipe import Recipe, recipe_from
from recpfn.pretrain.run import pretrain

Changes = dict[str, Any]
SHORT_STAGE = {
    "epochs": 4,
    "steps": 500,
    "validation_steps": 20,
    "learning_rate": 5e-4,
    "warmup_epochs": 0.4,
    "accumulate": 1,
}
BANK = {"titles": 14_000}


def _only(prior: str) -> Changes:
    return {"stages": [{"prior": {"shares": {prior: 1}}}] * 2}


# The paper's recipe, from random weights.
OF_THE_PAPER: dict[str, Changes] = {
    "base": {},
    **{f"base, seed {seed}": {"seed": seed} for seed in (1, 2)},
    "small": {"network": {"size": "small"}},
    "mini": {"network": {"size": "mini"}},
    "type A alone": {"network": {"layers": "A"}},
    "type B alone": {"network": {"layers": "B"}},
    "e5-small-v2": {"network": {"encoder": OTHER_ENCODER}},
    "graph prior alone": _only("graph"),
    "latent prior alone": _only("latent"),
    "Beauty and Toys": _only("benchmarks.paper.real_prior:neighbourhood"),
}
# The shipped recipe, from the copying circuit.
UNTIED = {"worlds": 300, "examples": 256, "selected": True, "supports": 8, "negatives": 3000, "distractors": 4000}
WIDE = {"shares": {"wide": 0.9, "graph": 0.05, "latent": 0.05}, "items": [500, 3000], "events": 60_000}
OF_THE_SHIPPED: dict[str, Changes] = {
    "longer": {"stages": [{"epochs": 20, "queries": 96, "accumulate": 1}]},
    "then untied": {"stages": [{}, UNTIED | SHORT_STAGE | {"prior": WIDE, "queries": 96, "learning_rate": 5e-5}]},
    "the paper's priors": {"stages": [{"prior": {"shares": {"graph": 1, "latent": 1}, "items": [500, 1000]}}]},
}


def recipes(lab: Lab) -> Iterator[Row]:
    """Table 5, in pretraining: HR@10 / MRR@10 as multiples of EmbKNN's, and MRR@10 on the run's own held-out worlds."""
    logs, names = lab.logs(ABLATED), [*OF_THE_PAPER, *OF_THE_SHIPPED]
    names = [name for name in names if not (lab.tiny and name == "e5-small-v2")]
    runs = dict(zip(names, lab.each(_run, [(name,) for name in names]), strict=True))
    runs["shipped"] = [lab.outcome(log, "transformer") for log in logs], None
    for name, (outcomes, record) in runs.items():
        ratios = mean_ratios(outcomes, [lab.outcome(log, "embknn") for log in logs])
        row: Row = {"start": "random" if name in OF_THE_PAPER else "copying", "run": name}
        row["× EmbKNN"] = [f"{ratio:.2f}" for ratio in ratios]
        yield row | {
            "own worlds: network / EmbKNN": record and [f"{record[key]:.3f}" for key in ("mrr", "baseline_mrr")]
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
        return lab.judged(log, "run", name, fit=lambda: lab.fit(log, str(checkpoint(lab, name))))

    record = lab.kept("run", name, measure=last_record)
    return [outcome(log) for log in lab.logs(ABLATED)], record


def _recipe(name: str, tiny: bool) -> Recipe:
    changes = (OF_THE_PAPER | OF_THE_SHIPPED)[name]
    values: Changes = {"extends": "transformer", "bank": BANK} | changes
    if name in OF_THE_PAPER:
        values |= {"extends": "paper", "stages": [SHORT_STAGE | stage for stage in changes.get("stages", [{}, {}])]}
    recipe = recipe_from(values, name)
    if not tiny:
        return recipe
    small = {
        "epochs": 1,
        "steps": 2,
        "validation_steps": 1,
        "queries": 2,
        "supports": 2,
        "distractors": 2,
        "examples": 4,
    }
    values = recipe.model_dump() | {"bank": {}}
    values["network"]["blocks"] = min(values["network"]["blocks"], 2)
    values["stages"] = [
        stage | small | {"prior": stage["prior"] | {"items": [40, 40], "events": 2000}} for stage in values["stages"]
    ]
    return Recipe.parse(values, name)
