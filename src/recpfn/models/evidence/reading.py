"""The evidence network's reading of labelled examples, as `EvidenceNetwork.read` defines it, without PyTorch."""

from typing import NamedTuple

import numpy as np

from recpfn.context.examples import ABSENT, Examples
from recpfn.context.layout import CANDIDATE_WIDTH
from recpfn.kernels import f4, kernel, step, u8
from recpfn.lanes import LANES, add_row, load, padded_width, store
from recpfn.networks.compiled import CompiledNetwork, Reading, dot, softmax
from recpfn.threads import each_in_parallel


class Sums(NamedTuple):
    """Over the examples, under one read-out. A surprise is how the answer's basis differs from the expected one."""

    loss: float
    surprise: np.ndarray
    squared_surprise: np.ndarray
    curvature: np.ndarray  # of the loss


class Lesson:
    """A log's examples, in blocks that threads share, with the mood and the learned features that follow from them."""

    def __init__(self, network: CompiledNetwork, blocks: list[Examples]) -> None:
        self.network, self.blocks = network, [block for block in blocks if len(block.right)]
        self.count, w = sum(len(block.right) for block in blocks), network.weights
        summary = sum(each_in_parallel(_summed, self.blocks), np.zeros(w["mood.0.weight"].shape[1]))
        mood = np.tanh(w["mood.0.weight"] @ summary / max(self.count, 1) + w["mood.0.bias"])
        self.mood = (mood * self.count / (self.count + 20)).astype(np.float32)
        weigher = network.weigher(Reading(self.mood, w["readout"]))
        self.features = each_in_parallel(
            lambda block: weigher.features(block.candidates, block.queries, block.offsets > ABSENT / 2),
            self.blocks,
        )

    def attend(self, readout: np.ndarray, curved: slice = slice(0)) -> Sums:
        """The curvature is estimated from the `curved` blocks."""
        size, chosen = len(readout), range(len(self.blocks))[curved]
        padded = np.pad(readout.astype(np.float32), (0, padded_width(size) - size))

        def of_block(n: int) -> tuple:
            candidates, _, offsets, right = self.blocks[n]
            surprise = np.zeros((len(right), len(padded)), np.float32)
            spreads = np.empty((offsets.size * (n in chosen), len(padded)), np.float32)
            learned = self.network.config.learned
            loss, used = _attend(self.features[n], learned, candidates, offsets, right, padded, surprise, spreads)
            return loss, surprise.sum(0, float), np.square(surprise).sum(0, float), spreads[:used].T @ spreads[:used]

        parts = each_in_parallel(of_block, range(len(self.blocks)))
        loss, surprise, squared, curvature = (np.sum(column, 0) for column in zip(*parts, strict=True))
        scale = self.count / max(sum(len(self.blocks[n].right) for n in chosen), 1)
        return Sums(loss, surprise[:size], squared[:size], scale * curvature[:size, :size].astype(float))


def read(lesson: Lesson) -> Reading:
    w, count = lesson.network.weights, lesson.count
    if not count:
        return lesson.network.blank()
    readout, move, mixing = w["readout"], 0, np.eye(len(w["readout"])) + w["mixing"]
    for size, momentum in zip(w["step_sizes"], w["momentum"], strict=True):
        sums = lesson.attend(readout)
        spread = np.sqrt(sums.squared_surprise / count + 0.01)
        message = (sums.surprise / (count + 50 * np.exp(w["doubt"])) / spread) @ mixing @ mixing.T
        move = move / (1 + np.exp(-momentum)) + 0.05 * np.exp(size) * np.tanh(2 * message) / spread / 2
        readout = readout + move
    return Reading(lesson.mood, readout.astype(np.float32))


def _summed(block: Examples) -> np.ndarray:
    stands_for = np.exp(block.offsets)
    usual = (stands_for[:, None] @ block.candidates)[:, 0] / stands_for.sum(1, keepdims=True)
    answers = block.candidates[np.arange(len(usual)), block.right]
    return np.hstack([answers - usual, usual, block.queries]).sum(0, float)


@kernel
def _attend(
    features: np.ndarray,
    learned: int,
    candidates: np.ndarray,
    offsets: np.ndarray,
    right: np.ndarray,
    readout: np.ndarray,
    surprise: np.ndarray,
    spreads: np.ndarray,
) -> tuple[float, int]:
    """The loss, and the rows of `spreads` that were filled: their products with themselves sum to the curvature."""
    basis, chances = np.zeros((offsets.shape[1], len(readout)), np.float32), np.empty(offsets.shape[1], np.float32)
    loss, used = 0.0, 0
    for n, answer in enumerate(right):
        for place in range(len(basis)):
            _join(features[n, place, :learned], candidates[n, place], basis[place])
            chances[place] = dot(readout, basis[place]) + offsets[n, place]
        loss -= chances[answer]
        loss += softmax(chances)
        for place in range(len(basis)):
            add_row(surprise[n], -chances[place], basis[place])
        for place in range(len(basis) if len(spreads) else 0):
            if chances[place] > 1e-4:
                spreads[used] = 0
                add_row(spreads[used], np.sqrt(chances[place]), basis[place])
                add_row(spreads[used], np.sqrt(chances[place]), surprise[n])
                used += 1
        add_row(surprise[n], f4(1), basis[answer])
    return loss, used


@step
def _join(features: np.ndarray, evidence: np.ndarray, out: np.ndarray) -> None:
    for at in range(u8(0), u8(len(features))):
        out[at] = features[at]
    rest = out[len(features) :]
    for at in range(0, CANDIDATE_WIDTH, LANES):
        start = min(at, CANDIDATE_WIDTH - LANES)
        store(rest, start, load(evidence, start))
