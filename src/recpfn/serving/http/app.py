"""The application of `recpfn serve`."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from starlette.middleware import Middleware

from recpfn.serving.access import claim, own_token
from recpfn.serving.http.direct_routes import DirectRoutes
from recpfn.serving.http.guard import Guard, StrictJsonRoute
from recpfn.serving.http.metrics import Timing
from recpfn.serving.http.replies import REFUSALS, Problem, reply_to_refusal
from recpfn.serving.http.routes import asking, changing, managing, watching
from recpfn.serving.http.service import Service
from recpfn.serving.options import ServiceOptions
from recpfn.serving.storefront import routes as storefront
from recpfn.serving.storefront.clients import parse_origin

PAGE = Path(__file__).parent / "page"
PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong, or a visitor's signature is.",
    403: "The token lacks the right, or the request came from a page whose origin is not allowed.",
    404: "There is no such route or shop.",
    409: "It would remove the last user, or the shop's name is taken.",
    413: "The body is too large.",
    422: "The request is faulty, or past a limit.",
    429: "Too much is waiting, or a browser is past its rate limit. Try again.",
    503: "The disk or the store failed. Nothing that was acknowledged is lost; try again.",
}


def create_app(
    folder: Path,
    *,
    token: str | None = None,
    refresh_seconds: float = 300,
    device: str = "auto",
    placements: Path | None = None,
    store: str | None = None,
    keep_answers: float | None = None,
    pictures: str | None = None,
    tokens: Mapping[str, str] | None = None,
    trust_proxy: bool = False,
    text_ids: bool = False,
    allow_origins: Sequence[str] = (),
) -> FastAPI:
    """Return the service as an ASGI application, for one process. The options are the flags of `recpfn serve`.

    `token` has all rights, and `tokens` may give one each for "ask", "events" and "manage". With neither, the
    folder's own token holds, unless `trust_proxy` is set.
    """
    origins = tuple(map(parse_origin, allow_origins))
    options = ServiceOptions(
        Path(folder),
        refresh_seconds,
        device,
        placements,
        store,
        keep_answers,
        pictures,
        text_ids=text_ids,
        origins=origins,
    )
    with claim(options.folder, store) as claimed:
        given = {right: own for right, own in {**(tokens or {}), "all": token}.items() if own}
        app = worker_app(options, given if given or trust_proxy else {"all": own_token(options.folder)})
        app.state.closing.enter_context(claimed.pop_all())
    return app


def worker_app(options: ServiceOptions, tokens: Mapping[str, str]) -> FastAPI:
    """Return one worker's application. The folder must have been claimed. With no tokens, a proxy authenticates."""
    service = Service(options)
    app = new_app(service.running)
    app.user_middleware = list_middleware(service, tokens)
    add_routes(app, service)
    return app


def list_middleware(service: Service, tokens: Mapping[str, str]) -> list[Middleware]:
    """Return what a request passes before a service's routes, the outermost first."""
    cors: dict[str, Any] = {"allow_methods": ["POST"], "expose_headers": ["Retry-After"]}
    return [
        Middleware(Timing, times=service.metrics.times),
        Middleware(storefront.StorefrontCors, allow_origins=service.options.origins, **cors),
        Middleware(Guard, tokens=tokens),
        Middleware(DirectRoutes, service=service),
    ]


def add_routes(app: FastAPI, service: Service) -> None:
    """Add all of a service's routes, and the console's files."""
    app.state.service = service
    for routes in (asking, watching, changing, storefront, managing):
        routes.add_routes(app, service)

    async def send_file(file: Path, _: Request) -> Response:
        policy = "default-src 'self'; frame-ancestors 'none'"
        if service.options.pictures:
            policy += "; img-src 'self' https: http:"
        return FileResponse(file, headers={"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer"})

    for file in PAGE.iterdir():
        app.add_route("/" + file.name.removesuffix("index.html"), partial(send_file, file), include_in_schema=False)


def new_app(
    running: Callable[[], contextlib.AbstractAsyncContextManager[None]] = contextlib.nullcontext,
) -> FastAPI:
    """Return an application with no routes yet, which gives each refusal's cause as JSON.

    It serves within the context `running()`. After that, it closes what its `state.closing` holds.
    """
    closing = contextlib.ExitStack()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing:
            async with running():
                yield

    async def refuse(_: Request, error: Exception) -> Response:
        return reply_to_refusal(error)

    app = FastAPI(
        title="recpfn",
        version="1",
        lifespan=lifespan,
        responses={status: {"model": Problem, "description": text} for status, text in PROBLEMS.items()},
        docs_url=None,  # these pages would load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.closing = closing
    app.router.route_class = StrictJsonRoute
    for kind in REFUSALS:
        app.add_exception_handler(kind, refuse)
    return app
