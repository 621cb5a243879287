"""A log is read if one reading is very probable, and is otherwise refused with flags that work."""

import re
import shlex
from collections import Counter

import numpy as np
import polars as pl
import pytest

from benchmarks.exports.fit import Example, fit_weights, generate_examples
from benchmarks.exports.logs import generate_log
from benchmarks.roles import read_generated_log
from recpfn import DataError, DataWarning, RecPFN, read_events, read_items
from recpfn.dataset.mismatches import warn_of_unusable_items
from recpfn.ingest.options_file import read_options_file, write_options_file
from recpfn.ingest.roles.layouts import list_layouts
from recpfn.ingest.roles.model import Alternative, load_weights, weigh
from recpfn.ingest.roles.profiles import Sample
from recpfn.ingest.roles.vocabulary import meaning_of
from recpfn.ingest.shapes.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
RNG = np.random.default_rng(0)
N_ROWS = 90
USERS = RNG.integers(0, 9, N_ROWS // 2).repeat(2)
ITEMS = np.concatenate([RNG.permutation(12)[:2] for _ in range(N_ROWS // 2)])
ORDERS = np.arange(N_ROWS) // 2
DATES = [str(np.datetime64("2024-03-01") + order) for order in ORDERS]
GOODS = ["Candle", "Mug", "Scarf", "Print", "Ring", "Soap", "Bowl", "Card", "Lamp", "Bag", "Vase", "Rug"]


def histories(users, items):
    found = {}
    for user, item in zip(users, items, strict=True):
        found.setdefault(str(user), []).append(str(item))
    return found


def written(path, columns, **options):
    pl.DataFrame(columns).write_csv(path, **options)
    return path


def offers_of(path, **options):
    """Return the flags of each reading that a refusal offers."""
    with pytest.raises(DataError) as refusal:
        read_events(path, **options)
    return [shlex.split(flags) for flags in re.findall(r"\n +\d+%  (.*)", str(refusal.value))]


def as_options(flags):
    flags = [part for flag in flags for part in (flag.split("=", 1) if flag.startswith("--") else [flag])]
    options = {}
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        is_list = name in ("time", "no_user")
        options[name] = [*options.get(name, []), *filter(None, [value])] if is_list else value
    return options


def test_a_doubtful_log_is_refused_and_the_command_takes_each_offer(command, tmp_path):
    columns = {"a b": USERS + 500, "it's": ITEMS + 700, "c": RNG.integers(900, 912, N_ROWS)}
    offers = offers_of(path := written(tmp_path / "log.csv", columns))
    assert len(offers) > 1 and ["--user", "a b", "--item", "it's"] in offers
    for flags in offers:
        _, said, _ = command("inspect", path, *flags)
        assert re.search(rf"user column +{flags[1]}", said) and re.search(rf"item column +{flags[3]}", said)


def test_exports_of_unseen_kinds_are_seldom_misread_and_each_offer_works(tmp_path):
    outcomes = Counter()
    for seed in range(60):
        sort, outcome = read_generated_log(seed, path := tmp_path / "export.csv")
        outcomes[outcome] += 1
        if outcome == "refused" and sort.startswith("logs"):
            day_first = generate_log(seed, is_held_out=True).is_day_first
            for options in map(as_options, offers_of(path, day_first=day_first)[:2]):
                columns = read_events(path, day_first=day_first, **options).report.columns
                assert columns["item"] == options.get("item", "item")
    assert outcomes["misread"] <= 1 and outcomes["right"] >= 42


def test_the_fit_recovers_known_odds():
    alternatives = [Alternative("a", {"it is a": 1}), Alternative("b", {})]
    examples = [Example("coin", alternatives, ["b" if n % 4 == 0 else "a"]) for n in range(2000)]
    assert fit_weights(examples)["coin"]["it is a"] == pytest.approx(np.log(3), abs=0.02)


def test_the_shipped_weights_are_those_of_todays_clues():
    """A clue that was renamed or added since the last fit would count for nothing."""
    counts = Counter(
        (example.decision, clue)
        for example in generate_examples(40, 8, 40)
        if len(example.alternatives) > 1
        for clue in {clue for one in example.alternatives for clue, size in one.clues.items() if size}
    )
    common = [key for key, count in counts.items() if count >= 4]
    assert len(common) > 200
    assert [(decision, clue) for decision, clue in common if clue not in load_weights()[decision]] == []


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("Kundennummer", ("person", "", "id")),
        ("Customer City", ("person", "kind", "")),
        ("review_username", ("person", "", "login")),
        ("orders.email", ("person", "", "email")),
        ("Код товара", ("item", "", "id")),
        ("商品订单号", ("order", "", "id")),
        ("OrderQty", ("order", "quantity", "")),
        ("Art.-Nr.", ("item", "", "id")),
        ("Cód. Prod.", ("item", "", "id")),
        ("Barcode", ("item", "", "id")),
        ("Patron Barcode", ("person", "", "id")),
        ("CardName", ("person", "", "name")),
        ("CNPJ", ("person", "", "id")),
        ("Ship To Name", ("person", "", "name")),
    ],
)
def test_a_names_subject_property_and_form(name, meaning):
    assert meaning_of(name)[1:4] == meaning


def test_titles_with_commas_stay_whole(tmp_path):
    keywords = ["handmade", "gift for her", "home decor", "gift for him"]
    titles = [f"{GOODS[item]}, {', '.join(np.roll(keywords, item)[: 2 + item % 3])}" for item in ITEMS]
    buyers = [f"buyer{user}" for user in USERS]
    path = written(tmp_path / "sold.csv", {"Sale Date": DATES, "Item Name": titles, "Buyer": buyers})
    assert read_events(path).sequences() == histories(buyers, titles)


def test_a_quantity_does_not_beat_a_customers_name_in_another_script(tmp_path):
    names = [["Заря", "Волна", "Берёзка", "Маяк", "Север", "Луч", "Исток", "Парус", "Ока"][user] for user in USERS]
    goods = [GOODS[item] for item in ITEMS]
    columns = {"Дата": DATES, "Количество": RNG.integers(1, 40, N_ROWS), "Заказчик": names, "Товар": goods}
    assert read_events(written(tmp_path / "log.csv", columns)).sequences() == histories(names, goods)


@pytest.mark.parametrize("word", ["Laufkunde", "Гость", "散客", "Consumidor final", "NA"])
def test_a_placeholder_in_any_language_is_no_user(word, tmp_path):
    users = [word if order % 3 == 0 else f"K{100 + user}" for user, order in zip(USERS, ORDERS, strict=True)]
    columns = {"Datum": DATES, "Kunde": users, "Artikel": ITEMS + 300, "Menge": 1 + ORDERS % 3}
    wanted = histories(users, ITEMS + 300)
    del wanted[word]
    assert read_events(written(tmp_path / "log.csv", columns), guests=False).sequences() == wanted


def test_plain_roles_under_longer_names():
    frame = pl.DataFrame({"CustomerKey": USERS + 100, "ProductKey": ITEMS + 300, "OrderDate": DATES})
    plain = {
        "order": pl.Series("SalesOrderNumber", [f"SO{7000 + order}" for order in ORDERS]),
        "quantity": pl.Series("OrderQty", RNG.integers(1, 4, N_ROWS)),
        "price": pl.Series("PriceEach", ITEMS + 0.5),
        "rating": pl.Series("Place_Ratings", RNG.integers(1, 6, N_ROWS)),
    }
    found = read_events(frame.with_columns(*plain.values(), UnitsInStock=pl.Series(ITEMS * 3))).report.columns
    assert {role: found.get(role) for role in plain} == {role: column.name for role, column in plain.items()}


def test_a_table_of_orders_with_no_items_is_refused():
    columns = {"order_id": ORDERS, "customer_id": USERS + 100, "order_date": DATES, "store_id": ORDERS % 3}
    with pytest.raises(DataError, match="no item column"):
        read_events(pl.DataFrame(columns).unique("order_id", maintain_order=True))


def test_a_table_of_customers_is_refused():
    people = np.arange(200)
    columns = {
        "customer_id": people + 100,
        "name": [f"{GOODS[n % 12]}{GOODS[n // 12 % 12].lower()} {GOODS[n // 144]}son" for n in people],
        "email": [f"c{n}@example.com" for n in people],
        "hectares": people * 37 % 150 + 5,
    }
    with pytest.raises(DataError, match=r"no item column|no certain reading"):
        read_events(pl.DataFrame(columns))


def test_a_web_servers_log_has_addresses_as_users_and_paths_as_items():
    addresses, paths = [f"192.0.2.{7 * user + 11}" for user in USERS], [f"/p/{300 + item}" for item in ITEMS]
    times = [f"{13 + row // 60}/Apr/2014:08:{row % 60:02}:36 +0000" for row in range(N_ROWS)]
    columns = {"ip": addresses, "time": times, "method": "GET", "path": paths, "bytes": 4000 + ORDERS * 37 % 900}
    assert read_events(pl.DataFrame(columns)).sequences() == histories(addresses, paths)


def test_an_empty_sku_does_not_hide_the_item_column_of_a_tiny_table():
    frame = pl.DataFrame({"customer_id": USERS[:10] + 100, "sku": None, "product_ref": ITEMS[:10] + 300})
    assert read_events(frame).report.columns["item"] == "product_ref"


def test_baskets_start_after_the_users_and_orders_whose_numbers_overlap():
    baskets = [[GOODS[(n + place) % 12] for place in range(1 + n % 3)] for n in range(40)]
    rows = [[1 + n % 9, 1 + n, *basket, *[None] * (3 - len(basket))] for n, basket in enumerate(baskets)]
    frame = pl.DataFrame(rows, ["customer_id", "order_id", "item1", "item2", "item3"], orient="row")
    layouts = list_layouts(Sample(frame), Layout(), True, None)
    assert weigh("layout", layouts)[0].value == Layout("customer_id", "item1", is_baskets=True)


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"item": "Mug|Tea"}, {"item_separator": "|"}),
        ({"lines": [[{"sku": "Mug"}, {"sku": "Tea"}]]}, {}),
        ({"first": "Mug", "second": "Tea"}, {"basket_start": "first"}),
    ],
)
def test_no_shape_leaks_a_warning_of_polars(columns, options):
    assert read_events(pl.DataFrame({"user": ["ann"]} | columns), **options).sequences() == {"ann": ["Mug", "Tea"]}


