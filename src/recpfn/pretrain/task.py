"""What the training loop needs to know about a network."""

from typing import Any, Protocol

import numpy as np
from torch import Tensor

from recpfn.pretrain.schedule import validation_record

Tensors = dict[str, Tensor]


class Task(Protocol):
    def prepare(self, rng: np.random.Generator) -> Tensors:
        """Sample a world, and compute from it all that batches need."""

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors:
        """Draw one batch from a prepared world."""

    def loss(self, network: Any, batch: Tensors) -> Tensor:
        """Return the loss to train on."""

    def measure(self, network: Any, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """Return the loss, the network's MRR@10, and that of the baseline that it is compared with."""

    def record(self, *means: float) -> dict[str, float]:
        """Return what the log says of a validation, from the means of `measure`."""
        return validation_record(*means)


def mrr_at_10(scores: Tensor, right: Tensor) -> Tensor:
    """Return the mean reciprocal rank within the top ten. An answer that ties with others is ranked after them."""
    ranks = (scores >= scores.gather(1, right[:, None])).sum(1)
    return (1 / ranks).masked_fill(ranks > 10, 0).mean()
