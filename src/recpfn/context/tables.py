"""Everything that the evidence is read from, built once for a log. Its size is linear in events and items."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from recpfn.context.core import Core, link_core
from recpfn.context.facts import item_facts
from recpfn.context.pairs import Pairs, count_pairs
from recpfn.context.profiles import BEFORE, SINK, Text, factor_neighbours, write_flow, write_taste
from recpfn.context.timeline import Timeline, build_timeline
from recpfn.kernels import kernel, viewing
from recpfn.lanes import aligned_zeros
from recpfn.sequences import Sequences
from recpfn.threads import fixed_rounding, side_by_side


class Tables(NamedTuple):
    """The profiles and neighbours end in a blank row, which stands for every item that was patched in."""

    timeline: Timeline
    pairs: Pairs
    patch: Pairs  # rows that replace those of `pairs`; see patch.py
    core: Core
    facts: np.ndarray  # (items,) of FACTS
    profiles: np.ndarray
    text_neighbours: np.ndarray
    factor_neighbours: np.ndarray
    has_clock: bool


PARTS: dict[str, Any] = {"timeline": Timeline, "pairs": Pairs, "patch": Pairs, "core": Core}


def build_tables(log: Sequences, n_items: int, text: Text | None) -> Tables:
    popularity = log.popularity(n_items)
    profiles = aligned_zeros((n_items + 1, sum(SINK if text is None else BEFORE)), np.int16)

    def from_order() -> tuple[Timeline, Pairs]:
        timeline = build_timeline(log, n_items)
        pairs = count_pairs(log, timeline, popularity)
        write_flow(profiles, pairs, text)
        return timeline, pairs

    def from_company() -> tuple[np.ndarray, Core]:
        facts = item_facts(log, popularity, text)
        items, offsets = _distinct(log.offsets, log.items, n_items)
        chosen = sp.csr_array((np.ones(len(items), np.float32), items, offsets), (len(log), n_items))
        write_taste(profiles, chosen, popularity)
        return facts, link_core(chosen)

    with fixed_rounding():
        (timeline, pairs), (facts, core) = side_by_side(from_order, from_company)
        by_factors = factor_neighbours(profiles, popularity)
    by_text = np.empty((n_items + 1, 0), np.int32) if text is None else text.neighbours
    patch = Pairs.with_room(np.zeros(0, np.int64))
    return Tables(timeline, pairs, patch, core, facts, profiles, by_text, by_factors, log.times is not None)


def tables_as_arrays(tables: Tables) -> dict[str, np.ndarray]:
    """Saved folders hold these, so a change to any table needs a new format."""
    parts = {f"{name}.{field}": a for name in PARTS for field, a in getattr(tables, name)._asdict().items()}
    return parts | {name: np.atleast_1d(value) for name, value in tables._asdict().items() if name not in PARTS}


def tables_from_arrays(arrays: dict[str, np.ndarray]) -> Tables:
    parts = [kind(*(arrays[f"{name}.{field}"] for field in kind._fields)) for name, kind in PARTS.items()]
    return Tables._make(
        [*parts, *(arrays[name] for name in Tables._fields[len(PARTS) : -1]), arrays["has_clock"].item()]
    )


@viewing
def partners_of(tables: Tables, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The partners and their counts."""
    patch, pairs = tables.patch, tables.pairs
    if len(patch.others) and patch.offsets[item] < patch.offsets[item + 1]:
        pairs = patch
    start, end = pairs.offsets[item], pairs.offsets[item + 1]
    return pairs.others[start:end], pairs.counts[start:end]


@viewing
def row_or_blank(table: np.ndarray, item: int) -> np.ndarray:
    return table[min(item, len(table) - 1)]


@kernel
def _distinct(offsets: np.ndarray, items: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The same sequences, with each item once."""
    kept, ends, latest = np.empty_like(items), np.zeros(len(offsets), np.int32), np.full(n_items, -1, np.int32)
    size = 0
    for n in range(len(offsets) - 1):
        for event in range(offsets[n], offsets[n + 1]):
            kept[size] = items[event]
            size += latest[items[event]] != n
            latest[items[event]] = n
        ends[n + 1] = size
    return kept[:size], ends
