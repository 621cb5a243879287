"""Filling in the evidence of layout.py that comes from profiles, for one query and its candidates."""

import numpy as np
from numba import njit

from recpfn.context.layout import LAST, RECENT, SECOND, VIEWS, WHOLE
from recpfn.context.profiles import AFTER, BEFORE, PARTS, RANK, SHORT_TEXT, SINK, SOURCE, TASTE, TEXT

BROAD = 16  # the strongest axes of a low-rank sketch
OLDER = (2, 3, 4)  # ages of the items that are compared one by one, beside the last two


@njit(cache=True, fastmath=True)
def view_profiles(profiles: np.ndarray, history: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(VIEWS, width): each view's weighted sum of profiles, part by part of length 1."""
    views = np.zeros((VIEWS, profiles.shape[1]), np.float32)
    for age in range(len(weights)):
        profile = profiles[history[-1 - age]]
        for view in range(VIEWS):
            weight, total = weights[age, view], views[view]
            if weight > 0.01:
                for d in range(len(profile)):
                    total[d] += weight * profile[d]
    for view in range(RECENT, VIEWS):
        for start, width in PARTS:
            part = views[view, start : start + width]
            part /= np.float32(np.sqrt((part * part).sum()) + 0.01)
    return views


@njit(cache=True, fastmath=True)
def describe_likeness(
    profiles: np.ndarray,
    history: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    query: np.ndarray,
    out: np.ndarray,
) -> None:
    views, has_text = view_profiles(profiles, history, weights), profiles.shape[1] > TEXT[0]
    probes = _probes(profiles, history, views)
    query[0].taste_coherence = _five_products(probes, 0, views, SECOND, TASTE)[LAST]
    query[0].taste_focus = _five_products(probes, 0, views, WHOLE, TASTE)[RECENT]
    if has_text:
        query[0].text_coherence = 2 * _five_products(probes, 0, views, SECOND, TEXT)[LAST]
    for n, item in enumerate(items):
        row = out[n]
        taste, more_taste = (
            _five_products(probes, 0, profiles, item, TASTE),
            _five_products(probes, 5, profiles, item, TASTE),
        )
        flow, more_flow = (
            _five_products(probes, 0, profiles, item, SINK),
            _five_products(probes, 5, profiles, item, SINK),
        )
        for view in range(VIEWS):
            row.by_taste[view], row.by_flow[view] = 2 * taste[view], 2 * flow[view]
        for k in range(2):
            row.by_broad_taste[k], row.by_broad_flow[k] = 3 * more_taste[k], 3 * more_flow[k]
            row.by_same_way_in[k] = 2 * more_flow[2 + k]
        row.closest_taste = 2 * max(taste[LAST], taste[SECOND], more_taste[2], more_taste[3], more_taste[4])
        if has_text:
            text, more_text = (
                _five_products(probes, 0, profiles, item, TEXT),
                _five_products(probes, 5, profiles, item, TEXT),
            )
            before = _five_products(probes, 0, profiles, item, BEFORE)
            for view in range(VIEWS):
                row.by_text[view] = 3 * text[view]
            for k in range(2):
                row.by_text_after[k] = 3 * more_text[k]
                row.by_text_before[k], row.by_text_before[2 + k] = 3 * before[k], 2 * before[2 + k]
            row.closest_text = 3 * max(text[LAST], text[SECOND], more_text[2], more_text[3], more_text[4])


@njit(cache=True)
def _probes(profiles: np.ndarray, history: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Ten rows laid out as a profile is: each part holds what that part of a candidate is multiplied by."""
    probes = np.zeros((10, profiles.shape[1]), np.float32)

    def place(row: int, part: tuple[int, int], profile: np.ndarray, taken: tuple[int, int], width: int) -> None:
        if part[0] < len(profile):
            for d in range(width):
                probes[row, part[0] + d] = profile[taken[0] + d]

    for view in range(VIEWS):
        place(view, TASTE, views[view], TASTE, RANK)
        place(view, SINK, views[view], SOURCE, RANK)
        place(view, TEXT, views[view], TEXT, TEXT[1])
    for k, view in enumerate((RECENT, WHOLE)):
        place(5 + k, TASTE, views[view], TASTE, BROAD)
        place(5 + k, SINK, views[view], SOURCE, BROAD)
    for k, view in enumerate((LAST, RECENT)):
        place(7 + k, SINK, views[view], SINK, RANK)
        place(5 + k, TEXT, views[view], AFTER, SHORT_TEXT)
        place(k, BEFORE, views[view], TEXT, SHORT_TEXT)
        place(2 + k, BEFORE, views[view], AFTER, SHORT_TEXT)
    for k, age in enumerate(OLDER):
        older = profiles[history[max(len(history) - 1 - age, 0)]]
        place(7 + k, TASTE, older, TASTE, RANK)
        place(7 + k, TEXT, older, TEXT, TEXT[1])
    return probes


@njit(inline="always", fastmath=True)
def _five_products(probes: np.ndarray, first: int, profiles: np.ndarray, item: int, part: tuple[int, int]) -> tuple:
    """Five at once, so that the profile is loaded once. Unsigned indices let the loop vectorise."""
    a = b = c = d = e = np.float32(0)
    for step in range(part[1]):
        at = np.uint64(part[0] + step)
        value = profiles[item, at]
        a += probes[first, at] * value
        b += probes[first + 1, at] * value
        c += probes[first + 2, at] * value
        d += probes[first + 3, at] * value
        e += probes[first + 4, at] * value
    return a, b, c, d, e
