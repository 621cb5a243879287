"""One shop's orders under headers that say little, and with columns that mislead."""

import unicodedata
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from recpfn import DataError, DataWarning, RecPFN, read_events, read_items
from recpfn.ingest.options_file import read_options_file, write_options_file

NAMES = ["Moka pot", "Dark beans", "Hand grinder", "Stone mug", "Green tea", "Tea sieve", "Kettle", "Pocket scale"]
TOWNS = ["Aston", "Brill", "Corfe", "Deal", "Ely", "Frome", "Goole"]


def shop(seed=0, n_orders=16):
    rng = np.random.default_rng(seed)
    rows = []
    for order in range(n_orders):
        user = order % 5 if order < 10 else int(rng.integers(5))
        at = datetime(2024, 3, 14, 9) + timedelta(hours=31 * order, minutes=int(rng.integers(60)))
        for line, item in enumerate(rng.permutation(8)[: rng.integers(1, 4)].tolist(), 1):
            rows.append(
                {
                    "row": len(rows) + 1,
                    "order": f"B-{700 + order}",
                    "line": line,
                    "at": at,
                    "epoch": int((at - datetime(1970, 1, 1)).total_seconds()),
                    "user": f"K{2040 + 17 * user}",
                    "number": 52_000 + 313 * user,
                    "mail": f"s{user}@example.com",
                    "town": TOWNS[user % 3],
                    "sku": f"P{310 + 7 * item}",
                    "item": 9100 + 41 * item,
                    "kind": 500 + item % 3,
                    "name": NAMES[item],
                    "price": f"{4.5 + 3 * item:.2f}",
                    "quantity": int(rng.integers(1, 4)),
                    "till": 1 + order % 2,
                }
            )
    return pl.DataFrame(rows)


LINES = shop()


def histories(frame, user, item):
    pairs = frame.group_by(pl.col(user).cast(str), maintain_order=True).agg(pl.col(item).cast(str))
    return dict(pairs.rows())


def written(tmp_path, frame, **options):
    frame.write_csv(path := tmp_path / "export.csv", datetime_format="%Y-%m-%d %H:%M:%S", **options)
    return path


