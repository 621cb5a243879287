"""The next-event network's batches: it adapts to some of a world's examples, the supports, and is scored on others."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from recpfn.errors import DataError
from recpfn.model.config import EvidenceConfig
from recpfn.model.next_event.adaptation import ExampleSet, adapt
from recpfn.model.next_event.examples import Examples
from recpfn.model.next_event.network import Adaptation, NextEventNetwork
from recpfn.model.parameters import EvidenceNetwork
from recpfn.model.pretraining.next_event_episodes import label_world
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Task, Tensors, mrr_at_10
from recpfn.prior.bank import Bank
from recpfn.prior.world import log_uniform

PRIOR_WEIGHT = 0.2  # of the loss with no supports, which is what a tiny log falls back on
FILTERED_WEIGHT = 0.15  # of the loss under a filter, which also ranks what is rarely retrieved
FILTERED_QUERIES = 16
FEW_SHARE = 0.25  # of the batches have fewer supports than they could
BLINDED_SHARE = 0.1  # of the batches lose one group of evidence, so that none is leaned on alone
FEWEST_EXAMPLES = 12


class EvidenceTask(Task):
    def __init__(self, config: EvidenceConfig, stage: Stage, bank: Bank) -> None:
        self.config = config
        self.stage = stage
        self.bank = bank
        self.groups = config.plan.group_names

    def prepare(self, rng: np.random.Generator) -> Tensors:
        fewest = max(FEWEST_EXAMPLES, self.stage.examples // 4)
        for _ in range(100):
            world = label_world(self.stage.prior.sample(self.bank, rng), self.config, self.stage.examples, rng)
            if len(world["right"]) >= fewest:
                return {name: torch.from_numpy(value) for name, value in world.items()}
        raise DataError(f"A hundred worlds in a row gave under {fewest} examples. Give the prior more events.")

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        order = rng.permutation(len(world["right"]))
        queries, supports = np.split(order, [min(self.stage.queries, len(order) // 2)])
        if not validating and rng.random() < FEW_SHARE:
            supports = supports[: int(log_uniform(rng, 2, len(supports)))]
        groups = self.groups[world["columns"].numpy()]
        visible = torch.ones(len(groups))
        if not validating and rng.random() < BLINDED_SHARE:
            visible[rng.choice(np.unique(groups)) == groups] = 0
        batch = {f"query.{name}": world[name][queries] for name in Examples._fields}
        batch |= {f"support.{name}": world[name][supports] for name in Examples._fields}
        if len(filtered := rng.permutation(len(world.get("filtered.right", ())))[:FILTERED_QUERIES]):
            batch |= {name: value[filtered] for name, value in world.items() if name.startswith("filtered.")}
        batch |= {name: value.float().mul_(visible) for name, value in batch.items() if name.endswith("candidates")}
        return batch | {"columns": world["columns"]}

    def loss(self, parameters: EvidenceNetwork, batch: Tensors) -> Tensor:
        network, adaptation = _adapt(parameters, batch)
        queries = _examples(batch, "query")
        few = queries.take(slice(len(queries.right) // 6 + 1))
        loss = cross_entropy(_logits(network, queries, adaptation), queries.right)
        loss = loss + PRIOR_WEIGHT * cross_entropy(_logits(network, few, network.prior()), few.right)
        if "filtered.right" in batch:
            filtered = _examples(batch, "filtered")
            logits = _logits(network, filtered, adaptation) + batch["filtered.barred"]
            loss = loss + FILTERED_WEIGHT * cross_entropy(logits, filtered.right)
        return loss

    def measure(self, parameters: EvidenceNetwork, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """Compare the network with the order in which the candidates were retrieved."""
        network, adaptation = _adapt(parameters, batch)
        queries = _examples(batch, "query")
        logits = _logits(network, queries, adaptation)
        retrieval_mrr = torch.where(queries.right < 10, 1 / (queries.right + 1), 0).mean()
        return (
            cross_entropy(logits, queries.right),
            mrr_at_10(logits - queries.offsets.relu(), queries.right),
            retrieval_mrr,
        )


def _adapt(parameters: EvidenceNetwork, batch: Tensors) -> tuple[NextEventNetwork, Adaptation]:
    network = parameters.on(batch["columns"].cpu().numpy())
    return network, adapt(ExampleSet(network, [_examples(batch, "support")]))


def _examples(batch: Tensors, role: str) -> Examples:
    return Examples(*(batch[f"{role}.{name}"] for name in Examples._fields))


def _logits(network: NextEventNetwork, examples: Examples, adaptation: Adaptation) -> Tensor:
    steered = network.in_context(adaptation.context)
    return steered.logits(examples.candidates, examples.queries, adaptation.readout, examples.offsets)
