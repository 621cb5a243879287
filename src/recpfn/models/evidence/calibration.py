"""Calibration: the posterior mode of the evidence network's linear read-out, given a log's own examples."""

from typing import NamedTuple

import numpy as np

from recpfn._native.threads import each_in_parallel
from recpfn.models.evidence.network import Reading
from recpfn.models.evidence.reading import LEAST_SPREAD, Lesson

# Of the Gaussian prior around the network's reading, in examples' worth of evidence, by generation. The second reads
# rare targets from a few hundred examples, which a firmer prior would outweigh.
PRECISION = {1: 60.0, 2: 25.0}
NEWTON_STEPS = 4
CURVED = 1500  # about so many examples give a step its curvature, and all give it its slope
UNLIKELY = 1e-4  # a candidate with a smaller chance adds nothing to the curvature


class Sums(NamedTuple):
    loss: float
    slope: np.ndarray
    curvature: np.ndarray


def calibrate(lesson: Lesson, reading: Reading) -> Reading:
    if not lesson.count:
        return reading
    stride = min(-(-lesson.count // CURVED), len(lesson.blocks))
    readout = centre = reading.readout.astype(float)
    sums = _sums(lesson, readout, slice(0, None, stride))
    ridge = PRECISION[lesson.network.config.generation] * (sums.curvature.diagonal() / lesson.count + LEAST_SPREAD)
    for step in range(1, NEWTON_STEPS + 1):
        move = np.linalg.solve(sums.curvature + np.diag(ridge), sums.slope - ridge * (readout - centre))
        current = sums.loss + ridge @ (readout - centre) ** 2 / 2
        for tried in (readout + size * move for size in (1, 0.4, 0.1)):
            there = _sums(lesson, tried, slice(step % stride, None if step < NEWTON_STEPS else 0, stride))
            if there.loss + ridge @ (tried - centre) ** 2 / 2 <= current + 1e-3:
                readout, sums = tried, there
                break
    return Reading(reading.context, readout.astype(np.float32))


def _sums(lesson: Lesson, readout: np.ndarray, curved: slice) -> Sums:
    """The curvature is estimated from the `curved` blocks."""
    chosen, readout = range(len(lesson.blocks))[curved], readout.astype(np.float32)

    def of_block(n: int) -> tuple:
        basis, right, chances = lesson.bases[n], lesson.blocks[n].right, lesson.chances(n, readout)
        surprises, answers = lesson.surprises(n, chances), (np.arange(len(right)), right)
        rows, places = np.nonzero((chances > UNLIKELY) & (n in chosen))
        spreads = basis[rows, places]
        spreads -= (basis[answers] - surprises)[rows]
        spreads *= np.sqrt(chances[rows, places, None])
        return -np.log(chances[answers] + 1e-37).sum(dtype=float), surprises.sum(0, float), spreads.T @ spreads

    loss, slope, curvature = map(sum, zip(*each_in_parallel(of_block, range(len(lesson.blocks))), strict=True))
    scale = lesson.count / max(sum(len(lesson.blocks[n].right) for n in chosen), 1)
    return Sums(loss, np.asarray(slope), scale * np.asarray(curvature, float))
