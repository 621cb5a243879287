"""The console, in a real browser."""

import threading
import tomllib

import httpx
import polars as pl
import pytest
from playwright.sync_api import expect
from samples import HOSTILE_TITLE, catalogue, ring

from benchmarks import servers
from recpfn import Placements, RecPFN
from recpfn.serving import server
from recpfn.serving.http.app import create_app

TOKEN = "s" * 16
FITS = "document.documentElement.scrollWidth <= innerWidth"
FOCUS_IS_IN_VIEW = """() => {
    const { left, right, top, bottom } = document.activeElement.getBoundingClientRect();
    return document.activeElement.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
}"""
LINES_OF_EACH = """nodes => nodes.map((node) => {
    const range = document.createRange();
    range.selectNodeContents(node);
    return range.getClientRects().length;
})"""
SITE = """# The shop's own note.
[slots.for_you]
question = "for_you"
k = 8
where = { on_sale = true }  # only what is on sale
arms.control = { show = "bestsellers" }
arms.ours = {}

[slots.trending]
question = "trending"
k = 7

[slots.together]
question = "together"
k = 3

[slots.cart]
question = "cart"
k = 3

[pages]
home = ["for_you", "trending"]
product = ["together", "cart"]
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def address(folder):
    titles, port = [f"Thing {n}" for n in range(40)], servers.free_port()
    titles[3], titles[4] = "Amélie <b>", f"Teapot {HOSTILE_TITLE}"
    items = catalogue().with_columns(title=pl.Series(titles), picture=pl.lit(f"http://{servers.HOST}:{port}/none.png"))
    RecPFN().fit(ring(), items).remove_items(["i39"]).save(folder / "shop")
    (folder / "site.toml").write_text(SITE)
    app = create_app(folder / "shop", token=TOKEN, placements=folder / "site.toml", keep_answers=3600)
    running = server.Server(server.uvicorn.Config(app, port=port, http=server.StallTrackingProtocol, log_level="error"))
    (thread := threading.Thread(target=running.run)).start()
    servers.wait_until(lambda: running.started)
    yield f"http://{servers.HOST}:{port}"
    running.should_exit = True
    thread.join()


@pytest.fixture
def service(address):
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
        yield client


@pytest.fixture
def site_file(folder, service):
    """The placements file, which is put back afterwards."""
    digest = service.get("/console/overview").json()["file_digest"]
    yield folder / "site.toml"
    (folder / "site.toml").write_text(SITE)
    servers.wait_until(lambda: service.get("/console/overview").json()["file_digest"] == digest)


@pytest.fixture
def console(page, address):
    page.goto(address)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Customer id")).to_be_focused()
    return page


def slot(page, name):
    return page.locator("#lists section").filter(has=page.get_by_role("heading", name=name, exact=True))


def ids_in(section, which=".before"):
    return section.locator(f"{which} bdi[title]").evaluate_all("nodes => nodes.map(node => node.title)")


def look_up(page, user):
    page.get_by_label("Customer id").fill(user)
    page.get_by_label("Customer id").press("Enter")
    expect(page.locator("#chosen")).to_contain_text(f"Customer {user}")
    expect(page.locator("#lists")).to_have_attribute("aria-busy", "false")


def try_rule(section, action, clicks=1, **fields):
    expect(section.locator("form")).not_to_have_attribute("aria-busy", "true")
    section.locator("details").evaluate("node => node.open = true")
    section.locator("[name=action]").select_option(action)
    for name, value in fields.items():
        field = section.locator(f"[name={name}]")
        field.select_option(value) if name == "column" else field.fill(value)
    section.get_by_text("Try it").click(click_count=clicks)


def test_the_printed_link_opens_it_and_the_token_leaves_the_address_bar(page, address):
    page.goto(f"{address}/#token={TOKEN}")
    expect(page.get_by_label("Customer id")).to_be_visible()
    assert TOKEN not in page.url
    page.reload()
    expect(page.get_by_label("Customer id")).to_be_visible()


def test_it_shows_a_page_as_the_site_gets_it_and_records_nothing(console, service):
    before = service.get("/experiments").json()["slots"]
    shown = {}
    for user in ("u1", "u2", "u3"):
        look_up(console, user)
        shown[user] = (
            [ids_in(slot(console, name)) for name in ("For you", "Trending")],
            slot(console, "For you").inner_text(),
        )
    assert service.get("/experiments").json()["slots"] == before
    for user, (lists, text) in shown.items():
        real = service.post("/placements/home", json={"user_id": user}).json()
        assert lists == [[item["item_id"] for item in real["slots"][name]] for name in ("for_you", "trending")]
        assert f"in the arm {real['arms']['for_you']}" in text and list(map(len, lists)) == [8, 7]
    service.post("/events", json={"events": [{"id": console.viewport_size["width"], "user_id": "u9", "item_id": "i2"}]})
    expect(console.locator("#freshness")).not_to_contain_text("next refresh: 0")
    expect(console.locator("#experiments")).to_contain_text("It is too early to say")


def test_by_keyboard_from_a_search_to_reasons_and_back(console, address):
    fetched = []
    console.on("request", lambda request: fetched.append(request.url))
    console.locator("#placement").select_option("product")
    look_up(console, "u1")
    expect(console.locator("#about")).to_contain_text("6 events")
    console.get_by_label("Search by title or id").press_sequentially("amelie")
    expect(console.locator("#found bdi[title]")).to_have_text(["Amélie <b>"])
    for key in ("Tab", "Tab", "Tab", "Enter", "Shift+Tab", "Shift+Tab", "Enter"):
        console.keyboard.press(key)
    expect(console.locator("#chosen")).to_have_text("Customer u1, viewing Amélie <b>, 1 in the cart")
    expect(console.locator("#chosen")).to_be_in_viewport()
    teapot = slot(console, "Together").get_by_role("listitem").filter(has_text="Teapot")
    expect(teapot).to_contain_text(f"Teapot {HOSTILE_TITLE} i4Often bought together with Amélie <b>.")
    expect(slot(console, "Together").get_by_role("heading", level=2)).to_be_in_viewport()
    teapot.get_by_text("Open its page").press("Enter")
    expect(slot(console, "Together").get_by_role("heading", level=2)).to_be_focused()
    assert (
        console.evaluate(FITS) and not console.locator("img, b").count() and console.evaluate("window.attacked") is None
    )
    console.get_by_text("Start again").press("Enter")
    expect(console.locator("#chosen")).to_have_text("An anonymous visitor")
    assert all(url.startswith(address) and "png" not in url for url in fetched)


def test_rules_add_to_the_slots_own_and_can_be_kept(console):
    section = slot(console, "For you")
    try_rule(section, "where", column="shelf", value="s2")
    expect(section.locator(".after li")).to_have_count(4)
    assert set(ids_in(section, ".after")) == {"i2", "i12", "i22", "i32"}
    expect(section.locator(".before mark").first).to_have_text("went")
    last = ids_in(section, ".after")[-1]
    try_rule(section, "pin", id=last, number="1")
    expect(section.locator(".after bdi[title]").first).to_have_attribute("title", last)
    try_rule(section, "maximise", column="shelf")
    expect(section.locator(".refusal")).to_contain_text("numbers")
    kept = console.locator("#toml").input_value()
    assert "# The shop's own note." in kept and "# only what is on sale" in kept and console.evaluate(FITS)
    assert Placements.of_text(kept, "it").slots["for_you"].rules["pin"] == {last: 1}
    assert tomllib.loads(kept)["slots"]["for_you"]["where"].keys() == {"on_sale", "shelf"}


@pytest.mark.filterwarnings("ignore:No item matches")
@pytest.mark.parametrize("page", [(360, 740)], indirect=True)
def test_a_rule_says_what_it_replaces_or_that_it_does_nothing_and_survives_a_reload(console):
    section = slot(console, "For you")
    rules = section.locator(".rules li")
    try_rule(section, "pin", id="thing 222")
    expect(section.locator(".refusal")).to_contain_text("No item has the title or id “thing 222”")
    try_rule(section, "pin", id="thing 22", clicks=2)
    expect(section.locator(".after bdi[title]").first).to_have_attribute("title", "i22")
    expect(section.locator(".titles option")).to_have_attribute("value", "i22")
    try_rule(section, "pin", id="i24")
    expect(rules.last).to_contain_text("It replaces pin = {i22 = 1}.")
    try_rule(section, "boost", column="shelf", value="s9", clicks=2)
    expect(rules.last).to_contain_text("No item has such a value.")
    expect(section.locator(".values option")).to_have_count(5)
    try_rule(section, "deny", id="i1")  # which is out of stock
    expect(rules.last).to_contain_text("It changes nothing in this list.")
    expect(section.get_by_text("Try it")).to_be_in_viewport(timeout=2000)
    texts = rules.all_inner_texts()
    console.reload()
    console.get_by_label("Token").fill(TOKEN)
    console.keyboard.press("Enter")
    expect(rules).to_have_count(4)
    assert rules.all_inner_texts() == texts


@pytest.mark.parametrize("page", [(1280, 900)], indirect=True)
def test_the_download_holds_later_edits_and_installed_rules_leave_the_trial(console, site_file):
    section = slot(console, "For you")
    try_rule(section, "boost", column="shelf", value="s2")
    expect(section.locator(".rules li")).to_have_count(1)
    site_file.write_text(SITE + "[half written")
    console.get_by_text("Download it").click()
    expect(console.locator("#file-problem")).to_contain_text("must be corrected first")
    site_file.write_text(SITE.replace("k = 7", "k = 5  # shorter"))
    with console.expect_download() as download:
        console.get_by_text("Download it").click()
    kept = download.value.path().read_text()
    assert "k = 5  # shorter" in kept and len(tomllib.loads(kept)["slots"]["for_you"]["boost"]) == 1
    site_file.write_text(kept)
    expect(console.locator("#installed")).to_contain_text("no longer on trial")
    try_rule(section, "boost", column="shelf", value="s2")
    expect(section.locator(".refusal")).to_have_text("The slot has this rule already.")
    expect(section.locator(".rules li")).to_have_count(0)


def test_trends_are_always_there_lists_change_length_and_the_focus_stays_in_view(console, service):
    expect(console.locator("#trends li")).to_have_count(10)
    console.locator("#trends-length").fill("3")
    expect(console.locator("#trends li")).to_have_count(3)
    slot(console, "For you").get_by_label("Length").fill("12")
    expect(slot(console, "For you").locator(".before li")).to_have_count(12)
    console.keyboard.press("Tab")
    console.locator("#trends").get_by_text("Open its page").last.press("Enter")
    expect(console.locator("#placement")).to_have_value("product")
    expect(slot(console, "Together").locator(".before li")).to_have_count(3)
    expect(console.locator("#trends li")).to_have_count(3)
    for _ in range(25):
        assert console.evaluate(FOCUS_IS_IN_VIEW)
        console.keyboard.press("Shift+Tab")


@pytest.mark.parametrize("page", [(320, 740)], indirect=True)
def test_numbers_do_not_break_across_lines(console):
    figures = {"slot": "a_slot_with_a_long_name", "shown": 12_345_678, "clicked": 234_567, "bought": 45_678}
    reply = {"experiments": [], "slots": [figures | {"revenue": 1_234_567.89}]}
    console.route("**/experiments", lambda route: route.fulfill(json=reply))
    console.goto(f"{console.url}#token={TOKEN}")
    cells = console.locator("#experiments td:not(:first-child)")
    expect(cells.first).to_have_text("12,345,678")
    assert cells.evaluate_all(LINES_OF_EACH) == [1] * 4 and console.evaluate(FITS)


@pytest.mark.parametrize("page", [(1280, 900)], indirect=True)
def test_it_notices_by_itself_that_the_service_goes_and_comes_back(console):
    expect(slot(console, "For you").locator(".before li")).to_have_count(8)
    console.context.set_offline(True)
    expect(console.get_by_role("alert")).to_contain_text("does not answer")
    console.context.set_offline(False)
    expect(slot(console, "For you").locator(".before li")).to_have_count(8)
    expect(console.get_by_role("alert")).to_be_hidden()


def test_search_puts_an_exact_match_first_shows_more_and_marks_what_was_removed(console):
    console.get_by_label("Search by title or id").fill("thing 1")
    expect(console.locator("#found bdi[title]").first).to_have_text("Thing 1")
    console.get_by_text("Show more").click()
    expect(console.locator("#found li")).to_have_count(13)
    console.get_by_label("Search by title or id").fill("i39")
    expect(console.locator("#found mark")).to_have_text("removed")


def test_a_double_click_and_an_outage(console):
    console.locator("#placement").select_option("product")
    for n in (0, 1):
        console.locator("#found").get_by_text("Add to cart").nth(n).dblclick()
    console.locator("#cart").get_by_text("Remove").first.dblclick()
    expect(console.locator("#cart li")).to_have_count(1)
    console.get_by_label("Customer id").fill("u5")
    console.context.set_offline(True)
    console.keyboard.press("Enter")
    expect(console.get_by_role("alert")).to_contain_text("does not answer")
    expect(console.locator("#lists li")).to_have_count(0)
    console.context.set_offline(False)
    console.get_by_text("Try again").dispatch_event("click")
    expect(console.locator("#chosen")).to_have_text("Customer u5, 1 in the cart")
    expect(slot(console, "Cart").locator(".before li")).to_have_count(3)
