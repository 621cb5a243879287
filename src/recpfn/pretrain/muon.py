"""Muon for matrices, and AdamW for the rest.

Copying needs weights near an orthogonal matrix, and Muon's updates move every direction alike, so it learns that in
far fewer steps. PyTorch's own works in bfloat16, which most CPUs only emulate, and takes matrices alone.
"""

from typing import Any

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.95, 5
QUINTIC = 3.4445, -4.775, 2.0315  # the published coefficients, which raise small singular values fastest


class Muon(torch.optim.AdamW):
    """An update is scaled to AdamW's usual size, so that one learning rate serves both."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.ndim == 2 and weight.grad is not None:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(momentum, MOMENTUM))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)
                weight.grad = None
        super().step()

    def __setstate__(self, state: dict[str, Any]) -> None:
        torch.optim.Optimizer.__setstate__(self, state)  # AdamW's expects a step count for each weight


def orthogonalised(matrix: Tensor) -> Tensor:
    """With all singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = QUINTIC, matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
