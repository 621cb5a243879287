"""What the service takes and gives, with its limits. Ids may come as text or whole numbers, and go out as text."""

import re
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from recpfn.data.ids import id_text
from recpfn.data.inputs import Horizon, Relation
from recpfn.data.inputs import Question as Asks
from recpfn.data.times import parse_moment
from recpfn.ranking.rules import RuleKeywords

BODY_BYTES = 1 << 20
MOST_K, MOST_HISTORY, MOST_LISTED, MOST_EVENTS, MOST_CHARACTERS = 1000, 2000, 10_000, 1000, 256
CLEAN = re.compile(r"[\w:-]+")  # needs no trimming, and is no number with a point


def _clean(value: str | int) -> str:
    """As a file's ids are cleaned, so that both mean the same item."""
    text = str(value)
    if not CLEAN.fullmatch(text) and not (text := id_text(pl.Series("id", [text]), "The request")[0]):
        raise ValueError("an id cannot be blank")
    return text


def _seconds(moment: str | float) -> float:
    if not abs(seconds := parse_moment(moment)) < 1e11:
        raise ValueError("the time is out of range")
    return seconds


Text = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
Id = Annotated[Text | Annotated[int, Field(strict=True, ge=-(2**63), le=2**64)], AfterValidator(_clean)]
Moment = Annotated[
    Text | Annotated[float, Field(strict=True, allow_inf_nan=False)],
    AfterValidator(_seconds),
    Field(description='Epoch seconds, a date and time, or "now".'),
]
K = Annotated[int, Field(ge=1, le=MOST_K)]
History = Annotated[list[Id], Field(max_length=MOST_HISTORY, description="Items, oldest first.")]
Listed = Annotated[list[Id], Field(max_length=MOST_LISTED)]
Value = Text | StrictBool | Annotated[float, Field(allow_inf_nan=False)]
Types = Text | Annotated[list[Text], Field(max_length=20)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Values = Value | Annotated[list[Value], Field(max_length=1000)]
Filter = Annotated[dict[Text, Values | Annotated[dict[Text, Values], Field(max_length=9)]], Field(max_length=20)]
Context = Annotated[dict[Text, Value], Field(max_length=20)]
RULES = tuple(RuleKeywords.__annotations__)


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Subject(Message):
    """Give one of the three."""

    user_id: Id | None = None
    history: History | None = None
    item_id: Id | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.user_id, self.history, self.item_id).count(None) != 2:
            raise ValueError("give one of user_id, history and item_id")
        return self


class Ruled(Message):
    """The rules of `RecPFN.recommend`."""

    k: K = 10
    target: Types | None = None
    allow: Listed | None = None
    deny: Listed | None = None
    where: Filter | None = None
    exclude_same: Text | None = None
    boost: Annotated[list[tuple[Filter, Number]], Field(max_length=20)] | None = None
    diversity: Annotated[float, Field(ge=0, le=1)] = 0
    cap: Annotated[dict[Text, K], Field(max_length=1)] | None = None
    pin: Annotated[dict[Text, K], Field(max_length=MOST_K)] | None = None

    @property
    def rules(self) -> dict[str, Any]:
        """Those that were given."""
        return {name: getattr(self, name) for name in self.model_fields_set.intersection(RULES)}


class Question(Subject, Ruled):
    """Give one of user_id, history and item_id. The options are those of `RecPFN.recommend`."""

    exclude_seen: StrictBool | Types = True
    only_seen: StrictBool = False
    after: Annotated[History | None, Field(description="With user_id: their open cart.")] = None
    relation: Annotated[Relation, Field(description="With item_id.")] = "next"
    at: Moment | None = None
    horizon: Horizon = "auto"
    context: Context | None = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.after is not None and self.user_id is None) or (self.relation != "next" and self.item_id is None):
            raise ValueError("after goes with user_id, and relation with item_id")
        return self


class Trend(Ruled):
    among: Filter | None = None


class Campaign(Message):
    item_id: Id
    k: K = MOST_K
    exclude_seen: StrictBool | Types = True
    target: Types | None = None
    among: Filter | None = None
    at: Moment | None = None


class Visitor(Message):
    """What the page knows. A slot needs `item_id`, `cart` or `found` if its question does."""

    user_id: Id | None = None
    item_id: Id | None = None
    cart: History | None = None
    found: Annotated[Listed | None, Field(description="A search's results.")] = None
    context: Context | None = None
    at: Moment | None = None


class Why(Subject):
    suggestion: Id
    question: Asks = "next"


class Event(Message):
    id: Annotated[Id, Field(description="Unique among the user's events. An event that is sent again counts once.")]
    user_id: Id
    item_id: Id
    timestamp: Moment | None = None


class Events(Message):
    events: Annotated[list[Event], Field(min_length=1, max_length=MOST_EVENTS)]


class Item(BaseModel):
    item_id: str
    title: str | None


class Suggestion(Item):
    score: float
    rank: int
    source: Literal["model", "fallback", "pinned"]


class Answer(BaseModel):
    items: list[Suggestion]
    unknown: Annotated[list[str], Field(description="The user, or items of the history, that the tables do not know.")]


class Page(BaseModel):
    slots: dict[str, list[Suggestion]]


class Member(BaseModel):
    user_id: str
    score: float
    rank: int


class Link(Item):
    """Numbers of users. One under five is null."""

    directly_after: int | None
    soon_after: int | None
    both: int | None
    likeness: float | None


class Pattern(BaseModel):
    items: list[Item]
    users: int


class Reasons(Item):
    users: int | None
    sentence: Annotated[str, Field(description="To show the customer.")]
    links: list[Link]
    patterns: list[Pattern]


class Receipt(BaseModel):
    accepted: int
    repeated: int


class Health(BaseModel):
    status: Literal["ok", "stale"]
    pending: int


class Problem(BaseModel):
    detail: str
