"""POST /recommend and POST /items, which come many times a second. They are answered ahead of FastAPI's router.

Its routing, its request objects and its own validation would add a tenth to their cost.
"""

from typing import NamedTuple, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from recpfn.engine.snapshot import Snapshot
from recpfn.serving.http.answers import paging_of
from recpfn.serving.http.messages import Items, Message, Question
from recpfn.serving.http.naming import Reply
from recpfn.serving.http.posting import unknown_columns
from recpfn.serving.http.replies import REFUSALS, Unknown, as_json, notice_of, reply_to_refusal
from recpfn.serving.http.service import Service
from recpfn.serving.journal.entries import Operation

JSON = (b"content-type", b"application/json")

Body = TypeVar("Body", bound=Message)


class _Route(NamedTuple):
    path: str  # which labels a request's time


RECOMMEND = _Route("/recommend")
SET_ITEMS = _Route("/items")


class DirectRoutes:
    """Middleware that answers the two routes, and hands on every other request.

    It also hands on a post of items that has a query or another content type, which the router's own route reads.
    """

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", "")) if scope.get("method") == "POST" else None
        if path == RECOMMEND.path:
            scope["route"] = RECOMMEND
            handle = self._recommend
        elif path == SET_ITEMS.path and not scope["query_string"] and JSON in scope["headers"]:
            scope["route"] = SET_ITEMS
            handle = self._set_items
        else:
            return await self.app(scope, receive, send)
        try:
            reply = await handle(receive)
        except REFUSALS as error:
            reply = reply_to_refusal(error)
        await reply(scope, receive, send)

    async def _recommend(self, receive: Receive) -> Response:
        question = await _read_body(receive, Question)
        await self.service.admit()
        return as_json(await answer_question(self.service, question))

    async def _set_items(self, receive: Receive) -> Response:
        _, unknown = await post_items(self.service, await _read_body(receive, Items))
        return notice_of(unknown)


async def answer_question(service: Service, question: Question) -> Reply:
    """Answer a question that has been admitted, and log the answer."""
    paging = paging_of(question)
    answer = await service.batcher.answer(question, await service.log.find_exposure(paging))
    return service.log.add_answer(question.user_id, answer, paging)


async def post_items(service: Service, body: Items) -> tuple[int, Unknown]:
    """Acknowledge items' columns. Return the last one's number in the journal, and what the folder did not know."""
    service.refuse_if_full()
    snapshot = service.live.snapshot
    data = snapshot.data
    changes = _for_variants(snapshot, [Operation("item", str(item.item_id), item.cells) for item in body.items])
    unknown = Unknown(
        items=[change.key for change in changes if change.key not in data.items],
        columns=unknown_columns(
            (name for item in body.items for name in item.columns), data.descriptions.catalogue.columns
        ),
    )
    return await service.live.add(*changes), unknown


def _for_variants(snapshot: Snapshot, changes: list[Operation]) -> list[Operation]:
    """Replace each change of a product by one of each of its variants. One that is named itself is left out."""
    named = {change.key for change in changes}
    expanded: list[Operation] = []
    for change in changes:
        if variants := snapshot.item_ids.variants_of(change.key):
            expanded += [change._replace(key=variant) for variant in variants if variant not in named]
        else:
            expanded.append(change)
    return expanded


async def _read_body(receive: Receive, model: type[Body]) -> Body:
    chunks = []
    has_more = True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        has_more = message.get("more_body", False)
    try:
        return model.model_validate_json(b"".join(chunks))
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]) from None
