"""/recpfn.js in a real browser, on a page from another origin."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import polars as pl
import pytest
from playwright.sync_api import expect
from samples import HOSTILE_TITLE, ring
from served import signed_customer
from starlette.responses import HTMLResponse

from benchmarks import servers
from recpfn import RecPFN
from recpfn.data.groceries import load_groceries, load_prices
from recpfn.serving import server
from recpfn.serving.http.app import create_app
from recpfn.serving.storefront.demo import create_demo_shop

TOKEN = "s" * 16
SLOT = '<div data-recpfn="for_you"></div>'
STORED = "Object.values(localStorage).map(JSON.parse)[0]"
IS_SENT = f"() => {STORED}?.queue.length === 0"
pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")  # baselines stand in for the model
expect.set_options(timeout=30_000)


@contextmanager
def running(app, port, **more):
    own = server.Server(
        server.uvicorn.Config(app, port=port, http=server.StallTrackingProtocol, log_level="error", **more)
    )
    (thread := threading.Thread(target=own.run)).start()
    try:
        servers.wait_until(lambda: own.started)
        yield f"http://{servers.HOST}:{port}"
    finally:
        own.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service with the default placements, and a shop at another origin whose every page is `site.html`."""
    site = SimpleNamespace(folder=tmp_path_factory.mktemp("shop"), html="")
    number = pl.int_range(40)
    is_hostile = number == 13
    items = pl.select(
        item_id=pl.format("i{}", number),
        title=pl.when(is_hostile).then(pl.lit(HOSTILE_TITLE)).otherwise(pl.format("Thing {}", number)),
        price=number + 0.5,
        margin=pl.lit("0.3737"),
        link=pl.when(is_hostile).then(pl.lit("Java\tScript:window.attacked=1")).otherwise(pl.format("/p/i{}", number)),
        image_link=pl.when(is_hostile).then(pl.lit("javascript:1")).otherwise(pl.format("/i{}.png, /more.png", number)),
    )
    RecPFN("markov").fit(ring(), items).save(site.folder)

    async def pages(scope, receive, send):
        await HTMLResponse(site.html)(scope, receive, send)

    with running(pages, servers.free_port(), lifespan="off") as site.origin:
        app = create_app(site.folder, token=TOKEN, keep_answers=3600, allow_origins=[site.origin])
        with running(app, servers.free_port()) as site.service:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=site.service, headers=headers, trust_env=False) as site.client:
                yield site


@pytest.fixture
def tab(browser):
    """A new visitor. It fails on any error that reaches the page, and notes the bodies sent to the service."""
    tab, errors = browser.new_page(), []
    tab.sent = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: "/storefront/" in request.url and tab.sent.append(request.post_data))
    yield tab
    tab.close()
    assert not errors


def visit(tab, site, body=SLOT, attributes="data-consent"):
    script = f'<script async src="{site.service}/recpfn.js" data-currency="EUR" {attributes}></script>'
    site.html = f'<!doctype html><html lang="en">{script}<p id="own">The shop</p>{body}'
    tab.goto(site.origin)


def first_card(tab):
    return tab.locator("[data-item-id]").first


def history_of(site, user):
    latest = site.client.post("/console/customer", json={"user_id": user}).json()["latest"]
    return [item["item_id"] for item in reversed(latest)]


def test_a_guest_sees_clicks_buys_and_logs_in_and_the_slot_earns_the_purchase(tab, site):
    def figures():
        slots = site.client.get("/experiments").json()["slots"]
        own = next((slot for slot in slots if slot["slot"] == "for_you"), {})
        return [own.get(name, 0) for name in ("clicked", "bought", "revenue")]

    before = figures()
    visit(tab, site, attributes='data-consent data-item="i6"')
    expect(first_card(tab)).to_have_text("Thing 7€7.50")
    expect(first_card(tab).locator("img")).to_have_attribute("src", f"{site.origin}/i7.png")
    assert tab.locator(".recpfn-item").count() == 6
    site.html = site.html.replace('data-item="i6"', "") + '<button data-recpfn-cart="i7">Add</button>'
    first_card(tab).click()
    expect(tab).to_have_url(f"{site.origin}/p/i7")
    expect(first_card(tab)).to_have_attribute("data-item-id", "i8")
    tab.get_by_role("button").click()
    for _ in range(2):  # the confirmation page is loaded again
        tab.evaluate("recpfn.purchase(1001, [{item_id: 'i7', price: '7.50', quantity: 2}])")
        tab.wait_for_function(IS_SENT)
    tab.evaluate("({id, signature}) => recpfn.login(id, signature)", signed_customer(site.folder, "ann"))
    tab.wait_for_function(f"() => {STORED}.guest === null")
    assert history_of(site, "ann") == ["i6", "i7", "i7", "i7"]  # a view, and then a click, a cart and a purchase
    assert [now - earlier for now, earlier in zip(figures(), before, strict=True)] == [1, 1, 15]
    assert signed_customer(site.folder, "ann")["signature"] not in tab.evaluate("JSON.stringify(localStorage)")
    tab.evaluate("recpfn.logout(), recpfn.view('i20')")
    expect(first_card(tab)).to_have_attribute("data-item-id", "i21")
    assert "i20" not in history_of(site, "ann")