@pytest.mark.parametrize(
    ("written_time", "meant"),
    [
        ("2015. 05. 03. 오전 08:20:44", "08:20:44"),
        ("2015. 5. 3. 오후 6:11", "18:11"),
        ("2015년 5월 3일 오전 12시 05분", "00:05"),
        ("2015/5/3 下午 12:30:00", "12:30"),
        ("2015年5月3日午後3時20分10秒", "15:20:10"),
        ("2015年5月3日15:20", "15:20"),
        ("03/05/2015 3:20 p. m.", "15:20"),
        ("03.05.2015 г. 15:20", "15:20"),
    ],
)
def test_halves_of_the_day_in_other_languages(written_time, meant):
    log = read_events(pl.DataFrame({"user_id": ["a"], "item_id": "b", "timestamp": written_time}), day_first=True)
    assert log.frame["timestamp"][0] == np.datetime64(f"2015-05-03T{meant}", "s").astype(int)


@pytest.mark.parametrize("n_items", [5, 12])
def test_a_catalogue_with_no_header_keeps_its_first_item(n_items, tmp_path):
    titles = {f"QX-{410 + 7 * n:05}": f"{good} in grey" for n, good in enumerate(GOODS[:n_items])}
    path = written(tmp_path / "items.csv", {"a": list(titles), "b": list(titles.values())}, include_header=False)
    assert read_items(path).titles == titles


