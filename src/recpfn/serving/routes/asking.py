"""Questions."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import to_json

from recpfn.errors import DataError
from recpfn.serving import answers
from recpfn.serving import messages as m
from recpfn.serving.answer_log import resting
from recpfn.serving.service import Service


def as_json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


class QuestionRoute(APIRoute):
    """Described like any other, but it validates its body in one step: FastAPI's way takes as long as an answer."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            try:
                question = m.Question.model_validate_json(await request.body())
            except ValidationError as error:
                faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()[:5]]
                raise RequestValidationError(faults) from None
            return await self.endpoint(question)

        return handle


def add_routes(app: FastAPI, service: Service) -> None:
    live, log = service.live, service.log

    async def answer(question: m.Question) -> dict[str, Any]:
        found = await service.batcher.answer(question)
        if log.keeps:
            found["answer_id"] = log.add(question.user_id, "", [item["item_id"] for item in found["items"]])
        return found

    async def recommend(question: m.Question) -> Response:
        """The next items for a user, after a history, or with an item."""
        await service.admit()
        return as_json(await answer(question))

    app.router.add_api_route(
        "/recommend", recommend, methods=["POST"], response_model=m.Answer, route_class_override=QuestionRoute
    )

    @app.post("/batch", response_model=m.Answers)
    async def batch(asked: m.Questions) -> Response:
        """Several questions of /recommend, with their answers in the same order."""
        await service.admit(len(asked.questions))
        found = await asyncio.gather(*map(answer, asked.questions), return_exceptions=True)
        for place, error in enumerate(found):
            if isinstance(error, BaseException):
                raise DataError(f"questions.{place}: {error}") if isinstance(error, DataError) else error
        return as_json({"answers": found})

    @app.post("/trending", response_model=list[m.Suggestion])
    async def trending(asked: m.Trend) -> Response:
        """The items with the most events of late, as of the last refresh."""
        await service.admit()
        return as_json(await service.in_turn(answers.trending, live.snapshot, asked))

    @app.post("/placements/{name}", response_model=m.Page)
    async def place(name: str, visitor: m.Visitor) -> Response:
        """A slot, or a page's slots with no item twice."""
        if (site := service.site.placements) is None:
            raise HTTPException(404, "The service was started without --placements.")
        await service.admit()
        user, rested = None if visitor.user_id is None else str(visitor.user_id), {}
        slots = site.slots_of(name, user)
        if user is not None and (longest := max((s.rest_for for s in slots.values() if s.rest_after), default=0)):
            shown = await log.ignored(user, longest)
            rested = {
                own: resting(shown.get(own, ()), s.rest_after, s.rest_for) for own, s in slots.items() if s.rest_after
            }
        person = None if user is None else live.person(user)
        page = await service.in_turn(answers.place, live.snapshot, slots, visitor, person, rested)
        if log.keeps:
            arms = {own: site.arm_of(own, user) for own in slots}
            page["arms"] = {own: arm[1] for own, arm in arms.items() if arm[1] is not None}
            page["answer_ids"] = {
                own: log.add(user, own, [item["item_id"] for item in items], arms[own])
                for own, items in page["slots"].items()
            }
        return as_json(page)

    @app.post("/explain", response_model=m.Reasons)
    async def explain(why: m.Why) -> Any:
        """What speaks for a suggestion. It shows only what five or more users share."""
        await service.admit()
        return await service.in_turn(answers.explain, live.snapshot, service.batcher.asked(why), why)

    @app.get("/items", response_model=list[m.Item])
    async def search(q: Annotated[str, Query(max_length=100)] = "", limit: m.K = 20) -> Any:
        """The items whose title or id holds every word of `q`, whatever its case and accents, best-sellers first."""
        await service.admit()
        return await service.in_turn(live.snapshot.search, q, limit)
