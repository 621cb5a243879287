"""The evidence network's weights as a PyTorch module, for pretraining."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from recpfn.models.evidence.arrays import Library
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.network import Network, weight_shapes

TORCH = Library(
    torch, torch.relu_, torch.sigmoid, lambda x: x.softmax(-1), Tensor.detach, lambda work, jobs: list(map(work, jobs))
)


class EvidenceNetwork(nn.Module):
    def __init__(self, config: EvidenceConfig) -> None:
        super().__init__()
        self.config, shapes = config, weight_shapes(config)
        for name, shape in shapes.items():
            *path, last = name.split(".")
            value, owner = torch.randn(shape) * 0.02 * (name == "readout"), self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, nn.Module())
                owner = getattr(owner, part)
            if path:  # as nn.Linear starts
                bound = 1 / math.sqrt(shapes[".".join([*path, "weight"])][1])
                value.uniform_(-bound, bound)
            owner.register_parameter(last, nn.Parameter(value))

    def on(self, columns: np.ndarray) -> Network:
        return Network(self.config, dict(self.named_parameters()), columns, TORCH)
