"""What posts and answers cost, in counts of work. `benchmarks.speed` has the times."""

import random
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from samples import START
from served import client_of, items, new_database

from recpfn import DataError, RecPFN, read_items
from recpfn.dataset import derived_arrays
from recpfn.dataset.filter_columns import FilterColumn
from recpfn.dataset.items import ItemInfo
from recpfn.engine.editing import rewrite_items
from recpfn.engine.ranking.exploring import thompson_weights
from recpfn.engine.request import Exposure
from recpfn.serving.journal import answer_tables, exposure
from recpfn.serving.journal.applying import check_operations, with_stock_of
from recpfn.serving.journal.entries import Entry, Operation
from recpfn.serving.journal.journal import Journal, insert_rows
from recpfn.serving.journal.pending import Pending
from recpfn.serving.journal.schema import ANSWERS, EXPLORED, OUTCOMES

N_ITEMS = 3000
USERS = ["u1", "u2", "nobody"]
RULES = [
    {},
    {"where": {"in_stock": True, "price": {"<": 40}}, "cap": {"colour": 2}},
    {"boost": [({"colour": "red"}, 4), ({"price": {">": 50}, "tags": "sale"}, 0.5)], "deny": {"u1": ["i3", "i4"]}},
    {"maximise": "price", "where_any": [{"tags": "sale"}, {"colour": "red"}]},
    {"promote": [({"tags": "new"}, 0.3)], "explore": 0.2, "offset": 7},
    {"like_item": {"price": "<", "colour": "!="}},
]


