"""The evidence network's batches: some of a world's examples are read as supports, and the others are scored."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from recpfn.context.examples import Examples, best_sellers_of, label_examples
from recpfn.context.holdout import hold_out_last, hold_out_latest
from recpfn.context.layout import CANDIDATE_GROUPS
from recpfn.context.profiles import prepare_text
from recpfn.context.tables import build_tables
from recpfn.errors import DataError
from recpfn.networks.evidence import EvidenceNetwork
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Tensors, mrr_at_10
from recpfn.prior.bank import Bank
from recpfn.prior.world import log_uniform

TEXT_SHARE, COLD_SHARE = 0.7, 0.5  # of worlds; and of those with text
AHEAD_SHARE = 0.22  # of worlds with a clock are asked about a later visit
BLANK_WEIGHT = 0.2  # of the loss with no supports, which is what a tiny log falls back on
BLINDED_SHARE = 0.15  # of batches lose one group of evidence, so that none is leaned on alone
FEWEST_EXAMPLES = 12


def _tensors(examples: Examples) -> Tensors:
    return {name: torch.from_numpy(value) for name, value in examples._asdict().items()}


class EvidenceTask:
    def __init__(self, stage: Stage, bank: Bank) -> None:
        self.stage, self.bank = stage, bank

    def prepare(self, rng: np.random.Generator) -> Tensors:
        for _ in range(100):
            if len((examples := self._label_world(rng)).right) >= FEWEST_EXAMPLES:
                return _tensors(examples._replace(candidates=examples.candidates.astype(np.float16)))
        raise DataError(f"A hundred worlds in a row gave under {FEWEST_EXAMPLES} examples. Give the prior more events.")

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        examples = Examples(**{name: value.numpy() for name, value in world.items()})
        order = rng.permutation(len(examples.right))
        asked, rest = np.split(order, [min(self.stage.queries, len(order) // 2)])
        if not validating and rng.random() < 0.3:
            rest = rest[: int(log_uniform(rng, 2, len(rest)))]
        visible = np.ones(len(CANDIDATE_GROUPS), np.float32)
        if not validating and rng.random() < BLINDED_SHARE:
            visible[rng.choice(np.unique(CANDIDATE_GROUPS)) == CANDIDATE_GROUPS] = 0
        batch: Tensors = {}
        for role, part in (("query", examples.take(asked)), ("support", examples.take(rest).without_cold())):
            batch |= {f"{role}.{name}": value for name, value in _tensors(part).items()}
            batch[f"{role}.candidates"] = batch[f"{role}.candidates"].float().mul_(torch.from_numpy(visible))
        return batch

    def loss(self, network: EvidenceNetwork, batch: Tensors) -> Tensor:
        queries, supports = self._split(batch)
        few = queries.take(slice(len(queries.right) // 4 + 1))
        informed = cross_entropy(network(*queries[:3], network.read(supports)), queries.right)
        return informed + BLANK_WEIGHT * cross_entropy(network(*few[:3], network.blank()), few.right)

    def measure(self, network: EvidenceNetwork, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """The baseline is the order in which the candidates were chosen."""
        queries, supports = self._split(batch)
        logits = network(*queries[:3], network.read(supports))
        baseline = ((queries.right < 10) / (queries.right + 1)).mean()
        return cross_entropy(logits, queries.right), mrr_at_10(logits - queries.offsets.relu(), queries.right), baseline

    def _label_world(self, rng: np.random.Generator) -> Examples:
        world = self.stage.prior.sample(self.bank, rng)
        text = prepare_text(world.vectors) if rng.random() < TEXT_SHARE else None
        ahead = world.log.times is not None and rng.random() < AHEAD_SHARE
        held = (hold_out_latest if ahead else hold_out_last)(world.log, 5 * self.stage.examples, rng)
        new = never = np.zeros(world.n_items, bool)
        if text is not None and rng.random() < COLD_SHARE:
            # Some items are too new for the log. Of those, some are chosen from now on and the others never.
            new = rng.random(world.n_items) < rng.uniform(0, 0.25)
            never = new & (rng.random(world.n_items) < rng.uniform(0, 0.7))
        tables = build_tables(world.log.keep(held.kept & ~new[world.log.items]), world.n_items, text)
        best_sellers = best_sellers_of(tables)
        exclude_seen = rng.random() < (0.15 if world.repeats else 0.75)
        order, parts = rng.permutation(np.flatnonzero(~never[world.log.items[held.positions]])), []
        for rows in np.array_split(order, 10):
            histories, answers, asked_at = held.questions(rows)
            histories = histories.keep(~new[histories.items])
            parts.append(label_examples(tables, best_sellers, histories, answers, asked_at, exclude_seen))
            if sum(len(part.right) for part in parts) >= self.stage.examples:
                break
        return Examples.join(parts).take(slice(self.stage.examples))

    @staticmethod
    def _split(batch: Tensors) -> list[Examples]:
        return [Examples(*(batch[f"{role}.{name}"] for name in Examples._fields)) for role in ("query", "support")]
