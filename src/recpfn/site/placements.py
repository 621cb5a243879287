"""Placements: a TOML file that gives each slot of a site its question and its rules, and groups slots into pages."""

import hashlib
import json
import tomllib
from bisect import bisect
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from recpfn.arguments import PathLike
from recpfn.dataset.conditions import nearest_name
from recpfn.errors import DataError
from recpfn.settings import Settings
from recpfn.site.plans import INTERLEAVED, Plan
from recpfn.site.slots import Arm, Slot

PLAN_KEYS = ("control", "days", "revenue_cap")
DEFAULT_SLOTS = ("for_you", "again", "trending", "similar", "together", "cart")
DEFAULT_PAGES = """
[pages]
home = ["for_you", "again", "trending"]
product = ["similar", "together"]
"""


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
        splits: dict[str, list] = {}
        for name, slot in self.slots.items():
            split = [(arm, slot.arms.get(arm, Arm()).share) for arm in slot.variants]
            experiment = self.experiment_of(name)
            if split and splits.setdefault(experiment, split) != split:
                raise ValueError(f"the slots of the experiment {experiment} need the same arms and shares")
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

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """Each experiment's design. Of several slots in one experiment, any may set a key of it."""
        plans: dict[str, Plan] = {}
        for name, slot in self.slots.items():
            if slot.plan is not None:
                given = {key: getattr(slot, key) for key in PLAN_KEYS if key in slot.model_fields_set}
                experiment = self.experiment_of(name)
                plans[experiment] = plans.get(experiment, slot.plan)._replace(**given)
        return plans

    def experiment_of(self, slot: str) -> str:
        """Return the name of a slot's experiment. Interleaving has its own, so that it never mixes with a split."""
        name = self.slots[slot].experiment or slot
        return f"{name}, {INTERLEAVED}" if self.slots[slot].interleave else name

    def arm_of(self, slot: str, user: str | None, entered: Mapping[str, str] | None = None) -> Assignment:
        """Return a user's arm in a slot. It depends on the experiment's name, the user's id and the shares alone.

        `entered` overrules that. It gives the arm in which the user entered each experiment, perhaps as a guest.
        """
        arms = self.slots[slot].arms
        if user is None or not self.slots[slot].variants:
            return Assignment()
        experiment = self.experiment_of(slot)
        if self.slots[slot].interleave:
            return Assignment(experiment, INTERLEAVED, 1.0)
        digest = hashlib.sha256(f"{experiment}\0{user}".encode(errors="replace")).digest()
        lot = int.from_bytes(digest[:6]) / 2**48
        ends = list(accumulate(arm.share for arm in arms.values()))
        name = (entered or {}).get(experiment)
        if name is None or name not in arms:
            name = list(arms)[bisect(ends, lot * ends[-1])]
        return Assignment(experiment, name, arms[name].share / ends[-1])

    def slots_of(self, name: str, user: str | None = None, entered: Mapping[str, str] | None = None) -> dict[str, Slot]:
        """Return a slot, or a page's slots, each as the user's arm has it."""
        if name not in self.slots and name not in self.pages:
            nearest = nearest_name(name, [*self.slots, *self.pages])
            raise DataError(f"There is no slot or page {name!r:.80}. Did you mean {nearest!r}?")
        slots = {}
        for slot in self.pages.get(name, [name]):
            arm = self.arm_of(slot, user, entered).arm
            is_whole = arm is None or self.slots[slot].interleave
            slots[slot] = self.slots[slot] if is_whole else self.slots[slot].variants[str(arm)]
        return slots


def default_placements_text(**keys: int | list[str]) -> str:
    """Return the placements file of a site that was given none. Each slot also gets these keys."""
    more = "".join(f", {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    slots = "".join(f'{name} = {{ question = "{name}"{more} }}\n' for name in DEFAULT_SLOTS)
    return "[slots]\n" + slots + DEFAULT_PAGES


def placements_text(path: PathLike) -> str:
    """Return the text of a placements file."""
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"{path} cannot be read as a TOML file of placements: {error}") from error
