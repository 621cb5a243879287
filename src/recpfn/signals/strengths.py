"""How strongly the candidate is usually taken, and how like it is to what this user took more strongly than usual.

Users differ in their levels, so each event's strength is compared with its user's mean.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from recpfn._native.kernels import f32, lesser, row_or_blank, rows_in, span
from recpfn._native.simd import add_row, clear, dot
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.signals.core.chosen import as_rows
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, is_latest
from recpfn.signals.core.table import Table, Tables, keep_until_refit
from recpfn.signals.ease.links import LINKS, squash
from recpfn.signals.ease.solver import CORE, LINK_SCALE, Links
from recpfn.signals.factors.table import NOISE, TASTE, Taste
from recpfn.signals.text.table import TEXT, TEXT_WIDTH, Text
from recpfn.signals.vectors.factorisation import RANK, right_factors
from recpfn.signals.vectors.profiles import SCALE, as_profiles, normalise

PRIOR_EVENTS = 5  # that draw an item's or a user's mean strength towards the log's
LOOK_BACK = 300
FADING = 0.8  # of an event's weight in the RECENT view, for each later event
BROAD = 16  # axes of the sketch. The others are mostly noise
SAMPLE = 1_000_000  # events in which strengths are sought
RECENT, WHOLE = range(2)

# Where each part of the scratch space starts, after the two views of taste.
TEXT_AT = 2 * RANK
SKETCH_AT = TEXT_AT + TEXT_WIDTH
LINKS_AT = SKETCH_AT + BROAD
OWN_AT = LINKS_AT + 2 * CORE


class Strengths(Struct):
    biases: np.ndarray  # how much stronger each item's events are than their users' means
    sketch: np.ndarray  # of who takes each item more strongly, or less, than one would expect
    usual: float  # the log's mean strength


class Inputs(Struct):
    strengths: Strengths
    links: Links
    taste: Taste
    text: Text


def has_strengths(tables: Tables) -> bool:
    """Tell whether some events count in part."""
    weights = tables.log.weights
    return weights is not None and bool(((weights[:SAMPLE] > 0) & (weights[:SAMPLE] < 1)).any())


def _build(tables: Tables) -> Strengths:
    n_rows = tables.n_items + 1
    usual = tables.total(_total_strength) / len(tables.log.items)
    n_events = tables.total(Sequences.event_counts, n_rows)
    biases = tables.partitioning.total_by_users(tables.log, _sum_deviations, usual, n_rows) / (n_events + PRIOR_EVENTS)
    residuals = tables.partitioning.transform(tables.log, partial(_residuals, biases, usual))
    factors = right_factors(residuals, tables.n_items, tables.partitioning)
    return Strengths(biases=biases.astype(np.float32), sketch=as_profiles(factors[:, :BROAD], NOISE), usual=usual)


def _total_strength(log: Sequences) -> float:
    return float(log.strengths.sum(dtype=float))


def _deviations(log: Sequences, usual: float) -> np.ndarray:
    """Return each event's strength less its user's mean."""
    strengths = log.strengths
    means = (np.bincount(log.owners, strengths, len(log)) + PRIOR_EVENTS * usual) / (log.lengths + PRIOR_EVENTS)
    return strengths - means[log.owners]


def _sum_deviations(log: Sequences, usual: float, n_rows: int) -> np.ndarray:
    return np.bincount(log.items, _deviations(log, usual), n_rows)


def _residuals(biases: np.ndarray, usual: float, log: Sequences) -> Sequences:
    """Return what is left of each user's strengths after their own mean and the items' biases."""
    owners = log.owners
    residuals = (_deviations(log, usual) - biases[log.items]) / np.sqrt(log.lengths[owners] + PRIOR_EVENTS)
    return as_rows(sp.csr_array((residuals.astype(np.float32), (owners, log.items)), (len(log), len(biases))))


STRENGTHS = Table("strengths", _build, forget=keep_until_refit)


def describe(query: Query, tables: Inputs, out: Features) -> None:
    table = tables.strengths
    places = tables.links.places
    length = lesser(len(query.history), LOOK_BACK)
    total = PRIOR_EVENTS * table.usual
    for age in range(length):
        total += query.strengths[-1 - age]
    mean = f32(total / (length + PRIOR_EVENTS))

    # Each view sums the history's profiles, weighted by how far each event's strength lies from the mean.
    clear(span(out.scratch, 0, OWN_AT))
    tastes = rows_in(out.scratch, 0, 2, RANK)
    text = span(out.scratch, TEXT_AT, SKETCH_AT)
    sketch = span(out.scratch, SKETCH_AT, LINKS_AT)
    links = rows_in(out.scratch, LINKS_AT, 2, tables.links.links.shape[1])
    own = span(out.scratch, OWN_AT, len(out.scratch))  # for each item of the history, its latest deviation
    recency = f32(1)
    for age in range(length):
        item = query.history[-1 - age]
        deviation = query.strengths[-1 - age] - mean
        add_row(tastes[RECENT], SCALE * deviation * recency, row_or_blank(tables.taste.vectors, item))
        add_row(tastes[WHOLE], SCALE * deviation, row_or_blank(tables.taste.vectors, item))
        add_row(text, SCALE * deviation, row_or_blank(tables.text.vectors, item))
        add_row(sketch, SCALE * deviation, row_or_blank(table.sketch, item))
        if is_latest(query, age):
            own[item] = deviation
            place = row_or_blank(places, item)
            if place >= 0:
                add_row(links[RECENT], LINK_SCALE * deviation * recency, tables.links.links[place])
                add_row(links[WHOLE], LINK_SCALE * deviation, tables.links.links[place])
        recency *= f32(FADING)
    for vector in (tastes[RECENT], tastes[WHOLE], text, sketch):
        normalise(vector)

    summary = out.query[0]
    summary.has_strengths = 1
    summary.mean_strength = mean
    summary.last_strength = 2 * (query.strengths[-1] - mean)
    for n, item in enumerate(query.candidates):
        row = out.candidates[n]
        row.strength_bias = f32(6) * row_or_blank(table.biases, item)
        row.own_strength = f32(2) * own[item]
        row.by_strength_sketch = SCALE * dot(sketch, row_or_blank(table.sketch, item))
        row.by_strong_text = f32(3) * SCALE * dot(text, row_or_blank(tables.text.vectors, item))
        place = row_or_blank(places, item)
        for view in range(2):
            row.by_strong_taste[view] = f32(2) * SCALE * dot(tastes[view], row_or_blank(tables.taste.vectors, item))
            if place >= 0:
                row.by_strong_links[view] = squash(f32(200) * links[view, place])
    for age in range(length):
        own[query.history[-1 - age]] = 0


def _scratch_size(tables: Tables) -> int:
    return OWN_AT + tables.n_items


GROUP = FeatureGroup(
    "strengths",
    describe,
    levels={
        "strength_bias": 1,
        "own_strength": 1,
        "by_strength_sketch": 1,
        "by_strong_text": 1,
        "by_strong_taste": 2,  # the RECENT view, and the WHOLE one
        "by_strong_links": 2,
    },
    of_query=["has_strengths", "mean_strength", "last_strength"],
    tables=[STRENGTHS, LINKS, TASTE, TEXT],
    applies=has_strengths,
    scratch=_scratch_size,
)
