"""A pointwise network: two hidden layers that its questions share, and a logistic read-out for each question.

The read-out weighs both layers and the inputs themselves. It is all that adapts to a log.
"""

from collections.abc import Mapping

import numpy as np

from recpfn.model.arrays import NUMPY, Array, Backend
from recpfn.model.config import QUESTIONS, PointwiseConfig
from recpfn.model.next_event.network import Shapes, layer_shapes

PRIOR_PRECISION = 10.0  # of a read-out's weight whose pretrained log variance is 0
LOG_VARIANCE = "doubt"  # the name under which checkpoints hold that


class PointwiseNetwork:
    """The network for a log that has only some `columns` of the candidate's features."""

    def __init__(
        self, name: str, weights: Mapping[str, Array], columns: np.ndarray, n_features: int, backend: Backend = NUMPY
    ) -> None:
        self._arguments = name, weights, columns, n_features
        self.backend = backend
        self.weights = {
            key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")
        }
        first = self.weights["first.weight"].T
        self.candidate_layer = first[columns]
        self.query_layer = first[n_features:]
        self.second_layer = self.weights["second.weight"].T
        n_units = sum(self.second_layer.shape)
        # The places in a whole read-out of what this log has: the units, the two kinds of feature, and the bias.
        self.basis = np.r_[:n_units, n_units + columns, n_units + n_features : n_units + len(first) + 1]

    def __reduce__(self) -> tuple:
        return type(self), self._arguments  # a backend cannot be copied

    @staticmethod
    def weight_shapes(name: str, config: PointwiseConfig) -> Shapes:
        n_inputs = config.n_features + len(config.query_features)
        shapes = layer_shapes(f"{name}.first", n_inputs, config.hidden)
        shapes |= layer_shapes(f"{name}.second", config.hidden, config.learned)
        for question in QUESTIONS[name]:
            for part in ("readout", LOG_VARIANCE):
                shapes[f"{name}.{question}_{part}"] = (config.hidden + config.learned + n_inputs + 1,)
        return shapes

    def prior(self, question: str) -> tuple[Array, Array]:
        """Return the mean and the precision of the Gaussian prior on a question's read-out."""
        precision = PRIOR_PRECISION * self.backend.xp.exp(-self.weights[f"{question}_{LOG_VARIANCE}"])
        return self.weights[f"{question}_readout"][self.basis], precision[self.basis]

    def hidden(self, candidates: Array, queries: Array) -> tuple[Array, Array]:
        """Return both layers. The queries' features must broadcast against the candidates'."""
        first = candidates @ self.candidate_layer
        first += queries @ self.query_layer + self.weights["first.bias"]
        first = self.backend.relu(first)
        second = first @ self.second_layer
        second += self.weights["second.bias"]
        return first, self.backend.relu(second)

    def bases(self, candidates: Array, queries: Array) -> Array:
        """Return all that a read-out weighs, for rows that each have a candidate's and a query's features."""
        ones = 0 * candidates[:, :1] + 1
        return self.backend.xp.concatenate([*self.hidden(candidates, queries), candidates, queries, ones], axis=1)

    def logits(self, candidates: Array, queries: Array, readouts: Array) -> Array:
        """Return (..., questions) logits under several read-outs, which are the columns of `readouts`."""
        logits = readouts[-1]
        start = 0
        for part in (*self.hidden(candidates, queries), candidates, queries):
            logits = logits + part @ readouts[start : start + part.shape[-1]]
            start += part.shape[-1]
        return logits
