"""The next-event network. It weighs each candidate's evidence, in a way that adapts to labelled examples of the log.

Pretraining runs it in PyTorch, and adapting in NumPy. `compiled.py` has the same forward pass for answering. Each query
has a matrix of its own in every product, so that its rounding does not depend on the others of its batch.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from recpfn.model.arrays import NUMPY, Array, Backend
from recpfn.model.config import EvidenceConfig
from recpfn.signals.core.query import HEAD

Shapes = dict[str, tuple[int, ...]]
MAX_PRIOR_PRECISION = 240  # examples' worth of evidence that the prior may have for a weight
MIN_VARIANCE = 0.02  # of a feature's residuals, so that the weight of one which never varies is not moved at will
PRECISION_LOGIT = "doubt"  # the name under which checkpoints hold the prior precision of each read-out weight
CONTEXT_LAYER = "mood.0"  # the name under which checkpoints hold the layer that makes the context vector


class Adaptation(NamedTuple):
    """All that differs in the network from one log to another."""

    context: Array  # a vector that steers the hidden layers
    readout: Array  # the score is linear in this: a weight for each hidden unit, and then for each feature


def layer_shapes(name: str, n_inputs: int, n_outputs: int, has_bias: bool = True) -> Shapes:
    shapes: Shapes = {f"{name}.weight": (n_outputs, n_inputs)}
    return shapes | {f"{name}.bias": (n_outputs,)} if has_bias else shapes


class Network:
    """The network for a log that has only some `columns` of the features.

    The others would be zeros, and cost nothing.
    """

    def __init__(
        self, config: EvidenceConfig, weights: Mapping[str, Array], columns: np.ndarray, backend: Backend = NUMPY
    ) -> None:
        self.config = config
        self.weights = weights
        self.columns = columns
        self.backend = backend
        self.n_units = config.hidden + config.learned
        self.basis = np.r_[: self.n_units, self.n_units + columns]  # its places in a whole read-out
        self.layers = {name.removesuffix(".weight"): w.T for name, w in weights.items() if name.endswith(".weight")}
        self.layers["first"] = self.layers["first"][columns]
        if backend is NUMPY:
            self.layers = {name: np.ascontiguousarray(layer) for name, layer in self.layers.items()}

    def __reduce__(self) -> tuple:
        return type(self), (self.config, self.weights, self.columns)  # a backend cannot be copied

    @staticmethod
    def weight_shapes(config: EvidenceConfig) -> Shapes:
        """Return the shape of each weight, in the order in which a run's optimiser numbers them."""
        n_features = len(config.plan.features)
        n_query_features = len(config.plan.query_features)
        hidden = config.hidden
        n_readout = hidden + config.learned + n_features
        return {
            "readout": (n_readout,),
            "step_sizes": (config.rounds,),
            PRECISION_LOGIT: (n_readout,),
            **layer_shapes("situation.0", n_query_features + config.context, hidden),
            **layer_shapes("first_bias", hidden, hidden),
            **layer_shapes("first", n_features, hidden, has_bias=False),
            **layer_shapes("attention", hidden, config.heads, has_bias=False),
            **layer_shapes("steering", (1 + config.heads) * hidden, 2 * config.learned),
            **layer_shapes("second", hidden, config.learned, has_bias=False),
            **layer_shapes(CONTEXT_LAYER, 2 * n_features + n_query_features, config.context),
        }

    def prior(self) -> Adaptation:
        """Return what the network believes before it has seen any example."""
        return Adaptation(0 * self.weights[f"{CONTEXT_LAYER}.bias"], self.weights["readout"][self.basis])

    def hidden(self, candidates: Array, queries: Array, offsets: Array, context: Array) -> list[Array]:
        """Return the layers that the read-out weighs, each of the shape (queries, candidates, units).

        Args:
            candidates: (queries, candidates, columns) features.
            queries: (queries, query features).
            offsets: (queries, candidates) numbers that are added to the logits. They are ABSENT for padding.
            context: The adaptation's context vector.
        """
        ops = self.backend
        weights = self.weights
        layers = self.layers
        n_query_features = queries.shape[1]

        situation = queries[:, None] @ layers["situation.0"][:n_query_features]  # (queries, 1, hidden)
        situation = situation + (context @ layers["situation.0"][n_query_features:] + weights["situation.0.bias"])
        situation = situation * ops.sigmoid(situation)

        first = candidates @ layers["first"]  # (queries, candidates, hidden)
        first += situation @ layers["first_bias"] + weights["first_bias.bias"]
        first = ops.relu(first)

        # Each candidate is compared with the query's best-retrieved ones.
        head = first[:, :HEAD]
        attention = ops.softmax((head @ layers["attention"]).swapaxes(1, 2) + offsets[:, None, :HEAD])
        rivals = (attention @ head).reshape(len(head), 1, -1)  # (queries, 1, heads × hidden)
        steering = ops.xp.concatenate([situation, rivals], axis=2) @ layers["steering"] + weights["steering.bias"]

        second = first @ layers["second"]  # (queries, candidates, learned)
        n_second = second.shape[2]
        second += steering[..., :n_second]
        return [first, ops.relu(second) * (2 * ops.sigmoid(steering[..., n_second:]))]

    def logits(self, candidates: Array, queries: Array, offsets: Array, adaptation: Adaptation) -> Array:
        """Return the (queries, candidates) logits."""
        logits = offsets
        start = 0
        for part in (*self.hidden(candidates, queries, offsets, adaptation.context), candidates):
            logits = logits + part @ adaptation.readout[start : start + part.shape[2]]
            start += part.shape[2]
        return logits

    def fit_readout(self, residuals_at: Callable[[Array], Array]) -> Array:
        """Return a read-out that suits a log's examples, after a few unrolled steps of ridge regression.

        They are part of the network: their sizes and each weight's ridge were pretrained. `residuals_at(readout)`
        says, for each example, how the answer's units and features differ from those that the read-out expected.
        """
        ops = self.backend
        readout = prior_mean = self.prior().readout
        prior_precision = MAX_PRIOR_PRECISION * ops.sigmoid(self.weights[PRECISION_LOGIT][self.basis])
        for log_size in self.weights["step_sizes"]:
            residuals = residuals_at(readout)
            fixed = ops.constant(residuals)
            ridge = prior_precision * ((fixed**2).mean(0) + MIN_VARIANCE)
            gradient = residuals.sum(0) - ridge * (readout - prior_mean)
            hessian = fixed.T @ fixed + ops.xp.diag(ridge)
            readout = readout + ops.xp.exp(log_size) * ops.xp.linalg.solve(hessian, gradient)
        return readout
