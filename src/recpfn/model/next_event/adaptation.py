"""How the next-event network adapts to a log's labelled examples. With few, it stays near its prior.

One forward pass gives a context vector and a read-out. Calibration then takes that read-out to its posterior mode.
"""

from collections.abc import Callable

import numpy as np

from recpfn.dataset.parts import IN_MEMORY
from recpfn.model.arrays import Array
from recpfn.model.last_layer import Softmax, posterior_mode
from recpfn.model.next_event.examples import Examples
from recpfn.model.next_event.network import CONTEXT_LAYER, MIN_VARIANCE, Adaptation, NextEventNetwork

HALF_TRUSTED = 20  # examples, at which the context vector has half its length
PRIOR_STRENGTH = 25.0  # of the network's own adaptation, in examples' worth of evidence
NEWTON_STEPS = 4


class ExampleSet:
    """A log's examples in blocks, with the context vector that they give and all that the read-out weighs."""

    def __init__(self, network: NextEventNetwork, blocks: list[Examples], spill: Callable = IN_MEMORY.spill) -> None:
        self.network = network
        self.blocks = [block for block in blocks if len(block.right)]
        self.count = sum(len(block.right) for block in blocks)
        self.context = self._context() if self.count else network.prior().context
        # No gradient flows through the examples' layers, which is three times cheaper. The queries still train those.
        ops = network.backend
        weights = {name: ops.constant(value) for name, value in network.weights.items()}
        fixed = NextEventNetwork(network.config, weights, network.columns, ops).in_context(ops.constant(self.context))
        # Each has the shape (examples, candidates, read-out).
        self.bases = ops.each(
            lambda block: spill(fixed.bases(block.candidates, block.queries, block.offsets)), self.blocks
        )

    def residuals(self, readout: Array) -> Array:
        """Return, for each example, the answer's basis less the one that this read-out expects."""
        ops = self.network.backend

        def of_block(n: int) -> Array:
            bases = self.bases[n]
            block = self.blocks[n]
            probabilities = ops.softmax(bases @ readout + block.offsets)
            return bases[np.arange(len(bases)), block.right] - (probabilities[:, None] @ bases)[:, 0]

        return ops.xp.concatenate(ops.each(of_block, range(len(self.blocks))))

    def _context(self) -> Array:
        network = self.network
        layer = network.layers[CONTEXT_LAYER]
        n_features = len(network.weights["readout"]) - network.n_units
        inputs = np.r_[network.columns, n_features + network.columns, 2 * n_features : len(layer)]
        summary = sum(network.backend.each(self._summary, self.blocks)) / self.count
        context = network.backend.xp.tanh(summary @ layer[inputs] + network.weights[f"{CONTEXT_LAYER}.bias"])
        return context * self.count / (self.count + HALF_TRUSTED)

    def _summary(self, block: Examples) -> Array:
        """Sum how the answers differ from the mean candidate, the mean candidate itself, and the queries' features."""
        ops = self.network.backend
        means = (ops.softmax(block.offsets)[:, None] @ block.candidates)[:, 0]
        answers = block.candidates[np.arange(len(means)), block.right]
        return ops.xp.concatenate([answers - means, means, block.queries], axis=1).sum(0)


def adapt(examples: ExampleSet) -> Adaptation:
    """Return the network's adaptation to these examples."""
    if not examples.count:
        return examples.network.prior()
    return Adaptation(examples.context, examples.network.fit_readout(examples.residuals))


def calibrate(examples: ExampleSet, adaptation: Adaptation) -> Adaptation:
    """Return the adaptation with its read-out at the posterior mode, under a prior around the network's own."""
    if not examples.count:
        return adaptation
    blocks = examples.blocks
    likelihood = Softmax(examples.bases, [block.offsets for block in blocks], [block.right for block in blocks])
    variances = likelihood.hessian_diagonal(likelihood.logits(adaptation.readout)) / examples.count
    prior_precision = PRIOR_STRENGTH * (variances + MIN_VARIANCE)
    return Adaptation(adaptation.context, posterior_mode(likelihood, adaptation.readout, prior_precision, NEWTON_STEPS))
