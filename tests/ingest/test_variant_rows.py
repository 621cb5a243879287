"""Catalogues whose rows are variants, and what their other columns mean to a filter."""

import polars as pl
import pytest

from recpfn import DataError, RecPFN, read_items

IDS = [str(n) for n in range(1, 41)]
LOG = pl.DataFrame({"user_id": [n % 5 for n in range(40)], "item_id": IDS})


def offered(rec, **rules):
    return rec.recommend([0], k=40, exclude_seen=False, **rules)["item_id"].to_list()


@pytest.mark.parametrize("placeholder", [None, "NULL", "\\N", "0", "-", "n/a", "ungrouped"])
def test_a_placeholder_is_no_product_in_a_fit_or_in_an_update(placeholder):
    items = pl.DataFrame({"id": IDS, "item_group_id": [f"p{n // 2}" for n in range(10)] + [placeholder] * 30})
    rec = RecPFN("popular").fit(LOG, items)
    assert len(offered(rec)) == len(offered(rec.update(items=items))) == 35


@pytest.mark.parametrize(
    ("column", "products", "n_products"),
    [
        ("item_group_id", [n // 2 for n in range(40)], 20),  # 0 is a product like the others
        ("item_group_id", [31 + n // 2 for n in range(20)] + [None] * 20, 30),
        ("parent_id", [31 + n // 2 for n in range(20)] + [None] * 20, 20),
    ],
)
def test_a_products_number_is_not_an_items_unless_it_names_the_parent(column, products, n_products):
    items = read_items(pl.DataFrame({"id": IDS, column: products}), product=column)
    assert len(offered(RecPFN("popular").fit(LOG, items))) == n_products


def test_a_blank_in_a_variants_own_column_is_not_filled():
    columns = ["Handle", "Title", "Variant SKU", "Variant Compare At Price"]
    items = read_items(pl.DataFrame([("m", "Mug", "S", "30"), ("m", None, "L", None)], columns, orient="row"))
    assert items.frame.select("Title", "Variant Compare At Price").rows() == [("Mug", "30"), ("Mug", None)]


def test_shopifys_apostrophe_before_a_sku_of_digits_is_no_part_of_it():
    rows = [("m", "Mug", "'0042"), ("p", "Pot", "'POT"), ("t", "Tea", "43")]
    items = read_items(pl.DataFrame(rows, ["Handle", "Title", "Variant SKU"], orient="row"))
    assert items.titles == {"0042": "Mug", "'POT": "Pot", "43": "Tea"}


def test_woocommerces_variations_take_the_place_of_their_parent():
    rows = [(1, "variable", "shirt", "Tops", None), (2, "variation", "shirt-s", None, "shirt")]
    rows += [(3, "variation", "shirt-l", None, "id:1"), (4, "variable", "cap", "Hats", None)]
    rows += [(5, "variation", None, None, "cap"), (6, "simple", "mug", "Cups", None)]
    items = read_items(pl.DataFrame(rows, ["ID", "Type", "SKU", "Categories", "Parent"], orient="row"))
    assert items.frame.select("item_id", "Categories", items.product_column).rows() == [
        *[("shirt-s", "Tops", "shirt"), ("shirt-l", "Tops", "shirt"), ("cap", "Hats", None), ("mug", "Cups", None)]
    ]


def test_day_first_settles_a_catalogues_dates_and_a_bare_date_is_its_whole_day():
    launched = ["01/04/2024 09:00", "02/04/2024 00:00", "02/04/2024 18:00", "03/04/2024 00:00"]
    items = pl.DataFrame({"id": IDS[:4], "launched": launched})
    log = LOG.head(4)
    with pytest.raises(DataError, match="ambiguous"):
        offered(RecPFN("popular").fit(log, items), where={"launched": {"<": "2024-04-02"}})
    rec = RecPFN("popular").fit(log, read_items(items, day_first=True))
    for test, kept in (("<", "1"), ("<=", "123"), (">", "4"), (">=", "234")):
        assert sorted(offered(rec, where={"launched": {test: "2024-04-02"}})) == list(kept)
    assert sorted(offered(rec, where={"launched": {"<=": "2024-04-02 00:00"}})) == ["1", "2"]
