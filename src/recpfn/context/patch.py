"""Counting a few new events into built tables, at a cost that does not grow with the log.

Pairs and popularity take them in. The timeline, the profiles and the core wait for the next build.
"""

import numpy as np

from recpfn.context.facts import HABITS, set_popularity
from recpfn.context.pairs import count_pairs
from recpfn.context.tables import Tables
from recpfn.context.timeline import build_timeline
from recpfn.sequences import Sequences, offsets_of


def patch_tables(tables: Tables, before: Sequences, after: Sequences, n_items: int) -> Tables:
    """The stretches `before`, of the log that the tables were built on, now read `after`. Replaces an earlier patch."""

    def grown(array: np.ndarray, filling: object = None) -> np.ndarray:
        return np.append(
            array, np.full(n_items - len(tables.facts), array[-1] if filling is None else filling, array.dtype)
        )

    change = _difference(before, after)
    facts = grown(tables.facts, 0)
    if len(facts) > len(tables.facts):
        for name in HABITS:
            facts[name][len(tables.facts) :] = tables.facts[name].mean()
    set_popularity(facts, np.maximum(facts["built_popularity"] + change.popularity(n_items), 0))
    pairs = tables.pairs._replace(offsets=grown(tables.pairs.offsets), dropped=grown(tables.pairs.dropped, 0))
    return tables._replace(
        timeline=tables.timeline._replace(item_offsets=grown(tables.timeline.item_offsets)),
        pairs=pairs,
        patch=count_pairs(change, build_timeline(change, n_items), facts["popularity"], pairs),
        core=tables.core._replace(places=grown(tables.core.places, -1)),
        facts=facts,
    )


def _difference(before: Sequences, after: Sequences) -> Sequences:
    """The sequences of both, with the weights of `before` negated."""
    return Sequences(
        offsets_of(np.concatenate([before.lengths, after.lengths])),
        np.concatenate([before.items, after.items]),
        None if before.times is None or after.times is None else np.concatenate([before.times, after.times]),
        np.concatenate([-before.event_weights, after.event_weights]),
    )
