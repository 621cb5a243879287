"""Habits of the exports of shops, tills and libraries: cancellations, codes beside names, and twin columns."""

import warnings

import numpy as np
import polars as pl
import pytest

from recpfn import DataError, read_events
from recpfn.ingest.roles.clues import stands_for
from recpfn.ingest.roles.model import Alternative, pool
from recpfn.ingest.roles.profiles import Profile
from recpfn.ingest.roles.vocabulary import meaning_of

pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
RNG = np.random.default_rng(0)
N_ORDERS = 150
ORDERS = np.arange(N_ORDERS).repeat(2)
USERS = RNG.integers(0, 40, N_ORDERS)[ORDERS]
ITEMS = np.concatenate([RNG.permutation(30)[:2] for _ in range(N_ORDERS)])
DAYS = np.datetime64("2024-03-01") + ORDERS
DATES = DAYS.astype(str)
NAMES = np.array([f"{first} {last}" for first in ("Ada", "Can", "Efe", "Naz", "Ela") for last in "ABCDEFGH"])
TITLES = np.array([f"{colour} {thing}" for colour in ("Red", "Blue", "Tan") for thing in "ABCDEFGHIJ"])


def read_columns(columns, **options):
    return read_events(pl.DataFrame(columns), **options).report.columns


@pytest.mark.parametrize("title", ["[22423] Cakestand", "[7] Mug [red]", "[1999, remaster] Help", '["Heroes"] live'])
def test_a_title_that_starts_with_a_bracket_is_no_list(title):
    assert read_events(pl.DataFrame({"user_id": ["a"], "item_id": title})).sequences() == {"a": [title]}


def test_a_list_of_one_is_still_a_list_and_one_cut_short_is_refused():
    log = read_events(pl.DataFrame({"user_id": ["a", "b"], "item_id": ["[7]", "[8, 9]"]}))
    assert log.sequences() == {"a": ["7"], "b": ["8", "9"]}
    with pytest.raises(DataError, match="JSON"):
        read_events(pl.DataFrame({"user_id": ["a"], "item_id": "[8, 9"}))


@pytest.mark.parametrize(
    ("name", "kept", "cancelled"),
    [
        ("Storniert", "Nein", "Ja"),
        ("Storniert am", "00.00.0000", "03.04.2024"),
        ("Annulée", "Non", "Oui"),
        ("Cancelled", "FALSCH", "WAHR"),
        ("İptal", "Hayır", "Evet"),
        ("取消区分", "0", "1"),
        ("订单状态", "交易成功", "交易关闭"),
        ("Status zamówienia", "Wysłane", "Anulowane"),
        ("Sipariş Durumu", "Teslim Edildi", "İptal Edildi"),
        ("État de la commande", "Remboursé partiellement", "Commande annulée"),
        ("Situação", "Entregue", "Cancelado"),
        ("Trạng thái đơn hàng", "Hoàn thành", "Đã hủy"),
        ("Status Pesanan", "Selesai", "Dibatalkan"),
        ("注文ステータス", "発送済み", "キャンセル"),
        ("주문상태", "배송완료", "주문취소"),
    ],
)
def test_cancelled_orders_in_other_languages(name, kept, cancelled):
    frame = pl.DataFrame({"user_id": "a", "item_id": ["x", "y", "z"], name: [kept, cancelled, None]})
    assert read_events(frame).sequences() == {"a": ["x", "z"]}


def test_codes_beat_names_and_a_code_named_as_retail_is_no_user():
    is_retail = ORDERS % 4 == 0
    columns = {
        "Tarih": DATES,
        "Cari Hesap Kodu": np.where(is_retail, "120.01.0500", [f"120.01.{user + 1:04}" for user in USERS]),
        "Cari Hesap Ünvanı": np.where(is_retail, "PERAKENDE MÜŞTERİ", NAMES[USERS % 35]),
        "Malzeme Kodu": [f"153.{item + 800}" for item in ITEMS],
        "Malzeme Açıklaması": TITLES[ITEMS],
        "Miktar": 1 + ORDERS % 3,
    }
    histories = read_events(pl.DataFrame(columns), guests=False).sequences()
    assert set(histories) == set(columns["Cari Hesap Kodu"][~is_retail])
    assert {item for items in histories.values() for item in items} <= set(columns["Malzeme Kodu"])


