"""Table 5's claim about depth, with both kinds of norm: short runs from random weights, each a few minutes on one core.

They are the first two stages of the recipe `transformer`, which run at a third of its width.
"""

from collections.abc import Iterator

from benchmarks.paper.lab import Lab
from benchmarks.paper.short_runs import SELECTION, TINY_STAGE, TINY_WORLDS, Result, read_log, summarise
from benchmarks.tables import Row
from recpfn.pretrain.recipe import Recipe, load_recipe
from recpfn.pretrain.run import pretrain

SEEDS = (0, 1)
DEPTHS = (2, 6)
NORMS = {"branch": "the authors' code", "stream": "the equations"}
COPYING_MRR = 0.45  # in graphs of 30 items
COPYING_STAGE = {"epochs": 10, "advance_at": COPYING_MRR}
SECOND_STAGE = {"worlds": 60, "epochs": 1, "steps": 150, "decay": True, "selection": SELECTION}


def depth(lab: Lab) -> Iterator[Row]:
    """Table 5, depth: multiples of EmbKNN's HR@10 and MRR@10, as the mean (and range) of two seeds."""
    seeds = SEEDS[:1] if lab.tiny else SEEDS
    for norms, source in NORMS.items():
        for blocks in DEPTHS[:1] if lab.tiny else DEPTHS:
            of_seeds = lab.each(_measure, [(norms, blocks, seed) for seed in seeds])
            yield {"norms": source, "blocks": blocks} | summarise(of_seeds, COPYING_MRR)


def _measure(lab: Lab, norms: str, blocks: int, seed: int) -> Result:
    folder = lab.work / "runs" / f"depth-{norms}-{blocks}-{seed}"
    pretrain(_short_recipe(norms, blocks, seed, lab.tiny), folder, device=lab.device)  # it may have ended before
    return Result.of(lab, folder, copying=read_log(folder, stage=1))


def _short_recipe(norms: str, blocks: int, seed: int, tiny: bool) -> Recipe:
    whole = load_recipe("transformer")
    network = whole.network_in(whole.stages[0]).model_dump() | {"norms": norms, "blocks": blocks}
    copying = whole.stages[0].model_dump() | COPYING_STAGE
    second: Row = whole.stages[1].model_dump() | SECOND_STAGE
    if tiny:
        copying |= TINY_STAGE
        second |= TINY_STAGE
        second["prior"] |= TINY_WORLDS
    return Recipe.parse({"seed": seed, "network": network, "stages": [copying, second]}, "the short run")
