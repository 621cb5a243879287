"""The placements that are in force. Their file is watched, and a bad one leaves the old rules."""

import asyncio
from pathlib import Path

from recpfn.errors import DataError
from recpfn.ranking.placements import Placements
from recpfn.serving.answers import warm_up
from recpfn.serving.live import LiveFolder
from recpfn.snapshot import Snapshot


class Site:
    def __init__(self, live: LiveFolder, path: Path | None) -> None:
        self.live, self.path, self._content = live, path, _content_of(path)
        self.placements = None if path is None else self._checked(path, live.snapshot)
        live.prepare = self._prepare

    async def watch(self) -> None:
        content = _content_of(self.path)
        if self.path is not None and content != self._content:
            self._content = content
            try:
                self.placements = await asyncio.to_thread(self._checked, self.path, self.live.snapshot)
                self.live.problems.pop("placements", None)
            except DataError as error:
                self.live.problems.pop("placements", None)
                self.live.report("placements", error)

    def _checked(self, path: Path, snapshot: Snapshot) -> Placements:
        snapshot.check(placements := Placements.read(path))
        needing = [name for name, slot in placements.slots.items() if slot.arms or slot.rest_after]
        if needing and self.live.options.keep_answers is None:
            raise DataError(f"The slot {needing[0]} has arms or rest_after, which need --log-answers.")
        return placements

    def _prepare(self, snapshot: Snapshot) -> None:
        warm_up(snapshot)
        for slot in self.placements.slots.values() if self.placements else ():
            for arm in slot.variants.values():
                snapshot.showing(arm.show)


def _content_of(path: Path | None) -> bytes | None:
    try:
        return None if path is None else path.read_bytes()
    except OSError:
        return None
