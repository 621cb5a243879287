"""The console, in a real browser."""

import re
import threading

import polars as pl
import pytest
from playwright.sync_api import expect
from samples import HOSTILE_TITLE, catalogue, ring

from benchmarks import servers
from recpfn import RecPFN
from recpfn.serving import server
from recpfn.serving.app import create_app

TOKEN = "s" * 16
FITS = "document.documentElement.scrollWidth <= innerWidth"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, titles, port = tmp_path_factory.mktemp("shop"), [f"Thing {n}" for n in range(40)], servers.free_port()
    titles[3], titles[4] = "Amélie <b>", f"Teapot {HOSTILE_TITLE}"
    items = catalogue().with_columns(title=pl.Series(titles), picture=pl.lit(f"http://{servers.HOST}:{port}/none.png"))
    RecPFN().fit(ring(), items).save(folder)
    running = server.Server(
        server.uvicorn.Config(create_app(folder, token=TOKEN), port=port, http=server.Impatient, log_level="error")
    )
    (thread := threading.Thread(target=running.run)).start()
    servers.wait_until(lambda: running.started)
    yield f"http://{servers.HOST}:{port}"
    running.should_exit = True
    thread.join()


def signed_in(page, address):
    page.goto(address)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Customer id")).to_be_focused()


def slot(page, name):
    return page.locator("#lists section").filter(has=page.get_by_role("heading", name=name, exact=True))


def test_by_keyboard_from_a_customer_to_reasons_and_back(page, address):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    signed_in(page, address)
    expect(page.locator("#freshness")).to_contain_text("150 customers and 40 items")
    page.keyboard.type("u1\n")
    expect(page.locator("#about")).to_contain_text("6 events")
    expect(slot(page, "Again").get_by_role("listitem").first).to_contain_text("You chose this before")
    for key in ("Tab", "Tab", *"amelie"):
        page.keyboard.press(key)
    expect(page.locator("#found bdi[title]")).to_have_text(["Amélie <b>"])
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#chosen")).to_have_text("Customer u1, viewing Amélie <b>, 1 in the cart")
    expect(page.locator("#chosen")).to_be_in_viewport()
    expect(page.locator("#found").get_by_text("Add")).to_be_focused()
    best = slot(page, "Together").get_by_role("listitem").first
    expect(best).to_contain_text(f"Teapot {HOSTILE_TITLE} i4Often bought together with Amélie <b>.")
    best.get_by_text("View", exact=True).press("Enter")
    expect(slot(page, "Together").get_by_role("heading")).to_be_focused()
    assert page.evaluate(FITS) and not page.locator("img, b").count() and page.evaluate("window.attacked") is None
    page.get_by_text("Start again").press("Enter")
    expect(page.locator("#chosen")).to_have_text("A stranger")
    assert all(url.startswith(address) and "png" not in url for url in fetched)


def test_a_rule_a_double_click_and_an_outage(page, address):
    signed_in(page, address)
    page.get_by_label("Column").select_option("shelf")
    page.get_by_label("Value").fill("s2")
    page.get_by_text("Try it").click()
    expect(page.locator("#toml")).to_have_text('where = { "shelf" = { "=" = "s2" } }')
    expect(slot(page, "Trending").locator("bdi[title]").filter(has_text=re.compile(r"[27]$"))).to_have_count(6)
    for n in (0, 1):
        page.locator("#found").get_by_text("Add").nth(n).dblclick()
    page.get_by_text("Remove").first.dblclick()
    expect(page.locator("#cart li")).to_have_count(1)
    page.context.set_offline(True)
    page.get_by_text("No rule").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#lists li")).to_have_count(0)
    page.context.set_offline(False)
    page.get_by_text("Try again").click()
    expect(slot(page, "Cart").get_by_role("listitem")).to_have_count(6)
