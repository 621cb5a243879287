"""Direct links between items: their co-occurrence, with what the other items explain taken out.

This is the closed form of Steck's EASE (2019). Its matrix is dense, so it covers only a core of the most chosen items.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from recpfn._native.kernels import f32, greater, inline, kernel, lesser, unsigned
from recpfn._native.simd import aligned_zeros, padded_width
from recpfn._native.structs import Struct
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.chosen import as_sparse

CORE = 2048  # items. The inverse takes a quarter of a second, and grows with the cube
FEWEST_USERS = 10
LEAST_RIDGE = 100
RIDGE = 0.6  # times the mean of the Gram matrix's diagonal is added to that
LARGEST = 32767  # of the 16-bit integers that hold the links. A link past ±1 is cut there
LINK_SCALE = np.float32(1 / LARGEST)
TILE = 32  # columns that are written together, so that their rows stay in cache


class Links(Struct):
    places: np.ndarray  # each item's row in `links`, or -1. The last is for items that came later
    links: np.ndarray  # how much the row's item speaks for the column's, in units of LINK_SCALE


def link_core(chosen: Sequences, n_items: int, partitioning: Partitioning = IN_MEMORY) -> Links:
    """Fit EASE to sequences of distinct items, with a ridge that grows with the core's mean popularity."""
    n_users = partitioning.total(chosen, Sequences.popularity, n_items)
    core = np.argsort(-n_users, kind="stable")[: min(CORE, int((n_users >= FEWEST_USERS).sum()))]
    ridge = LEAST_RIDGE + RIDGE * n_users[core].mean() if len(core) else 0
    return fit_links(chosen, core, n_items, ridge, partitioning)


def fit_links(rows: Sequences, core: np.ndarray, n_items: int, ridge: float, partitioning: Partitioning) -> Links:
    """Fit EASE to the matrix whose entries are the weights of these sequences' distinct items."""
    places = np.full(n_items + 1, -1, np.int32)
    places[core] = np.arange(len(core))
    links = aligned_zeros((len(core), padded_width(len(core))), np.int16)
    if len(core):
        gram = partitioning.total(rows, _gram_matrix, places, len(core))
        gram[np.diag_indices_from(gram)] += ridge
        # The lower triangle of this array is the upper one of its transpose, which LAPACK takes without a copy.
        factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
        inverse, _ = lapack.spotri(factor, overwrite_c=True)
        _write_links(inverse.T, -LARGEST / np.diag(inverse), links)
    return Links(places=places, links=links)


class _Matrix(Struct):
    """A sparse matrix by rows, or by columns."""

    offsets: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def _gram_matrix(rows: Sequences, places: np.ndarray, size: int) -> np.ndarray:
    """Return the lower triangle of XᵀX, for the core's columns of X."""
    in_core = replace(rows, items=places[rows.items]).keep(places[rows.items] >= 0)
    by_item = as_sparse(in_core, size).tocsc()
    by_user = by_item.tocsr()  # which sorts each row
    gram = np.zeros((size, size), np.float32)
    _add_products(_as_record(by_item), _as_record(by_user), by_user.indptr.astype(np.int32), gram)
    return gram


def _as_record(matrix: Any) -> _Matrix:
    return _Matrix(offsets=matrix.indptr.astype(np.int32), indices=matrix.indices.astype(np.int32), values=matrix.data)


@kernel
def _add_products(by_item: _Matrix, by_user: _Matrix, ends: np.ndarray, gram: np.ndarray) -> None:
    """Fill the lower triangle. `ends` follows, in each user's row, the entries up to the present item."""
    for item in range(len(gram)):
        row = gram[item]
        for at in range(by_item.offsets[item], by_item.offsets[item + 1]):
            user = by_item.indices[at]
            value = by_item.values[at]
            ends[user] += 1
            for entry in range(by_user.offsets[user], ends[user]):
                row[unsigned(by_user.indices[unsigned(entry)])] += value * by_user.values[unsigned(entry)]


@kernel
def _write_links(inverse: np.ndarray, scales: np.ndarray, links: np.ndarray) -> None:
    """Write both triangles of the links from the lower triangle of the inverse."""
    for start in range(0, len(links), TILE):
        for row in range(start, len(links)):
            for column in range(start, lesser(start + TILE, row)):
                links[row, column] = _as_link(inverse[row, column] * scales[column])
                links[column, row] = _as_link(inverse[row, column] * scales[row])


@inline
def _as_link(value: float) -> float:
    return np.rint(lesser(greater(value, f32(-LARGEST)), f32(LARGEST)))
