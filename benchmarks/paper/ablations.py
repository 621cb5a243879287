"""The rows of Table 5 that need pretraining: variants of two_blocks.toml, each about a minute on one core."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.logs import log_folder
from benchmarks.paper.lab import Lab
from benchmarks.paper.real_prior import LOGS_SETTING
from benchmarks.paper.short_runs import TINY_STAGE, TINY_WORLDS, Result, read_log, summarise
from benchmarks.plots import new_figure, save_figure
from benchmarks.tables import Row
from recpfn.pretrain.recipe import recipe_from
from recpfn.pretrain.run import pretrain

SEEDS = (0, 1, 2)
BASE = tomllib.loads(Path(__file__).with_name("two_blocks.toml").read_text())
COPYING_MRR = BASE["stages"][0]["advance_at"]  # in rings of eight items
REAL_LOGS = ("amazon14_beauty", "amazon14_toys")
STEPS_WITHOUT_CURRICULUM = 900  # about as many as the other runs take in all


class Variant(NamedTuple):
    """How a run differs from the base."""

    network: Row | None = None
    shares: dict[str, int] | None = None  # of the last stage's priors
    has_curriculum: bool = True


VARIANTS = {
    "base": Variant(),
    **{f"depth {blocks}": Variant(network={"blocks": blocks}) for blocks in (1, 4)},
    **{f"type {kind} alone": Variant(network={"layers": kind}) for kind in "AB"},
    **{f"{name} prior alone": Variant(shares={name: 1}) for name in ("graph", "latent", "wide")},
    "Beauty and Toys": Variant(shares={"benchmarks.paper.real_prior:neighbourhood": 1}),
    "no curriculum": Variant(has_curriculum=False),
}


def recipes(lab: Lab) -> Iterator[Row]:
    """Table 5, in pretraining: multiples of EmbKNN's HR@10 and MRR@10, as the mean (and range) of three seeds."""
    seeds = SEEDS[:1] if lab.tiny else SEEDS
    results = {name: lab.each(_measure, [(name, seed) for seed in seeds]) for name in VARIANTS}
    _plot_copying({name: results[name] for name in VARIANTS if name == "base" or VARIANTS[name].network}, lab)
    for name, of_seeds in results.items():
        yield {"run": name} | summarise(of_seeds, COPYING_MRR)


def _measure(lab: Lab, name: str, seed: int) -> Result:
    """Pretrain a variant and score it. Variants that differ in their last stage alone share their curriculum."""
    variant = VARIANTS[name]
    curriculum, last = _stages(variant, lab.tiny)
    real_logs = (str(log_folder(lab.data, log)) for log in lab.logs(REAL_LOGS))
    os.environ[LOGS_SETTING] = os.pathsep.join(real_logs)

    def run(label: str, stages: list[Row], weights: Path | None = None) -> Path:
        folder = lab.work / "runs" / re.sub(r"\W", "-", f"{label} {seed}")
        network = BASE["network"] | (variant.network or {})
        changes = {"seed": seed, "network": network, "weights": weights and str(weights), "stages": stages}
        pretrain(recipe_from(BASE | changes, label), folder, device=lab.device)  # a run that has ended returns at once
        return folder

    if not curriculum:
        return Result.of(lab, run(name, [last]), copying=[])
    start = run(f"curriculum {name if variant.network else 'base'}", curriculum)
    return Result.of(lab, run(name, [last], start), copying=read_log(start, stage=1))


def _stages(variant: Variant, tiny: bool) -> tuple[list[Row], Row]:
    """Return the stages of a variant's curriculum, and its last stage."""
    *curriculum, last = BASE["stages"]
    if variant.shares:
        last = last | {"prior": last["prior"] | {"shares": variant.shares}}
    if not variant.has_curriculum:
        curriculum = []
        last = last | {"steps": STEPS_WITHOUT_CURRICULUM, "learning_rate": BASE["defaults"]["learning_rate"]}
    if tiny:
        curriculum = [stage | TINY_STAGE for stage in curriculum[:1]]
        last = last | TINY_STAGE | {"prior": last["prior"] | TINY_WORLDS}
    return curriculum, last


def _plot_copying(results: dict[str, list[Result]], lab: Lab) -> None:
    across = "steps in rings of eight items"
    figure, panels = new_figure(list(results), columns=3, across=across, up="validation MRR@10")
    for panel, of_seeds in zip(panels, results.values(), strict=True):
        for seed, result in enumerate(of_seeds):
            steps, scores = ([epoch[key] for epoch in result.copying] for key in ("steps", "mrr"))
            panel.plot(steps, scores, marker=".", label=f"seed {seed}")
        panel.axhline(COPYING_MRR, color="grey", linestyle=":", label="moves on")
        panel.set(xlim=(0, 720), ylim=(0, 1))
    save_figure(figure, lab.work / "copying.svg", legend=True)
