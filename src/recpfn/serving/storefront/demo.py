"""The demo's shop: one page that uses /recpfn.js just as a real shop's would, in front of the service."""

import hmac
import zlib
from html import escape
from pathlib import Path

import polars as pl
from jinja2 import Template
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from recpfn.io.time_units import DAY
from recpfn.recommender import RecPFN
from recpfn.serving.access import SIGNING_KEY_FILE, own_token
from recpfn.serving.http.app import create_app

PREFIX = "/shop/"
PAGE = Template((Path(__file__).parent / "demo.html").read_text("utf-8"), autoescape=True)
PICTURE = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">'
    '<rect width="100" height="100" rx="8" fill="hsl({hue} 55% 85%)"/>'
    '<text x="50" y="62" text-anchor="middle" font-family="sans-serif" font-size="34" fill="hsl({hue} 45% 30%)">'
    "{initials}</text></svg>"
)
KEPT_ANSWERS = DAY  # seconds
N_ACCOUNTS = 3  # that one can log in to


def create_demo_shop(events: pl.DataFrame, items: pl.DataFrame, model: str, folder: Path, port: int) -> ASGIApp:
    """Fit a log into a folder, and return its service with the shop under /shop/."""
    items = items.with_columns(
        link=pl.format(PREFIX + "?item={}", "item_id"), image_link=pl.format(PREFIX + "pictures/{}", "item_id")
    )
    RecPFN(model).fit(events, items).save(folder)
    origins = [f"http://127.0.0.1:{port}", f"http://localhost:{port}"]
    service = create_app(folder, keep_answers=KEPT_ANSWERS, allow_origins=origins)
    catalogue = {str(row["item_id"]): row for row in items.iter_rows(named=True)}
    accounts = [str(user) for user in events["user_id"].unique().sort().head(N_ACCOUNTS)]
    key = own_token(folder, SIGNING_KEY_FILE)

    async def page(request: Request) -> Response:
        customer = request.cookies.get("household")  # a real shop would ask for a password
        customer = customer if customer in accounts else None
        signature = customer and hmac.new(key.encode(), f"customer:{customer}".encode(), "sha256").hexdigest()
        item = catalogue.get(request.query_params.get("item", ""))
        return HTMLResponse(PAGE.render(item=item, accounts=accounts, customer=customer, signature=signature))

    async def picture(request: Request) -> Response:
        """Draw an item's initials in its category's colour, since the data has no pictures."""
        if (item := catalogue.get(request.path_params["item"])) is None:
            return Response(status_code=404)
        initials = "".join([word[0] for word in item["title"].split() if word[0].isalpha()][:2])
        hue = zlib.crc32(str(item["category"]).encode()) % 360
        return Response(PICTURE.format(hue=hue, initials=escape(initials)), media_type="image/svg+xml")

    shop = Starlette(routes=[Route(PREFIX, page), Route(PREFIX + "pictures/{item}", picture)])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (shop if scope.get("path", "").startswith(PREFIX) else service)(scope, receive, send)

    return app
