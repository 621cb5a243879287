"""Warming a snapshot up with what a service's questions need, before it answers, so that no request waits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pydantic_core import to_jsonable_python

from recpfn.arguments import EventTypes
from recpfn.engine.answering import answer
from recpfn.engine.editing import edit_items
from recpfn.engine.request import Request
from recpfn.engine.resolving import type_numbers
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import of_histories, of_users
from recpfn.errors import DataError
from recpfn.ingest.options import seconds_in
from recpfn.site.pages import check_placements
from recpfn.site.placements import Placements

MOST_GOALS = 16


class Goal(NamedTuple):
    """What a question predicts. The networks adapt to the log once for each goal."""

    target: tuple[str, ...] = ()  # the names of event types
    window: float | None = None  # seconds

    @classmethod
    def of(cls, target: EventTypes | None, within: Any) -> Self:
        names = (target,) if isinstance(target, str) else tuple(target or ())
        return cls(names, None if within is None else seconds_in(within, "within"))


@dataclass
class Warmup:
    """The placements in force, and the goals that questions have named lately."""

    placements: Placements | None = None
    goals: list[Goal] = field(default_factory=list)

    def remember(self, goal: Goal) -> None:
        self.goals = [*(other for other in self.goals if other != goal), goal][-MOST_GOALS:]

    def prepare(self, snapshot: Snapshot) -> None:
        """Adapt, build tables and load kernels. What the snapshot's log no longer allows is left to its request."""
        data = snapshot.data
        if len(data.users):
            anyone = of_users(snapshot, [data.users.text[0]])
        else:
            anyone = of_histories(snapshot, [data.items.text[0]])
        answer(snapshot, Request(horizon="auto"), anyone)
        snapshot.catalogue.titles([0])  # which makes all of them
        edit_items(snapshot, {data.items.text[0]: {}})
        for goal in self.goals:
            with suppress(DataError):
                adapt_to(snapshot, goal)
        if self.placements is not None:
            with suppress(DataError):
                check_placements(snapshot, self.placements)

    def to_json(self) -> dict[str, Any]:
        placements = None if self.placements is None else self.placements.model_dump(exclude_unset=True)
        return to_jsonable_python({"placements": placements, "goals": self.goals})

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        placements = fields["placements"] and Placements.parse(fields["placements"], "The placements")
        return cls(placements, [Goal(tuple(target), window) for target, window in fields["goals"]])


def adapt_to(snapshot: Snapshot, goal: Goal) -> None:
    """Do the work that the first question with this goal would wait for."""
    snapshot.scorer.prepare(type_numbers(snapshot.data, list(goal.target) or None, "target"), goal.window)
