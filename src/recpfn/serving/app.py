"""The routes of `recpfn serve`."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

from recpfn.errors import DataError
from recpfn.ranking.placements import Placements
from recpfn.serving import answers
from recpfn.serving.batching import Batcher
from recpfn.serving.guard import Guard
from recpfn.serving.live import LiveFolder
from recpfn.serving.messages import (
    Answer,
    Campaign,
    Events,
    Health,
    Id,
    Item,
    K,
    Member,
    Page,
    Problem,
    Question,
    Reasons,
    Receipt,
    Subject,
    Suggestion,
    Trend,
    Visitor,
    Why,
)
from recpfn.serving.metrics import Timing, registry_of

MOST_WAITING, MOST_PENDING = 2000, 1_000_000  # questions; events that the tables do not hold yet
PAGE = Path(__file__).parent / "page"
POLICY = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "With no token, the request did not come from this machine.",
    404: "There is no such route.",
    409: "It would remove the last user.",
    413: "The body is too large.",
    422: "The request is faulty, or past a limit.",
    429: "Too much is waiting. Try again.",
    503: "The disk failed. Nothing was lost; try again.",
}


def create_app(
    folder: Path,
    *,
    token: str | None = None,
    refresh_seconds: float = 300,
    device: str = "auto",
    placements: Path | None = None,
) -> FastAPI:
    site = None if placements is None else Placements.read(placements)
    live = LiveFolder(folder, device, site)
    batcher, registry = Batcher(live), registry_of(live)
    app = FastAPI(
        title="recpfn",
        version="1",
        lifespan=lambda _: live.running(refresh_seconds),
        responses={status: {"model": Problem, "description": text} for status, text in PROBLEMS.items()},
        docs_url=None,  # these pages would load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(Guard, token=token)
    app.add_middleware(Timing, registry=registry)
    for kind in (RequestValidationError, DataError, OSError, sqlite3.Error):
        app.add_exception_handler(kind, _problem)

    def check_room() -> None:
        if batcher.waiting >= MOST_WAITING:
            raise HTTPException(429, f"{MOST_WAITING:,} questions are waiting.", {"Retry-After": "1"})

    async def in_turn(answer: Callable[..., Any], *arguments: Any) -> Response:
        check_room()
        batcher.waiting += 1
        try:
            return _json(await asyncio.to_thread(answer, *arguments))
        finally:
            batcher.waiting -= 1

    @app.post("/recommend", response_model=Answer)
    async def recommend(question: Question) -> Response:
        """The next items for a user, after a history, or with an item."""
        check_room()
        return _json(await batcher.answer(question))

    @app.post("/trending", response_model=list[Suggestion])
    async def trending(asked: Trend) -> Response:
        """The items with the most events of late, as of the last refresh."""
        return await in_turn(answers.trending, live.snapshot, asked)

    @app.post("/audience", response_model=list[Member])
    async def audience(asked: Campaign) -> Response:
        """The users who are most likely to take an item."""
        return await in_turn(answers.audience, live.snapshot, asked, live.leaving)

    @app.post("/placements/{name}", response_model=Page)
    async def place(name: str, visitor: Visitor) -> Response:
        """A slot, or a page's slots with no item twice."""
        if site is None:
            raise HTTPException(404, "The service was started without --placements.")
        user = None if visitor.user_id is None else live.asked(Subject(user_id=visitor.user_id))
        return await in_turn(answers.place, live.snapshot, site, name, visitor, user)

    @app.post("/explain", response_model=Reasons)
    async def explain(why: Why) -> Any:
        """What speaks for a suggestion. It shows only what five or more users share."""
        return await asyncio.to_thread(answers.explain, live.snapshot, live.asked(why), why)

    @app.post("/events")
    async def add_events(body: Events) -> Receipt:
        """On disk when this returns, and part of each user's next answer."""
        if live.waiting >= MOST_PENDING:
            raise HTTPException(429, f"{MOST_PENDING:,} events are waiting for a refresh.", {"Retry-After": "60"})
        now, latest = time.time(), live.snapshot.latest_plausible
        events: list[Any] = [
            (e.id, e.user_id, e.item_id, now if e.timestamp is None or float(e.timestamp) > latest else e.timestamp)
            for e in body.events
        ]
        accepted = await live.add(events)
        return Receipt(accepted=accepted, repeated=len(events) - accepted)

    @app.delete("/users/{user_id:path}", status_code=202, response_class=Response)
    async def remove_user(user_id: Id) -> None:
        """Their history is gone at once. The tables and the folder follow, in a refresh that starts now."""
        if live.is_last_user(str(user_id)):
            raise HTTPException(409, "Without this user there would be no events.")
        await live.remove_user(str(user_id))

    @app.delete("/items/{item_id:path}", status_code=204)
    async def remove_item(item_id: Id) -> None:
        """It leaves the answers at once, for good. Returns when that is saved, in a refresh that starts now."""
        await asyncio.shield(live.remove_item(str(item_id)))

    @app.post("/refresh", status_code=204)
    async def refresh() -> None:
        """Take in all events and read the log anew, as a fit does. Returns when that is saved."""
        await asyncio.shield(live.fold(reread=True))

    @app.get("/items", response_model=list[Item])
    async def search(q: Annotated[str, Query(max_length=100)] = "", limit: K = 20) -> Any:
        """The items whose title or id holds every word of `q`, best-sellers first."""
        return await asyncio.to_thread(live.snapshot.search, q, limit)

    @app.get("/health")
    async def health() -> Health:
        """`stale` means that the last refresh failed. The service still answers, and keeps new events."""
        return Health(status="stale" if live.fault else "ok", pending=live.waiting)

    @app.get("/ping", status_code=204)
    async def ping() -> Response:
        """Does nothing."""
        return Response(status_code=204)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for path, name in (("/", "index.html"), ("/page.js", "page.js"), ("/page.css", "page.css")):
        app.add_route(path, lambda _, file=PAGE / name: FileResponse(file, headers=POLICY), include_in_schema=False)  # type: ignore[misc]
    return app


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # without the input, which may be large, or not valid JSON itself
        faults = (f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors()[:5])
        detail = "; ".join(fault.removeprefix(": ") for fault in faults)
    else:
        detail = str(error)
    status = 422 if isinstance(error, RequestValidationError | DataError) else 503
    return _json({"detail": detail[:1000].encode(errors="replace").decode()}, status)


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")
