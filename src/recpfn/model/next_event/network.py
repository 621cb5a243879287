"""The next-event network. It weighs each candidate's evidence, in a way that adapts to labelled examples of the log.

`compiled.py` has the same forward pass for answering. Each query has a matrix of its own in every product, so that its
rounding does not depend on the others of its batch.
"""

import copy
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from recpfn.model.arrays import NUMPY, Array, Backend
from recpfn.model.config import EvidenceConfig
from recpfn.model.network import HiddenLayers, Network, Shapes, layer_shapes
from recpfn.signals.core.query import HEAD

MAX_PRIOR_PRECISION = 240  # examples' worth of evidence that the prior may have for a weight
MIN_VARIANCE = 0.02  # of a feature's residuals, so that the weight of one which never varies is not moved at will
PRECISION_LOGIT = "doubt"  # the name under which checkpoints hold the prior precision of each read-out weight
CONTEXT_LAYER = "mood.0"  # the name under which checkpoints hold the layer that makes the context vector


class Adaptation(NamedTuple):
    """All that differs in the network from one log to another."""

    context: Array  # a vector that steers the hidden layers
    readout: Array  # the score is linear in this: a weight for each hidden unit, and then for each feature


class NextEventNetwork(Network):
    """Its candidates have the shape (queries, candidates, columns), and the offsets of padding are ABSENT."""

    def __init__(
        self, config: EvidenceConfig, weights: Mapping[str, Array], columns: np.ndarray, backend: Backend = NUMPY
    ) -> None:
        self.config = config
        self.weights = weights
        self.columns = columns
        self.backend = backend
        self.n_units = config.hidden + config.learned
        self.basis = np.r_[: self.n_units, self.n_units + columns]
        self.layers = {name.removesuffix(".weight"): w.T for name, w in weights.items() if name.endswith(".weight")}
        self.layers["first"] = self.layers["first"][columns]
        if backend is NUMPY:
            self.layers = {name: np.ascontiguousarray(layer) for name, layer in self.layers.items()}
        self.hidden_layers = HiddenLayers(
            self.layers["first"], self.layers["first_bias"], weights["first_bias.bias"], self.layers["second"]
        )
        self.context = self.prior().context

    def in_context(self, context: Array) -> Self:
        """Return the network as an adaptation's context vector steers it."""
        steered = copy.copy(self)
        steered.context = context
        return steered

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

    def situation(self, queries: Array) -> Array:
        """Return a (queries, 1, hidden) layer on the query's features and the context vector."""
        from_query = self.layers["situation.0"][: queries.shape[1]]
        from_context = self.layers["situation.0"][queries.shape[1] :]
        situation = queries[:, None] @ from_query + (self.context @ from_context + self.weights["situation.0.bias"])
        return situation * self.backend.sigmoid(situation)

    def activate_second(self, second: Array, first: Array, situation: Array, offsets: Array) -> Array:
        """Shift and gate the layer by the situation, and by attention to the query's best-retrieved candidates."""
        ops = self.backend
        head = first[:, :HEAD]
        attention = ops.softmax((head @ self.layers["attention"]).swapaxes(1, 2) + offsets[:, None, :HEAD])
        rivals = (attention @ head).reshape(len(head), 1, -1)  # (queries, 1, heads × hidden)
        summary = ops.xp.concatenate([situation, rivals], axis=2)
        steering = summary @ self.layers["steering"] + self.weights["steering.bias"]
        n_second = second.shape[2]
        second += steering[..., :n_second]
        return ops.relu(second) * (2 * ops.sigmoid(steering[..., n_second:]))

    def skip_connections(self, candidates: Array, queries: Array) -> list[Array]:
        return [candidates]  # a softmax cancels whatever all candidates share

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
