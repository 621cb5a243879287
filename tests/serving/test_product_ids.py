"""Changes that name a product, and not one of its variants."""

import polars as pl
import pytest
from samples import ring
from served import client_of, items

from recpfn import RecPFN

CATALOGUE = pl.DataFrame({"item_id": range(40), "item_group_id": [f"P{n // 2}" for n in range(40)], "stock": 5})


@pytest.fixture
def boutique():
    return RecPFN("popular").fit(ring().with_columns(pl.col("item_id").str.slice(1).cast(int)), CATALOGUE)


def with_stock(client, units):
    return [
        item for item in "0123" if items(client, user_id="u1", exclude_seen=False, allow=[item], where={"stock": units})
    ]


def test_an_update_gives_a_products_columns_and_vector_to_its_variants(boutique):
    boutique.update(items=pl.DataFrame({"item_id": ["P0", "2", "P1"], "stock": [0, 9, 7]}), embeddings={"P1": [1, 0]})
    info = boutique.snapshot.data.item_info
    rows = info.frame.with_columns(pl.col("item_id").cast(int), has_vector=info.vectors.any(1)).sort("item_id")
    assert rows["stock"].to_list() == ["0", "0", "9", "7"] + ["5"] * 36
    assert rows.filter("has_vector")["item_id"].to_list() == [2, 3]


def test_posts_for_a_product_and_for_its_variants_count_at_once_and_in_their_order(boutique, tmp_path):
    boutique.save(tmp_path)
    with client_of(tmp_path) as client:
        for stocks in ({"0": 9}, {"P0": 7}, {"1": 9}, {"2": 9, "P1": 7}):
            posted = [{"item_id": item, "columns": {"stock": units}} for item, units in stocks.items()]
            assert client.post("/items", json={"items": posted}).status_code == 204
        assert (with_stock(client, 7), with_stock(client, 9)) == (["0", "3"], ["1", "2"])
        client.post("/refresh")
        assert (with_stock(client, 7), with_stock(client, 9)) == (["0", "3"], ["1", "2"])
    assert len(RecPFN.load(tmp_path).snapshot.data.items) == 40
