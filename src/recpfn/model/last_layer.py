"""The Bayesian last layer, by which every network adapts to a log.

A network's logits are linear in its read-out, and the read-out has a Gaussian prior. Newton's method finds its
posterior mode under labelled examples. Only the likelihood differs: a softmax over each example's candidates, or a
Bernoulli trial for each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from recpfn._native.threads import each_in_parallel

MAX_STEPS = 12
STEP_SIZES = (1, 0.5, 0.2, 0.05, 0.01)  # of the line search
TOLERANCE = 2e-4  # the fall in loss that a step promises, as a share of the loss, under which it is the last
HESSIAN_EXAMPLES = 1500  # about so many examples of a softmax estimate the Hessian, while all give the gradient
HESSIAN_ROWS = 24_000  # and so many rows of Bernoulli trials
UNLIKELY = 1e-4  # a candidate with a smaller probability adds nothing to the Hessian

Blocks = list[np.ndarray]


class Likelihood(ABC):
    """Labelled examples in blocks. A block's logits are `bases[n] @ readout + offsets[n]`."""

    def __init__(self, bases: Sequence[np.ndarray], offsets: Sequence[np.ndarray]) -> None:
        self.bases = bases
        self.offsets = offsets

    def products(self, weights: np.ndarray) -> Blocks:
        """Return each block's bases times these weights."""
        weights = weights.astype(np.float32)
        return self._each_block(lambda n: self.bases[n] @ weights)

    def logits(self, readout: np.ndarray) -> Blocks:
        return [product + offsets for product, offsets in zip(self.products(readout), self.offsets, strict=True)]

    @abstractmethod
    def loss(self, logits: Blocks) -> float:
        """Return the negative log likelihood."""

    @abstractmethod
    def gradient(self, logits: Blocks) -> np.ndarray:
        """Return the gradient of the loss in the read-out."""

    @abstractmethod
    def hessian(self, logits: Blocks, step: int) -> np.ndarray:
        """Return the Hessian of the loss. With many examples it is estimated, from another sample at each step."""

    def _each_block(self, work: Callable[[int], Any]) -> list[Any]:
        return each_in_parallel(work, range(len(self.bases)))


def posterior_mode(
    likelihood: Likelihood, prior_mean: np.ndarray, prior_precision: np.ndarray, max_steps: int = MAX_STEPS
) -> np.ndarray:
    """Return the most probable read-out, under a prior with a diagonal precision."""

    def objective(readout: np.ndarray, logits: Blocks) -> float:
        return likelihood.loss(logits) + prior_precision @ (readout - prior_mean) ** 2 / 2

    readout = prior_mean.astype(float)
    logits = likelihood.logits(readout)
    loss = objective(readout, logits)
    for step in range(max_steps):
        gradient = likelihood.gradient(logits) + prior_precision * (readout - prior_mean)
        hessian = likelihood.hessian(logits, step) + np.diag(prior_precision)
        direction = -np.linalg.solve(hessian, gradient)
        changes = likelihood.products(direction)
        for size in STEP_SIZES:
            tried_readout = readout + size * direction
            tried_logits = [block + size * change for block, change in zip(logits, changes, strict=True)]
            tried_loss = objective(tried_readout, tried_logits)
            if tried_loss < loss:
                readout, logits, loss = tried_readout, tried_logits, tried_loss
                break
        if -gradient @ direction / 2 < TOLERANCE * loss:
            break
    return readout.astype(np.float32)


class Softmax(Likelihood):
    """Each example has one answer among its candidates. The bases have the shape (examples, candidates, read-out)."""

    def __init__(
        self, bases: Sequence[np.ndarray], offsets: Sequence[np.ndarray], answers: Sequence[np.ndarray]
    ) -> None:
        super().__init__(bases, offsets)
        self.answers = [(np.arange(len(places)), places) for places in answers]
        self.count = sum(map(len, answers))

    def loss(self, logits: Blocks) -> float:
        return -sum(self._each_block(lambda n: log_softmax(logits[n], 1)[self.answers[n]].sum(dtype=float)))

    def gradient(self, logits: Blocks) -> np.ndarray:
        def of_block(n: int) -> np.ndarray:
            residuals = softmax(logits[n], 1)
            residuals[self.answers[n]] -= 1
            return (residuals[:, None] @ self.bases[n]).sum((0, 1), float)

        return np.sum(self._each_block(of_block), 0)

    def hessian(self, logits: Blocks, step: int) -> np.ndarray:
        return self._estimate(logits, step, lambda deviations: deviations.T @ deviations)

    def hessian_diagonal(self, logits: Blocks) -> np.ndarray:
        return self._estimate(logits, 0, lambda deviations: np.einsum("ij,ij->j", deviations, deviations))

    def _estimate(self, logits: Blocks, step: int, moment: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Sum a second moment of the bases about their expectations over a sample of the examples, and scale it up."""
        stride = min(-(-self.count // HESSIAN_EXAMPLES), max(map(len, logits)))
        sample = slice(step % stride, None, stride)

        def of_block(n: int) -> np.ndarray:
            bases = self.bases[n][sample]
            probabilities = softmax(logits[n][sample], 1)
            expected = (probabilities[:, None] @ bases)[:, 0]
            rows, places = np.nonzero(probabilities > UNLIKELY)
            deviations = bases[rows, places]
            deviations -= expected[rows]
            deviations *= np.sqrt(probabilities[rows, places, None])
            return moment(deviations)

        n_sampled = sum(len(block[sample]) for block in logits)
        return self.count / n_sampled * np.sum(self._each_block(of_block), 0, float)


class Bernoulli(Likelihood):
    """Each row stands for some trials, which may be weighted. The bases have the shape (rows, read-out).

    The other arguments have an entry for each row of all the blocks.
    """

    def __init__(
        self, bases: Sequence[np.ndarray], offsets: np.ndarray, successes: np.ndarray, failures: np.ndarray
    ) -> None:
        self._ends = np.cumsum([len(block) for block in bases])[:-1]
        super().__init__(bases, np.split(offsets, self._ends))
        self.successes = successes
        self.trials = successes + failures

    def loss(self, logits: Blocks) -> float:
        joined = np.concatenate(logits)
        return (self.trials * np.logaddexp(0, joined) - self.successes * joined).sum(dtype=float)

    def gradient(self, logits: Blocks) -> np.ndarray:
        residuals = np.split(self.trials * expit(np.concatenate(logits)) - self.successes, self._ends)
        return np.sum(self._each_block(lambda n: (residuals[n] @ self.bases[n]).astype(float)), 0)

    def hessian(self, logits: Blocks, step: int) -> np.ndarray:
        probabilities = expit(np.concatenate(logits))
        variances = self.trials * probabilities * (1 - probabilities)
        weights = np.split(_importance_sample(variances, np.random.default_rng(step)), self._ends)

        def of_block(n: int) -> np.ndarray:
            used = np.flatnonzero(weights[n])
            scaled = self.bases[n][used] * np.sqrt(weights[n][used, None], dtype=np.float32)
            return (scaled.T @ scaled).astype(float)

        return sum(self._each_block(of_block), start=np.zeros(()))


def _importance_sample(variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return weights with the same expectation, of which only about HESSIAN_ROWS are not zero."""
    if len(variances) <= HESSIAN_ROWS:
        return variances
    roots = np.sqrt(variances)
    propensities = np.clip(roots * (HESSIAN_ROWS / max(roots.sum(), 1e-9)), 1e-9, 1)
    return np.where(rng.random(len(propensities), np.float32) < propensities, variances / propensities, 0)
