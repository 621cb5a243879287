"""Placements: a TOML file that gives each slot of a site its question and its rules, and groups slots into pages."""

import hashlib
import tomllib
from bisect import bisect
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from recpfn.data.conditions import nearest_name
from recpfn.data.inputs import Context, Horizon, Id, Ids, Moment, PathLike
from recpfn.data.options import Duration
from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.ranking.options import ListOptions
from recpfn.ranking.rules import Rules
from recpfn.settings import Settings


class Boost(Settings):
    where: dict[str, Any]
    factor: float


Show = Literal["recpfn", "nothing", "bestsellers", "viewed", "repeat", "together", "popular", "markov", "itemknn"]


class Arm(Settings):
    """Of an experiment. Its other keys replace the slot's."""

    model_config = ConfigDict(extra="allow")
    share: PositiveFloat = 1


class Slot(Settings):
    question: Literal["for_you", "again", "cart", "search", "trending", "next", "similar", "together"]
    k: Annotated[int, Field(ge=1, le=limits.K)] = 10
    exclude_seen: bool | str | list[str] | None = None  # by default true, but for a search
    target: str | list[str] | None = None
    horizon: Horizon = "auto"
    among: dict[str, Any] | None = None
    allow: list[str | int] | None = None
    deny: list[str | int] = []  # noqa: RUF012 (pydantic copies it)
    where: dict[str, Any] | None = None
    cap: dict[str, int] | None = None
    boost: list[Boost] = []  # noqa: RUF012
    pin: dict[str, PositiveInt] | None = None
    exclude_same: str | None = None
    diversity: Annotated[float, Field(ge=0, le=1)] = 0
    show: Show = "recpfn"  # or a baseline, under the same rules
    rest_after: PositiveInt | None = None  # times that a user has been shown an item and ignored it
    rest_for: Duration = 7 * 86_400.0  # for which such a time counts
    experiment: str | None = None  # its name, by default the slot's. A new name draws the arms anew
    arms: dict[str, Arm] = {}  # noqa: RUF012

    @cached_property
    def variants(self) -> dict[str, "Slot"]:
        own = self.model_dump(exclude={"arms"})
        return {name: Slot.parse(own | (arm.model_extra or {}), f"The arm {name}") for name, arm in self.arms.items()}

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        if len(self.variants) == 1:
            raise ValueError("an experiment needs two arms or more")
        return self

    @model_validator(mode="after")
    def _check_among(self) -> Self:
        if self.among is not None and self.question != "trending":
            raise ValueError("among is for the question trending")
        return self

    @property
    def is_about_an_item(self) -> bool:
        return self.question in ("next", "similar", "together")

    def options(self, visit: "Visit", shown: list[str]) -> ListOptions:
        """`shown` are the items of the page's earlier slots."""
        allow: Any = self.allow
        is_ours = self.show == "recpfn"  # a baseline knows of no targets, relations or context
        if self.question == "search":
            allow = [item for item in visit.found or () if allow is None or str(item) in map(str, allow)]
        boost, deny = [(own.where, own.factor) for own in self.boost], [*self.deny, *shown]
        rules = Rules(allow, deny or None, self.where, self.cap, boost, self.pin, self.exclude_same, self.diversity)
        options = ListOptions(self.k, rules, "ignore", target=self.target if is_ours else None)
        if self.is_about_an_item:
            return replace(options, relation=self.question if is_ours else "next")  # type: ignore[arg-type]
        if self.question == "trending":
            return options
        is_of_seen = self.question == "search" or self.show in ("viewed", "repeat")
        options = replace(
            options, at=visit.at, exclude_seen=not is_of_seen if self.exclude_seen is None else self.exclude_seen
        )
        options = replace(options, context=visit.context, horizon=self.horizon) if is_ours else options
        return replace(options, only_seen=self.question == "again")


class Visit(NamedTuple):
    """What a page knows beside its user."""

    item: Ids | None = None
    cart: Ids | None = None
    found: list[Id] | None = None  # a search's results
    context: Context | None = None
    at: Moment | None = None


class Placements(Settings):
    """Read one with `Placements.read(path)`, and ask it with `RecPFN.place`."""

    slots: Annotated[dict[str, Slot], Field(min_length=1)]
    pages: dict[str, Annotated[list[str], Field(min_length=1)]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _check_pages(self) -> Self:
        plans: dict[str, list] = {}
        for name, slot in self.slots.items():
            plan = [(arm, own.share) for arm, own in slot.arms.items()]
            if plan and plans.setdefault(slot.experiment or name, plan) != plan:
                raise ValueError(f"the slots of the experiment {slot.experiment or name} need the same arms and shares")
        for page, names in self.pages.items():
            if page in self.slots:
                raise ValueError(f"{page!r} names both a page and a slot")
            for name in set(names) - self.slots.keys():
                raise ValueError(
                    f"the page {page} has no slot {name!r}. Did you mean {nearest_name(name, list(self.slots))!r}?"
                )
        return self

    @classmethod
    def read(cls, path: PathLike) -> Self:
        try:
            return cls.parse(tomllib.loads(Path(path).read_text("utf-8-sig")), str(path))
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise DataError(f"{path} cannot be read as a TOML file of placements: {error}") from error

    def arm_of(self, slot: str, user: str | None) -> tuple[str | None, str | None, float | None]:
        """The experiment, the user's arm and its share. It depends on the two names and the shares alone."""
        arms, experiment = self.slots[slot].arms, self.slots[slot].experiment or slot
        if user is None or not arms:
            return None, None, None
        lot = int.from_bytes(hashlib.sha256(f"{experiment}\0{user}".encode(errors="replace")).digest()[:6]) / 2**48
        ends = list(accumulate(arm.share for arm in arms.values()))
        name = list(arms)[bisect(ends, lot * ends[-1])]
        return experiment, name, arms[name].share / ends[-1]

    def slots_of(self, name: str, user: str | None = None) -> dict[str, Slot]:
        """Those of a slot or a page, each as the user's arm has it."""
        if name not in self.slots and name not in self.pages:
            near = nearest_name(name, [*self.slots, *self.pages])
            raise DataError(f"There is no slot or page {name!r:.80}. Did you mean {near!r}?")
        arms = {own: self.arm_of(own, user)[1] for own in self.pages.get(name, [name])}
        return {own: self.slots[own] if arm is None else self.slots[own].variants[arm] for own, arm in arms.items()}
