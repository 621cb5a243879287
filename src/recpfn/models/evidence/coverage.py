"""Coverage: the chance that the answer is among a query's candidates at all. It makes scores compare across queries.

It is a logistic regression on how strongly the candidates were retrieved, fitted to the log's examples.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

if TYPE_CHECKING:
    from recpfn.models.evidence.examples import Labelled

SIGNS = 4
RIDGE = 2.0
STEPS = 6


def signs_of(strengths: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the regression's (queries, SIGNS) inputs: a one, the two retrieval strengths, and the history's length."""
    signs = np.ones((len(lengths), SIGNS), np.float32)
    signs[:, 1:3] = np.log1p(strengths) / 2 - 2
    signs[:, 3] = np.log1p(lengths) - 2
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


def coverage(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each query's coverage, as a column."""
    return expit((signs * weights).sum(1, keepdims=True))
