"""What the service takes, with its limits. Ids may come as text or as whole numbers."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, create_model, model_validator

from recpfn.arguments import ExplainedQuestion, Horizon, Relation
from recpfn.engine import schemas
from recpfn.engine.rules import RULES
from recpfn.engine.schemas import MOST_K, MOST_LISTED, Filter, Id, K, Listed, Number, Offset, Share, Text, Value
from recpfn.errors import DataError
from recpfn.ingest.options import seconds_in
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT, TAGS_PREFIX, USER_ID
from recpfn.ingest.times import parse_moment
from recpfn.io.names import plain
from recpfn.io.time_units import SMALLEST_DATE

BODY_BYTES = 1 << 20
MOST_HISTORY = 2000
MOST_EVENTS = 1000
MOST_QUESTIONS = 100
MOST_COLUMNS = 50
MOST_GROUPS = 50
LATEST_SECONDS = 1e11
RESERVED_COLUMNS = {"", *map(plain, (ITEM_ID, USER_ID, ITEM_TEXT))}


def seconds_of(moment: str | float, counters: bool = False) -> float:
    """Return a moment in seconds since 1970."""
    if not abs(seconds := parse_moment(moment, counters)) < LATEST_SECONDS:
        raise DataError("the time is out of range")
    return seconds


def as_cell(value: object) -> Any:
    """Return a value as a file's cell would hold it. A list stays a list."""
    if isinstance(value, list):
        return list(map(as_cell, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else str(value).strip() or None


def _check_moment(moment: str | float) -> str | float:
    """Return a moment in seconds. A small number stays as it is, since it may be a log's counter."""
    seconds = seconds_of(moment)
    return seconds if isinstance(moment, str) or abs(moment) > SMALLEST_DATE else moment


def _check_period(period: str | float) -> float:
    if (seconds := seconds_in(period, "within")) < 1:
        raise DataError("it is under a second")
    return seconds


def _check_magnitudes(value: Any) -> Any:
    """Refuse a JSON value that holds a number which no float can stand for."""
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_magnitudes(part)
    if isinstance(value, int | float) and abs(value) > sys.float_info.max:
        raise ValueError("a number is too large")
    return value


def _check_column(name: str) -> str:
    if plain(name) in RESERVED_COLUMNS or name.startswith(TAGS_PREFIX):
        raise ValueError("a column cannot have this name")
    return name


Label = Annotated[Text, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
TextOrNumber = Text | Annotated[float, Field(strict=True, allow_inf_nan=False)]
Moment = Annotated[
    TextOrNumber, AfterValidator(_check_moment), Field(description='Epoch seconds, a date and time, or "now".')
]
Period = Annotated[TextOrNumber, AfterValidator(_check_period), Field(description='As "14d", or seconds.')]
History = Annotated[list[Id], Field(max_length=MOST_HISTORY, description="Items, oldest first.")]
Found = Annotated[
    Listed | Annotated[dict[Id, Number], Field(max_length=MOST_LISTED)],
    Field(description="A search's results: items, best first, or {item: score}."),
]
Types = Text | Annotated[list[Text], Field(max_length=20)]
Context = Annotated[dict[Text, Value], Field(max_length=20)]
Column = Annotated[Text, AfterValidator(_check_column)]
Cell = Annotated[str, Field(max_length=5000)] | StrictBool | Annotated[int, Field(strict=True)] | Number | None
Amount = Annotated[float, Field(ge=-1e12, le=1e12)]
GroupCount = Annotated[int, Field(ge=1, le=MOST_GROUPS)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


if TYPE_CHECKING:
    WithRules = Message
else:
    WithRules = create_model(
        "WithRules", __base__=Message, **{name: (rule.schema(schemas) | None, None) for name, rule in RULES.items()}
    )


class Ruled(WithRules):
    """The rules of `RecPFN.recommend`."""

    k: K = 10
    target: Types | None = None

    @property
    def rules(self) -> dict[str, Any]:
        """The rules that were given."""
        return {name: getattr(self, name) for name in self.model_fields_set if name in RULES}


class Subject(Message):
    """Give one of the three. With item_id, a user_id may name the visitor."""

    user_id: Id | None = None
    history: History | None = None
    item_id: Id | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        has_id = self.user_id is not None or self.item_id is not None
        if has_id == (self.history is not None):
            raise ValueError("give one of user_id, history and item_id")
        return self


class ForUser(Ruled):
    """The options of `RecPFN.recommend`."""

    exclude_seen: StrictBool | Types | None = None
    only_seen: StrictBool = False
    after: Annotated[History | None, Field(description="With user_id: their open cart.")] = None
    at: Moment | None = None
    horizon: Horizon = "auto"
    context: Context | None = None
    within: Period | None = None


class Question(Subject, ForUser):
    """Give user_id, history or item_id. With item_id, a user_id makes the product page personal."""

    relation: Annotated[Relation, Field(description="With item_id.")] = "next"

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        is_about_an_item = self.item_id is not None
        has_stray_cart = self.after is not None and (self.user_id is None or is_about_an_item)
        if has_stray_cart or (self.relation != "next" and not is_about_an_item):
            raise ValueError("after goes with user_id, and relation with item_id")
        return self


class Questions(Message):
    questions: Annotated[list[Question], Field(min_length=1, max_length=MOST_QUESTIONS)]


class Grouping(ForUser):
    """The options of `RecPFN.recommend_groups`. With no user_id, it is for an anonymous visitor."""

    user_id: Id | None = None
    by: Text = "category"
    k: GroupCount = 3
    per_group: GroupCount = 5


class Search(ForUser):
    """The options of `RecPFN.rerank`. With no user_id, it is for an anonymous visitor."""

    user_id: Id | None = None
    found: Found
    personal: Share = 0.5
    k: K = MOST_K
    exclude_seen: StrictBool | Types = False


class Trend(Ruled):
    among: Filter | None = None


class Pair(Message):
    user_id: Id
    item_id: Id


class Pairs(Message):
    """The options of `RecPFN.score`."""

    pairs: Annotated[list[Pair], Field(min_length=1, max_length=MOST_K)]
    target: Types | None = None
    at: Moment | None = None
    within: Period | None = None


class Campaign(Message):
    """The options of `RecPFN.recommend_users`."""

    item_id: Id
    k: K = MOST_K
    exclude_seen: StrictBool | Types | None = None
    target: Types | None = None
    among: Filter | None = None
    at: Moment | None = None
    within: Period | None = None
    min_score: Share | None = None


class Visitor(Message):
    """What the page knows. A slot needs `item_id`, `cart` or `found` if its question does."""

    user_id: Id | None = None
    item_id: Id | None = None
    cart: History | None = None
    found: Found | None = None
    context: Context | None = None
    at: Moment | None = None
    where: Annotated[Filter | None, Field(description="It must hold beside each slot's own.")] = None
    offset: Offset | None = None


class TrialRule(Message):
    """A rule that the console adds to a slot. Its value is written as in a placements file."""

    slot: Text
    rule: Literal["where", "boost", "promote", "pin", "deny", "cap", "like_item", "maximise", "explore", "diversity"]
    value: Annotated[Any, AfterValidator(_check_magnitudes)]


class Trial(Visitor):
    """A page in the console. `history` holds items that the customer is supposed to have chosen just now."""

    placement: Text
    history: History = []
    rules: Annotated[list[TrialRule], Field(max_length=50)] = []
    lengths: Annotated[dict[Text, K], Field(max_length=100)] = {}  # of some slots' lists


class Customer(Message):
    user_id: Id


class Why(Subject):
    suggestion: Id
    question: ExplainedQuestion = "next"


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
