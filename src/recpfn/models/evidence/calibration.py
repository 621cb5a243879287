"""Calibration: the posterior mode of the evidence network's linear read-out, given a log's own examples."""

import numpy as np

from recpfn.networks.compiled import Reading
from recpfn.networks.reading import Lesson

PRECISION = 60.0  # of the Gaussian prior around the network's reading, in examples' worth of evidence
NEWTON_STEPS = 4
CURVED = 1500  # about so many examples give a step its curvature, and all give it its slope


def calibrate(lesson: Lesson, reading: Reading) -> Reading:
    if not lesson.count:
        return reading
    stride = min(-(-lesson.count // CURVED), len(lesson.blocks))
    readout = centre = reading.readout.astype(float)
    sums = lesson.attend(readout, slice(0, None, stride))
    ridge = PRECISION * (sums.curvature.diagonal() / lesson.count + 0.02)
    for step in range(1, NEWTON_STEPS + 1):
        move = np.linalg.solve(sums.curvature + np.diag(ridge), sums.surprise - ridge * (readout - centre))
        current = sums.loss + ridge @ (readout - centre) ** 2 / 2
        for tried in (readout + size * move for size in (1, 0.4, 0.1)):
            there = lesson.attend(tried, slice(step % stride, None if step < NEWTON_STEPS else 0, stride))
            if there.loss + ridge @ (tried - centre) ** 2 / 2 <= current + 1e-3:
                readout, sums = tried, there
                break
    return Reading(reading.mood, readout.astype(np.float32))
