"""Saving over a folder that a service has written to, so that nothing it acknowledged is lost and no one comes back."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recpfn.engine.origin import Origin
from recpfn.errors import DataError
from recpfn.io.names import option
from recpfn.persistence.storage import MANIFEST

SERVED = ".serving"  # a file that every service leaves, and that one with its own journal holds locked


def origin_over(folder: Path, origin: Origin, discard_live: bool) -> Origin:
    """Return the origin to record in a folder, or refuse if the folder holds journal entries that the save lacks.

    Entries that are still in the journal count on top of any save, so only those that the folder has taken in matter.
    """
    held = _saved_origin(folder)
    positions = held.get("journal", {})
    if discard_live:
        origin = replace(
            origin, journal=origin.journal | positions, forgotten=held.get("forgotten", {}) | origin.forgotten
        )
    elif any(position > origin.journal.get(name, 0) for name, position in positions.items()):
        raise DataError(
            f"{folder} holds events or removals from its service that this recommender lacks. Load it again and "
            f"update that, or choose another folder. To drop them for good, pass {option('discard_live')}."
        )
    # The removed users' digests only serve to drop their entries from a service's journal.
    return origin if (folder / SERVED).exists() else replace(origin, forgotten={})


def journals_in(folder: Path) -> list[str]:
    """Return the names of the journals whose entries a folder has taken in."""
    return list(_saved_origin(folder).get("journal", {}))


def _saved_origin(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError):  # with no save there, nothing can be lost
        return dict(json.loads((folder / MANIFEST).read_bytes())["origin"])
    return {}
