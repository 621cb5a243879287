"""The evidence networks' weights as a PyTorch module, for pretraining."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recpfn.model.arrays import Backend
from recpfn.model.config import QUESTIONS, EvidenceConfig
from recpfn.model.next_event.network import NextEventNetwork
from recpfn.model.pointwise.network import PointwiseNetwork
from recpfn.model.shapes import weight_shapes


def _softmax(logits: Tensor) -> Tensor:
    return logits.softmax(-1)


def _each(work: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    return [work(job) for job in jobs]


TORCH = Backend(torch, torch.relu_, torch.sigmoid, _softmax, Tensor.detach, _each)


class EvidenceNetwork(nn.Module):
    """Holds each weight of `weight_shapes` under its name, starting at random."""

    def __init__(self, config: EvidenceConfig) -> None:
        super().__init__()
        self.config = config
        shapes = weight_shapes(config)
        for name, shape in shapes.items():
            layer, _, last = name.rpartition(".")
            value = torch.randn(shape) * (0.02 if name.endswith("readout") else 0)
            if f"{layer}.weight" in shapes:  # as nn.Linear starts
                bound = 1 / math.sqrt(shapes[f"{layer}.weight"][1])
                value.uniform_(-bound, bound)
            self._module_at(layer).register_parameter(last, nn.Parameter(value))

    def on(self, columns: np.ndarray) -> NextEventNetwork:
        """Return the next-event network for a log that has these columns of the features."""
        weights = {name: value for name, value in self.named_parameters() if name.partition(".")[0] not in QUESTIONS}
        return NextEventNetwork(self.config, weights, columns, TORCH)

    def pointwise(self, name: str, columns: np.ndarray) -> PointwiseNetwork:
        """Return one of the pointwise networks likewise."""
        return PointwiseNetwork(
            name, dict(self.named_parameters()), columns, self.config.pointwise[name].n_features, TORCH
        )

    def _module_at(self, path: str) -> nn.Module:
        module: nn.Module = self
        for name in filter(None, path.split(".")):
            if not hasattr(module, name):
                module.add_module(name, nn.Module())
            module = getattr(module, name)
        return module