def test_one_visitor_cannot_read_or_write_as_another(tab, site):
    before = history_of(site, "u1")
    own = signed_customer(site.folder, "mallory")["signature"]
    visit(tab, site, attributes=f'data-consent data-item="i30" data-customer="u1" data-signature="{own}"')
    tab.wait_for_function(f"() => {STORED}?.guest")  # the script goes on as a guest
    statuses = tab.evaluate(
        f"""async (service) => {{
            const visitor = {{ ...{STORED}.guest, id: "u1" }};
            const post = (path, body) => fetch(service + path, {{ method: "POST", body: JSON.stringify(body) }})
                .then((reply) => reply.status, () => "unreadable");
            return Promise.all([
                post("/storefront/placements/again", {{ visitor }}),
                post("/storefront/events", {{ visitor, events: [{{ id: "1", type: "view", item_id: "i30" }}] }}),
                post("/storefront/login", {{ guest: {STORED}.guest, customer: visitor }}),
                post("/storefront/placements/again", {{ user_id: "u1" }}),
                post("/recommend", {{ user_id: "u1" }}),
            ]);
        }}""",
        site.service,
    )
    assert statuses == [401, 401, 401, 422, "unreadable"] and history_of(site, "u1") == before


def test_nothing_is_stored_or_sent_without_consent(tab, site):
    customer = signed_customer(site.folder, "cautious")
    body = SLOT + '<div data-recpfn="cart" data-cart="i33"></div>'
    visit(tab, site, body, f'data-item="i22" data-customer="cautious" data-signature="{customer["signature"]}"')
    expect(tab.locator(".recpfn-items")).to_have_count(2)
    assert tab.sent == 2 * ['{"item_id":"i22","cart":[],"visitor":null}']
    assert tab.evaluate("localStorage.length + sessionStorage.length") == 0 and not tab.context.cookies()
    tab.evaluate("recpfn.push(['consent', true])")
    expect(first_card(tab)).to_have_attribute("data-item-id", "i23")
    tab.evaluate("recpfn.consent(false), recpfn.view('i2')")
    expect(first_card(tab)).not_to_have_attribute("data-item-id", "i23")
    assert tab.evaluate("localStorage.length") == 0 and history_of(site, "cautious") == ["i22"]


def test_a_catalogue_stays_text_in_both_kinds_of_card(tab, site):
    template = """<div data-recpfn="for_you"><template>
        <p title="{title}" onclick="{title}"><a href="{link}">{title}</a><a href="/?p={title}">{margin}</a></p>
    </template></div>"""
    with tab.expect_response("**/placements/for_you") as reply:
        visit(tab, site, SLOT + template, 'data-consent data-item="i12"')
    assert "3737" not in reply.value.text()
    cards = tab.locator('[data-item-id="i13"]')
    expect(cards).to_have_count(2)
    for card in cards.all():
        card.get_by_text("<img").click()
        assert HOSTILE_TITLE in card.text_content() and not card.locator("img, script").count()
    assert cards.first.get_attribute("href") is None and cards.last.get_attribute("onclick") is None
    links = [link.get_attribute("href") for link in cards.last.locator("a").all()]
    assert links[0] is None and links[1].startswith(f"{site.origin}/?p=%3Cimg%20src")
    assert tab.evaluate("window.attacked") is None


def test_a_failing_service_harms_no_page_and_loses_no_event(tab, site):
    signature = signed_customer(site.folder, "patient")["signature"]
    attributes = f'data-consent data-customer="patient" data-signature="{signature}"'
    body = '<div data-recpfn="for_you">Our own choice</div><div data-recpfn="cart" data-where="{"></div>'
    tab.route("**/placements/*", lambda route: None)  # it never answers
    tab.route("**/events", lambda route: route.abort())
    with tab.expect_event("requestfailed"):
        visit(tab, site, body, attributes + ' data-item="i1"')
    tab.evaluate("recpfn.purchase(7, [{item_id: 'i2', quantity: -1}, {item_id: 'i3'}]), recpfn.purchase(8, null)")
    expect(tab.locator("body")).to_have_text("The shopOur own choice")
    tab.unroute_all(behavior="ignoreErrors")
    tab.route("**/events", lambda route: route.fulfill(status=503), times=1)
    visit(tab, site, body, attributes)
    tab.wait_for_function(IS_SENT)
    assert history_of(site, "patient") == ["i1", "i3"]  # the faulty line alone is given up


def test_in_the_demo_shop_a_click_changes_the_suggestions(tab, tmp_path):
    events, items = load_groceries(4)
    port = servers.free_port()
    app = create_demo_shop(events, items.join(load_prices(), "item_id"), "itemknn", tmp_path, port)
    cards = tab.locator('[data-recpfn="for_you"] .recpfn-item')
    with running(app, port) as address:
        tab.goto(f"{address}/shop/")
        expect(cards).to_have_count(6)
        before = cards.all_text_contents()
        title = cards.last.locator(".recpfn-title").text_content()
        cards.last.click()
        expect(tab.locator("h1")).to_have_text(title)
        assert tab.locator("article img").evaluate("picture => picture.decode().then(() => true)")
        tab.get_by_text("The demo shop").click()
        expect(tab).to_have_url(f"{address}/shop/")
        expect(cards).to_have_count(6)
        assert cards.all_text_contents() != before