def read(path, **options):
    """Return the histories as text, and all that was said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        log = read_events(path, **options)
    found = {str(user): list(map(str, items)) for user, items in log.sequences().items()}
    return found, " ".join(str(warning.message) for warning in caught if warning.category is DataWarning)


def newest_first(frame):
    return frame.sort("at", descending=True, maintain_order=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("header", "columns", "user", "item"),
    [
        ("Beleg,Datum,Kundennummer,Ort,Artikelnummer,Menge", "order at user town sku quantity", "user", "sku"),
        ("Zamówienie,Data,Nabywca,Miasto,Towar,Nazwa,Cena", "order at user town sku name price", "user", "sku"),
        ("订单,时间,会员,商品,数量", "order at number item quantity", "number", "item"),
        ("VBELN,POSNR,ERDAT,KUNNR,MATNR,KWMENG", "order line at number sku quantity", "number", "sku"),
        ("Row ID,Order ID,Order Date,Customer Name,Recipe Id", "row order at user item", "user", "item"),
        ("order_id,item,date,customer_id,material,price", "order line at user sku price", "user", "sku"),
        ("user_id,anime_id,rating,date", "number item quantity at", "number", "item"),
        ("Order No,Date,Email,Device ID,Item,Price", "order at mail till name price", "mail", "name"),
        ("c1,c2,c3,c4,c5,c6", "row user sku price line epoch", "user", "sku"),
        (None, "number item kind epoch", "number", "item"),
        (None, "user at sku name", "user", "sku"),
    ],
)
def test_roles_come_from_the_values_and_the_names(header, columns, user, item, seed, tmp_path):
    lines = shop(seed)
    frame = newest_first(lines).select(columns.split())
    if header is not None:
        frame.columns = header.split(",")
    found, said = read(written(tmp_path, frame, include_header=header is not None))
    assert (found, said) == (histories(lines, user, item), "")


def test_of_two_ids_for_the_same_items_the_first_is_taken_unless_the_other_is_named(tmp_path):
    path = written(tmp_path, LINES.select(user_id="user", product_id="item", sku="sku"))
    assert read(path) == (histories(LINES, "user", "item"), "")
    assert read(path, item="sku") == (histories(LINES, "user", "sku"), "")


@pytest.mark.parametrize("catalogued", ["item", "sku"])
def test_the_catalogue_settles_between_two_ids_and_the_log_between_the_catalogues(catalogued):
    both = LINES.select(product_id="item", sku="sku", title="name")
    one = LINES.select(item_id=catalogued, title="name")
    users = LINES.select(user_id="user")
    for log, items in ((both, one), (one, both)):
        rec = RecPFN("popular").fit(users.hstack(log.drop("title")), items.unique(maintain_order=True))
        assert list(map(str, rec.history("K2040"))) == histories(LINES, "user", catalogued)["K2040"]
        assert len(rec.titles) == 8


def test_naming_one_product_field_of_segment_keeps_completed_orders():
    viewed = {"userId": "a", "properties": {"product_id": "1", "sku": "x"}}
    ordered = {"userId": "a", "properties": {"products": [{"product_id": "2", "sku": "y"}]}}
    frame = pl.json_normalize([viewed, ordered])
    assert read_events(frame, item="properties.product_id").sequences() == {"a": ["1", "2"]}


@pytest.mark.parametrize("placeholder", ["Guest", "anonymous", "Walk-in Customer", "0", "-1", "00000000"])
def test_a_placeholder_is_no_user_now_or_later(placeholder, tmp_path):
    is_guest = pl.col("order").str.tail(3).cast(int) % 5 >= 3
    frame = LINES.select(
        "at",
        "sku",
        order_id="order",
        customer_id=pl.when(is_guest).then(pl.lit(placeholder)).otherwise("user"),
        town=pl.when(is_guest).then("order").otherwise("town"),
    )
    path = written(tmp_path, frame)
    found, said = read(path)
    guests = LINES.filter(is_guest).with_columns(user="guest:order " + pl.col("order"))
    assert found == histories(LINES.filter(~is_guest), "user", "sku") | histories(guests, "user", "sku")
    assert "every guest" in said
    assert placeholder in read(path, no_user=[])[0]
    with pytest.warns(DataWarning):
        rec = RecPFN("popular").fit(path).update(frame.filter(customer_id=placeholder).head(1))
    assert placeholder not in rec.users


def test_a_user_called_0_is_kept_if_it_behaves_like_the_others():
    frame = pl.DataFrame({"user": [*"01234"] * 4, "item": list("abcdefghij") * 2})
    assert read(frame) == (histories(frame, "user", "item"), "")


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (shop(n_orders=80).drop("epoch"), {"user": "till", "item": "sku"}, "of the rows"),
        (LINES.drop("epoch"), {"user": "user", "item": "line"}, "counts 1, 2, 3"),
        (LINES.select("sku", "at", user=pl.when(pl.col("row") < 9).then("user"), session="order"), {}, "of rows have"),
    ],
)
def test_an_odd_column_is_told_of_whoever_chose_it(frame, options, words):
    assert words in read(frame, **options)[1]


def test_a_catalogue_that_matches_nothing_is_told_of_with_any_model():
    with pytest.warns(DataWarning, match="none of the ids"):
        RecPFN("popular").fit(LINES.select("user", "sku"), {"other": "A thing"})


def test_a_till_is_neither_a_user_nor_a_guest():
    frame = LINES.select("at", "sku", order_id="order", device_id="till")
    found, said = read(frame)
    assert found == histories(LINES, "order", "sku") and "names no customer" in said
    known = pl.col("row") > 8
    users = read(frame.with_columns(LINES.select(email=pl.when(known).then("mail"))))[0]
    assert {user for user in users if not user.startswith("guest:order ")} == set(LINES["mail"])


def test_the_customer_is_the_id_that_comes_back_and_that_most_rows_have():
    frame = LINES.select("sku", order_id="order", customer_id=pl.col("order") + "c", customer_unique_id="user")
    assert read(frame)[0] == histories(LINES, "user", "sku")
    frame = LINES.select("sku", customer_id=pl.when(pl.col("row") < 4).then("user"), email="mail")
    assert read(frame)[0] == histories(LINES, "mail", "sku")


@pytest.mark.parametrize("separator", ["|", "; ", ", ", " "])
@pytest.mark.parametrize("name", ["product_id", "Warenkorb"])
def test_several_items_in_a_cell(separator, name, tmp_path):
    orders = LINES.group_by("order", maintain_order=True).agg(pl.first("user", "at"), pl.col("sku").str.join(separator))
    found, _ = read(written(tmp_path, orders.select("user", "at", pl.col("sku").alias(name))))
    assert found == histories(LINES, "user", "sku")


def test_an_id_or_a_title_may_hold_a_separator():
    for item in (pl.format("{}|{}", "sku", "town"), pl.col("name").str.replace(" ", ", ")):
        frame = LINES.select("user", item=item)
        assert read(frame) == (histories(frame, "user", "item"), "")


@pytest.mark.parametrize("header", ["", "Item 1,Item 2,Item 3,Item 4\n"])
@pytest.mark.parametrize("has_users", [False, True])
def test_one_basket_to_a_row(header, has_users, tmp_path):
    baskets = [NAMES[n % 5 :][: 1 + n % 4] for n in range(16)]
    rows = [[f"K{n}"] * has_users + basket for n, basket in enumerate(baskets)]
    (path := tmp_path / "baskets.csv").write_text(
        "Who," * bool(header and has_users) + header + "\n".join(map(",".join, rows))
    )
    user = "Who" if header and has_users else "column_1" * has_users
    first = "Item 1" if header else f"column_{1 + has_users}"
    found, _ = read(path, user=user, basket_start=first)
    assert found == {f"K{n}" if has_users else str(n + 1): basket for n, basket in enumerate(baskets)}
    if has_users and header:  # a code that is new on each row might only number the baskets
        with pytest.raises(DataError, match=rf"^.*\n +\d+%  --user {user} --basket-start '?{first}"):
            read(path)
    else:
        assert read(path)[0] == found


@pytest.mark.parametrize("has_order_ids", [False, True])
def test_a_counter_of_orders_stands_in_for_the_time(has_order_ids):
    frame = newest_first(LINES.with_columns(order_number=pl.col("order").rank("dense").over("user")))
    frame = frame.select("user", "sku", "order_number", *[pl.col("order").alias("order_id")] * has_order_ids)
    assert read(frame) == (histories(LINES, "user", "sku"), "")
    assert read_events(frame).report.columns["time"] == "order_number"


@pytest.mark.parametrize(
    "column",
    [
        pl.col("quantity").gt(1).cast(int).alias("is_click"),
        pl.col("quantity").gt(1).alias("clicked"),
        pl.when(pl.col("quantity") > 1).then(pl.lit("click")).otherwise(pl.lit("impression")).alias("event"),
    ],
)
def test_rows_that_were_shown_and_not_chosen_are_dropped(column):
    frame = LINES.select("user", "sku", column)
    found, said = read(frame)
    assert found == histories(LINES.filter(pl.col("quantity") > 1), "user", "sku") and "not chosen" in said
    assert read(frame, chosen="")[0] == histories(LINES, "user", "sku")


@pytest.mark.parametrize("layout", ["%d-%b-%y %I.%M.%S.000000000 %p", "%a %b %d %H:%M:%S -0700 %Y", "%a %b %e %T %Y"])
def test_the_dates_of_oracle_goodreads_and_ctime(layout):
    frame = newest_first(LINES).select("user", "sku", stamped=pl.col("at").dt.strftime(layout))
    assert read(frame) == (histories(LINES, "user", "sku"), "")


def test_an_accent_is_the_same_in_both_unicode_forms():
    apart = unicodedata.normalize("NFD", "café")
    rec = RecPFN("popular").fit(pl.DataFrame({"user": ["a", "b", "b"], "item": ["café", apart, "tea"]}))
    assert rec.history("b") == ["café", "tea"]
    assert rec.recommend_next([apart], on_unknown="raise")["item_id"].to_list() == ["tea"]


@pytest.mark.parametrize("as_text", [False, True])
def test_a_long_id_that_a_workbook_holds_as_a_number_is_told_of(as_text, tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["user_id", "item_id"])
        for n in range(3):
            user = 1_234_567_890_123_456_701 + n
            sheet.write_row(n + 1, 0, [str(user) if as_text else user, "a"])
    assert ("15 digits" in read(path)[1]) != as_text


ITEMS = LINES.unique("sku", maintain_order=True)


@pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Nr,Bezeichnung,Preis", "sku name price"),
        ("article_id,product_code,prod_name", "sku kind name"),
        ("anime_id,name,episodes", "sku name quantity"),
        (None, "item name price"),
    ],
)
def test_a_catalogues_id_and_title(header, columns, tmp_path):
    frame = ITEMS.select(columns.split())
    titles = dict(frame.select(pl.nth(0).cast(str), "name").rows())
    if header is not None:
        frame.columns = header.split(",")
    assert read_items(written(tmp_path, frame, include_header=header is not None)).titles == titles


def test_variant_rows_take_the_title_of_their_product_whatever_its_column_is_called():
    frame = pl.DataFrame({"style": list("aaabb"), "sku": list("12345"), "title": ["Mug", None, None, "Pot", None]})
    assert read_items(frame).titles == dict(zip("12345", ["Mug"] * 3 + ["Pot"] * 2, strict=True))


def test_a_fit_keeps_its_roles_and_an_options_file_guesses_nothing(tmp_path):
    frame = LINES.select("row", "epoch", "user", "sku")
    frame.columns = ["c1", "c2", "c3", "c4"]
    path = written(tmp_path, frame)
    log = read_events(path)
    write_options_file(tmp_path / "options.toml", log, None)
    assert read(path, **read_options_file(tmp_path / "options.toml")["events"]) == (histories(LINES, "user", "sku"), "")

    RecPFN("popular").fit(log).save(tmp_path / "shop")
    later = pl.DataFrame({"c1": [99], "c2": [1_720_000_000], "c3": ["new"], "c4": ["P310"]})
    assert RecPFN.load(tmp_path / "shop").update(written(tmp_path, later)).history("new") == ["P310"]
