"""The chance that the answer is among a query's candidates at all, which makes scores compare across queries.

It is a logistic regression on how strongly they were retrieved, fitted to the log's examples. It changes no order.
"""

import numpy as np
from scipy.special import expit

from recpfn.features.gathering import Evidence

SIGNS = 4
RIDGE, STEPS = 2.0, 6


def signs_of(found: Evidence, lengths: np.ndarray) -> np.ndarray:
    """(queries, SIGNS)"""
    signs = np.ones((len(lengths), SIGNS), np.float32)
    signs[:, 1:3], signs[:, 3] = np.log1p(found.strengths) / 2 - 2, np.log1p(lengths) - 2
    return signs


def fit_coverage(signs: np.ndarray, covered: np.ndarray) -> np.ndarray:
    weights, signs = np.zeros(SIGNS), signs.astype(float)
    for _ in range(STEPS):
        chances = expit(signs @ weights)
        curvature = (signs.T * (chances * (1 - chances))) @ signs + RIDGE * np.eye(SIGNS)
        weights += np.linalg.solve(curvature, signs.T @ (covered - chances) - RIDGE * weights)
    return weights.astype(np.float32)


def coverage(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return expit((signs * weights).sum(1, keepdims=True))
