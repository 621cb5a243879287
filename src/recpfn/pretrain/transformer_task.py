"""The transformer's batches and its sampled softmax loss (the paper's Sections 3.2.5 and 3.3.4)."""

import numpy as np
import torch
from torch import Tensor

from recpfn.data.vectors import unit
from recpfn.models.transformer.config import TransformerConfig
from recpfn.models.transformer.network import Transformer
from recpfn.models.transformer.selector import WINDOW, SupportSelector
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Tensors, mrr_at_10
from recpfn.prior.bank import Bank


def sampled_softmax_loss(predicted: Tensor, right: Tensor, embeddings: Tensor, negatives: Tensor) -> Tensor:
    """Cross-entropy of each right item against the negatives, less any negative that is the right item itself."""
    wrong = (predicted @ embeddings[negatives].T).masked_fill(negatives == right[:, None], -torch.inf)
    logits = torch.cat([(predicted * embeddings[right]).sum(1, keepdim=True), wrong], 1).float()
    return (logits.logsumexp(1) - logits[:, 0]).mean()


class TransformerTask:
    def __init__(self, config: TransformerConfig, stage: Stage, bank: Bank) -> None:
        self.config, self.stage, self.bank = config, stage, bank
        distractors = np.random.default_rng(0).standard_normal((stage.distractors, config.embedding_width))
        self.distractors = torch.from_numpy(unit(distractors))

    def prepare(self, rng: np.random.Generator) -> Tensors:
        stage = self.stage
        wanted = stage.examples if stage.worlds else stage.queries
        world = stage.prior.sample(self.bank, rng, None if stage.selected else stage.supports + wanted)
        assert world.vectors is not None
        users = rng.permutation(np.flatnonzero(world.log.lengths > 1))
        asking = min(wanted, len(users) // (5 if stage.selected else 2))
        queries, rest = world.log.take(users[:asking]).tails(WINDOW + 1), world.log.take(users[asking:])
        if stage.selected:
            selector = SupportSelector(rest, world.n_items)
            histories = queries.spans(queries.offsets[:-1], queries.offsets[1:] - 1)
            supports = selector.items_of(selector.select(histories, stage.supports))
        else:
            shared = rest.take(slice(stage.supports)).tails(2 * WINDOW)
            supports = shared.padded(shared.lengths.max())[None]
        return {
            "embeddings": torch.from_numpy(self.config.embed(world.vectors, rng)).half(),
            "queries": torch.from_numpy(queries.padded(WINDOW + 1)),
            "supports": torch.from_numpy(supports),
        }

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        rows, n_items = rng.permutation(len(world["queries"]))[: self.stage.queries], len(world["embeddings"])
        negatives = np.r_[rng.permutation(n_items)[: self.stage.negatives], n_items + np.arange(self.stage.distractors)]
        return {
            "embeddings": torch.cat([world["embeddings"].float(), self.distractors]),
            "queries": world["queries"][rows],
            "supports": world["supports"][rows] if self.stage.selected else world["supports"],
            "negatives": torch.from_numpy(negatives),
        }

    def loss(self, network: Transformer, batch: Tensors) -> Tensor:
        predicted, _, right = self._predict(network, batch)
        return sampled_softmax_loss(predicted, right, batch["embeddings"], batch["negatives"])

    def measure(self, network: Transformer, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        (predicted, last, right), embeddings = self._predict(network, batch), batch["embeddings"]
        loss = sampled_softmax_loss(predicted, right, embeddings, batch["negatives"])
        return loss, mrr_at_10(predicted @ embeddings.T, right), mrr_at_10(embeddings[last] @ embeddings.T, right)

    def _predict(self, network: Transformer, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """For each scored position: the prediction, the item there, and the item after it."""
        following = batch["queries"][:, 1:]
        scored = following >= 0
        inputs = batch["queries"][:, :-1].masked_fill(~scored, -1)
        if self.stage.selected:  # the supports were chosen by later items, which would give earlier answers away
            scored = scored & (scored.cumsum(1) == scored.sum(1, keepdim=True))
        return network(batch["embeddings"], inputs, batch["supports"])[scored], inputs[scored], following[scored]
