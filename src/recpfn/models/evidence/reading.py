"""How the network infers a log's ways from labelled examples, in one forward pass. Few examples stay near the blank."""

import numpy as np

from recpfn.models.evidence.arrays import Array
from recpfn.models.evidence.examples import Examples
from recpfn.models.evidence.network import Network, Reading

HALF_TRUSTED = 20  # examples, at which the context vector has half its length
FIRMEST = 240  # examples' worth of evidence that the prior may have for a weight
LEAST_SPREAD = 0.02  # of a feature's surprises, so that one which never varies is not moved at will


class Lesson:
    """A log's examples in blocks, with the context vector and all that the read-out weighs."""

    def __init__(self, network: Network, blocks: list[Examples]) -> None:
        self.network, self.blocks = network, [block for block in blocks if len(block.right)]
        self.count, self.context = sum(len(block.right) for block in blocks), network.blank().context
        if self.count:
            ops, columns, layer = network.library, network.columns, network.layers["mood.0"]
            width = len(network.weights["readout"]) - network.config.basis
            summary = sum(ops.each(self._summed, self.blocks)) / self.count
            context = summary @ layer[np.r_[columns, width + columns, 2 * width : len(layer)]]
            self.context = (
                ops.xp.tanh(context + network.weights["mood.0.bias"]) * self.count / (self.count + HALF_TRUSTED)
            )
            # With no gradient, which is three times cheaper in pretraining. The queries still train these layers.
            fixed = {name: ops.constant(value) for name, value in network.weights.items()}
            self._fixed = Network(network.config, fixed, columns, ops)
        self.bases = network.library.each(self._basis, self.blocks)  # each (examples, candidates, read-out)

    def chances(self, n: int, readout: Array) -> Array:
        return self.network.library.softmax(self.bases[n] @ readout + self.blocks[n].offsets)

    def surprises(self, n: int, chances: Array) -> Array:
        """(examples, read-out): how the answer's basis differs from the one that was expected."""
        basis, right = self.bases[n], self.blocks[n].right
        return basis[np.arange(len(right)), right] - (chances[:, None] @ basis)[:, 0]

    def all_surprises(self, readout: Array) -> Array:
        ops = self.network.library
        return ops.xp.concatenate(
            ops.each(lambda n: self.surprises(n, self.chances(n, readout)), range(len(self.blocks)))
        )

    def _summed(self, block: Examples) -> Array:
        ops = self.network.library
        usual = (ops.softmax(block.offsets)[:, None] @ block.candidates)[:, 0]
        answers = block.candidates[np.arange(len(usual)), block.right]
        return ops.xp.concatenate([answers - usual, usual, block.queries], axis=1).sum(0)

    def _basis(self, block: Examples) -> Array:
        ops = self.network.library
        return ops.xp.concatenate(
            [*self._fixed.hidden(*block[:3], ops.constant(self.context)), block.candidates], axis=2
        )


def read(lesson: Lesson) -> Reading:
    """In each round it attends over every example's candidates, sees how the answer differs, and moves its read-out."""
    if not lesson.count:
        return lesson.network.blank()
    return Reading(lesson.context, (_by_slope if lesson.network.config.generation == 1 else _by_regression)(lesson))


def _by_slope(lesson: Lesson) -> Array:
    """Steps of gradient descent, whose sizes and directions were pretrained."""
    network, count = lesson.network, lesson.count
    ops, xp, w, basis = network.library, network.library.xp, network.weights, network.basis
    readout, move, mixing = network.blank().readout, 0, (xp.diag(0 * w["doubt"] + 1) + w["mixing"])[basis]
    for size, momentum in zip(w["step_sizes"], w["momentum"], strict=True):
        surprises = lesson.all_surprises(readout)
        spread = ((ops.constant(surprises) ** 2).mean(0) + 0.01) ** 0.5
        message = (surprises.sum(0) / (count + 50 * xp.exp(w["doubt"][basis])) / spread) @ mixing @ mixing.T
        move = ops.sigmoid(momentum) * move + 0.05 * xp.exp(size[basis]) * xp.tanh(2 * message) / spread / 2
        readout = readout + move
    return readout


def _by_regression(lesson: Lesson) -> Array:
    """Each step is a ridge regression on the surprises. The sizes, and each weight's ridge, were pretrained."""
    network = lesson.network
    ops, xp, w = network.library, network.library.xp, network.weights
    readout = prior = network.blank().readout
    firmness = FIRMEST * ops.sigmoid(w["doubt"][network.basis])
    for size in w["step_sizes"]:
        surprises = lesson.all_surprises(readout)
        fixed = ops.constant(surprises)
        ridge = firmness * ((fixed**2).mean(0) + LEAST_SPREAD)
        slope = surprises.sum(0) - ridge * (readout - prior)
        readout = readout + xp.exp(size) * xp.linalg.solve(fixed.T @ fixed + xp.diag(ridge), slope)
    return readout
