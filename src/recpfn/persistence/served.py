"""Saving over a folder that a service has written to, so that nothing it acknowledged is lost and no one comes back."""

import contextlib
import hashlib
import json
from dataclasses import replace
from pathlib import Path

from recpfn.errors import DataError
from recpfn.io.names import option
from recpfn.models.fitted import Origin
from recpfn.persistence.storage import MANIFEST

SERVED = ".serving"  # a file that every service leaves, and that one with its own journal holds locked


def digest_of(user: str) -> str:
    return hashlib.sha256(user.encode(errors="replace")).hexdigest()[:32]


def origin_over(folder: Path, origin: Origin, discard_live: bool) -> Origin:
    """What to record. Entries that are still in the journal count on top of any save, so only folded ones matter."""
    held: dict = {}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # with no save there, nothing can be lost
        held = dict(json.loads((folder / MANIFEST).read_bytes())["origin"])
    positions, forgotten = held.get("journal", {}), held.get("forgotten", {})
    if not discard_live and any(position > origin.journal.get(name, 0) for name, position in positions.items()):
        raise DataError(
            f"{folder} holds events or removals from its service that this recommender lacks. Load it again and "
            f"update that, or choose another folder. To drop them for good, pass {option('discard_live')}."
        )
    is_served = (folder / SERVED).exists()
    return replace(
        origin,
        journal=origin.journal | positions if discard_live else origin.journal,
        forgotten=(forgotten if discard_live else {}) | origin.forgotten if is_served else {},
    )
