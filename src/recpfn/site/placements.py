"""Placements: a TOML file that gives each slot of a site its question and its rules, and groups slots into pages."""

import hashlib
import tomllib
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from recpfn.arguments import PathLike
from recpfn.dataset.conditions import nearest_name
from recpfn.errors import DataError
from recpfn.settings import Settings
from recpfn.site.slots import Slot


class Assignment(NamedTuple):
    """A user's place in a slot's experiment. All are None if there is no experiment, or no user."""

    experiment: str | None = None
    arm: str | None = None
    share: float | None = None


class Placements(Settings):
    """A site's slots and pages. Read them with `Placements.read(path)`, and fill them with `RecPFN.place`."""

    slots: Annotated[dict[str, Slot], Field(min_length=1)]
    pages: dict[str, Annotated[list[str], Field(min_length=1)]] = {}  # noqa: RUF012 (pydantic copies it)

    @model_validator(mode="after")
    def _check_experiments(self) -> Self:
        plans: dict[str, list] = {}
        for name, slot in self.slots.items():
            plan = [(arm_name, arm.share) for arm_name, arm in slot.arms.items()]
            if plan and plans.setdefault(slot.experiment or name, plan) != plan:
                raise ValueError(f"the slots of the experiment {slot.experiment or name} need the same arms and shares")
        return self

    @model_validator(mode="after")
    def _check_pages(self) -> Self:
        for page, names in self.pages.items():
            if page in self.slots:
                raise ValueError(f"{page!r} names both a page and a slot")
            if unknown := [name for name in names if name not in self.slots]:
                nearest = nearest_name(unknown[0], list(self.slots))
                raise ValueError(f"the page {page} has no slot {unknown[0]!r}. Did you mean {nearest!r}?")
        return self

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read and check a placements file.

        Args:
            path: A TOML file with a table `[slots.NAME]` for each slot, and perhaps a table `[pages]`.

        Returns:
            The placements.

        Examples:
            >>> Placements.read("placements.toml").pages["product"]
            ['alternatives', 'add_ons']
        """
        return cls.of_text(placements_text(path), str(path))

    @classmethod
    def of_text(cls, text: str, source: str) -> Self:
        """Check the text of a placements file. Messages call it `source`."""
        try:
            return cls.parse(tomllib.loads(text), source)
        except tomllib.TOMLDecodeError as error:
            raise DataError(f"{source} cannot be read as a TOML file of placements: {error}") from error

    @property
    def experiments(self) -> list[str]:
        """The names of the slots' experiments."""
        return list(dict.fromkeys(slot.experiment or name for name, slot in self.slots.items() if slot.arms))

    @property
    def controls(self) -> dict[str, str]:
        """The control arm of each experiment for which a slot names one."""
        return {
            slot.experiment or name: slot.control for name, slot in self.slots.items() if slot.arms and slot.control
        }

    def arm_of(self, slot: str, user: str | None) -> Assignment:
        """Return a user's arm in a slot. It depends on the experiment's name, the user's id and the shares alone."""
        arms = self.slots[slot].arms
        if user is None or not arms:
            return Assignment()
        experiment = self.slots[slot].experiment or slot
        digest = hashlib.sha256(f"{experiment}\0{user}".encode(errors="replace")).digest()
        lot = int.from_bytes(digest[:6]) / 2**48
        ends = list(accumulate(arm.share for arm in arms.values()))
        name = list(arms)[bisect(ends, lot * ends[-1])]
        return Assignment(experiment, name, arms[name].share / ends[-1])

    def slots_of(self, name: str, user: str | None = None) -> dict[str, Slot]:
        """Return a slot, or a page's slots, each as the user's arm has it."""
        if name not in self.slots and name not in self.pages:
            nearest = nearest_name(name, [*self.slots, *self.pages])
            raise DataError(f"There is no slot or page {name!r:.80}. Did you mean {nearest!r}?")
        slots = {}
        for slot in self.pages.get(name, [name]):
            arm = self.arm_of(slot, user).arm
            slots[slot] = self.slots[slot] if arm is None else self.slots[slot].variants[arm]
        return slots


def placements_text(path: PathLike) -> str:
    """Return the text of a placements file."""
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"{path} cannot be read as a TOML file of placements: {error}") from error
