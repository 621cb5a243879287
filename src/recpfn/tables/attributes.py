"""The catalogue's columns that the log shows to matter. One that says nothing is left out whole, and costs nothing."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.structs import Struct
from recpfn.data.sequences import Sequences
from recpfn.data.vectors import unit
from recpfn.data.visits import opens_history
from recpfn.tables.table import Table, Tables

STEPS = 200_000  # of the log that judge a column
SHUFFLES = 8  # of its values among the items, which show what chance alone gives
SURE, NOTABLE = 6.0, 0.1  # it must differ from chance by so many deviations, and by this share
WORDS = 0.3  # the worth of the titles' words, which are always kept
WIDTH = 256  # of the vectors that stand for the values


def steps_of(log: Sequences, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of different items that followed each other, each pair once."""
    later = np.flatnonzero(~opens_history(log) & (log.items != np.roll(log.items, 1)) & ~log.column("disliked"))
    later = later[:: len(later) // STEPS + 1]
    return np.divmod(np.unique(log.items[later - 1].astype(np.int64) * n_items + log.items[later]), n_items)


def as_matrix(offsets: np.ndarray, values: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    """(items, values), with each value's weight."""
    return sp.csr_array((weights[values], values, offsets), (len(offsets) - 1, len(weights)))


def _build(tables: Tables) -> Struct:
    """Item i has values[offsets[i]:offsets[i + 1]]. A value weighs by its rarity, and by its column's worth.

    The first `in_columns` values come from columns, and the others are words of titles.
    """
    side, n_items, is_read = tables.source.side, tables.n_items, tables.source.reads_columns
    kept = [sp.csr_array((n_items, 0), dtype=np.float32)]
    if columns := side.item_columns if is_read else ():
        steps = steps_of(tables.log, n_items)
        kept += [matrix * np.float32(worth) for matrix in map(_by_rarity, columns) if (worth := _worth(matrix, *steps))]
    in_columns = sum(matrix.shape[1] for matrix in kept)
    if is_read and (words := side.words) is not None and len(words.items):
        kept.append(_by_rarity(words) * np.float32(WORDS))
    joined = sp.hstack(kept, format="csr")
    offsets = np.append(joined.indptr, joined.indptr[-1]).astype(np.int64)  # and a blank item
    return Struct(
        offsets=offsets,
        values=joined.indices.astype(np.int32),
        weights=joined.data.astype(np.float32),
        size=joined.shape[1],
        in_columns=in_columns,
    )


def _by_rarity(column: Sequences) -> sp.csr_array:
    """With rows of length 1."""
    rarity = np.log((len(column) + 1) / (np.bincount(column.items) + 0.5)).astype(np.float32)
    matrix = as_matrix(column.offsets, column.items, rarity)
    return sp.diags_array(1 / np.sqrt(matrix.power(2).sum(1) + 1e-3)).astype(np.float32) @ matrix


ATTRIBUTES = Table("attributes", _build, scope="catalogue")


def has_attributes(tables: Tables) -> bool:
    return tables[ATTRIBUTES].size > 0


def attribute_vectors(tables: Tables) -> np.ndarray:
    """A random projection of the columns' values, which lets them do all that titles do."""
    table, rng = tables[ATTRIBUTES], np.random.default_rng(0)
    matrix = sp.csr_array((table.weights, table.values, table.offsets[:-1]), (tables.n_items, table.size))
    return unit(matrix[:, : table.in_columns] @ rng.standard_normal((table.in_columns, WIDTH), np.float32))


def _worth(matrix: sp.csr_array, earlier: np.ndarray, later: np.ndarray) -> float:
    """How much more, or less, alike than chance the items of a step are. 0 if that may be chance too."""
    if len(earlier) < 2:
        return 0
    met, rng = np.union1d(earlier, later), np.random.default_rng(0)
    described = met[np.diff(matrix.indptr)[met] > 0]

    def likeness(rows: np.ndarray) -> float:
        return matrix[rows[earlier]].multiply(matrix[rows[later]]).sum() / len(earlier)

    rows = np.arange(matrix.shape[0])
    found, by_chance = likeness(rows), []
    for _ in range(SHUFFLES):
        rows[described] = rng.permutation(described)
        by_chance.append(likeness(rows))
    mean = float(np.mean(by_chance))
    deviation = max(np.std(by_chance), np.sqrt((mean * max(1 - mean, 0) + 1 / len(earlier)) / len(earlier)))
    gain = abs(found - mean)
    return np.sqrt(gain / (1.01 - min(mean, 1))) if gain > max(SURE * deviation, NOTABLE * min(mean, 1 - mean)) else 0
