"""A dense profile of each item: low-rank sketches of who chooses it and what it leads to, and its text.

Each part has the length 1, and is held in 16-bit integers, which halves the memory that a query reads.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from recpfn.context.factors import RANK, right_factors
from recpfn.context.neighbours import nearest
from recpfn.context.pairs import EARLIER, LATER, NEXT, Pairs
from recpfn.threads import blocks_of, fixed_rounding, side_by_side
from recpfn.vectors import unit, whiten

TEXT_WIDTH, SHORT_TEXT, NEIGHBOURS = 192, 96, 48
SCALE = np.float32(1 / 32767)  # turns the integers back
RELATED = 1e-3  # in a tiny catalogue many products are zero, and only rounding would order those
DESTINATIONS = 50_000  # the most chosen items, which alone can be low-rank neighbours
# A profile's parts, as (start, width). Without text it ends after SINK.
TASTE = (0, RANK)  # which users choose the item
SOURCE = (RANK, RANK)  # where it leads
SINK = (2 * RANK, RANK)  # what leads to it
TEXT = (3 * RANK, TEXT_WIDTH)
AFTER = (sum(TEXT), SHORT_TEXT)  # the mean text of what follows it
BEFORE = (sum(AFTER), SHORT_TEXT)  # and of what precedes it
PARTS = (TASTE, SOURCE, SINK, TEXT, AFTER, BEFORE)


class Text(NamedTuple):
    vectors: np.ndarray  # (items, TEXT_WIDTH), as in a profile
    neighbours: np.ndarray  # (items + 1, NEIGHBOURS)


def prepare_text(vectors: np.ndarray | None) -> Text | None:
    if vectors is None or not vectors.any():
        return None
    with fixed_rounding():
        whitened = whiten(vectors, TEXT_WIDTH, power=0.5)
        neighbours = nearest(whitened, whitened, NEIGHBOURS, RELATED)
    integers = np.empty(whitened.shape, np.int16)
    _write(integers, (0, TEXT_WIDTH), whitened, 1e-2)
    return Text(integers, neighbours)


def write_taste(profiles: np.ndarray, chosen: sp.csr_array, popularity: np.ndarray) -> None:
    scaled = _scale(chosen, (np.diff(chosen.indptr) + 2.0) ** -0.5, (popularity + 2) ** -0.5)
    _write(profiles, TASTE, right_factors(scaled), 1e-4)


def write_flow(profiles: np.ndarray, pairs: Pairs, text: Text | None) -> None:
    counts, n_items = pairs.counts, len(pairs.dropped)
    values = np.sqrt(1.5 * counts[:, NEXT] + counts[:, LATER] + 0.5 * counts[:, EARLIER])
    flow = sp.csr_array((values, pairs.others, pairs.offsets.astype(np.int32)), shape=(n_items, n_items))

    def write_factors() -> None:
        scaled = _scale(flow, (flow.sum(1) + 10) ** -0.4, (flow.sum(0) + 10) ** -0.4)
        sinks = right_factors(scaled)
        _write(profiles, SINK, sinks, 1e-4)
        _write(profiles, SOURCE, scaled @ sinks, 1e-4)

    def write_text() -> None:
        if text is not None:
            profiles[:n_items, TEXT[0] : sum(TEXT)], short = text.vectors, text.vectors[:, :SHORT_TEXT] * SCALE
            _write(profiles, AFTER, flow @ short, 1e-2)
            _write(profiles, BEFORE, flow.T @ short, 1e-2)

    side_by_side(write_factors, write_text)


def factor_neighbours(profiles: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """The items that each item's low-rank sketch leads to, with a lean towards popular ones."""
    chosen = np.sort(np.argsort(-popularity, kind="stable")[:DESTINATIONS])
    lean = SCALE * SCALE * (popularity[chosen, None] + 1) ** np.float32(0.08)
    targets = np.hstack([profiles[chosen, start : start + width] for start, width in (TASTE, SINK)]) * lean
    return nearest(profiles[: len(popularity), : sum(SOURCE)], targets, NEIGHBOURS, RELATED, chosen)


def _write(profiles: np.ndarray, part: tuple[int, int], vectors: np.ndarray, floor: float) -> None:
    for rows in blocks_of(len(vectors), 4096):
        profiles[rows, part[0] : sum(part)] = np.rint(unit(vectors[rows], floor) / SCALE)


def _scale(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    values = columns.astype(np.float32)[matrix.indices]
    values *= matrix.data
    values *= np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
