"""The evidence network's batches: some of a world's examples are read as supports, and the others are scored."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from recpfn.errors import DataError
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.examples import Examples
from recpfn.models.evidence.network import Network, Reading
from recpfn.models.evidence.parameters import EvidenceNetwork
from recpfn.models.evidence.reading import Lesson, read
from recpfn.pretrain.episodes import label_world
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Tensors, mrr_at_10
from recpfn.prior.bank import Bank
from recpfn.prior.world import log_uniform

BLANK_WEIGHT = 0.2  # of the loss with no supports, which is what a tiny log falls back on
FILTERED_WEIGHT, FILTERED_QUERIES = 0.15, 16  # of the loss under a filter, which also ranks what is rarely retrieved
FEW_SHARE = 0.25  # of batches have fewer supports than they could
BLINDED_SHARE = 0.1  # of batches lose one group of evidence, so that none is leaned on alone
FEWEST_EXAMPLES = 12


class EvidenceTask:
    def __init__(self, config: EvidenceConfig, stage: Stage, bank: Bank) -> None:
        self.config, self.stage, self.bank, self.groups = config, stage, bank, config.plan.group_names

    def prepare(self, rng: np.random.Generator) -> Tensors:
        fewest = max(FEWEST_EXAMPLES, self.stage.examples // 4 * (self.config.generation > 1))
        for _ in range(100):
            world = label_world(self.stage.prior.sample(self.bank, rng), self.config, self.stage.examples, rng)
            if len(world["right"]) >= fewest:
                return {name: torch.from_numpy(value) for name, value in world.items()}
        raise DataError(f"A hundred worlds in a row gave under {fewest} examples. Give the prior more events.")

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        columns, order = world["columns"], rng.permutation(len(world["right"]))
        asked, rest = np.split(order, [min(self.stage.queries, len(order) // 2)])
        if not validating and rng.random() < FEW_SHARE:
            rest = rest[: int(log_uniform(rng, 2, len(rest)))]
        groups, visible = self.groups[columns.numpy()], torch.ones(len(columns))
        if not validating and rng.random() < BLINDED_SHARE:
            visible[rng.choice(np.unique(groups)) == groups] = 0
        batch = {
            f"{role}.{name}": world[name][rows]
            for role, rows in (("query", asked), ("support", rest))
            for name in Examples._fields
        }
        if len(few := rng.permutation(len(world.get("filtered.right", ())))[:FILTERED_QUERIES]):
            batch |= {name: value[few] for name, value in world.items() if name.startswith("filtered.")}
        batch |= {name: value.float().mul_(visible) for name, value in batch.items() if name.endswith("candidates")}
        return batch | {"columns": columns}

    def loss(self, parameters: EvidenceNetwork, batch: Tensors) -> Tensor:
        network, reading, queries = _read(parameters, batch)
        few = queries.take(slice(len(queries.right) // 6 + 1))
        loss = cross_entropy(network.logits(*queries[:3], reading), queries.right)
        loss = loss + BLANK_WEIGHT * cross_entropy(network.logits(*few[:3], network.blank()), few.right)
        if "filtered.right" in batch:
            filtered = _examples(batch, "filtered")
            logits = network.logits(*filtered[:3], reading) + batch["filtered.barred"]
            loss = loss + FILTERED_WEIGHT * cross_entropy(logits, filtered.right)
        return loss

    def measure(self, parameters: EvidenceNetwork, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """The baseline is the order in which the candidates were retrieved."""
        network, reading, queries = _read(parameters, batch)
        logits, baseline = network.logits(*queries[:3], reading), ((queries.right < 10) / (queries.right + 1)).mean()
        return cross_entropy(logits, queries.right), mrr_at_10(logits - queries.offsets.relu(), queries.right), baseline


def _read(parameters: EvidenceNetwork, batch: Tensors) -> tuple[Network, Reading, Examples]:
    network = parameters.on(batch["columns"].cpu().numpy())
    return network, read(Lesson(network, [_examples(batch, "support")])), _examples(batch, "query")


def _examples(batch: Tensors, role: str) -> Examples:
    return Examples(*(batch[f"{role}.{name}"] for name in Examples._fields))
