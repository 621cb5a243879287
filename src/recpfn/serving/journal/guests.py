"""Guests' events from browsers. They count in the guest's own lists, and never enter the folder's tables."""

import time

import sqlalchemy as sa

from recpfn.io.time_units import DAY
from recpfn.serving.journal.entries import Operation
from recpfn.serving.journal.schema import GUEST_EVENTS
from recpfn.serving.journal.stores import Store

KEPT_SECONDS = 30 * DAY
LATEST = 100  # events of a guest that count
MOST_KEPT = 1_000_000  # events of all guests
PRUNED_AT_ONCE = 10_000


def read_guest_events(store: Store, guest: str) -> list[dict]:
    """Return the values of a guest's latest events, oldest first."""
    is_kept = (GUEST_EVENTS.c.user_id == guest) & (GUEST_EVENTS.c.logged > time.time() - KEPT_SECONDS)
    latest_first = GUEST_EVENTS.c.logged.desc(), GUEST_EVENTS.c.place.desc()
    query = sa.select(GUEST_EVENTS.c.change).where(is_kept).order_by(*latest_first).limit(LATEST)
    with store.transaction(writes=False) as connection:
        events = [Operation.parse(text).values for text in connection.scalars(query)]
    return sorted(reversed(events), key=lambda values: values["timestamp"])


def prune_guest_events(store: Store) -> bool:
    """Delete some events that are too old, or past the most that are kept. Return whether no more need go."""
    logged = GUEST_EVENTS.c.logged
    with store.transaction(writes=False) as connection:
        last_surplus = connection.scalar(sa.select(logged).order_by(logged.desc()).offset(MOST_KEPT).limit(1))
        end = max(time.time() - KEPT_SECONDS, last_surplus or 0)
        oldest = connection.scalars(sa.select(logged).where(logged <= end).order_by(logged).limit(PRUNED_AT_ONCE)).all()
    if oldest:
        with store.transaction(writes=True) as connection:
            connection.execute(GUEST_EVENTS.delete().where(logged <= oldest[-1]))
    return len(oldest) < PRUNED_AT_ONCE
