"""The forward pass of all the evidence networks: two hidden layers, and a last layer that is linear in both.

The last layer's weights are the read-out, which `last_layer.py` adapts to a log. Pretraining runs the pass in PyTorch,
and adapting runs it in NumPy.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from recpfn.model.arrays import Array, Backend

Shapes = dict[str, tuple[int, ...]]


class HiddenLayers(NamedTuple):
    """Each matrix has a row for each input."""

    first: Array  # from a candidate's features
    first_shift: Array  # from the query's situation
    first_bias: Array
    second: Array


class Network(ABC):
    """A network for a log that has only some `columns` of the features. The others would be zeros, and cost nothing.

    A subclass says how the query enters, and what steers the second layer.
    """

    backend: Backend
    columns: np.ndarray
    hidden_layers: HiddenLayers
    basis: np.ndarray  # the places, in a whole read-out, of the weights that this log uses

    @abstractmethod
    def situation(self, queries: Array) -> Array:
        """Return what the layers are told of each query. It broadcasts against the candidates."""

    @abstractmethod
    def activate_second(self, second: Array, first: Array, situation: Array, offsets: Array) -> Array:
        """Return the second layer, from its products with the first. It may overwrite those."""

    @abstractmethod
    def skip_connections(self, candidates: Array, queries: Array) -> list[Array]:
        """Return the inputs that the read-out weighs directly."""

    def terms(self, candidates: Array, queries: Array, offsets: Array = 0) -> list[Array]:
        """Return all that the read-out weighs, in its order. Each has the shape (..., candidates, units)."""
        layers = self.hidden_layers
        situation = self.situation(queries)
        first = candidates @ layers.first
        first += situation @ layers.first_shift + layers.first_bias
        first = self.backend.relu(first)
        second = self.activate_second(first @ layers.second, first, situation, offsets)
        return [first, second, *self.skip_connections(candidates, queries)]

    def bases(self, candidates: Array, queries: Array, offsets: Array = 0) -> Array:
        """Return the terms side by side, as the design matrix of the last layer."""
        return self.backend.xp.concatenate(self.terms(candidates, queries, offsets), axis=-1)

    def logits(self, candidates: Array, queries: Array, readout: Array, offsets: Array = 0) -> Array:
        """Return the offsets plus the bases times the read-out. Several read-outs may be the columns of a matrix."""
        logits = offsets
        start = 0
        for term in self.terms(candidates, queries, offsets):
            logits = logits + term @ readout[start : start + term.shape[-1]]
            start += term.shape[-1]
        return logits


def layer_shapes(name: str, n_inputs: int, n_outputs: int, has_bias: bool = True) -> Shapes:
    shapes: Shapes = {f"{name}.weight": (n_outputs, n_inputs)}
    return shapes | {f"{name}.bias": (n_outputs,)} if has_bias else shapes
