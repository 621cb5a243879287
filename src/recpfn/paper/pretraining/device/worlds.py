"""Many worlds as tensors of one fixed shape, and the random draws that make them."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class Worlds(NamedTuple):
    """Sequences hold a world's own item numbers, and are padded on the right with -1."""

    embeddings: Tensor  # (worlds, items, width)
    is_item: Tensor  # (worlds, items): False where a smaller catalogue is padded
    queries: Tensor  # (worlds, queries, length): each is a history, followed by its answer
    supports: Tensor  # (worlds, sets, sequences, length): one set for each query, or one for all


class Draws:
    """Random tensors on one device, all from one seed."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, *shape: int, between: tuple[float, float] = (0, 1)) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(*between, generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=self.generator)

    def integers(self, *shape: int, low: int = 0, below: int) -> Tensor:
        return torch.randint(low, below, shape, device=self.device, generator=self.generator)

    def signs(self, *shape: int) -> Tensor:
        return torch.where(self.uniform(*shape) < 0.5, -1.0, 1.0)

    def one_of(self, values: tuple[int, ...], count: int) -> Tensor:
        """Choose `count` times among the values. Making a tensor of them would wait for a copy from the host."""
        places = self.integers(count, below=len(values))
        chosen = torch.zeros_like(places)
        for place, value in enumerate(values):
            chosen = chosen.masked_fill(places == place, value)
        return chosen

    def categorical(self, weights: Tensor) -> Tensor:
        """Choose a place along the last axis, in proportion to its weight."""
        exponential_waits = -self.uniform(*weights.shape).log()
        return (weights / exponential_waits).argmax(-1)


class WorldSource(Protocol):
    def sample(self, count: int, draws: Draws) -> Worlds:
        """Return `count` worlds, in a number of tensor operations that does not depend on `count`."""
