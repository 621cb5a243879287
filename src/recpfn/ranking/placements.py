"""Placements: a TOML file that gives each slot of a site its question and its rules, and groups slots into pages."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from recpfn.data.conditions import nearest_name
from recpfn.data.inputs import Context, Horizon, Id, Ids, Moment, PathLike
from recpfn.errors import DataError
from recpfn.io import limits
from recpfn.ranking.options import ListOptions
from recpfn.ranking.rules import Rules
from recpfn.settings import Settings


class Boost(Settings):
    where: dict[str, Any]
    factor: float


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
        if self.question == "search":
            allow = [item for item in visit.found or () if allow is None or str(item) in map(str, allow)]
        boost, deny = [(own.where, own.factor) for own in self.boost], [*self.deny, *shown]
        rules = Rules(allow, deny or None, self.where, self.cap, boost, self.pin, self.exclude_same, self.diversity)
        options = ListOptions(self.k, rules, "ignore", target=self.target)
        if self.is_about_an_item:
            return replace(options, relation=self.question)  # type: ignore[arg-type]
        if self.question == "trending":
            return options
        exclude_seen = self.question != "search" if self.exclude_seen is None else self.exclude_seen
        options = replace(options, at=visit.at, context=visit.context, exclude_seen=exclude_seen, horizon=self.horizon)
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

    def slots_of(self, name: str) -> dict[str, Slot]:
        if name not in self.slots and name not in self.pages:
            near = nearest_name(name, [*self.slots, *self.pages])
            raise DataError(f"There is no slot or page {name!r:.80}. Did you mean {near!r}?")
        return {own: self.slots[own] for own in self.pages.get(name, [name])}
