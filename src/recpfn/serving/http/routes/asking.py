"""The routes that answer questions."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response

from recpfn.errors import DataError
from recpfn.serving.http import answers, messages, naming, replies
from recpfn.serving.http.direct_routes import RECOMMEND, answer_question
from recpfn.serving.http.naming import Reply
from recpfn.serving.http.placing import fill_placement
from recpfn.serving.http.replies import as_json
from recpfn.serving.http.service import Service
from recpfn.serving.warmup import Goal


def add_routes(app: FastAPI, service: Service) -> None:
    async def answer_alone(work: Callable[..., Reply], asked: messages.Grouping | messages.Search) -> Response:
        await service.admit()
        await service.batcher.adapt_to(Goal.of(asked.target, asked.within))
        person = service.live.visitor(asked.user_id)
        paging = answers.paging_of(asked)
        exposure = await service.log.find_exposure(paging)
        found = await service.in_thread(work, service.live.snapshot, asked, person, exposure)
        return as_json(service.log.add_answer(asked.user_id, found, paging))

    @app.post(RECOMMEND.path, response_model=replies.Answer)
    async def recommend(question: messages.Question) -> Response:
        """The next items for a user, after a history, or with an item."""
        raise AssertionError("DirectRoutes answers first, so this only describes the route in the schema.")

    @app.post("/placements/{name}", response_model=replies.Page)
    async def place(name: str, visitor: messages.Visitor) -> Response:
        """A slot, or a page's slots with no item twice."""
        await service.admit()
        user = visitor.user_id
        person = service.live.visitor(user)
        _, lists, assignments, paging = await fill_placement(service, name, visitor, person)
        if not service.log.keeps:
            return as_json({"slots": lists})
        arms = {slot: assignment.arm for slot, assignment in assignments.items() if assignment.arm is not None}
        answer_ids = {
            slot: service.log.add(user, slot, items, assignments[slot], paging) for slot, items in lists.items()
        }
        return as_json({"slots": lists, "arms": arms, "answer_ids": answer_ids})

    @app.post("/batch", response_model=replies.Answers)
    async def batch(asked: messages.Questions) -> Response:
        """Several questions of /recommend, with their answers in the same order."""
        await service.admit(len(asked.questions))
        answering = (answer_question(service, question) for question in asked.questions)
        found = await asyncio.gather(*answering, return_exceptions=True)
        for place, error in enumerate(found):
            if isinstance(error, BaseException):
                raise DataError(f"questions.{place}: {error}") if isinstance(error, DataError) else error
        return as_json({"answers": found})

    @app.post("/groups", response_model=replies.Answer)
    async def groups(asked: messages.Grouping) -> Response:
        """A user's best categories or brands, each with its best items."""
        return await answer_alone(answers.groups, asked)

    @app.post("/rerank", response_model=replies.Answer)
    async def rerank(asked: messages.Search) -> Response:
        """A search's results, in an order between the search engine's and the user's."""
        return await answer_alone(answers.rerank, asked)

    @app.post("/score", response_model=replies.Scores)
    async def score(asked: messages.Pairs) -> Response:
        """The score that each item has in its user's lists."""
        users = dict.fromkeys(str(pair.user_id) for pair in asked.pairs)
        await service.admit()
        await service.batcher.adapt_to(Goal.of(asked.target, asked.within))
        people = {user: service.live.person(user) for user in users}
        return as_json(await service.in_thread(answers.score, service.live.snapshot, asked, people))

    @app.post("/trending", response_model=list[replies.Suggestion])
    async def trending(asked: messages.Trend) -> Response:
        """The items that will have the most events in the coming period, as of the last refresh."""
        await service.admit()
        return as_json(await service.in_thread(answers.trending, service.live.snapshot, asked))

    @app.post("/explain", response_model=replies.Reasons)
    async def explain(why: messages.Why) -> Any:
        """What speaks for a suggestion. It shows only what five or more users share."""
        await service.admit()
        return await service.in_thread(answers.explain, service.live.snapshot, service.batcher.resolve(why), why)

    @app.get("/items", response_model=list[replies.Match])
    async def search(q: Annotated[str, Query(max_length=100)] = "", limit: messages.K = 20) -> Response:
        """The items whose title or id holds every word of `q`. An exact match comes first, and then best-sellers."""
        await service.admit()
        return as_json(await service.in_thread(naming.search, service.live.snapshot, q, limit))
