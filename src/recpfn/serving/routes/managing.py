"""What only a manager may see: users, and all that the console shows."""

import asyncio
from contextlib import closing
from typing import Any, Literal

from fastapi import FastAPI, Response

from recpfn.serving import answers, console
from recpfn.serving import messages as m
from recpfn.serving.answer_log import read_logs
from recpfn.serving.journal import Journal
from recpfn.serving.routes.asking import as_json
from recpfn.serving.service import Service


def add_routes(app: FastAPI, service: Service) -> None:
    live = service.live

    @app.post("/audience", response_model=list[m.Member])
    async def audience(asked: m.Campaign) -> Response:
        """The users who are most likely to take an item."""
        await service.admit()
        return as_json(await service.in_turn(answers.audience, live.snapshot, asked, live.pending.leaving))

    reading = asyncio.Lock()  # of the whole log of answers, which takes memory

    @app.get("/experiments")
    async def experiments(metric: Literal["purchases", "clicks", "revenue"] = "purchases") -> dict[str, Any]:
        """As `recpfn experiment` reports them."""

        def outcomes() -> list[dict[str, Any]]:
            from recpfn.evaluation.experiment import analyse  # SciPy's statistics take 50 MiB

            with closing(Journal(live.folder, service.options.store)) as journal:
                return [vars(own) for own in analyse(*read_logs(journal), metric=metric).outcomes]

        async with reading:
            return {"experiments": await asyncio.to_thread(outcomes) if service.log.keeps else []}

    @app.get("/console/overview", include_in_schema=False)
    async def overview() -> Response:
        about = await service.in_turn(console.overview, live.snapshot, service.site.placements)
        return as_json(about | {"pending": live.pending.count, "problems": service.problems})

    @app.post("/console/customer", include_in_schema=False)
    async def customer(asked: m.Customer) -> Response:
        await service.admit()
        return as_json(await service.in_turn(console.customer, live.snapshot, live.person(asked.user_id)))

    @app.post("/console/preview", include_in_schema=False)
    async def preview(asked: m.Preview) -> Response:
        await service.admit()
        person = None if asked.user_id is None else live.person(asked.user_id)
        site, pictures = service.site.placements, service.options.pictures
        return as_json(await service.in_turn(console.preview, live.snapshot, site, asked, person, pictures))