def boutique(n_variants):
    """A log that sells a tenth of the products, and a catalogue with decimal commas and tags."""
    rng, numbers = np.random.default_rng(0), range(N_ITEMS)
    log = {
        "user_id": [f"u{n}" for n in rng.integers(100, size=2000)],
        "item_id": [f"i{n}" for n in rng.integers(N_ITEMS // 10, size=2000)],
        "timestamp": START + 600 * np.arange(2000),
    }
    catalogue = {
        "item_id": [f"i{n}" for n in numbers],
        "title": [f"Thing {n}" for n in numbers],
        "colour": rng.choice(["red", "blue", "tan"], N_ITEMS),
        "in_stock": rng.choice(["Y", "N"], N_ITEMS, p=[0.8, 0.2]),
        "price": [f"{n % 89 + 1},50" for n in numbers],
        "tags": [["sale", "new", "old"][n % 3 :] for n in numbers],
    }
    products = {"item_group_id": [f"p{n // n_variants}" for n in numbers]} if n_variants > 1 else {}
    return pl.DataFrame(log), pl.DataFrame(catalogue | products)


@pytest.fixture(scope="module", params=[1, 3], ids=["items", "variants"])
def fitted(request):
    return RecPFN("markov").fit(*boutique(request.param))


def post(snapshot, *operations):
    return with_stock_of(snapshot, [Entry(0, 0, operation) for operation in operations], on_fault=None)


def lists_under(snapshot, rules, k=12):
    return RecPFN.of_snapshot(snapshot).recommend(USERS, k=k, on_unknown="ignore", **rules)


@pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
def test_posted_items_give_the_lists_of_a_catalogue_that_was_written_anew(fitted):
    rng = random.Random(0)
    values = {
        "In Stock": ["Y", "N", "N", "false", None],
        "price": ["0,25", "39,99", "1.250,00", "77", "soon", None],
        "colour": ["red", "RED", "green", None],
        "tags": [["sale"], ["new", "two words"], "sale", None],
        "title": ["Kettle"],
    }
    snapshot, operations, versions = fitted.snapshot, [], []
    for step in range(60):
        rules = RULES[step % len(RULES)]
        shown = lists_under(snapshot, rules)["item_id"].to_list()
        item = rng.choice([*shown, *(operation.key for operation in operations), f"i{rng.randrange(N_ITEMS)}"])
        cells = {name: rng.choice(values[name]) for name in rng.sample(list(values), 2)}
        operations.append(Operation("item", item, cells) if step % 10 else Operation("remove item", item, {}))
        snapshot = post(snapshot, operations[-1])
        versions.append(snapshot)
    assert snapshot.data is fitted.snapshot.data

    for step in (59, 30, 31):  # a question may still be reading an earlier version
        change = Pending().take(Entry(0, 0, own) for own in operations[: step + 1]).change(snapshot.data)
        written = rewrite_items(fitted.snapshot, change)
        folded = rewrite_items(versions[step], Pending().change(snapshot.data))
        assert folded.data.item_info.frame.equals(written.data.item_info.frame)
        assert np.array_equal(folded.catalogue.is_offered, written.catalogue.is_offered)
        assert versions[step].catalogue.all_titles.equals(written.catalogue.all_titles)
        for rules in RULES:
            assert lists_under(versions[step], rules, 150).equals(lists_under(written, rules, 150)), rules
            assert not lists_under(fitted.snapshot, rules, 150).equals(lists_under(written, rules, 150))


@pytest.fixture
def passes(monkeypatch):
    """Counts what is worked out for the whole catalogue."""
    counts = Counter()

    def count(owner, name, is_whole):
        function = getattr(owner, name)

        def counting(*arguments, **keywords):
            counts[name] += is_whole(*arguments)
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counting)

    def derive(self, name, inputs, compute, patch=None):
        def counting():
            counts[name] += patch is not None and len(inputs[0]) == N_ITEMS
            return compute()

        return usual_derive(self, name, inputs, counting, patch)

    usual_derive = derived_arrays.DerivedArrays.derive
    monkeypatch.setattr(derived_arrays.DerivedArrays, "derive", derive)
    count(ItemInfo, "__init__", lambda *_: True)
    count(FilterColumn, "meets", lambda column, _: len(column.text) == N_ITEMS)
    count(FilterColumn, "_parse_all_but_strays", lambda *_: True)
    for name in ("argsort", "unique", "bincount"):
        count(np, name, lambda values, *_: len(values) >= N_ITEMS // 2)
    return counts


@pytest.mark.parametrize("rules", RULES[:5], ids=range(5))
def test_a_posted_item_and_the_next_answer_take_no_pass_over_the_catalogue(fitted, passes, rules):
    def ask(snapshot):
        return RecPFN.of_snapshot(snapshot).recommend(["u1"], k=3, **rules)["item_id"].to_list()

    snapshot = post(fitted.snapshot, Operation("remove item", "i2999", {}))  # so that every list has a mask to patch
    for step in range(6):
        first = ask(snapshot)[0]
        if step == 1:
            passes.clear()
        operation = Operation("item", first, {"in_stock": "N", "price": f"{step},99"})
        check_operations(snapshot, [operation], text_ids=False)
        snapshot = post(snapshot, operation if step < 5 else Operation("remove item", first, {}))
        assert first not in ask(snapshot)
    assert not +passes


def test_the_first_units_of_a_shop_that_did_not_count_them_withhold_no_other_item():
    log, catalogue = boutique(1)
    snapshot = RecPFN("popular").fit(log, catalogue.select("item_id", "title", stock=0)).snapshot
    assert lists_under(snapshot, {}).height == 36
    edited = post(snapshot, Operation("item", "i2999", {"stock": "4"}))
    assert edited.data is snapshot.data and lists_under(edited, {}).equals(lists_under(snapshot, {}))


def test_many_edits_a_new_column_and_a_launch_date_go_into_the_dataset():
    log, catalogue = boutique(1)
    snapshot = RecPFN("popular").fit(log, catalogue.with_columns(launched=pl.lit("2020-01-01"))).snapshot
    edited = post(snapshot, Operation("item", "i1", {"colour": "pink"}))
    many = [Operation("item", f"i{n}", {"price": "7.25"}) for n in range(N_ITEMS // 10)]
    for operations in (many, [Operation("item", "i2", {"new": "1"})], [Operation("item", "i2", {"launched": None})]):
        later = post(edited, *operations)
        assert later.edited_catalogue is None
        assert later.data.descriptions.catalogue.filter(colour="pink")["item_id"].to_list() == ["i1"]


def test_a_title_past_the_limit_is_refused_for_known_and_new_items():
    log, catalogue = boutique(1)
    snapshot = RecPFN("popular").fit(log, read_items(catalogue, text=["title", "tags"])).snapshot
    for item in ("i1", "new"):
        with pytest.raises(DataError, match="past the limit"):
            check_operations(snapshot, [Operation("item", item, {"tags": ["x" * 2000] * 60})], text_ids=False)


def test_a_stock_feed_counts_at_once_over_http_and_reaches_the_folder(fitted, tmp_path):
    fitted.save(tmp_path / "shop")
    with client_of(tmp_path / "shop") as client:
        live = client.app.state.service.live
        data = live.snapshot.data
        first, second = items(client, user_id="u1", k=2)
        changes = [{"item_id": first, "columns": {"in_stock": "N"}}, {"item_id": second, "columns": {"title": "Pan"}}]
        for change in changes:
            assert client.post("/items", json={"items": [change]}).status_code == 204
        listed = {
            row["item_id"]: row["title"] for row in client.post("/recommend", json={"user_id": "u1"}).json()["items"]
        }
        assert first not in listed and listed[second] == "Pan"
        assert client.get("/items", params={"q": "pan"}).json() == [{"item_id": second, "title": "Pan"}]
        assert live.snapshot.data is data and live.pending.count == 2
    assert RecPFN.load(tmp_path / "shop").titles[second] == "Pan"


def test_repeated_boosts_read_no_column_however_few_masks_the_cache_holds(passes, monkeypatch):
    monkeypatch.setattr(derived_arrays, "MOST_BYTES", 0)
    recommender = RecPFN("popular").fit(*boutique(1))
    for count in (30, 60, 300):
        boosts = [({"item_id": f"i{count + n}"}, 2) for n in range(count)]
        passes.clear()
        first = recommender.recommend(["u1"], boost=boosts)
        assert passes["meets"] == count
        passes.clear()
        assert recommender.recommend(["u1"], boost=boosts).equals(first) and not +passes


def test_a_hundred_filters_in_turn_stay_cached(fitted, passes):
    for _ in range(2):
        passes.clear()
        for bound in range(100):
            fitted.recommend(["u1"], where={"price": {"<": 5 + bound}})
    assert not +passes


def test_the_cache_of_arrays_is_bounded_by_its_bytes(monkeypatch):
    monkeypatch.setattr(derived_arrays, "MOST_BYTES", 50_000)
    arrays = derived_arrays.DerivedArrays()
    for n in range(100):
        arrays.put(n, np.zeros(1000, bool))
    assert [n for n in range(100) if arrays.get(n) is not None] == list(range(50, 100))


@pytest.mark.parametrize("rules", [{"explore": 0.5}, {"pin": {"i7": 5}}])
def test_a_deep_page_takes_only_its_draw_for_each_earlier_page(fitted, rules):
    def count_calls(offset):
        calls = Counter()
        sys.setprofile(lambda _, event, __: calls.update([event]))
        try:
            ranks = fitted.recommend(["u1"], k=1, offset=offset, **rules)["rank"].to_list()
        finally:
            sys.setprofile(None)
        assert ranks == [offset + 1]
        return calls["call"]

    count_calls(10)
    assert count_calls(500) - count_calls(100) <= 400


def test_the_new_items_that_were_never_shown_share_one_draw_and_win_as_often():
    n_shown, n_taken = np.zeros(2000), np.zeros(2000)
    n_shown[0], n_taken[0] = 1000, 1  # a failure, after which the others are all alike
    weights = thompson_weights(n_shown, n_taken)
    assert weights.sum() == pytest.approx(1) and len(set(weights[500:])) == 1
    assert weights[500:].sum() == pytest.approx(0.75, abs=0.06) and weights[0] == weights.min()


def log_answers(journal, numbers):
    """Every answer explores an item. The 2nd leads to an event that names it, and the 3rd to one of its user."""
    with journal.store.transaction(writes=True) as connection:
        rows = [(f"a{n}", 1000.0 + n, f"u{n // 3}") for n in numbers]
        insert_rows(connection, ANSWERS, [(*row, "home", None, None, None, "[]", None, None, None) for row in rows])
        insert_rows(connection, EXPLORED, [(*row, f"i{n % 3}", 0.1) for n, row in zip(numbers, rows, strict=True)])
        named = [(1001.0 + n, "other", "i1", *[None] * 3, f"a{n}", None) for n in numbers if n % 3 == 1]
        own = [(1001.0 + n, f"u{n // 3}", "i2", *[None] * 5) for n in numbers if n % 3 == 2]
        too_early = [(999.0 + n, f"u{n // 3}", "i0", *[None] * 5) for n in numbers if n % 3 == 0]
        insert_rows(connection, OUTCOMES, named + named + own + too_early)


def count_round(counter, journal):
    counter.count_next(journal.store)
    while not counter.is_round_done:
        counter.count_next(journal.store)
    return counter.exposure


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_exposure_follows_new_answers_late_events_and_expiry(tmp_path, monkeypatch, request, store):
    monkeypatch.setattr(exposure, "PERIOD_ROWS", 10)
    journal = Journal(tmp_path, new_database(request.getfixturevalue("postgres")) if store == "postgres" else None)
    counter = exposure.ExposureCounter()
    assert count_round(counter, journal) is None
    log_answers(journal, range(60))
    assert count_round(counter, journal) == Exposure({"i0": 20, "i1": 20, "i2": 20}, {"i1": 20, "i2": 20})
    log_answers(journal, range(60, 90))
    with journal.store.transaction(writes=True) as connection:
        insert_rows(connection, OUTCOMES, [(5000.0, "u10", "i0", *[None] * 5)])
        connection.execute(EXPLORED.delete().where(EXPLORED.c.logged < 1015))
    assert count_round(counter, journal) == Exposure({"i0": 25, "i1": 25, "i2": 25}, {"i0": 1, "i1": 25, "i2": 25})
    journal.close()


def test_resting_and_exposure_read_as_much_of_a_log_that_is_ten_times_as_long(tmp_path, monkeypatch):
    monkeypatch.setattr(exposure, "PERIOD_ROWS", 29)
    journal, counter, steps = Journal(tmp_path), exposure.ExposureCounter(), Counter()

    def count_steps(work):
        steps.clear()
        journal.store._db.set_progress_handler(lambda: steps.update("n"), 1)
        work()
        journal.store._db.set_progress_handler(None, 1)
        return steps["n"]

    costs = []
    for numbers in (range(600), range(600, 6000)):
        log_answers(journal, numbers)
        count_round(counter, journal)
        resting = count_steps(lambda: answer_tables.seen_by(journal.store, "u7", 0))
        costs.append([resting, count_steps(lambda: count_round(counter, journal))])
    journal.close()
    assert all(0 < long < 1.2 * short for short, long in zip(*costs, strict=True))
