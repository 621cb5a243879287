"""Normalising and whitening item vectors. A zero row stands for an item that has none."""

from collections.abc import Iterable

import numpy as np

ROWS_AT_ONCE = 32_768  # so that a large catalogue is not copied whole
DAMPING = 0.02  # of an average axis's variance. It is added to each, so that axes of mere noise are not blown up
NOISE_LENGTH = 1e-2  # a whitened row that is shorter than this is rounding noise


def unit(vectors: np.ndarray, floor: float = 1e-12) -> np.ndarray:
    """Scale each row to length 1. Rows shorter than `floor` stay short, so that rounding noise gets no direction."""
    vectors = vectors.astype(np.float32) if vectors.dtype == np.float16 else vectors
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return (vectors / np.maximum(lengths, floor)).astype(np.float32)


def whiten(vectors: np.ndarray, width: int, power: float) -> np.ndarray:
    """Return unit rows on the `width` principal axes, strongest first, each divided by its spread ** power."""
    known = vectors.any(1)
    n_known = int(known.sum())
    result = np.zeros((len(vectors), width), np.float32)
    if not n_known:
        return result
    blocks = np.array_split(np.flatnonzero(known), 1 + n_known // ROWS_AT_ONCE)
    total = np.sum([unit(vectors[rows]).sum(0, np.float64) for rows in blocks], 0)
    mean = (total / n_known).astype(np.float32)
    variances, axes = _principal_axes((unit(vectors[rows]) - mean for rows in blocks), n_known, vectors.shape[1])
    variances, axes = variances[:width], axes[:, :width]
    damped = np.maximum(variances, 0) + DAMPING / vectors.shape[1]
    projection = (axes / damped ** (power / 2)).astype(np.float32)
    for rows in blocks:
        result[rows, : len(variances)] = unit((unit(vectors[rows]) - mean) @ projection, NOISE_LENGTH)
    return result


def _principal_axes(centred: Iterable[np.ndarray], n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances of blocks of centred rows along their principal axes, largest first, and those axes."""
    if n_rows < n_columns // 2:  # the few rows span every axis that counts, and their SVD is far quicker
        _, singular_values, axes = np.linalg.svd(np.vstack(list(centred)).astype(np.float64), full_matrices=False)
        return singular_values**2 / n_rows, axes.T
    variances, axes = np.linalg.eigh(sum((block.T @ block).astype(np.float64) for block in centred) / n_rows)
    return variances[::-1], axes[:, ::-1]
