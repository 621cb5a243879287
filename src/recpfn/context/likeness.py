"""Filling in the evidence of layout.py that comes from profiles, for one query and its candidates."""

import numpy as np

from recpfn.context.factors import RANK
from recpfn.context.layout import LAST, RECENT, SECOND, VIEWS, WHOLE
from recpfn.context.profiles import AFTER, BEFORE, PARTS, SCALE, SHORT_TEXT, SINK, SOURCE, TASTE, TEXT
from recpfn.context.scratch import PROFILED, Scratch
from recpfn.context.tables import row_or_blank
from recpfn.kernels import f4, inline, step
from recpfn.lanes import LANES, add_row, load, multiply_add, prefetch, spread, store, total

BROAD = 16  # the strongest axes of a low-rank sketch
OLDER = (2, 3, 4)  # ages of the items that are compared one by one, beside the last two
TWO, THREE = 2 * SCALE, 3 * SCALE


@step
def describe_likeness(
    profiles: np.ndarray, history: np.ndarray, scratch: Scratch, items: np.ndarray, query: np.ndarray, out: np.ndarray
) -> None:
    views, probes, has_text = scratch.views, scratch.probes, profiles.shape[1] > TEXT[0]
    _sum_views(profiles, history, scratch.weights, views)
    _place_probes(profiles, history, views, probes)
    query[0].taste_coherence = _five_products(probes[:5], views[SECOND], TASTE)[LAST]
    query[0].taste_focus = _five_products(probes[:5], views[WHOLE], TASTE)[RECENT]
    query[0].text_coherence = 2 * _five_products(probes[:5], views[SECOND], TEXT)[LAST]
    for n, item in enumerate(items):
        row, profile, soon = out[n], row_or_blank(profiles, item), row_or_blank(profiles, items[(n + 3) % len(items)])
        for at in range(0, len(soon), 2 * LANES):
            prefetch(soon, at)
        taste, more_taste = _five_products(probes[:5], profile, TASTE), _five_products(probes[5:], profile, TASTE)
        flow, more_flow = _five_products(probes[:5], profile, SINK), _five_products(probes[5:], profile, SINK)
        for view in range(VIEWS):
            row.by_taste[view], row.by_flow[view] = TWO * taste[view], TWO * flow[view]
        for k in range(2):
            row.by_broad_taste[k], row.by_broad_flow[k] = THREE * more_taste[k], THREE * more_flow[k]
            row.by_same_way_in[k] = TWO * more_flow[2 + k]
        row.closest_taste = TWO * max(taste[LAST], taste[SECOND], more_taste[2], more_taste[3], more_taste[4])
        if has_text:
            text, more_text = _five_products(probes[:5], profile, TEXT), _five_products(probes[5:], profile, TEXT)
            before = _five_products(probes[:5], profile, BEFORE)
            for view in range(VIEWS):
                row.by_text[view] = THREE * text[view]
            for k in range(2):
                row.by_text_after[k] = THREE * more_text[k]
                row.by_text_before[k], row.by_text_before[2 + k] = THREE * before[k], TWO * before[2 + k]
            row.closest_text = THREE * max(text[LAST], text[SECOND], more_text[2], more_text[3], more_text[4])


@step
def _sum_views(profiles: np.ndarray, history: np.ndarray, weights: np.ndarray, views: np.ndarray) -> None:
    """Each view's weighted sum of profiles, part by part of length 1."""
    for view in range(VIEWS):
        for at in range(0, views.shape[1], LANES):
            store(views[view], at, spread(0))
    for age in range(min(len(history), PROFILED)):
        for view in range(VIEWS):
            if weights[age, view] > 0.01:
                add_row(views[view], weights[age, view] * SCALE, row_or_blank(profiles, history[-1 - age]))
    for view in range(RECENT, VIEWS):
        for start, width in PARTS:
            part, squares = views[view, start : start + width], spread(0)
            for at in range(0, width, LANES):
                squares = multiply_add(load(part, at), load(part, at), squares)
            _place(part, (0, 0), part, (0, 0), width, f4(1) / (np.sqrt(total(squares)) + f4(0.01)))


@step
def _place_probes(profiles: np.ndarray, history: np.ndarray, views: np.ndarray, probes: np.ndarray) -> None:
    """Ten rows laid out as a profile is: each part holds what that part of a candidate is multiplied by."""
    one = f4(1)
    for view in range(VIEWS):
        _place(probes[view], TASTE, views[view], TASTE, RANK, one)
        _place(probes[view], SINK, views[view], SOURCE, RANK, one)
        _place(probes[view], TEXT, views[view], TEXT, TEXT[1], one)
    for k, view in enumerate((RECENT, WHOLE)):
        _place(probes[5 + k], TASTE, views[view], TASTE, BROAD, one)
        _place(probes[5 + k], SINK, views[view], SOURCE, BROAD, one)
    for k, view in enumerate((LAST, RECENT)):
        _place(probes[7 + k], SINK, views[view], SINK, RANK, one)
        _place(probes[5 + k], TEXT, views[view], AFTER, SHORT_TEXT, one)
        _place(probes[k], BEFORE, views[view], TEXT, SHORT_TEXT, one)
        _place(probes[2 + k], BEFORE, views[view], AFTER, SHORT_TEXT, one)
    for k, age in enumerate(OLDER):
        older = row_or_blank(profiles, history[max(len(history) - 1 - age, 0)])
        _place(probes[7 + k], TASTE, older, TASTE, RANK, SCALE)
        if len(older) > TEXT[0]:
            _place(probes[7 + k], TEXT, older, TEXT, TEXT[1], SCALE)


@step
def _place(probe: np.ndarray, part: tuple, profile: np.ndarray, taken: tuple, width: int, scale: float) -> None:
    for at in range(0, width, LANES):
        store(probe, part[0] + at, multiply_add(spread(scale), load(profile, taken[0] + at), spread(0)))


@inline
def _five_products(probes: np.ndarray, profile: np.ndarray, part: tuple[int, int]) -> tuple:
    """Five at once, so that the profile is loaded once."""
    a = b = c = d = e = spread(0)
    for at in range(part[0], part[0] + part[1], LANES):
        values = load(profile, at)
        a, b = multiply_add(load(probes[0], at), values, a), multiply_add(load(probes[1], at), values, b)
        c, d = multiply_add(load(probes[2], at), values, c), multiply_add(load(probes[3], at), values, d)
        e = multiply_add(load(probes[4], at), values, e)
    return total(a), total(b), total(c), total(d), total(e)
