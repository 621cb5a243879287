"""Coverage: the chance that the answer is among a query's candidates at all. It makes scores compare across queries.

It is a logistic regression on how strongly the candidates were retrieved, fitted to the log's examples.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from recpfn._native.kernels import allocating_kernel

if TYPE_CHECKING:
    from recpfn.models.evidence.examples import Labelled

SIGNS = 4
RIDGE = 2.0
STEPS = 6


@allocating_kernel
def signs_of(strengths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the regression's (queries, SIGNS) inputs: a one, the two retrieval strengths, and the history's length."""
    signs = np.ones((len(strengths), SIGNS), np.float32)
    for query in range(len(strengths)):
        signs[query, 1] = np.log1p(strengths[query, 0]) / 2 - 2
        signs[query, 2] = np.log1p(strengths[query, 1]) / 2 - 2
        signs[query, 3] = np.log1p(offsets[query + 1] - offsets[query]) - 2
    return signs


def fit_coverage(labelled: Sequence["Labelled"]) -> np.ndarray:
    """Return the regression's weights."""
    signs = np.concatenate([np.empty((0, SIGNS)), *(part.signs for part in labelled)])
    covered = np.concatenate([np.empty(0), *(part.covered for part in labelled)])
    weights = np.zeros(SIGNS)
    for _ in range(STEPS):
        chances = expit(signs @ weights)
        curvature = (signs.T * (chances * (1 - chances))) @ signs + RIDGE * np.eye(SIGNS)
        weights += np.linalg.solve(curvature, signs.T @ (covered - chances) - RIDGE * weights)
    return weights.astype(np.float32)


@allocating_kernel
def coverages_of(strengths: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each query's coverage. `offsets` are those of the histories."""
    signs = signs_of(strengths, offsets)
    coverages = np.empty(len(signs))
    for query in range(len(signs)):
        logit = 0.0
        for sign in range(SIGNS):
            logit += signs[query, sign] * weights[sign]
        coverages[query] = 1 / (1 + np.exp(-logit))
    return coverages
