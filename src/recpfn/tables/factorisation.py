"""Low-rank factors of a sparse matrix, in time and memory that are linear in its entries."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import kernel, lesser
from recpfn._native.simd import SIMD, add_row, aligned_zeros, clear, prefetch
from recpfn._native.threads import blocks_of

RANK = 64
SKETCH = RANK + SIMD  # columns that are iterated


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
        _there_and_back(*arrays, basis, np.empty(SKETCH, np.float32), product)
    strengths, axes = np.linalg.eigh(_products(basis, product))
    return basis @ (axes * (strengths > 1e-5 * strengths[-1]))[:, ::-1][:, :RANK].astype(np.float32)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left.T @ right, in double precision."""
    parts = (left[rows].T.astype(np.float64) @ right[rows].astype(np.float64) for rows in blocks_of(len(left), 4096))
    return sum(parts, np.zeros((SKETCH, SKETCH)))


@kernel
def _there_and_back(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, basis: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    """out += matrix.T @ (matrix @ basis), a row at a time, so that nothing is held for each row."""
    for n in range(len(offsets) - 1):
        clear(row)
        for entry in range(offsets[n], offsets[n + 1]):
            soon = columns[lesser(entry + 4, len(columns) - 1)]
            for at in range(0, SKETCH, SIMD):
                prefetch(basis[soon], at)
                prefetch(out[soon], at)
            add_row(row, values[entry], basis[columns[entry]])
        for entry in range(offsets[n], offsets[n + 1]):
            add_row(out[columns[entry]], values[entry], row)
