"""The application of `recpfn serve --shops`: each shop's own routes under /shops/NAME/, and the operator's."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request, Response
from filelock import FileLock, Timeout
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field
from starlette.types import ASGIApp, Receive, Scope, Send

from recpfn.errors import DataError
from recpfn.persistence.storage import is_saved
from recpfn.serving.access import SERVED, SIGNING_KEY_FILE, own_token
from recpfn.serving.http.app import new_app
from recpfn.serving.http.guard import Guard
from recpfn.serving.http.replies import Health, as_json
from recpfn.serving.options import ServiceOptions
from recpfn.serving.shops import creating
from recpfn.serving.shops.memory import MemoryBudget
from recpfn.serving.shops.pool import RETRY, ShopPool, ShopUnavailable
from recpfn.serving.shops.shop import Shop

PREFIX = "/shops/"
NO_SHOP = "There is no such shop."
FILE = {"type": "string", "format": "binary"}
FORM = {"type": "object", "required": ["events"], "properties": dict.fromkeys(creating.PARTS, FILE)}


class ShopState(BaseModel):
    name: str
    loaded: bool
    problem: Annotated[str | None, Field(description="Why it could not be loaded.")]


class ShopKeys(ShopState):
    tokens: Annotated[dict[str, str], Field(description="For the rights all, ask, events and manage.")]
    signing_key: str


class NewShop(ShopKeys):
    notes: Annotated[list[str], Field(description="What the fit said, with its warnings.")]


def create_shops_app(
    defaults: ServiceOptions, token: str | None = None, memory_limit: str | int | None = None
) -> FastAPI:
    """Return the service of all saved folders in `defaults.folder`, as an ASGI application for one process.

    `token` is the operator's. With none, the folder keeps one of its own.
    """
    budget = MemoryBudget.of(memory_limit)
    with _claim_root(defaults.folder) as claimed:
        token = token or own_token(defaults.folder)
        pool = ShopPool(defaults, budget, token)
        app = new_app(pool.running)
        app.state.closing.enter_context(claimed.pop_all())
    app.state.pool = pool
    app.add_middleware(Guard, tokens={"operator": token}, most_bytes=creating.UPLOAD_BYTES)
    app.add_middleware(ShopDispatcher, pool=pool)
    _add_operator_routes(app, pool)
    return app


class ShopDispatcher:
    """Middleware that hands /shops/NAME/PATH to that shop's application as /PATH."""

    def __init__(self, app: ASGIApp, pool: ShopPool) -> None:
        self.app = app
        self.pool = pool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        full_path = scope["path"] if scope["type"] == "http" else ""
        name, slash, path = full_path.removeprefix(PREFIX).partition("/")
        if not full_path.startswith(PREFIX) or not slash:
            return await self.app(scope, receive, send)
        if (shop := self.pool.find(name)) is None:
            return await as_json({"detail": NO_SHOP}, 404)(scope, receive, send)

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                async with self.pool.keep_loaded(shop) as loaded:
                    await loaded.answer(scope, receive, send)
            except ShopUnavailable:
                await _refusal_of(shop, scope["path"])(scope, receive, send)

        await self.pool.follow_configuration(shop)
        # A shop checks tokens itself, but a request with a wrong one must not even have it loaded.
        handle = Guard(answer, shop.tokens) if shop.loaded is None else answer
        await handle({**scope, "path": slash + path, "raw_path": None}, receive, send)


def _refusal_of(shop: Shop, path: str) -> Response:
    """Return the reply of a shop that cannot be loaded. Anyone may ask, so the cause is left to the operator."""
    if not shop.folder.exists():
        return as_json({"detail": NO_SHOP}, 404)
    if path == "/health":
        return as_json(Health(status="stale", pending=0, problems=["folder"]), 503)
    reply = as_json({"detail": "The shop cannot be loaded. The operator's GET /shops has the cause."}, 503)
    reply.headers["Retry-After"] = str(RETRY)
    return reply


def _add_operator_routes(app: FastAPI, pool: ShopPool) -> None:
    registry = CollectorRegistry()
    registry.register(_PoolMetrics(pool))
    ProcessCollector(registry=registry)
    upload = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM}}}}

    def find_shop(name: str) -> Shop:
        if (shop := pool.find(name)) is None or not shop.folder.exists():
            raise HTTPException(404, NO_SHOP)
        return shop

    @app.get("/shops")
    async def list_shops() -> list[ShopState]:
        """Every shop. None is loaded for this."""
        return [ShopState(**_state_of(shop)) for shop in pool.find_all()]

    @app.get("/shops/{name}")
    async def show_shop(name: str) -> ShopKeys:
        """A shop's state and its secrets."""
        await pool.follow_configuration(shop := find_shop(name))
        return ShopKeys(**_state_of(shop), **_secrets_of(shop))

    @app.put("/shops/{name}", status_code=201, openapi_extra=upload)
    async def create_shop(name: str, request: Request) -> NewShop:
        """Fit an export, and serve it under this name. It returns when the shop answers."""
        creating.check_name(pool, name)
        async with request.form(max_files=creating.MOST_FILES, max_fields=len(creating.PARTS)) as form:
            shop, notes = await creating.create_shop(pool, name, form)
        return NewShop(**_state_of(shop), **_secrets_of(shop), notes=notes)

    @app.delete("/shops/{name}", status_code=204)
    async def delete_shop(name: str) -> None:
        """Delete a shop's folder, with its journal and its secrets."""
        await pool.delete(find_shop(name))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The process answers. Each shop has a /health of its own."""
        return {"status": "ok"}

    @app.get("/ready", status_code=204)
    async def ready() -> None:
        """For a load balancer."""

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Every shop's metrics under its label, and the process's own."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _state_of(shop: Shop) -> dict[str, Any]:
    return {"name": shop.name, "loaded": shop.loaded is not None, "problem": shop.problem}


def _secrets_of(shop: Shop) -> dict[str, Any]:
    return {
        "tokens": {right: token for right, token in shop.tokens.items() if right != "operator"},
        "signing_key": own_token(shop.folder, SIGNING_KEY_FILE),
    }


class _PoolMetrics(Collector):
    def __init__(self, pool: ShopPool) -> None:
        self.pool = pool

    def collect(self) -> Iterator[Metric]:
        shops = self.pool.shops.values()
        yield GaugeMetricFamily("recpfn_shops", "In the folder.", len(shops))
        yield GaugeMetricFamily("recpfn_shops_loaded", "In memory.", len(self.pool.loaded))
        yield GaugeMetricFamily("recpfn_shops_failed", "At their last load.", sum(bool(shop.problem) for shop in shops))
        yield CounterMetricFamily("recpfn_shop_loads", "Shops that were loaded.", self.pool.n_loads)
        families: dict[tuple[str, str], Metric] = {}
        for family in (family for shop in shops if shop.metrics for family in shop.metrics.collect()):
            if (first := families.setdefault((family.name, family.type), family)) is not family:
                first.samples += family.samples
        yield from families.values()


def _claim_root(root: Path) -> contextlib.ExitStack:
    """Take the right to serve a folder of shops, until the returned stack is closed."""
    if is_saved(root):
        raise DataError(f"{root} is one saved recommender. Serve it without --shops, or name the folder that holds it.")
    if not root.is_dir():
        raise DataError(f"There is no folder {root}. Make it, and put saved folders in it or upload them.")
    stack = contextlib.ExitStack()
    try:
        stack.enter_context(FileLock(root / SERVED, thread_local=False).acquire(timeout=0))
    except Timeout:
        raise DataError(f"{root} is being served already.") from None
    return stack
