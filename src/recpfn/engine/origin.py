"""How a snapshot's data came in."""

import hashlib
from dataclasses import dataclass, field

from recpfn.ingest.options import EventOptions, ItemOptions, ReadingOptions


@dataclass(frozen=True)
class Origin:
    """Later files are read as the first were, and results go out as the same kind of frame as came in."""

    events: EventOptions = field(default_factory=EventOptions)
    items: ItemOptions = field(default_factory=ItemOptions)
    from_pandas: bool = False
    journal: dict[str, int] = field(default_factory=dict)  # a service's journal, and its last entry that is held
    read_until: float | None = None  # the latest time that a fit or an update has read
    unread: int = 0  # events that have come or gone since the networks adapted to the log
    forgotten: dict[str, float] = field(default_factory=dict)  # a digest of each removed user, and when; see served.py
    saved_at: float = 0
    memory_limit: int | None = None  # the bytes that the fit was held to, and that later work is

    @property
    def reading_options(self) -> ReadingOptions:
        return ReadingOptions(self.events, self.items)


def digest_of(user: str) -> str:
    return hashlib.sha256(user.encode(errors="replace")).hexdigest()[:32]
