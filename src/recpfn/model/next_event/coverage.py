"""Coverage: the probability that a query's candidates cover its answer, which is retrieval's expected recall.

It makes the scores of different queries comparable. It is a logistic regression on how strongly the candidates were
retrieved, fitted to the log's examples.
"""

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.model.last_layer import Bernoulli, posterior_mode

N_INPUTS = 4
PRIOR_PRECISION = 2.0


@allocating_kernel
def coverage_inputs(retrieval_stats: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the (queries, N_INPUTS) inputs: a one, the two retrieval scores, and the history's length."""
    inputs = np.ones((len(retrieval_stats), N_INPUTS), np.float32)
    for query in range(len(retrieval_stats)):
        inputs[query, 1] = np.log1p(retrieval_stats[query, 0]) / 2 - 2
        inputs[query, 2] = np.log1p(retrieval_stats[query, 1]) / 2 - 2
        inputs[query, 3] = np.log1p(offsets[query + 1] - offsets[query]) - 2
    return inputs


def fit_coverage(inputs: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Return the regression's weights."""
    likelihood = Bernoulli([inputs], np.zeros(len(inputs)), covered, 1 - covered)
    return posterior_mode(likelihood, np.zeros(N_INPUTS), np.full(N_INPUTS, PRIOR_PRECISION))


@allocating_kernel
def coverages_of(retrieval_stats: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each query's coverage. `offsets` are those of the histories."""
    inputs = coverage_inputs(retrieval_stats, offsets)
    coverages = np.empty(len(inputs))
    for query in range(len(inputs)):
        logit = 0.0
        for column in range(N_INPUTS):
            logit += inputs[query, column] * weights[column]
        coverages[query] = 1 / (1 + np.exp(-logit))
    return coverages
