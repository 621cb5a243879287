"""The forward pass of evidence.py as a compiled kernel: one query at a time, in cache, and without PyTorch."""

from typing import NamedTuple

import numpy as np

from recpfn.context.evidence import HEAD
from recpfn.context.examples import ABSENT
from recpfn.context.layout import CANDIDATE_WIDTH, QUERY_WIDTH
from recpfn.errors import DataError
from recpfn.kernels import f4, inline, kernel, step, u8
from recpfn.lanes import LANES, add_row, aligned_zeros, load, maximum, multiply_add, padded_width, spread, store, total
from recpfn.networks.config import EvidenceConfig

TILE = 2 * LANES  # a layer's outputs are padded to a multiple of it
LOWEST = f4(-3e38)


class Reading(NamedTuple):
    """All that the network concludes about a log."""

    mood: np.ndarray  # steers the hidden layers
    readout: np.ndarray  # (learned + CANDIDATE_WIDTH,): the score is linear in it


class CompiledNetwork:
    def __init__(self, config: EvidenceConfig, weights: dict[str, np.ndarray]) -> None:
        self.config, self.weights = config, {name: value.astype(np.float32) for name, value in weights.items()}
        try:
            self.weigher(self.blank())
        except (KeyError, ValueError) as error:
            raise DataError(f"The checkpoint's model.safetensors does not fit its config.json: {error!r}") from error

    def blank(self) -> Reading:
        """What the prior alone believes."""
        return Reading(np.zeros(self.config.mood, np.float32), self.weights["readout"])

    def weigher(self, reading: Reading) -> "Weigher":
        """Each layer is a row for each input, and then a row of biases."""
        w, hidden, learned = self.weights, self.config.hidden, self.config.learned
        width = padded_width(hidden, TILE)

        def layer(weight: np.ndarray, bias: np.ndarray | float, inputs: int, outputs: int) -> np.ndarray:
            packed = aligned_zeros((inputs + 1, padded_width(outputs, TILE)))
            packed[: weight.shape[1], :outputs], packed[-1, :outputs] = weight.T, bias
            return packed

        situation, by_mood = np.split(w["situation.0.weight"], [QUERY_WIDTH], 1)
        steering = np.pad(w["steering.weight"].reshape(2, hidden, 2, hidden), [(0, 0), (0, width - hidden)] * 2)
        biases = np.pad(w["steering.bias"].reshape(2, hidden), [(0, 0), (0, width - hidden)])
        layers = (
            layer(situation, w["situation.0.bias"] + by_mood @ reading.mood, QUERY_WIDTH, hidden),
            layer(w["first_bias.weight"], w["first_bias.bias"], width, hidden),
            layer(w["first.weight"], 0, CANDIDATE_WIDTH, hidden),
            layer(steering.reshape(2 * width, -1), biases.ravel(), 2 * width, 2 * width),
            layer(w["second.weight"], 0, width, hidden),
            layer(w["third.weight"], w["third.bias"], width, learned),
        )
        readout = reading.readout.reshape(learned + CANDIDATE_WIDTH).astype(np.float32)
        return Weigher(layers, w["attention.weight"].reshape(hidden), (readout[:learned], readout[learned:]))


class Weigher(NamedTuple):
    """The network under one reading. `real` marks the candidates that count, which need not stand together."""

    layers: tuple[np.ndarray, ...]
    attention: np.ndarray
    readout: tuple[np.ndarray, np.ndarray]

    def features(self, candidates: np.ndarray, queries: np.ndarray, real: np.ndarray) -> np.ndarray:
        """(queries, candidates, learned and padding)"""
        out = np.zeros((*candidates.shape[:2], self.layers[-1].shape[1]), np.float32)
        _forward(*self, candidates, queries, real, out, np.empty((0, 0), np.float32))
        return out

    def chances(self, candidates: np.ndarray, queries: np.ndarray, real: np.ndarray) -> np.ndarray:
        """(queries, candidates): of each being next, if one of them is."""
        out = np.zeros(candidates.shape[:2], np.float32)
        room = np.empty((1, candidates.shape[1], self.layers[-1].shape[1]), np.float32)
        _forward(*self, candidates, queries, real, room, out)
        return out


