"""Batches of a fixed shape, and the transformer's loss on them. Nothing here waits for the host."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from recpfn.paper.network import Transformer
from recpfn.paper.pretraining.device.worlds import Draws, Worlds
from recpfn.pretrain.recipe import Stage


class Batches(NamedTuple):
    """Several batches side by side. Sequences hold rows of their own batch's embeddings, padded with -1."""

    embeddings: Tensor  # (batches, rows, width): the items of the batch's worlds, and then the distractors
    is_item: Tensor  # (batches, rows): False for padding
    is_negative: Tensor  # (batches, rows): the rows that were sampled for the softmax
    queries: Tensor  # (batches, queries, length)
    supports: Tensor  # (batches, sets, sequences, length)

    def split(self, size: int) -> list["Batches"]:
        """Cut into runs of `size` batches."""
        return [Batches(*parts) for parts in zip(*(field.split(size) for field in self), strict=True)]


class Predictions(NamedTuple):
    """Each field but `logits` is (batches, positions)."""

    logits: Tensor  # (batches, positions, rows)
    last_items: Tensor
    answers: Tensor
    is_scored: Tensor


def assemble(worlds: Worlds, stage: Stage, draws: Draws) -> Batches:
    """Join each run of `stage.worlds_a_batch` worlds into a batch, whose items are all negatives to each other."""
    count, n_items, width = worlds.embeddings.shape
    n_batches = count // stage.worlds_a_batch
    embeddings = _scramble_axes(worlds.embeddings, draws) if stage.scramble else worlds.embeddings

    is_negative = worlds.is_item
    if stage.negatives < n_items:
        keys = draws.uniform(count, n_items).masked_fill(~worlds.is_item, -1)
        is_sampled = torch.zeros_like(is_negative).scatter_(1, keys.topk(stage.negatives).indices, True)
        is_negative = is_negative & is_sampled

    distractors = normalize(draws.normal(1, stage.distractors, width), dim=-1).expand(n_batches, -1, -1)
    all_distractors = torch.ones(n_batches, stage.distractors, dtype=torch.bool, device=draws.device)
    first_rows = torch.arange(count, device=draws.device) % stage.worlds_a_batch * n_items
    return Batches(
        embeddings=torch.cat([embeddings.reshape(n_batches, -1, width), distractors], 1),
        is_item=torch.cat([worlds.is_item.reshape(n_batches, -1), all_distractors], 1),
        is_negative=torch.cat([is_negative.reshape(n_batches, -1), all_distractors], 1),
        queries=_shift_items(worlds.queries, first_rows).unflatten(0, (n_batches, -1)).flatten(1, 2),
        supports=_shift_items(worlds.supports, first_rows).unflatten(0, (n_batches, -1)).flatten(1, 2),
    )


def predict(network: Transformer, batches: Batches, last_only: bool) -> Predictions:
    """Score every row at each position of the queries, or with `last_only` at the last one."""
    n_batches, n_rows, width = batches.embeddings.shape
    answers = batches.queries[..., 1:]
    histories = batches.queries[..., :-1].masked_fill(answers < 0, -1)
    first_rows = torch.arange(n_batches, device=histories.device) * n_rows
    predicted = network(
        batches.embeddings.flatten(0, 1),
        _shift_items(histories, first_rows).flatten(0, 1),
        _shift_items(batches.supports, first_rows).flatten(0, 1),
    ).unflatten(0, (n_batches, -1))  # (batches, queries, positions, width)
    if last_only:
        last = (answers >= 0).sum(-1, keepdim=True) - 1
        predicted = predicted.gather(2, last[..., None].expand(-1, -1, -1, width))
        histories = histories.gather(2, last)
        answers = answers.gather(2, last)
    return Predictions(
        logits=(predicted.flatten(1, 2) @ batches.embeddings.transpose(1, 2)).float(),
        last_items=histories.flatten(1).clamp(min=0),
        answers=answers.flatten(1).clamp(min=0),
        is_scored=answers.flatten(1) >= 0,
    )


def losses(predictions: Predictions, batches: Batches) -> Tensor:
    """Return each batch's sampled softmax loss (the paper's Section 3.3.4)."""
    rows = torch.arange(batches.is_item.shape[1], device=batches.is_item.device)
    in_softmax = batches.is_negative[:, None] | (rows == predictions.answers[..., None])
    logits = predictions.logits.masked_fill(~in_softmax, -torch.inf)
    each = cross_entropy(logits.flatten(0, 1), predictions.answers.flatten(), reduction="none")
    return _mean_of_scored(each.view_as(predictions.answers), predictions)


def measure(network: Transformer, batches: Batches, last_only: bool) -> Tensor:
    """Return (batches, 3): the loss, the network's MRR@10, and the MRR@10 of the last item's nearest neighbours."""
    predictions = predict(network, batches, last_only)
    last_embeddings = batches.embeddings.take_along_dim(predictions.last_items[..., None], 1)
    similarities = last_embeddings @ batches.embeddings.transpose(1, 2)
    figures = [
        losses(predictions, batches),
        _mrr_at_10(predictions.logits, predictions, batches),
        _mrr_at_10(similarities, predictions, batches),
    ]
    return torch.stack(figures, 1)


def _mrr_at_10(scores: Tensor, predictions: Predictions, batches: Batches) -> Tensor:
    """An answer that ties with other items is ranked after them."""
    answer_scores = scores.gather(2, predictions.answers[..., None])
    ranks = ((scores >= answer_scores) & batches.is_item[:, None]).sum(2)
    return _mean_of_scored(torch.where(ranks <= 10, 1 / ranks, 0), predictions)


def _mean_of_scored(values: Tensor, predictions: Predictions) -> Tensor:
    return values.masked_fill(~predictions.is_scored, 0).sum(1) / predictions.is_scored.sum(1)


def _shift_items(sequences: Tensor, shifts: Tensor) -> Tensor:
    """Add `shifts[n]` to every item of `sequences[n]`, and leave the padding as it is."""
    shifts = shifts.reshape(-1, *[1] * (sequences.ndim - 1))
    return torch.where(sequences >= 0, sequences + shifts, -1)


def _scramble_axes(embeddings: Tensor, draws: Draws) -> Tensor:
    """Permute and flip each world's axes, so that the network cannot memorise a pool's vectors."""
    count, _, width = embeddings.shape
    axes = draws.uniform(count, 1, width).argsort(-1)
    return embeddings.take_along_dim(axes, 2) * draws.signs(count, 1, width)
