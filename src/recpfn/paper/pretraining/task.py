"""The transformer's worlds and batches on the host, and its loss (the paper's Sections 3.2.5 and 3.3.4)."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.paper.config import WINDOW, TransformerConfig
from recpfn.paper.network import Transformer
from recpfn.paper.pretraining.device.pool import padded_rows
from recpfn.paper.support_cache import encode_windows, token_places
from recpfn.pretrain.recipe import Stage
from recpfn.pretrain.task import Task, Tensors, mrr_at_10
from recpfn.prior.bank import Bank
from recpfn.text.vectors import unit

QUERIES_AT_ONCE = 16


def sampled_softmax_loss(predicted: Tensor, right: Tensor, embeddings: Tensor, negatives: Tensor) -> Tensor:
    """Return the cross-entropy of each right item against the negatives, less any that is the right item itself."""
    right_logits = (predicted * embeddings[right]).sum(1, keepdim=True)
    wrong_logits = (predicted @ embeddings[negatives].T).masked_fill(negatives == right[:, None], -torch.inf)
    logits = torch.cat([right_logits, wrong_logits], 1).float()
    return (logits.logsumexp(1) - logits[:, 0]).mean()


def join_batches(batches: list[Tensors], distractors: int) -> Tensors:
    """Join the batches of several worlds into one. Their items are renumbered, and they share distractors."""
    if len(batches) == 1:
        return batches[0]
    sizes = [len(batch["embeddings"]) - distractors for batch in batches]
    *starts, n_items = accumulate(sizes, initial=0)
    queries = [batch["queries"] for batch in batches]
    queries_share_supports = len(batches[0]["supports"]) == 1
    if queries_share_supports:  # the network then needs equally many queries from each world
        fewest = min(map(len, queries))
        queries = [part[:fewest] for part in queries]

    embeddings = []
    negatives = []
    for batch, size, start in zip(batches, sizes, starts, strict=True):
        embeddings.append(batch["embeddings"][:size])
        negatives.append(batch["negatives"][batch["negatives"] < size] + start)
    return {
        "embeddings": torch.cat([*embeddings, batches[0]["embeddings"][sizes[0] :]]),
        "queries": _join_with_offsets(queries, starts),
        "supports": _join_with_offsets([batch["supports"] for batch in batches], starts),
        "negatives": torch.cat([*negatives, n_items + torch.arange(distractors)]),
    }


def _join_with_offsets(parts: Sequence[Tensor], starts: Sequence[int]) -> Tensor:
    row_shape = np.max([part.shape[1:] for part in parts], 0).tolist()
    shifted = [torch.where(part >= 0, part + start, -1) for part, start in zip(parts, starts, strict=True)]
    return torch.cat([padded_rows(part, row_shape) for part in shifted])


class TransformerTask(Task):
    """Splits a world's users into queries and supports, and scores the network's predictions for the queries."""

    def __init__(self, config: TransformerConfig, stage: Stage, bank: Bank) -> None:
        self.config = config
        self.stage = stage
        self.bank = bank
        self.distractors = unit(np.random.default_rng(0).standard_normal((stage.distractors, config.embedding_width)))

    def prepare(self, rng: np.random.Generator) -> Tensors:
        stage = self.stage
        n_examples = stage.examples if stage.worlds else stage.queries
        world = stage.prior.sample(self.bank, rng, None if stage.selected else stage.supports + n_examples)
        assert world.vectors is not None
        log = world.log.take(rng.permutation(np.flatnonzero(world.log.lengths > 1)))
        most_held_out = len(log) // 5 if stage.selected else max(len(log) - stage.supports, len(log) // 2)
        n_held_out = min(n_examples, most_held_out)
        queries = log.take(slice(n_held_out))
        others = log.take(slice(n_held_out, None))
        if stage.any_position:
            queries = _random_prefixes(queries, n_examples, rng)
        queries = queries.tails(WINDOW + 1)

        if stage.selected:
            supports = _selected_supports(queries, others, world.n_items, stage)
        else:
            shared = others.take(slice(stage.supports)).tails(2 * WINDOW)
            supports = shared.to_matrix(shared.lengths.max())[None]
        if stage.prior.is_toy:  # so few items have no principal axes to whiten
            embeddings = world.vectors
            query_length = queries.lengths.max()
        else:
            embeddings = self.config.embed(world.vectors, rng)
            query_length = WINDOW + 1
        return {
            "embeddings": torch.from_numpy(embeddings).half(),
            "queries": torch.from_numpy(queries.to_matrix(query_length)),
            "supports": torch.from_numpy(supports),
        }

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        n_items, width = world["embeddings"].shape
        rows = rng.permutation(len(world["queries"]))[: self.stage.queries]
        sampled_items = rng.permutation(n_items)[: self.stage.negatives]
        negatives = np.concatenate([sampled_items, n_items + np.arange(self.stage.distractors)])
        embeddings = world["embeddings"].float()
        if self.stage.scramble:
            axes = rng.permutation(width)
            signs = rng.choice(np.array([-1, 1], np.float32), width)
            embeddings = embeddings[:, axes] * torch.from_numpy(signs)
        return {
            "embeddings": torch.cat([embeddings, torch.from_numpy(self.distractors)]),
            "queries": world["queries"][rows],
            "supports": world["supports"][rows] if self.stage.selected else world["supports"],
            "negatives": torch.from_numpy(negatives),
        }

    def loss(self, network: Transformer, batch: Tensors) -> Tensor:
        predicted, _, right = self._predict(network, batch)
        return sampled_softmax_loss(predicted, right, batch["embeddings"], batch["negatives"])

    def measure(self, network: Transformer, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        embeddings = batch["embeddings"]
        predicted, last, right = self._predict(network, batch)
        loss = sampled_softmax_loss(predicted, right, embeddings, batch["negatives"])
        return loss, mrr_at_10(predicted @ embeddings.T, right), mrr_at_10(embeddings[last] @ embeddings.T, right)

    def _predict(self, network: Transformer, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """Return, for each scored position, the prediction, the item there, and the item after it."""
        following = batch["queries"][:, 1:]
        is_scored = following >= 0
        inputs = batch["queries"][:, :-1].masked_fill(~is_scored, -1)
        if self.stage.selected:  # the supports were chosen by later items, which would give earlier answers away
            is_last = is_scored & (is_scored.cumsum(1) == is_scored.sum(1, keepdim=True))
            predicted = predict_from_own_supports(network, batch["embeddings"], inputs, batch["supports"])
            return predicted, inputs[is_last], following[is_last]
        predicted = network(batch["embeddings"], inputs, batch["supports"])
        return predicted[is_scored], inputs[is_scored], following[is_scored]


def predict_from_own_supports(network: Transformer, embeddings: Tensor, queries: Tensor, supports: Tensor) -> Tensor:
    """Do as `network.predict`, but as answering does it: each distinct window is encoded once, with little padding."""
    rows = supports.flatten(0, 1).cpu().numpy()
    distinct, numbers = np.unique(np.column_stack([(rows >= 0).sum(1), rows]), axis=0, return_inverse=True)
    lengths, items = distinct[:, 0], distinct[:, 1:]  # shortest first
    windows = Sequences(offsets_of(lengths), items[items >= 0])
    zeros = embeddings.new_zeros(2 * network.config.blocks, 1, network.config.width)
    tokens = torch.cat([zeros, *encode_windows(network, embeddings, windows.take(lengths > 0))], 1)
    sizes = np.where(lengths > 0, lengths + network.config.start_tokens, 0)
    places = token_places(numbers.reshape(len(queries), -1), 1 + offsets_of(sizes), sizes).to(queries.device)

    by_length = (queries >= 0).sum(1).argsort(stable=True)
    predicted = []
    for group in by_length.split(QUERIES_AT_ONCE):
        histories, read = _without_padding(queries[group]), _without_padding(places[group])
        predicted.append(network.predict_from(embeddings, histories, tokens, read))
    return torch.cat(predicted)[by_length.argsort()]


def _without_padding(rows: Tensor) -> Tensor:
    """Drop the last columns, in which every row is padded."""
    return rows[:, : int((rows >= 0).sum(1).max())]


def _random_prefixes(log: Sequences, most: int, rng: np.random.Generator) -> Sequences:
    """Return up to `most` different prefixes of two events or more. Each user is equally likely to give one."""
    users = rng.integers(len(log), size=most)
    ends, first_draws = np.unique(rng.integers(log.offsets[users] + 2, log.offsets[users + 1] + 1), return_index=True)
    return log.spans(log.offsets[users[first_draws]], ends)


def _selected_supports(queries: Sequences, log: Sequences, n_items: int, stage: Stage) -> np.ndarray:
    """Select each query's supports from its history alone, as in answering."""
    from recpfn.paper.selector import SupportSelector

    selector = SupportSelector(log, n_items, jaccard=stage.selection == "jaccard")
    histories = queries.spans(queries.offsets[:-1], queries.offsets[1:] - 1)
    return selector.items_of(selector.select(histories, stage.supports))
