"""The few operations in which NumPy and PyTorch differ, so that each network is written once for both."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from recpfn._native.threads import each_in_parallel

Array: TypeAlias = Any  # NumPy's in answering, and PyTorch's in pretraining


class Backend(NamedTuple):
    xp: Any  # the module, for what both spell alike: exp, tanh, diag, ones_like, concatenate and linalg.solve
    relu: Callable[[Array], Array]  # in place
    sigmoid: Callable[[Array], Array]
    softmax: Callable[[Array], Array]  # along the last axis
    constant: Callable[[Array], Array]  # the same array, through which no gradient flows
    each: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # maps a function over jobs

    def __reduce__(self) -> str:
        return "NUMPY"  # a module cannot be copied, and only the networks that answer are ever pickled


def _relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, np.zeros(values.shape[-2:], values.dtype), out=values)  # an array is quicker than a 0


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - np.maximum.reduce(logits, -1, keepdims=True))
    return np.divide(powers, np.add.reduce(powers, -1, keepdims=True), powers)


def _same(values: np.ndarray) -> np.ndarray:
    return values


NUMPY = Backend(np, _relu, expit, _softmax, _same, each_in_parallel)
