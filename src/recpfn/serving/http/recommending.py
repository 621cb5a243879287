"""POST /recommend, the route that most requests take. It is answered ahead of FastAPI's router.

FastAPI's routing, its request and response objects and its own validation would add a tenth to an answer's cost.
"""

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from recpfn.serving.http.messages import Question
from recpfn.serving.http.naming import Reply
from recpfn.serving.http.replies import REFUSALS, reply_to_refusal
from recpfn.serving.http.service import Service

JSON = (b"content-type", b"application/json")


async def answer_question(service: Service, question: Question) -> Reply:
    """Answer a question that has been admitted, and log the answer."""
    answer = await service.batcher.answer(question, service.log.exposure)
    return service.log.add_answer(question.user_id, answer)


class RecommendRoute:
    """Middleware that answers POST /recommend, and hands on every other request."""

    path = "/recommend"

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"].removeprefix(scope.get("root_path", "")) != self.path:
            return await self.app(scope, receive, send)
        scope["route"] = self  # whose path labels the request's time
        try:
            question = await _read_question(receive)
            await self.service.admit()
            body = to_json(await answer_question(self.service, question))
        except REFUSALS as error:
            return await reply_to_refusal(error)(scope, receive, send)
        headers = [(b"content-length", b"%d" % len(body)), JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def _read_question(receive: Receive) -> Question:
    chunks = []
    has_more = True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        has_more = message.get("more_body", False)
    try:
        return Question.model_validate_json(b"".join(chunks))
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]) from None
