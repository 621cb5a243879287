"""The few operations in which NumPy and PyTorch differ, so that the network is written once for both."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from recpfn._native.threads import each_in_parallel

Array: TypeAlias = Any  # NumPy's in answering, and PyTorch's in pretraining


class Library(NamedTuple):
    xp: Any  # for what both spell alike: exp, tanh, diag, concatenate and linalg.solve
    relu: Callable[[Array], Array]  # in place
    sigmoid: Callable[[Array], Array]
    softmax: Callable[[Array], Array]  # along the last axis
    constant: Callable[[Array], Array]  # no gradient flows through it
    each: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - np.maximum.reduce(logits, -1, keepdims=True))
    return np.divide(powers, np.add.reduce(powers, -1, keepdims=True), powers)


NUMPY = Library(
    np, lambda x: np.maximum(x, np.zeros(x.shape[-2:], x.dtype), out=x), expit, _softmax, lambda x: x, each_in_parallel
)
