"""One slot of a site: its question, its rules, and the arms of its experiment."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, create_model, model_validator

from recpfn.arguments import Horizon, Relation
from recpfn.engine.request import Request
from recpfn.engine.rules import RULES, parse_rules
from recpfn.ingest.options import Duration
from recpfn.io import limits
from recpfn.io.names import listing
from recpfn.io.time_units import WEEK
from recpfn.settings import Settings
from recpfn.site.plans import DEFAULT_DAYS, LONGEST_DAYS, Plan

SlotQuestion = Literal["for_you", "again", "cart", "search", "trending", "groups", "next", "similar", "together"]
Show = Literal["recpfn", "nothing", "bestsellers", "viewed", "repeat", "together", "popular", "markov", "itemknn"]
FOR_A_USER = ("for_you", "again", "cart", "search", "groups")
ONLY_FOR = {  # the keys that only some questions can honour
    "exclude_seen": FOR_A_USER,
    "horizon": FOR_A_USER,
    "within": FOR_A_USER,
    "among": ("trending",),
    "by": ("groups",),
    "per_group": ("groups",),
    "personal": ("search", *get_args(Relation)),
}

if TYPE_CHECKING:
    WithRules = Settings
else:
    WithRules = create_model("WithRules", __base__=Settings, **dict.fromkeys(RULES, (Any, None)))


class Arm(Settings):
    """One arm of an experiment. Its keys other than `share` replace the slot's."""

    model_config = ConfigDict(extra="allow")
    share: PositiveFloat = 1


class Slot(WithRules):
    """A slot's keys are those below, and the name of each rule."""

    question: SlotQuestion
    k: Annotated[int, Field(ge=1, le=limits.K)] = 10
    exclude_seen: bool | str | list[str] | None = None  # by default the log decides, except in a search
    target: str | list[str] | None = None
    horizon: Horizon = "auto"
    within: Duration | None = None
    among: dict[str, Any] | None = None
    by: str | None = None
    per_group: Annotated[int, Field(ge=1, le=limits.K)] = 5
    personal: Annotated[float, Field(ge=0, le=1)] = 0.5  # for a search. On a product page, 0 shows all the same list
    columns: list[str] = []  # noqa: RUF012 (of the catalogue, which come back with each item)
    show: Show = "recpfn"  # or a baseline, under the same rules
    rest_after: PositiveInt | None = None  # the times that a user may be shown an item and ignore it
    rest_for: Duration = float(WEEK)  # how long such a time counts
    experiment: str | None = None  # its name, by default the slot's. A new name draws the arms anew
    control: str | None = None  # the arm that the others are compared with
    days: Annotated[int, Field(ge=1, le=LONGEST_DAYS)] = DEFAULT_DAYS  # the experiment's planned length
    revenue_cap: PositiveFloat | None = None  # the most that one user's revenue counts in its verdict
    interleave: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None  # arms that share each list
    arms: dict[str, Arm] = {}  # noqa: RUF012 (pydantic copies it)

    @model_validator(mode="after")
    def _check(self) -> Self:
        parse_rules(self.rules)
        for key, questions in ONLY_FOR.items():
            if self.question not in questions and getattr(self, key) != Slot.model_fields[key].default:
                raise ValueError(f"{key} is for the question {' or '.join(questions)}")
        if self.within is not None and self.horizon != "auto":
            raise ValueError("give either within or horizon")
        if self.question == "groups" and self.by is None:
            raise ValueError("the question groups needs by, which is a column or 'history'")
        if self.interleave:
            self._check_interleaving(self.interleave)
        if len(self.variants) == 1:
            raise ValueError("an experiment needs two arms or more")
        if self.variants and self.control not in (None, *self.variants):
            raise ValueError(f"control must be one of the arms, {listing(self.variants)}")
        return self

    def _check_interleaving(self, names: list[str]) -> None:
        if unknown := [name for name in names if name not in (*self.arms, *get_args(Show))]:
            example = f'arms.{unknown[0]} = {{ show = "bestsellers" }}'
            raise ValueError(f"interleave names {unknown[0]!r}, which is no arm. Add it, as in {example}")
        if names[0] == names[1] or not self.arms.keys() <= set(names):
            raise ValueError("interleave takes two different arms, and the slot can have no others")
        for variant in self.variants.values():
            if variant.question in ("groups", "search") or variant.show == "nothing":
                raise ValueError("groups, a search and an arm that shows nothing cannot be interleaved")

    @cached_property
    def variants(self) -> dict[str, "Slot"]:
        """The slot as each arm has it. An interleaved arm with no table of its own shows what its name says."""
        changes = {name: {"show": name} for name in self.interleave or ()}
        changes |= {name: arm.model_extra or {} for name, arm in self.arms.items()}
        return {name: self._variant(name, changed) for name, changed in changes.items()}

    def _variant(self, arm: str, changed: dict[str, Any]) -> "Slot":
        """An arm that asks another question inherits only the keys which that one can honour."""
        question = changed.get("question", self.question)
        unusable = {key for key, questions in ONLY_FOR.items() if question not in questions}
        inherited = self.model_dump(exclude={"arms", "interleave", *unusable})
        return Slot.parse(inherited | changed, f"The arm {arm}")

    @cached_property
    def plan(self) -> Plan | None:
        """The design of the slot's experiment, if it has one."""
        if not self.variants:
            return None
        weights = dict.fromkeys(self.interleave or (), 1.0) or {name: arm.share for name, arm in self.arms.items()}
        shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
        return Plan(shares, self.control, self.days, self.revenue_cap, self.interleave is not None)

    @property
    def rules(self) -> dict[str, Any]:
        """The rules that the slot has, as they were written."""
        return {name: value for name in RULES if (value := getattr(self, name)) is not None}

    @property
    def is_about_an_item(self) -> bool:
        return self.question in get_args(Relation)

    @property
    def needs(self) -> Literal["item", "cart", "found"] | None:
        """What a visit must bring for the slot's question."""
        if self.is_about_an_item:
            return "item"
        if self.question == "search":
            return "found"
        return "cart" if self.question == "cart" else None

    @cached_property
    def request(self) -> Request:
        """What the slot asks of every visitor. A baseline is asked no more than it can know of."""
        is_ours = self.show == "recpfn"
        request = Request(k=self.k, rules=self.rules, on_unknown="ignore", target=self.target if is_ours else None)
        if self.is_about_an_item:
            return request.replace(question=self.question) if is_ours else request
        if self.question == "trending":
            return request.replace(question="trending", among=self.among) if is_ours else request

        keeps_seen = self.question == "search" or self.show in ("viewed", "repeat")
        request = request.replace(
            exclude_seen=False if keeps_seen and self.exclude_seen is None else self.exclude_seen,
            only_seen=self.question == "again",
        )
        if is_ours:
            request = request.replace(horizon=self.horizon, within=self.within)
        if self.question == "groups":
            return request.replace(question="groups", by=self.by, per_group=self.per_group)
        if self.question == "search" and is_ours:
            return request.replace(question="rerank", personal=self.personal)
        return request

    def replace(self, **keys: Any) -> "Slot":
        """Return the slot with other values for some keys, which are checked."""
        return Slot.parse(self.model_dump() | keys, "The slot")
