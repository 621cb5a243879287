"""Low-rank sketches of each item: who chooses it, where it leads, and what leads to it."""

from dataclasses import replace
from functools import partial

import numpy as np

from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.signals.cooccurrence.table import PAIRS
from recpfn.signals.core.chosen import as_rows, as_sparse, chosen_items
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.demand.popularity import PSEUDO_EVENTS, popularity_of
from recpfn.signals.vectors.factorisation import right_factors
from recpfn.signals.vectors.profiles import as_profiles, flow_matrix

NOISE = 1e-4  # a shorter sketch has no direction
PSEUDO_FLOW = 10


class Taste(Struct):
    vectors: np.ndarray  # profiles that are alike where the same users choose the items


class Flow(Struct):
    """An item leads to those whose sink is like its source."""

    sources: np.ndarray
    sinks: np.ndarray


def _build_taste(tables: Tables) -> Taste:
    item_scales = (popularity_of(tables) + PSEUDO_EVENTS) ** -0.5
    rows = tables.partitioning.transform(tables.log, partial(_scaled_choices, item_scales))
    return Taste(vectors=as_profiles(right_factors(rows, tables.n_items, tables.partitioning), NOISE))


def _build_flow(tables: Tables) -> Flow:
    flow = flow_matrix(tables[PAIRS])
    rows = _scale(as_rows(flow), _flow_scales(flow.sum(1)), _flow_scales(flow.sum(0)))
    del flow
    sinks = right_factors(rows, tables.n_items, tables.partitioning)
    sources = as_sparse(rows, tables.n_items) @ sinks
    return Flow(sources=as_profiles(sources, NOISE), sinks=as_profiles(sinks, NOISE))


TASTE = Table("taste", _build_taste, forget=keep_until_refit)
FLOW = Table("flow", _build_flow, forget=keep_until_refit)


def _flow_scales(degrees: np.ndarray) -> np.ndarray:
    """Return a little less than the symmetric normalisation of a graph, smoothed for rare items."""
    return (degrees + PSEUDO_FLOW) ** -0.4


def _scaled_choices(item_scales: np.ndarray, log: Sequences) -> Sequences:
    chosen = chosen_items(log, len(item_scales))
    return _scale(chosen, (chosen.lengths + 2.0) ** -0.5, item_scales)


def _scale(rows: Sequences, row_scales: np.ndarray, column_scales: np.ndarray) -> Sequences:
    values = column_scales.astype(np.float32)[rows.items]
    if rows.weights is not None:
        values *= rows.weights
    values *= np.repeat(row_scales.astype(np.float32), rows.lengths)
    return replace(rows, weights=values)
