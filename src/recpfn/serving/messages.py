"""What the service takes and gives, with its limits. Ids may come as text or whole numbers, and go out as text."""

import re
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from recpfn.data.catalogue import LISTED, TEXT
from recpfn.data.ids import id_text
from recpfn.data.inputs import Horizon, Relation
from recpfn.data.inputs import Question as Asks
from recpfn.data.times import parse_moment
from recpfn.errors import DataError
from recpfn.io.names import plain
from recpfn.ranking.rules import RuleKeywords

BODY_BYTES = 1 << 20
MOST_K, MOST_HISTORY, MOST_LISTED, MOST_EVENTS, MOST_CHARACTERS = 1000, 2000, 10_000, 1000, 256
MOST_QUESTIONS, MOST_COLUMNS = 100, 50
CLEAN = re.compile(r"[\w:-]+")  # needs no trimming, and is no number with a point


def _clean(value: str | int) -> str:
    """As a file's ids are cleaned, so that both mean the same item."""
    text = str(value)
    if not CLEAN.fullmatch(text) and not (text := id_text(pl.Series("id", [text]), "The request")[0]):
        raise ValueError("an id cannot be blank")
    if "\0" in text:  # PostgreSQL cannot store it
        raise ValueError("an id cannot hold a null character")
    return text


def seconds_of(moment: str | float, counters: bool = False) -> float:
    if not abs(seconds := parse_moment(moment, counters)) < 1e11:
        raise DataError("the time is out of range")
    return seconds


def _check_moment(moment: str | float) -> str | float:
    """A number stays as it is, since it may be a log's counter."""
    seconds = seconds_of(moment)
    return seconds if isinstance(moment, str) or abs(moment) > 1e8 else moment


def as_cell(value: object) -> Any:
    """As a file's cell would hold it. A list stays one."""
    if isinstance(value, list):
        return list(map(as_cell, value))
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value).strip().removesuffix(".0" * isinstance(value, float)) or None


def _check_column(name: str) -> str:
    if not plain(name) or name.startswith(LISTED) or plain(name) in ("itemid", "userid", plain(TEXT)):
        raise ValueError("a column cannot have this name")
    return name


Text = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
Id = Annotated[Text | Annotated[int, Field(strict=True, ge=-(2**63), le=2**64)], AfterValidator(_clean)]
Label = Annotated[Text, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Moment = Annotated[
    Text | Annotated[float, Field(strict=True, allow_inf_nan=False)],
    AfterValidator(_check_moment),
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
Column = Annotated[Text, AfterValidator(_check_column)]
Cell = Annotated[str, Field(max_length=5000)] | StrictBool | Annotated[int, Field(strict=True)] | Number | None
Amount = Annotated[float, Field(ge=-1e12, le=1e12)]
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


class Questions(Message):
    questions: Annotated[list[Question], Field(min_length=1, max_length=MOST_QUESTIONS)]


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


class Preview(Visitor):
    slot: Annotated[Text | None, Field(description="With none, what trends.")] = None
    where: Filter | None = None
    boost: Annotated[list[tuple[Filter, Number]], Field(max_length=20)] | None = None


class Customer(Message):
    user_id: Id


class Why(Subject):
    suggestion: Id
    question: Asks = "next"


class Event(Message):
    id: Annotated[Id, Field(description="Unique among the user's events. An event that is sent again counts once.")]
    user_id: Id
    item_id: Id
    timestamp: Moment | None = None
    event_type: Label | None = None
    order_id: Id | None = None
    quantity: Amount | None = None
    price: Amount | None = None
    rating: Amount | None = None
    columns: Annotated[dict[Column, Value] | None, Field(max_length=20, description="Others of the log's.")] = None
    answer_id: Annotated[Label | None, Field(description="Of the answer that it came from.")] = None


class Events(Message):
    events: Annotated[list[Event], Field(min_length=1, max_length=MOST_EVENTS)]


class Merge(Message):
    guest_id: Id
    user_id: Annotated[Id, Field(description="The account.")]

    @model_validator(mode="after")
    def _check_two(self) -> Self:
        if self.guest_id == self.user_id:
            raise ValueError("the guest and the account are the same")
        return self


class Described(Message):
    columns: dict[str, Any]

    @property
    def cells(self) -> dict[str, Any]:
        return {name: as_cell(value) for name, value in self.columns.items()}


class UserChange(Described):
    user_id: Id
    columns: Annotated[dict[Column, Cell], Field(min_length=1, max_length=MOST_COLUMNS)]


class ItemChange(Described):
    item_id: Id
    columns: Annotated[
        dict[Column, Cell | Annotated[list[Label], Field(max_length=100)]], Field(max_length=MOST_COLUMNS)
    ] = {}


class Users(Message):
    users: Annotated[list[UserChange], Field(min_length=1, max_length=MOST_EVENTS)]


class Items(Message):
    items: Annotated[list[ItemChange], Field(min_length=1, max_length=MOST_EVENTS)]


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
    answer_id: Annotated[str | None, Field(description="With --log-answers.")] = None


class Answers(BaseModel):
    answers: list[Answer]


class Page(BaseModel):
    slots: dict[str, list[Suggestion]]
    answer_ids: Annotated[dict[str, str] | None, Field(description="For each slot, with --log-answers.")] = None
    arms: Annotated[dict[str, str] | None, Field(description="The user's, for each slot that has arms.")] = None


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
    problems: Annotated[list[str], Field(description="Of refresh, folder, store, journal, disk and placements.")]


class Problem(BaseModel):
    detail: str
