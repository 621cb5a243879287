"""Normalising and whitening item vectors. A zero row stands for an item that has none."""

import numpy as np


def unit(vectors: np.ndarray, floor: float = 1e-12) -> np.ndarray:
    """Scale each row to length 1. Rows shorter than `floor` stay short, so that rounding noise gets no direction."""
    vectors = vectors.astype(np.float32) if vectors.dtype == np.float16 else vectors
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return (vectors / np.maximum(lengths, floor)).astype(np.float32)


def whiten(vectors: np.ndarray, width: int, power: float) -> np.ndarray:
    """Return unit rows on the `width` principal axes, strongest first, each divided by its spread ** power."""
    known = vectors.any(1)
    result = np.zeros((len(vectors), width), np.float32)
    if not known.any():
        return result
    blocks = np.array_split(np.flatnonzero(known), 1 + known.sum() // 32_768)  # a large catalogue is not copied whole
    mean = (sum(unit(vectors[rows]).sum(0, np.float64) for rows in blocks) / known.sum()).astype(np.float32)
    centred = (unit(vectors[rows]) - mean for rows in blocks)
    variances, axes = np.linalg.eigh(sum((block.T @ block).astype(np.float64) for block in centred) / known.sum())
    variances = variances[::-1][:width]
    axes = axes[:, ::-1][:, :width]
    damped = np.maximum(variances, 0) + 0.02 / vectors.shape[1]  # axes that hold only noise are not blown up
    projection = (axes / damped ** (power / 2)).astype(np.float32)
    for rows in blocks:
        result[rows, : len(variances)] = unit((unit(vectors[rows]) - mean) @ projection, 1e-2)
    return result