@kernel
def _forward(
    layers: tuple,
    attention: np.ndarray,
    readout: tuple,
    candidates: np.ndarray,
    queries: np.ndarray,
    real: np.ndarray,
    features: np.ndarray,
    chances: np.ndarray,
) -> None:
    situation, first_bias, first, steering, second, third = layers
    width, rows = first.shape[1], candidates.shape[1]
    h, g = np.empty((rows, width), np.float32), np.empty((rows, width), np.float32)
    context, steer = np.empty((1, 2 * width), np.float32), np.empty((1, 2 * width), np.float32)
    ones, looks = np.ones(2 * width, np.float32), np.empty(HEAD, np.float32)
    for n, counts in enumerate(real):
        size = rows
        while size and not counts[size - 1]:
            size -= 1
        if not size:
            continue
        _dense(queries[n : n + 1], situation, situation[-1], LOWEST, ones, context)
        for at in range(width):
            context[0, at], context[0, width + at] = context[0, at] / (1 + np.exp(min(-context[0, at], f4(80)))), 0
        _dense(context, first_bias, first_bias[-1], LOWEST, ones, steer)
        _dense(candidates[n, :size], first, steer[0], f4(0), ones, h)
        head = looks[: min(size, HEAD)]
        for place in range(len(head)):
            head[place] = dot(attention, h[place]) + (0 if counts[place] else ABSENT)
        softmax(head)
        for place in range(len(head)):
            add_row(context[0, width:], head[place], h[place])
        _dense(context, steering, steering[-1], LOWEST, ones, steer)
        for at in range(width, 2 * width):
            steer[0, at] = 2 / (1 + np.exp(min(-steer[0, at], f4(80))))
        _dense(h[:size], second, steer[0], f4(0), steer[0, width:], g)
        learned = features[0 if len(chances) else n]
        _dense(g[:size], third, third[-1], f4(0), ones, learned)
        if len(chances):
            for place in range(size):
                chances[n, place] = dot(readout[0], learned[place]) + dot(readout[1], candidates[n, place])
                chances[n, place] += 0 if counts[place] else ABSENT
            softmax(chances[n, :size])


@step
def _dense(x: np.ndarray, layer: np.ndarray, bias: np.ndarray, floor: float, gain: np.ndarray, out: np.ndarray) -> None:
    """out = max(x @ weights + bias, floor) * gain, in tiles of four rows that stay in registers."""
    for start in range(0, len(x), 4):
        rows = start, min(start + 1, len(x) - 1), min(start + 2, len(x) - 1), min(start + 3, len(x) - 1)
        xa, xb, xc, xd = x[rows[0]], x[rows[1]], x[rows[2]], x[rows[3]]
        for at in range(0, layer.shape[1], TILE):
            a = b = c = d = load(bias, at), load(bias, at + LANES)
            for k in range(u8(0), u8(len(layer) - 1)):
                w = load(layer[k], at), load(layer[k], at + LANES)
                a, b, c, d = _add(a, xa[k], w), _add(b, xb[k], w), _add(c, xc[k], w), _add(d, xd[k], w)
            for n, sums in enumerate((a, b, c, d)):
                for half, lanes in enumerate(sums):
                    place = at + half * LANES
                    store(
                        out[rows[n]], place, multiply_add(maximum(lanes, spread(floor)), load(gain, place), spread(0))
                    )


@inline
def _add(sums: tuple, value: float, weights: tuple) -> tuple:
    return multiply_add(spread(value), weights[0], sums[0]), multiply_add(spread(value), weights[1], sums[1])


@step
def dot(weights: np.ndarray, values: np.ndarray) -> float:
    """Over the length of `weights`."""
    whole, sums = len(weights) // LANES * LANES, spread(0)
    for at in range(0, whole, LANES):
        sums = multiply_add(load(weights, at), load(values, at), sums)
    result = total(sums)
    for at in range(u8(whole), u8(len(weights))):
        result += weights[at] * values[at]
    return result


@step
def softmax(logits: np.ndarray) -> float:
    """In place. Returns the log of the sum."""
    top, mass = LOWEST, f4(0)
    for logit in logits:
        top = max(top, logit)
    for n in range(len(logits)):
        logits[n] = np.exp(logits[n] - top)
        mass += logits[n]
    for n in range(len(logits)):
        logits[n] /= mass
    return top + np.log(mass)
