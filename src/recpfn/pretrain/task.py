"""What the training loop needs to know about a network, and the pool of worlds that both networks draw on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors.torch import load_file, save_file
from torch import Tensor

from recpfn.io.files import atomic_path

Tensors = dict[str, Tensor]


class Task(Protocol):
    def prepare(self, rng: np.random.Generator) -> Tensors:
        """Sample a world, and compute from it all that batches need."""

    def batch(self, world: Tensors, rng: np.random.Generator, validating: bool) -> Tensors: ...

    def loss(self, network: Any, batch: Tensors) -> Tensor: ...

    def measure(self, network: Any, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the network's MRR@10, and that of the baseline that it is compared with."""


class Pool:
    """World n is a function of the seed and n alone, so the files here are only a cache."""

    def __init__(self, prepare: Callable[[np.random.Generator], Tensors], seed: tuple[int, ...], folder: Path) -> None:
        self.prepare, self.seed, self.folder = prepare, seed, folder

    def __getitem__(self, n: int) -> Tensors:
        path = self.folder / f"{n:05}.safetensors"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            world = self.prepare(np.random.default_rng([*self.seed, n]))
            with atomic_path(path) as temporary:
                save_file({name: value.contiguous() for name, value in world.items()}, temporary)
        return load_file(path)


def mrr_at_10(scores: Tensor, right: Tensor) -> Tensor:
    """An answer that ties with others stands last among them."""
    ranks = (scores >= scores.gather(1, right[:, None])).sum(1)
    return ((ranks <= 10) / ranks).mean()
