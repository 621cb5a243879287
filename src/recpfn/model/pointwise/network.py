"""A pointwise network: two hidden layers that its questions share, and a logistic read-out for each question.

The read-out weighs both layers and the inputs themselves. It is all that adapts to a log.
"""

from collections.abc import Mapping

import numpy as np

from recpfn.model.arrays import NUMPY, Array, Backend
from recpfn.model.config import QUESTIONS, PointwiseConfig
from recpfn.model.network import HiddenLayers, Network, Shapes, layer_shapes

PRIOR_PRECISION = 10.0  # of a read-out's weight whose pretrained log variance is 0
LOG_VARIANCE = "doubt"  # the name under which checkpoints hold that


class PointwiseNetwork(Network):
    """It scores each candidate by itself. The queries' features must broadcast against the candidates'."""

    def __init__(
        self, name: str, weights: Mapping[str, Array], columns: np.ndarray, n_features: int, backend: Backend = NUMPY
    ) -> None:
        self.columns = columns
        self.backend = backend
        self.weights = {
            key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")
        }
        first = self.weights["first.weight"].T
        second = self.weights["second.weight"].T
        self.hidden_layers = HiddenLayers(first[columns], first[n_features:], self.weights["first.bias"], second)
        n_units = sum(second.shape)
        # A whole read-out weighs the units, the two kinds of feature, and the bias.
        self.basis = np.r_[:n_units, n_units + columns, n_units + n_features : n_units + len(first) + 1]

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

    def situation(self, queries: Array) -> Array:
        return queries

    def activate_second(self, second: Array, first: Array, situation: Array, offsets: Array) -> Array:
        second += self.weights["second.bias"]
        return self.backend.relu(second)

    def skip_connections(self, candidates: Array, queries: Array) -> list[Array]:
        return [candidates, queries, self.backend.xp.ones_like(candidates[..., :1])]
