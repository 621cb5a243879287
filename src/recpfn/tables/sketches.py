"""Low-rank sketches of each item: who chooses it, where it leads, and what leads to it."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.structs import Struct
from recpfn.tables.chosen import chosen_matrix
from recpfn.tables.factorisation import right_factors
from recpfn.tables.pairs import PAIRS
from recpfn.tables.popularity import popularity_of
from recpfn.tables.profiles import as_profiles, flow_matrix
from recpfn.tables.table import Table, Tables

NOISE = 1e-4  # a shorter sketch has no direction


def _build_taste(tables: Tables) -> Struct:
    chosen = chosen_matrix(tables.log, tables.n_items)
    scaled = _scale(chosen, (np.diff(chosen.indptr) + 2.0) ** -0.5, (popularity_of(tables) + 2) ** -0.5)
    return Struct(vectors=as_profiles(right_factors(scaled), NOISE))


def _build_flow(tables: Tables) -> Struct:
    flow = flow_matrix(tables[PAIRS])
    scaled = _scale(flow, (flow.sum(1) + 10) ** -0.4, (flow.sum(0) + 10) ** -0.4)
    sinks = right_factors(scaled)
    return Struct(sources=as_profiles(scaled @ sinks, NOISE), sinks=as_profiles(sinks, NOISE))


TASTE, FLOW = Table("taste", _build_taste), Table("flow", _build_flow)


def _scale(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    values = columns.astype(np.float32)[matrix.indices]
    values *= matrix.data
    values *= np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