def test_a_buyer_with_one_large_order_is_no_placeholder():
    log = pl.DataFrame({"user_id": [f"u{user}" for user in USERS], "item_id": ITEMS, "order_id": ORDERS, "date": DATES})
    bulk = pl.DataFrame({"user_id": "depot", "item_id": np.arange(200), "order_id": 999, "date": "2024-04-01"})
    assert len(read_events(pl.concat([log, bulk], how="vertical_relaxed")).sequences()["depot"]) == 200


def test_a_loan_is_of_a_title_and_dates_from_its_issue():
    returned = (DAYS + RNG.integers(2, 30, len(DAYS))).astype(str)
    copies = 3 * ITEMS + RNG.integers(0, 3, len(ITEMS))
    columns = {"borrowernumber": USERS + 500, "itemnumber": copies + 9000, "biblionumber": ITEMS + 100}
    found = read_columns(columns | {"returndate": returned, "timestamp": returned, "issuedate": DATES})
    assert (found["item"], found["time"]) == ("biblionumber", "issuedate")
    assert read_columns(columns | {"returndate": returned, "timestamp": DATES})["time"] == "timestamp"


def test_adobes_visitors_and_products():
    visits = [len(set(ORDERS[: row + 1][USERS[: row + 1] == user])) for row, user in enumerate(USERS)]
    products = [f"Home;{item};1;9.50,Toys;{item + 50};;" for item in ITEMS]
    columns = {"post_visid_high": USERS * 7919 + 4 * 10**18, "visit_num": visits, "date_time": DATES}
    log = read_events(pl.DataFrame(columns | {"post_product_list": products}), user="post_visid_high")
    assert meaning_of("post_visid_high").is_key_of("session") and not meaning_of("visit_num").is_key_of("session")
    assert log.frame["item_id"].to_list() == [str(item + step) for item in ITEMS for step in (0, 50)]


def test_only_alternatives_that_are_the_same_as_the_likeliest_add_to_it():
    weighed = [Alternative(value, {}, probability=share) for value, share in (("a", 0.6), ("b", 0.3), ("A", 0.1))]
    pooled = pool(weighed, lambda first, second: first == second.lower())
    assert {one.value: one.probability for one in pooled} == pytest.approx({"a": 0.7, "b": 0.3})


def test_a_column_stands_for_its_twin_and_a_code_for_its_name():
    code = Profile(pl.Series("Customer ID", USERS + 100))
    twin = Profile(pl.Series("Customer No", USERS + 700))
    merged = Profile(pl.Series("Account No", np.maximum(USERS, 1)))
    name = Profile(pl.Series("Customer Name", NAMES[np.maximum(USERS, 1)]))
    assert stands_for(code, twin) and stands_for(code, name)
    assert not stands_for(name, code) and not stands_for(code, merged) and not stands_for(merged, code)


def test_twin_ids_are_one_reading():
    columns = {"会員ID": USERS + 1, "会員コード": USERS + 2900000000001, "商品ID": ITEMS + 8000, "取引日時": DATES}
    assert read_columns(columns)["user"] in ("会員ID", "会員コード")


def test_a_time_on_first_lines_alone_is_no_rival_to_its_fuller_twin():
    times = [f"{date} 10:19:00 +0000" for date in DATES]
    paid = [None if row % 2 else time for row, time in enumerate(times)]
    columns = {"Name": [f"#{order + 1000}" for order in ORDERS], "Email": [f"u{user}@example.com" for user in USERS]}
    columns |= {"Paid at": paid, "Created at": times, "Lineitem name": TITLES[ITEMS], "Lineitem sku": ITEMS + 22000}
    found = read_columns(columns, user="Email")
    assert (found["item"], found["time"]) == ("Lineitem sku", "Created at")


def test_counted_items_in_a_cell_are_split():
    cells = [f"2 x {first}, 1 x {second}" for first, second in TITLES[ITEMS].reshape(-1, 2)]
    cells[:50] = [cell.partition(",")[0] for cell in cells[:50]]
    log = read_events(pl.DataFrame({"Date": DATES[::2], "Description": cells, "Customer": NAMES[USERS[::2]]}))
    assert set(log.frame["item_id"]) == set(TITLES)