def test_overlapping_exports_with_a_foreign_header_count_each_event_once(tmp_path):
    frame = pl.DataFrame({"Beleg": ORDERS + 5000, "Datum": DATES, "Kunde": USERS + 100, "Artikel": ITEMS + 300})
    for name, rows in (("march", frame[:60]), ("april", frame[30:]), ("april (1)", frame[30:])):
        rows.write_csv(tmp_path / f"{name}.csv")
    log = read_events(tmp_path)
    assert log.sequences() == histories(USERS + 100, ITEMS + 300)
    assert log.report.dropped == {"also in another file": 90}


def test_baskets_that_an_option_named_are_pinned_and_later_events_need_not_be_baskets(tmp_path):
    (path := tmp_path / "baskets.csv").write_text("first,second\nMug,Tea\nTea,\nPot,Mug\n")
    log = read_events(path, user="", basket_start="first")
    assert log.sequences() == {"1": ["Mug", "Tea"], "2": ["Tea"], "3": ["Pot", "Mug"]}
    write_options_file(tmp_path / "options.toml", log, None)
    assert read_events(path, **read_options_file(tmp_path / "options.toml")["events"]).sequences() == log.sequences()
    rec = RecPFN("popular").fit(log).update(pl.DataFrame({"user_id": ["ann"], "item_id": ["Pot"]}))
    assert rec.history("ann") == ["Pot"]


