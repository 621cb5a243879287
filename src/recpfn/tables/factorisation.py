"""Low-rank factors of a sparse matrix, in time and memory that are linear in its entries."""

import numpy as np
import scipy.sparse as sp

from recpfn.kernels import kernel, step
from recpfn.lanes import LANES, add_row, aligned_zeros, load, multiply_add, prefetch, spread, store
from recpfn.threads import blocks_of

RANK = 64
SKETCH = RANK + LANES  # columns that are iterated


def right_factors(matrix: sp.csr_array) -> np.ndarray:
    """(columns, RANK), strongest axis first, by subspace iteration. Exact for up to RANK columns."""
    basis, product = aligned_zeros((matrix.shape[1], SKETCH)), aligned_zeros((matrix.shape[1], SKETCH))
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
    np.random.default_rng(0).standard_normal(dtype=np.float32, out=product)
    for _ in range(4):
        values, axes = np.linalg.eigh(_products(product, product))
        real = values > 1e-10 * values[-1]  # directions that are only rounding noise become zero
        np.matmul(product, (axes * real / np.sqrt(np.where(real, values, 1))).astype(np.float32), out=basis)
        product[:] = 0
        _there_and_back(*arrays, basis, product)
    strengths, axes = np.linalg.eigh(_products(basis, product))
    return basis @ (axes * (strengths > 1e-5 * strengths[-1]))[:, ::-1][:, :RANK].astype(np.float32)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left.T @ right, in double precision."""
    parts = (left[rows].T.astype(np.float64) @ right[rows].astype(np.float64) for rows in blocks_of(len(left), 4096))
    return sum(parts, np.zeros((SKETCH, SKETCH)))


@kernel
def _there_and_back(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, basis: np.ndarray, out: np.ndarray
) -> None:
    """out += matrix.T @ (matrix @ basis), a row at a time, so that nothing is held for each row."""
    row = np.empty(SKETCH, np.float32)
    for n in range(len(offsets) - 1):
        _through_row(columns, values, offsets[n], offsets[n + 1], basis, row, out)


@step
def _through_row(
    columns: np.ndarray, values: np.ndarray, start: int, end: int, basis: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    row[:] = 0
    for entry in range(start, end):
        soon = columns[min(entry + 4, len(columns) - 1)]
        for at in range(0, SKETCH, LANES):
            prefetch(basis[soon], at)
            prefetch(out[soon], at)
            store(row, at, multiply_add(spread(values[entry]), load(basis[columns[entry]], at), load(row, at)))
    for entry in range(start, end):
        add_row(out[columns[entry]], values[entry], row)
