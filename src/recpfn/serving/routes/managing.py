"""What only a manager may see: users, and all that the console shows."""

from fastapi import FastAPI, Response

from recpfn.serving import answers
from recpfn.serving import messages as m
from recpfn.serving.routes.asking import as_json
from recpfn.serving.service import Service


def add_routes(app: FastAPI, service: Service) -> None:
    live = service.live

    @app.post("/audience", response_model=list[m.Member])
    async def audience(asked: m.Campaign) -> Response:
        """The users who are most likely to take an item."""
        await service.admit()
        return as_json(await service.in_turn(answers.audience, live.snapshot, asked, live.pending.leaving))
