"""What a browser may send, and what it gets. No message names a user but by a signed id."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from recpfn.engine.schemas import Filter, Id, Text
from recpfn.io.time_units import DAY
from recpfn.serving.http.messages import Label, Message
from recpfn.serving.storefront.visitors import SignedId

MOST_EVENTS = 50
MOST_ITEMS = 200  # of a cart or a search, and of an offset
OLDEST_EVENT = DAY  # seconds

EventKind = Literal["view", "click", "cart", "purchase"]
Items = Annotated[list[Id], Field(max_length=MOST_ITEMS)]


class PageView(Message):
    """What the page knows. With no visitor, the lists are an anonymous visitor's."""

    visitor: SignedId | None = None
    item_id: Id | None = None
    cart: Items | None = None
    found: Items | None = None
    where: Annotated[Filter | None, Field(description="On columns that every slot shows.")] = None
    offset: Annotated[int, Field(ge=0, le=MOST_ITEMS)] | None = None


class BrowserEvent(Message):
    id: Id
    type: EventKind
    item_id: Id
    age: Annotated[float, Field(ge=0, le=OLDEST_EVENT, description="Seconds since it happened.")] = 0
    answer_id: Label | None = None
    order_id: Id | None = None
    quantity: Annotated[float, Field(gt=0, le=10_000)] | None = None
    price: Annotated[float, Field(ge=0, le=1e10)] | None = None


class BrowserEvents(Message):
    visitor: SignedId
    events: Annotated[list[BrowserEvent], Field(min_length=1, max_length=MOST_EVENTS)]
    clicked: Annotated[
        list[tuple[Id, Label]],
        Field(max_length=MOST_EVENTS, description="Items and their answers, oldest first, to tie purchases to."),
    ] = []  # noqa: RUF012 (pydantic copies it)


class Login(Message):
    guest: SignedId
    customer: SignedId


class ShownItem(BaseModel):
    item_id: str
    columns: dict[Text, str | None]
    group: str | None = None
    group_rank: int | None = None


class ShownSlot(BaseModel):
    items: list[ShownItem]
    roles: Annotated[dict[str, str], Field(description="The columns that are the title, picture, price and link.")]
    answer_id: str | None = None


class ShownPage(BaseModel):
    slots: dict[str, ShownSlot]


class BrowserReceipt(BaseModel):
    accepted: int
    unknown: Annotated[list[str], Field(description="Items that the shop lacks. They count in no list.")]
