"""What the service gives, as the OpenAPI schema describes it. Ids go out as text."""

from typing import Annotated, Any, Literal

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from recpfn.errors import DataError

REFUSALS = (HTTPException, RequestValidationError, ClientDisconnect, DataError, OSError)
MOST_FAULTS = 5  # of a body that a refusal names
LONGEST_DETAIL = 1000  # characters


def as_json(content: Any, status: int = 200) -> Response:
    """Return a reply without checking it against its model, which would take as long as an answer."""
    return Response(to_json(content), status, media_type="application/json")


def reply_to_refusal(error: Exception) -> Response:
    """Return the reply that gives the cause of one of the REFUSALS."""
    if isinstance(error, HTTPException):
        reply = as_json({"detail": error.detail}, error.status_code)
        reply.headers.update(error.headers or {})
        return reply
    if isinstance(error, RequestValidationError):  # without the input, which may be large, or not valid JSON itself
        faults = (f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors()[:MOST_FAULTS])
        detail = "; ".join(fault.removeprefix(": ") for fault in faults)
    else:
        detail = str(error)
    status = 503 if isinstance(error, OSError) else 422
    return as_json({"detail": detail[:LONGEST_DETAIL].encode(errors="replace").decode()}, status)


class Item(BaseModel):
    item_id: str
    title: str | None


class Scores(BaseModel):
    scores: list[float]  # for each pair, in order
    unknown: list[str]


class Match(Item):
    removed: Annotated[bool, Field(description="It is present only for an item that is never offered.")] = False


class Suggestion(Item):
    score: float
    rank: int
    source: Literal["model", "fallback", "pinned", "promoted", "explored", "search"]
    propensity: Annotated[float | None, Field(description="An explored item's probability of being shown.")] = None
    group: Annotated[str | None, Field(description="In rows of groups, where the rank counts within it.")] = None
    group_rank: int | None = None
    arm: Annotated[str | None, Field(description="In an interleaved list, the arm that picked it.")] = None
    columns: Annotated[dict[str, str | None] | None, Field(description="Those that the slot names.")] = None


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


class LinkedItem(Item):
    """An item of the history, with the numbers of users that link it to the suggestion. One under five is null."""

    directly_after: int | None
    soon_after: int | None
    both: int | None
    likeness: float | None


class SharedPattern(BaseModel):
    items: list[Item]
    users: int


class Reasons(Item):
    users: int | None
    sentence: Annotated[str, Field(description="To show the customer.")]
    links: list[LinkedItem]
    patterns: list[SharedPattern]


class Unknown(BaseModel):
    """What a change names that the folder did not know. It is taken all the same, but may be a slip."""

    items: list[str] = []
    event_types: list[str] = []
    columns: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.items or self.event_types or self.columns)


class Notice(BaseModel):
    unknown: Unknown


def notice_of(unknown: Unknown) -> Response:
    """Return the reply to a change that has been acknowledged."""
    if not unknown:
        return Response(status_code=204)
    return as_json({"unknown": unknown.model_dump(exclude_defaults=True)})


class Receipt(BaseModel):
    accepted: int
    repeated: Annotated[int, Field(description="Those whose id had been sent before.")]
    dropped: Annotated[int, Field(description="Those that the fit's options leave out, if there are any.")] = 0
    unknown: Unknown = Unknown()


class Health(BaseModel):
    status: Literal["ok", "stale"]
    pending: int
    problems: Annotated[
        list[str], Field(description="Of refresh, folder, store, journal, disk, placements and set_aside.")
    ]


class SetAside(BaseModel):
    number: int
    received: float
    change: Annotated[str, Field(description="As the journal held it.")]
    reason: str


class Problem(BaseModel):
    detail: str
