"""The Muon optimiser for matrices, with AdamW for all other weights.

Copying needs weights near an orthogonal matrix. Muon's updates move every direction alike, so it learns that in far
fewer steps. PyTorch's own Muon always works in bfloat16, which most CPUs only emulate, and takes matrices alone.
"""

import math
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
ITERATIONS = 5
QUINTIC = 3.4445, -4.775, 2.0315  # the published coefficients, which raise small singular values fastest
ADAMW_UPDATE_SIZE = 0.2  # the usual root mean square of AdamW's updates


class Muon(torch.optim.AdamW):
    """Scales each update to AdamW's usual size, so that one learning rate serves both."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.ndim != 2 or weight.grad is None:
                continue
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"]
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            direction = orthogonalise(weight.grad.lerp(momentum, MOMENTUM))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(group["lr"] * ADAMW_UPDATE_SIZE * math.sqrt(max(weight.shape)) * direction)
            weight.grad = None  # so that AdamW passes over it
        super().step()

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.optim.Optimizer.__setstate__(self, state)  # AdamW's own expects a step count for each weight


def orthogonalise(matrix: Tensor) -> Tensor:
    """Move all singular values of the matrix near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = QUINTIC
    result = matrix / (matrix.norm() + 1e-12)
    if matrix.is_cuda:
        result = result.bfloat16()
    for _ in range(ITERATIONS):
        gram = result @ result.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, polynomial, result, beta=linear)
    return result.to(matrix.dtype)
