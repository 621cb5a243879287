"""The rows of Table 5 that need pretraining: runs from random weights, each about a minute on one core.

They are the recipe transformer-learned, cut down: 64 wide, with its lessons and one short stage on the paper's priors.
"""

import json
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.paper.lab import SMALLEST, Lab, mean_ratios
from benchmarks.paper.real_prior import LOGS_SETTING
from benchmarks.plots import new_figure, save_figure
from benchmarks.tables import Row
from recpfn.pretrain.recipe import RECIPES, Recipe, recipe_from
from recpfn.pretrain.run import pretrain

SEEDS, COPIES = (0, 1, 2), 0.75  # the MRR@10 in a ring of eight from which a network is said to copy
NETWORK = {"embedding_width": 64, "spare_width": 0}
PRIOR = {"shares": {"graph": 1, "latent": 1}, "items": [200, 600], "events": 15_000}
LAST = {"worlds": 40, "examples": 128, "worlds_a_batch": 4, "epochs": 1, "steps": 200, "decay": True}
TINY = {"epochs": 1, "steps": 1, "validation_steps": 1, "worlds_a_batch": 1, "examples": 4, "distractors": 2}
RUNS: dict[str, dict[str, Any]] = {
    "base": {},
    **{f"{blocks} blocks": {"network": {"blocks": blocks}} for blocks in (4, 6)},
    **{f"type {kind} alone": {"network": {"layers": kind}} for kind in "AB"},
    "AdamW": {"defaults": {"optimiser": "adamw", "learning_rate": 1.5e-3}},
    **{f"{name} prior alone": {"shares": {name: 1}} for name in ("graph", "latent", "wide")},
    "Beauty and Toys": {"shares": {"benchmarks.paper.real_prior:neighbourhood": 1}},
    "no curriculum": {"lessons": 0},
}


def recipes(lab: Lab) -> Iterator[Row]:
    """Table 5, in pretraining: multiples of EmbKNN's HR@10 and MRR@10, as the mean (and range) of three seeds."""
    seeds, cases = SEEDS[: 1 if lab.tiny else None], list(RUNS)
    found = lab.each(_run, [(name, seed) for seed in seeds for name in cases])
    runs = {name: found[n :: len(cases)] for n, name in enumerate(cases)}
    _plot(
        {name: [log for _, log in own] for name, own in runs.items() if RUNS[name].keys() <= {"network", "defaults"}},
        lab,
    )
    for name, own in runs.items():
        copying = [next((r["steps"] for r in log if r["stage"] == 1 and r["mrr"] >= COPIES), "never") for _, log in own]
        hits, ranks = zip(*(ratios for ratios, _ in own), strict=True)
        yield {
            "run": name,
            "HR@10": _spread(hits),
            "MRR@10": _spread(ranks),
            "own worlds": _spread([log[-1]["mrr_ratio"] for _, log in own]),
            "copies at step": "" if "lessons" in RUNS[name] else ", ".join(map(str, copying)),
        }


def _run(lab: Lab, name: str, seed: int) -> tuple[list[float], list[Row]]:
    def made() -> Path:
        folder = lab.work / "runs" / "".join(letter if letter.isalnum() else "-" for letter in f"{name} {seed}")
        real = lab.logs(("amazon14_beauty", "amazon14_toys"))
        os.environ[LOGS_SETTING] = os.pathsep.join(str(lab.data / log) for log in real)
        pretrain(_recipe(RUNS[name], seed, lab.tiny), folder, device=lab.device)
        return folder

    records = lab.kept(
        "run", name, seed, measure=lambda: list(map(json.loads, (made() / "log.jsonl").read_text().splitlines()))
    )
    logs = lab.logs(SMALLEST)
    ours = [lab.judged(log, "run", name, seed, fit=lambda log=log: lab.fit(log, str(made()))) for log in logs]  # type: ignore[misc]
    return mean_ratios(ours, [lab.outcome(log, "embknn") for log in logs]), records


def _recipe(changes: dict[str, Any], seed: int, tiny: bool) -> Recipe:
    values = tomllib.loads((RECIPES / "transformer-learned.toml").read_text())
    *rings, clusters, small, _ = values["stages"]
    prior = (
        PRIOR
        | {"shares": changes.get("shares", PRIOR["shares"])}
        | ({"items": [40, 40], "events": 2000} if tiny else {})
    )
    stages = [*rings, clusters | {"epochs": 3}, small | LAST | {"prior": prior}]
    if "lessons" in changes:  # about as many steps as the others take in all
        stages = [stages[-1] | {"epochs": 4, "learning_rate": values["defaults"]["learning_rate"]}]
    own = {"network": NETWORK | changes.get("network", {}), "defaults": changes.get("defaults", {})}
    values |= {name: values[name] | part for name, part in own.items()}
    return recipe_from(
        values | {"seed": seed, "stages": [stage | TINY for stage in stages[-2:]] if tiny else stages}, "the run"
    )


def _spread(values: Any) -> str:
    return f"{np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def _plot(runs: dict[str, list[list[Row]]], lab: Lab) -> None:
    figure, panels = new_figure(list(runs), columns=3, across="steps in rings of eight items", up="validation MRR@10")
    for panel, logs in zip(panels, runs.values(), strict=True):
        for seed, log in enumerate(logs):
            own = [record for record in log if record["stage"] == 1]
            panel.plot([r["steps"] for r in own], [r["mrr"] for r in own], marker=".", label=f"seed {seed}")
        panel.axhline(COPIES, color="grey", linestyle=":", label="moves on")
        panel.set(xlim=(0, 1020), ylim=(0, 1))
    save_figure(figure, lab.work / "copying.svg", legend=True)
