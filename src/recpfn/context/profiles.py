"""A dense profile of each item: low-rank sketches of who chooses it and what it leads to, and its text."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from recpfn.context.neighbours import nearest
from recpfn.context.pairs import EARLIER, LATER, NEXT, Pairs, as_matrix
from recpfn.threads import fixed_rounding
from recpfn.vectors import unit, whiten

RANK, TEXT_WIDTH, SHORT_TEXT, NEIGHBOURS = 64, 192, 96, 48
RELATED = 1e-4  # in a tiny catalogue many products are zero, and only rounding would order those
# A profile's parts, as (start, width). Without text it ends after SINK.
TASTE = (0, RANK)  # which users choose the item
SOURCE = (RANK, RANK)  # where it leads
SINK = (2 * RANK, RANK)  # what leads to it
TEXT = (3 * RANK, TEXT_WIDTH)
AFTER = (sum(TEXT), SHORT_TEXT)  # the mean text of what follows it
BEFORE = (sum(AFTER), SHORT_TEXT)  # and of what precedes it
PARTS = (TASTE, SOURCE, SINK, TEXT, AFTER, BEFORE)


class Text(NamedTuple):
    vectors: np.ndarray  # (items, TEXT_WIDTH)
    neighbours: np.ndarray  # (items, NEIGHBOURS)


def prepare_text(vectors: np.ndarray | None) -> Text | None:
    if vectors is None or not vectors.any():
        return None
    with fixed_rounding():
        whitened = whiten(vectors, TEXT_WIDTH, power=0.5)
    return Text(whitened, nearest(whitened, whitened, NEIGHBOURS, RELATED))


def build_profiles(chosen: sp.csr_array, pairs: Pairs, popularity: np.ndarray, text: Text | None) -> np.ndarray:
    taste = _factor(_scale(chosen, (np.diff(chosen.indptr) + 2.0) ** -0.5, (popularity + 2) ** -0.5))[1]
    counts = pairs.counts
    flow = as_matrix(pairs, np.sqrt(1.5 * counts[:, NEXT] + counts[:, LATER] + 0.5 * counts[:, EARLIER]))
    parts = [taste, *_factor(_scale(flow, (flow.sum(1) + 10) ** -0.4, (flow.sum(0) + 10) ** -0.4))]
    if text is not None:
        short = np.ascontiguousarray(text.vectors[:, :SHORT_TEXT])
        parts += [text.vectors, unit(flow @ short, 1e-2), unit(flow.T @ short, 1e-2)]
    return np.concatenate(parts, 1)


def factor_neighbours(profiles: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """The items that each item's low-rank sketch leads to, with a lean towards popular ones."""
    taste, source, sink = (profiles[:, start : start + width] for start, width in (TASTE, SOURCE, SINK))
    lean = (popularity[:, None] + 1) ** np.float32(0.08)
    return nearest(np.hstack([taste, source]), np.hstack([taste, sink]) * lean, NEIGHBOURS, RELATED)


def _scale(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    values = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * columns[matrix.indices]
    return sp.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def _factor(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Unit left and right factors, strongest axis first, by subspace iteration. Exact for up to RANK columns."""
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], RANK + 8), np.float32)
    basis = _orthonormal(basis)
    for _ in range(3):
        basis = _orthonormal(matrix.T @ (matrix @ basis))
    left = matrix @ basis
    strengths, axes = np.linalg.eigh((left.T @ left).astype(np.float64))
    axes = (axes * (strengths > 1e-5 * strengths[-1]))[:, ::-1][:, :RANK].astype(np.float32)
    return unit(left @ axes, 1e-4), unit(basis @ axes, 1e-4)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span; directions that are only rounding noise become zero."""
    precise = columns.astype(np.float64)
    values, axes = np.linalg.eigh(precise.T @ precise)
    real = values > 1e-10 * values[-1]
    return columns @ (axes * real / np.sqrt(np.where(real, values, 1))).astype(np.float32)