@pytest.mark.parametrize(("written", "seconds"), [("14.35", 52_500), ("14h35", 52_500), ("1.50", 0)])
def test_a_time_of_day_with_a_dot_or_an_h_but_no_duration(written, seconds):
    log = read_events(pl.DataFrame({"Data": DATES, "Ora": written, "Cliente": USERS + 100, "Articolo": ITEMS + 300}))
    assert set(log.frame["timestamp"] % 86_400) == {seconds}


def test_no_warning_says_that_an_order_column_is_unused_while_it_is_used():
    columns = {"Date": DATES, "Buyer": NAMES[USERS], "Listing ID": ITEMS + 1100}
    columns |= {"Transaction ID": np.arange(len(ITEMS)) * 31 + 30_000, "Order ID": ORDERS * 53 + 25_000}
    with warnings.catch_warnings(action="error"):
        assert read_columns(columns)["order"] == "Order ID"


def test_ip_addresses_are_no_dates():
    assert Profile(pl.Series("host", [f"10.1.71.{user}" for user in USERS])).kind == "IP addresses"


def test_a_date_that_only_withdrawals_have_is_not_the_time():
    withdrawn = [None if row % 4 else str(row % 90) for row in range(len(USERS))]
    assert "time" not in read_columns({"id_student": USERS + 100, "module": TITLES[ITEMS], "date_withdrawn": withdrawn})


def test_a_birth_date_is_no_counter_of_a_users_events():
    pairs = np.unique([USERS, ITEMS], axis=1)[:, RNG.permutation(200)]
    columns = {"user": pairs[0] + 100, "author": pairs[1] + 300, "birth date": 19_500_101 + 10_000 * pairs[1]}
    assert "time" not in read_columns(columns, item="author")


def test_days_since_the_start_beat_a_time_of_day_in_digits():
    columns = {"household_key": USERS + 1, "BASKET_ID": ORDERS + 26_984_851_472, "DAY": 200 - ORDERS}
    columns |= {"PRODUCT_ID": ITEMS * 37 + 1_004_906, "TRANS_TIME": 100 * (8 + ORDERS % 13) + ORDERS % 60}
    assert read_columns(columns)["time"] == "DAY"


def test_neither_a_duration_nor_an_end_soon_after_is_the_time():
    starts = DAYS.astype("datetime64[m]") + 600 + ORDERS
    columns = {"Customer": NAMES[USERS], "Dish": TITLES[ITEMS], "Prep Time": 5 + ORDERS * 7 % 40}
    assert "time" not in read_columns(columns)
    columns |= {"Opened": starts.astype(str), "Closed": (starts + 20 + ORDERS * 997 % 600).astype(str)}
    assert read_columns(columns)["time"] == "Opened"


def test_a_login_and_an_address_of_the_same_buyers_are_one_reading():
    columns = {"Sale Date": DATES, "Buyer Username": [f"fan{user}" for user in USERS], "Item Number": ITEMS + 9000}
    columns["Buyer Email"] = [f"b{user}@example.com" for user in USERS]
    assert read_columns(columns)["user"] in ("Buyer Username", "Buyer Email")


@pytest.mark.parametrize(
    ("user", "name", "is_kept"),
    [([f"CL-{user + 1000}" for user in USERS], "Walk-in Customer", False), (NAMES[USERS], "General Supplies", True)],
)
def test_a_rare_phrase_for_guests_is_found_among_codes_alone(user, name, is_kept):
    users = np.where(ORDERS % 30 == 0, name, user)
    frame = pl.DataFrame({"user_id": users, "item_id": ITEMS, "date": DATES})
    assert (name in read_events(frame).sequences()) == is_kept


@pytest.mark.parametrize("every", [5, 10, 30])
@pytest.mark.parametrize("has_shipping", [False, True])
def test_a_date_with_gaps_is_still_the_time(every, has_shipping):
    dates = [None if order % every == 0 else date for order, date in zip(ORDERS, DATES, strict=True)]
    columns = {"Kunde": USERS + 100, "Artikel": ITEMS + 300, "Datum": dates}
    columns |= {"Lieferdatum": (DAYS + ORDERS * 5 % 9).astype(str)} if has_shipping else {}
    assert read_columns(columns)["time"] == "Datum"
