"""The next-event network as one kernel, for answering. It computes what `Network.logits` does, and a test checks that.

Half of a candidate's features are zero, and so are most units of its first layer. The kernel skips those.
"""

import numpy as np

from recpfn._native.kernels import allocating_kernel, f32, greater, helper, inline, lesser, span, unsigned
from recpfn._native.simd import SIMD, add_row, aligned_zeros, dot, sparse_product
from recpfn._native.structs import Struct
from recpfn.model.next_event.examples import ABSENT
from recpfn.model.next_event.network import Adaptation, NextEventNetwork
from recpfn.signals.core.query import HEAD, Query
from recpfn.signals.gathering.candidates import Selection
from recpfn.signals.gathering.gatherer import Batch, Evidence, Filter, gather_query
from recpfn.signals.gathering.workspace import Stages

# The units of each layer that are summed in registers at a time. A layer is padded with zeros to whole tiles.
FIRST_TILE = 6 * SIMD
SECOND_TILE = 4 * SIMD
multiply_first_tile = sparse_product(FIRST_TILE)
multiply_second_tile = sparse_product(SECOND_TILE)


class Layers(Struct):
    """An adapted network's weights. Each matrix has a row for each input."""

    situation: np.ndarray
    situation_bias: np.ndarray  # with the share of the adaptation's context vector
    first: np.ndarray
    first_shift: np.ndarray  # from the situation to the first layer's bias
    first_bias: np.ndarray
    attention: np.ndarray  # a row for each head
    steering: np.ndarray  # from the situation and each head's rivals to the second layer's bias, and then its gates
    steering_bias: np.ndarray
    second: np.ndarray
    first_readout: np.ndarray
    second_readout: np.ndarray
    feature_readout: np.ndarray


def layers_of(network: NextEventNetwork, adaptation: Adaptation) -> Layers:
    """Return a network's weights under an adaptation, in the layout of the kernel."""
    config = network.config
    layers = network.layers
    weights = network.weights
    n_first = _round_up(config.hidden, FIRST_TILE)
    n_second = _round_up(config.learned, SECOND_TILE)
    n_query_features = len(config.plan.query_features)
    from_context = adaptation.context @ layers["situation.0"][n_query_features:]
    steering = layers["steering"].reshape(1 + config.heads, config.hidden, 2, config.learned)
    first_readout, second_readout, feature_readout = np.split(adaptation.readout, [config.hidden, network.n_units])
    return Layers(
        situation=_pad(layers["situation.0"][:n_query_features], n_query_features, n_first),
        situation_bias=_pad(from_context + weights["situation.0.bias"], n_first),
        first=_pad(layers["first"], len(network.columns), n_first),
        first_shift=_pad(layers["first_bias"], n_first, n_first),
        first_bias=_pad(weights["first_bias.bias"], n_first),
        attention=_pad(layers["attention"].T, config.heads, n_first),
        steering=_pad(steering, 1 + config.heads, n_first, 2, n_second).reshape(-1, 2 * n_second),
        steering_bias=_pad(weights["steering.bias"].reshape(2, -1), 2, n_second).ravel(),
        second=_pad(layers["second"], n_first, n_second),
        first_readout=_pad(first_readout, n_first),
        second_readout=_pad(second_readout, n_second),
        feature_readout=_pad(feature_readout, len(network.columns)),
    )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _pad(values: np.ndarray, *shape: int) -> np.ndarray:
    padded = aligned_zeros(shape)
    padded[tuple(map(slice, values.shape))] = values
    return padded


@allocating_kernel
def gather_and_score(
    query: Query, selection: Selection, stages: Stages, batch: Batch, wanted: Filter, evidence: Evidence, layers: Layers
) -> np.ndarray:
    """Return a batch's logits. Each query is scored as soon as it is gathered, while its features are in cache."""
    logits = np.empty(evidence.items.shape, np.float32)
    for n in range(len(logits)):
        gather_query(query, selection, stages, batch, wanted, evidence, n, 0)
        write_logits(layers, evidence.items[n], evidence.candidates[0], evidence.queries[0], logits[n])
    return logits


@allocating_kernel
def write_logits(
    layers: Layers, items: np.ndarray, candidates: np.ndarray, query_features: np.ndarray, logits: np.ndarray
) -> None:
    """Write the logits of one query's candidates. Those of padding are ABSENT."""
    n_first = len(layers.first_bias)
    n_second = len(layers.second_readout)
    summary = np.empty((1 + len(layers.attention), n_first), np.float32)  # the situation, and each head's rivals
    situation = summary[0]
    first_bias = np.empty(n_first, np.float32)
    first = np.empty((len(items), n_first), np.float32)
    attention = np.empty(lesser(len(items), HEAD), np.float32)
    steering = np.empty(2 * n_second, np.float32)
    second_readout = np.empty(n_second, np.float32)
    second = np.empty(n_second, np.float32)

    _wide_layer(query_features, layers.situation, layers.situation_bias, situation)
    for unit in range(n_first):
        situation[unit] *= _sigmoid(situation[unit])

    _wide_layer(situation, layers.first_shift, layers.first_bias, first_bias)
    for place in range(len(items)):
        if items[place] < 0 and place >= HEAD:
            continue
        _wide_layer(candidates[place], layers.first, first_bias, first[place])
        _relu(first[place])
        logits[place] = _any_dot(layers.feature_readout, candidates[place])

    for head in range(len(layers.attention)):
        _attend(layers.attention[head], first, items, attention, summary[1 + head])
    _narrow_layer(summary.reshape(-1), layers.steering, layers.steering_bias, steering)
    for unit in range(n_second):
        gate = f32(2) * _sigmoid(steering[n_second + unit])
        second_readout[unit] = gate * layers.second_readout[unit]

    for place in range(len(items)):
        if items[place] < 0:
            logits[place] = ABSENT
            continue
        _narrow_layer(first[place], layers.second, steering, second)
        _relu(second)
        logits[place] += dot(layers.first_readout, first[place]) + dot(second_readout, second)


@inline
def _wide_layer(inputs: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(out), FIRST_TILE):
        multiply_first_tile(inputs, matrix, bias, out, start)


@inline
def _narrow_layer(inputs: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(out), SECOND_TILE):
        multiply_second_tile(inputs, matrix, bias, out, start)


@helper
def _attend(probe: np.ndarray, first: np.ndarray, items: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the mean first layer of the head's candidates, under one attention head's weights."""
    best = f32(-np.inf)
    for place in range(len(weights)):
        weights[place] = dot(probe, first[place]) + f32(ABSENT if items[place] < 0 else 0)
        best = greater(best, weights[place])
    total = f32(0)
    for place in range(len(weights)):
        weights[place] = np.exp(weights[place] - best)
        total += weights[place]
    for unit in range(len(out)):
        out[unit] = 0
    for place in range(len(weights)):
        add_row(out, weights[place] / total, first[place])


@inline
def _any_dot(weights: np.ndarray, values: np.ndarray) -> float:
    """Return the dot product of two rows of any length."""
    n_whole = len(values) // SIMD * SIMD
    total = dot(weights, span(values, 0, n_whole))
    for place in range(n_whole, len(values)):
        total += weights[place] * values[place]
    return total


@inline
def _relu(values: np.ndarray) -> None:
    for unit in range(len(values)):
        values[unsigned(unit)] = greater(values[unsigned(unit)], f32(0))


@inline
def _sigmoid(value: float) -> float:
    return f32(1) / (f32(1) + np.exp(-value))
