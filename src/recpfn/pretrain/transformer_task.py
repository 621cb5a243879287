"""The transformer's batches and its sampled softmax loss (the paper's Sections 3.2.5 and 3.3.4)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from recpfn.data.vectors import unit
from recpfn.models.transformer.config import TransformerConfig
from recpfn.models.transformer.network import Transformer
from recpfn.models.transformer.selector import WINDOW, SupportSelector
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Tensors, mrr_at_10
from recpfn.prior.bank import Bank
from recpfn.prior.mixture import LESSONS


def sampled_softmax_loss(predicted: Tensor, right: Tensor, embeddings: Tensor, negatives: Tensor) -> Tensor:
    """Cross-entropy of each right item against the negatives, less any negative that is the right item itself."""
    wrong = (predicted @ embeddings[negatives].T).masked_fill(negatives == right[:, None], -torch.inf)
    logits = torch.cat([(predicted * embeddings[right]).sum(1, keepdim=True), wrong], 1).float()
    return (logits.logsumexp(1) - logits[:, 0]).mean()


def joined(batches: list[Tensors], distractors: int) -> Tensors:
    """The batches of several worlds as one, whose items are numbered through. They share their distractors."""
    if len(batches) == 1:
        return batches[0]
    sizes = [len(batch["embeddings"]) - distractors for batch in batches]
    starts = np.cumsum([0, *sizes]).tolist()
    own = list(zip(batches, sizes, starts, strict=False))
    # Queries that share their world's supports must be as many in each world.
    asked = None if len(batches[0]["supports"]) > 1 else min(len(batch["queries"]) for batch in batches)

    def numbered(name: str, rows: int | None) -> Tensor:
        parts = [(batch[name] + start * (batch[name] >= 0))[:rows] for batch, _, start in own]
        shape = np.max([part.shape for part in parts], 0)
        gaps = ([gap for n in range(part.ndim - 1, 0, -1) for gap in (0, shape[n] - part.shape[n])] for part in parts)
        return torch.cat([pad(part, gap, value=-1) for part, gap in zip(parts, gaps, strict=True)])

    negatives = [batch["negatives"][batch["negatives"] < size] + start for batch, size, start in own]
    embeddings = [batch["embeddings"][:size] for batch, size, _ in own]
    return {
        "embeddings": torch.cat([*embeddings, batches[0]["embeddings"][sizes[0] :]]),
        "queries": numbered("queries", asked),
        "supports": numbered("supports", None),
        "negatives": torch.cat([*negatives, starts[-1] + torch.arange(distractors)]),
    }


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
        asking = min(wanted, len(users) // 5 if stage.selected else max(len(users) - stage.supports, len(users) // 2))
        queries, rest = world.log.take(users[:asking]).tails(WINDOW + 1), world.log.take(users[asking:])
        if stage.selected:
            selector = SupportSelector(rest, world.n_items)
            histories = queries.spans(queries.offsets[:-1], queries.offsets[1:] - 1)
            supports = selector.items_of(selector.select(histories, stage.supports))
        else:
            shared = rest.take(slice(stage.supports)).tails(2 * WINDOW)
            supports = shared.padded(shared.lengths.max())[None]
        is_lesson = stage.prior.shares.keys() <= LESSONS.keys()  # so few items have no axes to whiten
        return {
            "embeddings": torch.from_numpy(
                world.vectors if is_lesson else self.config.embed(world.vectors, rng)
            ).half(),
            "queries": torch.from_numpy(queries.padded(queries.lengths.max() if is_lesson else WINDOW + 1)),
            "supports": torch.from_numpy(supports),
        }

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        rows, n_items = rng.permutation(len(world["queries"]))[: self.stage.queries], len(world["embeddings"])
        negatives = np.r_[rng.permutation(n_items)[: self.stage.negatives], n_items + np.arange(self.stage.distractors)]
        embeddings, width = world["embeddings"].float(), self.config.embedding_width
        if self.stage.scramble:
            embeddings = embeddings[:, rng.permutation(width)] * torch.from_numpy(
                rng.choice(np.array([-1, 1], np.float32), width)
            )
        return {
            "embeddings": torch.cat([embeddings, self.distractors]),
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
