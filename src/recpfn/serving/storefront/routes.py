"""The routes that a browser calls. They take no token, but only the allowed origins and signed visitors."""

import logging
import math
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from recpfn.errors import DataError
from recpfn.serving.http.console import missing_key
from recpfn.serving.http.guard import STOREFRONT, StrictJsonRoute
from recpfn.serving.http.messages import Visitor
from recpfn.serving.http.placing import FilledPage, fill_placement
from recpfn.serving.http.posting import unknown_items
from recpfn.serving.http.replies import as_json
from recpfn.serving.http.service import Service
from recpfn.serving.rate_limits import RateLimit
from recpfn.serving.storefront.clients import find_address, is_crawler
from recpfn.serving.storefront.messages import BrowserEvents, BrowserReceipt, Login, PageView, ShownPage
from recpfn.serving.storefront.showing import check_filter, show_slot
from recpfn.serving.storefront.translating import translate_events
from recpfn.serving.storefront.visitors import Identity, SignedId

SCRIPT = (Path(__file__).parent / "recpfn.js").read_bytes()
SCRIPT_HEADERS = {
    "Cache-Control": "public, max-age=3600",
    "Access-Control-Allow-Origin": "*",  # which a tag with `integrity` needs
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}
JSON = (b"content-type", b"application/json")


class StorefrontCors(CORSMiddleware):
    """Lets the allowed origins' pages read the storefront's replies, and those of no other route."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_storefront = scope["type"] == "http" and scope["path"].startswith(STOREFRONT)
        await (super().__call__ if is_storefront else self.app)(scope, receive, send)


class BrowserRoute(StrictJsonRoute):
    """Checks the origin and the address's rate before the body is read, and keeps the service's own faults private."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_browser(request: Request) -> Response:
            service = request.app.state.service
            if request.headers.get("origin") not in service.options.origins:
                raise HTTPException(403, "This page's origin is not among those of --allow-origin.")
            _charge(service, service.options.limits.address, find_address(request))
            # The script sends its JSON as plain text, which spares the browser a preflight request.
            request.scope["headers"] = [JSON, *(pair for pair in request.scope["headers"] if pair[0] != JSON[0])]
            try:
                return await handle(request)
            except OSError:  # /health and the log have the cause, which may name files
                raise HTTPException(503, "The service cannot take this now. Try again.") from None

        return handle_browser


def add_routes(app: FastAPI, service: Service) -> None:
    router = APIRouter(prefix=STOREFRONT.rstrip("/"), route_class=BrowserRoute)

    def admit_visitor(signed: SignedId, cost: int = 1) -> Identity:
        if (visitor := service.signer.identify(signed)) is None:
            raise HTTPException(401, "The visitor's signature does not fit their id and the signing key.")
        _charge(service, service.options.limits.visitor, visitor, cost)
        return visitor

    def log_list(visitor: Identity | None, slot: str, page: FilledPage) -> str:
        """Log a list. What explored items earn decides what others see, so it counts as a customer's events do."""
        user = None if visitor is None else visitor.user_id
        options = service.options
        is_customer = visitor is not None and visitor.is_customer
        items = page.lists[slot]
        for item in (item for item in items if "propensity" in item):
            if not is_customer or options.limits.explored.spend((options.folder, user, item["item_id"])):
                del item["propensity"]
        return service.log.add(user, slot, items, page.assignments[slot], page.paging)

    @app.get("/recpfn.js", response_class=Response)
    async def script() -> Response:
        """The script that a shop's pages load."""
        return Response(SCRIPT, media_type="text/javascript", headers=SCRIPT_HEADERS)

    @router.post("/guests")
    async def new_guest() -> SignedId:
        """A new guest's signed id. Nothing is stored until they send an event."""
        return service.signer.new_guest()

    @router.post("/placements/{name}", response_model=ShownPage)
    async def show(name: str, view: PageView, request: Request) -> Response:
        """A slot or a page, with the slots' own columns and no others."""
        is_recorded = not is_crawler(request)
        visitor = admit_visitor(view.visitor) if view.visitor and is_recorded else None
        await service.admit()
        fields = view.model_dump(exclude={"visitor"}, exclude_none=True)
        asked = Visitor.model_construct(**fields, user_id=visitor.user_id if visitor else None)
        assert service.site.placements is not None  # a storefront has default ones
        for slot_name, slot in service.site.placements.slots_of(name).items():
            check_filter({slot_name: slot, **slot.variants}, view.where or ())
            if needed := missing_key(slot, asked):
                raise DataError(f"The slot {slot_name} needs {needed}.")
        person = await service.browsers.find_person(visitor) if visitor else None
        try:
            page = await fill_placement(service, name, asked, person, is_public=True)
        except DataError as error:  # its message may name any column, and quote its values
            logging.getLogger(__name__).warning("A browser's placement %s failed: %s", name, error)
            raise DataError("The placement cannot be filled. The service's log has the cause.") from None
        shown = {slot: show_slot(page.slots[slot], items) for slot, items in page.lists.items()}
        if service.log.keeps and is_recorded:
            for slot_name in page.lists:
                shown[slot_name]["answer_id"] = log_list(visitor, slot_name, page)
        return as_json({"slots": shown})

    @router.post("/events")
    async def record(posted: BrowserEvents, request: Request) -> BrowserReceipt:
        """The visitor's own views, clicks, carts and purchases. One that is sent again counts once."""
        if is_crawler(request):
            return BrowserReceipt(accepted=0, unknown=[])
        _charge(service, service.options.limits.address, find_address(request), len(posted.events) - 1)
        visitor = admit_visitor(posted.visitor, len(posted.events))
        service.refuse_if_full()
        snapshot = service.live.snapshot
        events = await service.in_thread(translate_events, snapshot, visitor.user_id, posted, bool(service.log.keeps))
        accepted = await service.browsers.record(visitor, events)
        service.metrics.events.inc(accepted)
        return BrowserReceipt(accepted=accepted, unknown=unknown_items(snapshot, (e.item_id for e in posted.events)))

    @router.post("/login", status_code=204)
    async def log_in(login: Login, request: Request) -> None:
        """Gives a guest's history to a customer. It takes the signatures of both."""
        customer = admit_visitor(login.customer)
        guest = service.signer.identify(login.guest)
        if guest is None or guest.is_customer or not customer.is_customer or guest.user_id == customer.user_id:
            raise HTTPException(403, "A login takes a guest's signed id, and a customer's.")
        if not is_crawler(request):
            _charge(service, service.options.limits.logins, customer)
            service.refuse_if_full()
            await service.browsers.merge(guest.user_id, customer.user_id)

    app.include_router(router)


def _charge(service: Service, limit: RateLimit, key: object, cost: int = 1) -> None:
    if wait := limit.spend((service.options.folder, key), cost):
        detail = f"The limit is {limit.count:,} {limit.what} in {limit.period:,.0f} seconds."
        raise HTTPException(429, detail, {"Retry-After": str(math.ceil(wait))})