def test_a_few_unnamed_stores_are_not_taken_for_the_users_of_a_large_log():
    rng = np.random.default_rng(1)
    frame = pl.DataFrame({"c1": np.sort(rng.integers(101, 113, 3000)), "item_id": rng.integers(5000, 5400, 3000)})
    assert offers_of(frame)[0][:2] == ["--user", "c1"]
    assert len(read_events(frame, user="c1").sequences()) == 12


def nameless_dump(n_rows):
    """Return a log whose users, items, stores and counts are all small numbers."""
    rng = np.random.default_rng(2)
    users = np.sort(rng.integers(0, n_rows // 9, n_rows))
    frame = pl.DataFrame({"user": users, "item": rng.zipf(1.2, n_rows) % 3000, "store": users * 7 % 12 + 1})
    return frame.with_columns(row=pl.int_range(1, n_rows + 1), place=pl.int_range(1, pl.len() + 1).over("user"))


@pytest.mark.parametrize(
    "order", ["store row user place item", "place store item row user", "row item store place user"]
)
def test_a_large_log_with_no_names_has_its_users_told_from_stores_and_counts(order):
    dump = nameless_dump(9000)
    frame = dump.select(pl.col(name).alias(f"c{n}") for n, name in enumerate(order.split(), 1))
    catalogue = read_items(dump.select(item_id=pl.col("item").unique()))
    found = read_events(frame, catalogue=catalogue).report.columns
    assert [order.split()[int(found[role][1:]) - 1] for role in ("user", "item")] == ["user", "item"]


@pytest.mark.parametrize("names", [["product_category", "product_type"], ["Kategorie"]])
def test_a_catalogue_with_no_title_takes_its_categories(names):
    kinds = {name: [f"{word} {name[-4:]}" for word in ("Kitchen", "Garden", "Gifts")] * 4 for name in names}
    assert read_items(pl.DataFrame({"product_id": range(300, 312)} | kinds)).text_columns[0] == names[0]


def test_the_warning_of_no_title_names_the_columns_as_the_file_does():
    items = read_items(pl.DataFrame({"product_id": range(12), "price": np.arange(12) + 0.5}))
    with pytest.warns(DataWarning, match="no title column among 'product_id'.*'price'"):
        warn_of_unusable_items(items.all_ids, items, None, uses_vectors=True)


def test_only_movielens_own_file_is_known_by_its_four_numbers(tmp_path):
    columns = {"item": ITEMS + 1, "user": USERS + 100, "quantity": 1 + ORDERS % 5, "time": 1_290_000_000 + 900 * ORDERS}
    for name in ("u.data", "log.tsv"):
        written(tmp_path / name, columns, include_header=False, separator="\t")
    assert read_events(tmp_path / "u.data").report.columns["rating"] == "rating"
    log = read_events(tmp_path / "log.tsv", user="column_2", item="column_1")
    assert log.sequences() == histories(USERS + 100, ITEMS + 1) and "rating" not in log.report.columns


@pytest.mark.parametrize(
    ("layout", "placeholder"),
    [("c{}@example.com", "noemail@example.com"), ("123.456.78{}-01", "000.000.000-00"), ("K10{}", "CASH-0{}")],
)
def test_a_placeholder_may_look_like_an_id_or_be_one_of_a_series(layout, placeholder):
    is_guest = ORDERS % 3 == 0
    users = np.where(is_guest, [placeholder.format(n % 4) for n in ORDERS], [layout.format(user) for user in USERS])
    frame = pl.DataFrame(
        {"order_id": ORDERS + 5000, "date": DATES, "customer": users, "sku": (ITEMS + 300).astype(str)}
    )
    assert read_events(frame, guests=False).sequences() == histories(users[~is_guest], ITEMS[~is_guest] + 300)


@pytest.mark.parametrize("name", ["customer_id", "account_no"])
def test_a_clerks_user_id_is_not_taken_unasked_beside_the_customers(name):
    frame = pl.DataFrame({"user_id": ORDERS % 4 + 1, name: USERS + 100, "item_id": ITEMS + 300, "date": DATES})
    assert read_events(frame).report.columns["user"] == name
    assert read_events(frame, user="user_id").report.columns["user"] == "user_id"
    members = frame.with_columns(user_id=pl.col(name) * 2 + ORDERS % 2)  # the people of one account
    assert read_events(members).report.columns["user"] in (name, "user_id")


@pytest.mark.parametrize("layout", ["{0} x {1}", "{0}× {1}", "{1} x{0}"])
def test_counts_in_a_cell_are_quantities_and_no_part_of_the_id(layout):
    pieces = [layout.format(1 + n % 3, GOODS[item]) for n, item in enumerate(ITEMS)]
    cells = [f"{first}, {second}" for first, second in zip(pieces[::2], pieces[1::2], strict=True)]
    frame = pl.DataFrame({"Date": DATES[::2], "Customer": (USERS[::2] + 100).astype(str), "Items": cells})
    log = read_events(frame, item_separator=",")
    assert log.sequences() == histories(USERS + 100, [GOODS[item] for item in ITEMS])
    assert log.report.columns["quantity"] == "quantity"


@pytest.mark.parametrize(
    "columns",
    [
        {"วันที่": "{day}/08/2553"},
        {"When": "{day} Aug '10"},
        {"Date": "{day} août 2010"},
        {"Fecha": "{day} de agosto de 2010"},
        {"Vuosi": "2010", "Kuukausi": "8", "Päivä": "{day}"},
        {"timestamp": "2010-08-{day}", "time": "00:00:{day}"},
    ],
)
def test_dates_of_other_languages_and_calendars_are_read(columns):
    days = 30 - ORDERS % 15
    times = {name: [layout.format(day=day) for day in days] for name, layout in columns.items()}
    log = read_events(pl.DataFrame({"customer_id": USERS + 100, "sku": ITEMS + 300} | times))
    assert log.report.columns["time"] == " + ".join(columns)
    assert log.frame["timestamp"].min() // 86_400 == np.datetime64("2010-08-16").astype(int)


@pytest.mark.filterwarnings("error::recpfn.DataWarning")
def test_a_customer_on_each_orders_first_line_is_not_called_mostly_empty():
    lines = np.arange(N_ROWS)
    customers = [f"K{100 + line // 5 % 9}" if line % 5 == 0 else None for line in lines]
    frame = pl.DataFrame({"order_id": lines // 5 + 5000, "customer_id": customers, "sku": lines % 12 + 300})
    assert read_events(frame, user="customer_id").frame.height == N_ROWS


def test_many_columns_of_remarks_cast_no_doubt_on_a_sku():
    row = pl.int_range(20_000)
    roles = {"Email": pl.format("shopper{}@example.com", row // 10), "Lineitem sku": pl.format("S-{}", row * 7 % 300)}
    remarks = {f"Remark {n}": pl.format("some text {}", row // 2 % (n + 2)) for n in range(34)}
    columns = read_events(pl.select(**roles, timestamp=1_700_000_000 + row, **remarks)).report.columns
    assert (columns["user"], columns["item"]) == ("Email", "Lineitem sku")
