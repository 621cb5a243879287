"""The one request that the library, the command, the service, placements and the Ray job all build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, cast, get_args

import numpy as np

from recpfn.arguments import Context, EventTypes, Horizon, Moments, OnUnknown, Relation, Where
from recpfn.engine.rules import parse_rules
from recpfn.engine.rules.rule import is_share, is_whole
from recpfn.errors import DataError
from recpfn.ingest.options import seconds_in
from recpfn.io import limits
from recpfn.io.names import listing, option

QuestionName = Literal["next", "similar", "together", "trending", "audience", "groups", "rerank", "pairs"]
CHOICES = {"horizon": (None, *get_args(Horizon)), "on_unknown": get_args(OnUnknown)}
USER_OPTIONS = ("on_unknown", "at", "exclude_seen", "only_seen", "horizon", "target", "context", "within")


class Exposure(NamedTuple):
    """What the service has learned of the items that `explore` has shown."""

    shown: Mapping[str, float]  # for each item id, the times that it was shown
    taken: Mapping[str, float]  # and how many of those led to an event
    on_earlier_pages: Sequence[str] = ()  # of the list that is asked for. They were drawn under earlier counts


NO_EXPOSURE = Exposure({}, {})


@dataclass(frozen=True)
class Request:
    """What is asked. Whom it is asked about is a separate `Subjects`. `RecPFN`'s methods describe the options."""

    question: QuestionName = "next"
    k: int = 10
    rules: Mapping[str, Any] = field(default_factory=dict)  # by name; see the package `rules`
    on_unknown: OnUnknown = "warn"
    at: Moments | None = None
    exclude_seen: bool | EventTypes | None = None  # None is what the log decided
    only_seen: bool = False
    horizon: Horizon | None = None  # None is the next event, whenever it comes
    target: EventTypes | None = None
    context: Context | None = None
    within: Any = None  # a length of time, which is then held in seconds
    among: Where | None = None  # for trending and audience: a filter on users
    by: str | None = None  # for groups: the column, or "history"
    per_group: int = 5
    found: Any = None  # for rerank: a search's items, or {item: score}
    personal: float = 0.5
    exposure: Exposure | None = None
    is_public: bool = False  # whether anyone could have made up the histories
    shown: np.ndarray | None = None  # the numbers of items that the page shows elsewhere, or that are resting

    def __post_init__(self) -> None:
        for name, value in (("k", self.k), ("per_group", self.per_group)):
            if not is_whole(value, 1, limits.K):
                raise DataError(f"{name} must be a whole number from 1 to the limit of {limits.K:,}, not {value!r}.")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise DataError(
                    f"{name} must be {listing(filter(None, choices), ' or ')}, not {getattr(self, name)!r}."
                )
        if not is_share(self.personal):
            raise DataError(f"personal must lie between 0 and 1, not {self.personal!r:.60}.")
        vars(self)["rules"] = parse_rules(self.rules)
        if self.within is not None:
            vars(self)["within"] = seconds_in(self.within, option("within"))
            self.refuse_options("A probability within a window", "horizon")

    def refuse_options(self, question: str, *names: str) -> None:
        """Refuse the request if it sets any of these options, which its question cannot honour."""
        is_set = {"only_seen": self.only_seen, "horizon": self.horizon not in (None, "auto")}
        if given := [option(name) for name in names if is_set.get(name, getattr(self, name) is not None)]:
            raise DataError(f"{question} takes no {' or '.join(given)}.")

    def replace(self, **options: Any) -> Self:
        """Return a copy with other values, which are not checked again."""
        request = object.__new__(type(self))
        vars(request).update(vars(self), **options)
        return request


def request_of(question: QuestionName, keywords: Mapping[str, Any], **options: Any) -> Request:
    """Return a request from keywords in which rules and the options of `RecPFN.recommend` are mixed."""
    rules = {name: value for name, value in keywords.items() if name not in USER_OPTIONS}
    user_options = {name: value for name, value in keywords.items() if name in USER_OPTIONS}
    return Request(question, rules=rules, **user_options, **options)


def question_of(relation: str) -> QuestionName:
    """Return the question that a product page's relation asks."""
    if relation not in get_args(Relation):
        raise DataError(f"relation must be {listing(get_args(Relation), ' or ')}, not {relation!r}.")
    return cast(QuestionName, relation)
