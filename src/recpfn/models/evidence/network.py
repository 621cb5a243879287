"""The evidence network: it weighs each candidate's evidence, having read from examples how much each kind counts.

Pretraining runs this in PyTorch, and answering in NumPy. Each query has a matrix of its own in every product, so that
its rounding does not depend on the others of its batch.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recpfn.models.evidence.arrays import NUMPY, Array, Library
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.retrieval.query import HEAD


class Reading(NamedTuple):
    """All that the network concludes about a log."""

    context: Array  # steers the hidden layers
    readout: Array  # the score is linear in it: a weight for each hidden unit, and then for each column


def weight_shapes(config: EvidenceConfig) -> dict[str, tuple[int, ...]]:
    """In the order in which a run's optimiser numbers them. The layer "mood" makes the context vector."""
    plan, hidden = config.plan, config.hidden
    width, of_query = len(plan.features), len(plan.query_features)
    basis, second = config.basis + width, hidden if config.generation == 1 else config.learned
    shapes: dict[str, tuple[int, ...]] = {"readout": (basis,)}
    if config.generation == 1:
        shapes |= {"mixing": (basis, basis), "step_sizes": (config.rounds, basis), "momentum": (config.rounds,)}
    else:
        shapes |= {"step_sizes": (config.rounds,)}
    shapes["doubt"] = (basis,)
    for name, outputs, inputs, has_bias in (
        ("situation.0", hidden, of_query + config.context, True),
        ("first_bias", hidden, hidden, True),
        ("first", hidden, width, False),
        ("attention", config.heads, hidden, False),
        ("steering", 2 * second, (1 + config.heads) * hidden, True),
        ("second", second, hidden, False),
        *[("third", config.learned, hidden, True)] * (config.generation == 1),
        ("mood.0", config.context, 2 * width + of_query, True),
    ):
        shapes |= {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if has_bias else {})
    return shapes


class Network:
    """For a log that has only some `columns` of the features. The others would be zeros, and cost nothing."""

    def __init__(
        self, config: EvidenceConfig, weights: Mapping[str, Array], columns: np.ndarray, library: Library = NUMPY
    ) -> None:
        self.config, self.weights, self.columns, self.library = config, weights, columns, library
        self.basis = np.r_[: config.basis, config.basis + columns]  # its places in a whole read-out
        self.layers = {name.removesuffix(".weight"): w.T for name, w in weights.items() if name.endswith(".weight")}
        self.layers["first"] = self.layers["first"][columns]
        if library is NUMPY:
            self.layers = {name: np.ascontiguousarray(layer) for name, layer in self.layers.items()}

    def blank(self) -> Reading:
        """What the prior alone believes."""
        return Reading(0 * self.weights["mood.0.bias"], self.weights["readout"][self.basis])

    def hidden(self, candidates: Array, queries: Array, offsets: Array, context: Array) -> list[Array]:
        """The layers that the read-out weighs, each (queries, candidates, units).

        `candidates` is (queries, candidates, columns). `offsets` (queries, candidates) are ABSENT for padding.
        """
        ops, w, layers, width = self.library, self.weights, self.layers, queries.shape[1]
        situation = queries[:, None] @ layers["situation.0"][:width]  # (queries, 1, hidden)
        situation = situation + (context @ layers["situation.0"][width:] + w["situation.0.bias"])
        situation = situation * ops.sigmoid(situation)
        first = candidates @ layers["first"]
        first += situation @ layers["first_bias"] + w["first_bias.bias"]
        first = ops.relu(first)
        head = first[:, :HEAD]  # each candidate is judged against the query's best-retrieved ones
        attention = ops.softmax((head @ layers["attention"]).swapaxes(1, 2) + offsets[:, None, :HEAD])
        rivals = (attention @ head).reshape(len(head), 1, -1)  # (queries, 1, heads × hidden)
        steering = ops.xp.concatenate([situation, rivals], axis=2) @ layers["steering"] + w["steering.bias"]
        second, units = first @ layers["second"], steering.shape[2] // 2
        second += steering[..., :units]
        second = ops.relu(second) * (2 * ops.sigmoid(steering[..., units:]))
        if self.config.generation == 2:
            return [first, second]
        third = second @ layers["third"]
        third += w["third.bias"]
        return [ops.relu(third)]

    def logits(self, candidates: Array, queries: Array, offsets: Array, reading: Reading) -> Array:
        """(queries, candidates)"""
        logits, start = offsets, 0
        for part in (*self.hidden(candidates, queries, offsets, reading.context), candidates):
            logits = logits + part @ reading.readout[start : start + part.shape[2]]
            start += part.shape[2]
        return logits
