"""Calibration: the posterior mode of the evidence network's linear read-out, given a log's own examples."""

import torch
from torch import Tensor

from recpfn.context.examples import Examples
from recpfn.networks.evidence import EvidenceNetwork, Reading

PRECISION = 60.0  # of the Gaussian prior around the network's reading, in examples' worth of evidence
NEWTON_STEPS = 4
BLOCK = 256  # examples at a time, which keeps the work in the processor's cache


@torch.no_grad()
def calibrate(network: EvidenceNetwork, examples: Examples, reading: Reading) -> Reading:
    count = len(examples.right)
    if not count:
        return reading
    blocks = [examples.take(slice(start, start + BLOCK)) for start in range(0, count, BLOCK)]
    # Measured from the answer, whose logit is then its offset alone.
    bases = [network.basis(block, reading.mood) for block in blocks]
    for basis, block in zip(bases, blocks, strict=True):
        basis -= basis[torch.arange(len(basis)), block.right][:, None].clone()

    def slope_and_curvature(readout: Tensor) -> tuple[Tensor, Tensor]:
        slope, curvature = torch.zeros_like(readout), readout.new_zeros(len(readout), len(readout))
        for basis, block in zip(bases, blocks, strict=True):
            chances = (basis @ readout + block.offsets).softmax(1)
            expected = chances[:, None] @ basis
            spread = (basis - expected).mul_(chances.sqrt()[..., None]).flatten(0, 1)
            slope += expected.sum((0, 1))
            curvature += spread.T @ spread
        return slope, curvature

    def loss(readout: Tensor) -> float:
        fit = sum(
            (basis @ readout + block.offsets).logsumexp(1).double().sum()
            for basis, block in zip(bases, blocks, strict=True)
        )
        return float(fit + (ridge * (readout - reading.readout) ** 2).sum() / 2)

    readout = reading.readout
    slope, curvature = slope_and_curvature(readout)
    ridge = PRECISION * (curvature.diagonal() / count + 0.02)
    for step in range(NEWTON_STEPS):
        if step:
            slope, curvature = slope_and_curvature(readout)
        move = torch.linalg.solve(curvature + ridge.diag(), slope + ridge * (readout - reading.readout))
        current = loss(readout)
        readout = next(
            (tried for size in (1, 0.4, 0.1) if loss(tried := readout - size * move) <= current + 1e-3), readout
        )
    return Reading(reading.mood, readout)
