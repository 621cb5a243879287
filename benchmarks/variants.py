"""What sizes cost in accuracy, and what rules cost in time: python -m benchmarks.variants DATA.

Each product of online_retail is split into five sizes. A customer takes their usual size nine times in ten.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from benchmarks.logs import load_log, with_order_ids
from benchmarks.peers.record import seconds_of
from benchmarks.tables import print_table
from recpfn import RecPFN, read_items

SIZES = ["XS", "S", "M", "L", "XL"]
USUAL = pl.col("user_id").hash() % len(SIZES)
SIZE_NAMES = dict(enumerate(SIZES))
ALL_RULES: dict[str, Any] = {
    "where": {"in_stock": True},
    "promote": [({"is_featured": True}, 0.2)],
    "explore": 0.1,
    "maximise": ("margin", 0.5),
    "offset": 10,
}


def recall(lists: pl.DataFrame, later: pl.DataFrame) -> float:
    hits = later.join(lists.select("user_id", "product", is_hit=True), ["user_id", "product"], "left")
    return float(hits.group_by("user_id").agg(pl.col("is_hit").fill_null(False).mean())["is_hit"].to_numpy().mean())


def main(data: Path) -> None:
    events, titles = load_log(data, "online_retail")
    assert titles is not None
    rng = np.random.default_rng(0)
    events = with_order_ids(events.with_columns(pl.col("item_id").cast(str)))
    titles = titles.with_columns(pl.col("item_id").cast(str))
    cut = events["timestamp"].quantile(0.9)
    past = events.filter(pl.col("timestamp") < cut)
    later = events.filter(pl.col("timestamp") >= cut).join(past, "user_id", "semi")
    later = later.select("user_id", product="item_id").unique()
    users = later["user_id"].unique().sort()

    size = pl.when(pl.Series(rng.random(past.height) < 0.9)).then(USUAL).otherwise(rng.integers(5, size=past.height))
    sized = past.with_columns(item_id=pl.format("{}/{}", "item_id", size.replace_strict(SIZE_NAMES)))
    variants = titles.rename({"item_id": "product"}).join(pl.DataFrame({"size": SIZES}), how="cross")
    lot = pl.col("product").hash()
    variants = variants.with_columns(
        item_id=pl.format("{}/{}", "product", "size"),
        in_stock=lot % 7 > 0,
        is_featured=lot % 11 == 0,
        margin=1 + lot % 9,
    )
    by_product = RecPFN().fit(past, titles).recommend(users, exclude_seen=False).rename({"item_id": "product"})
    recommender = RecPFN().fit(sized, read_items(variants, item="item_id", text="text", product="product"))
    by_variant = recommender.recommend(users, exclude_seen=False).join(variants, "item_id")

    asked = users.head(300).to_list()
    for _ in range(2):  # the first turn fills the caches, for both alike
        turns = [
            [seconds_of(partial(recommender.recommend, **rules), [user]) for rules in ({}, ALL_RULES)] for user in asked
        ]
    plain, ruled = map(median, zip(*turns, strict=True))
    figures = {
        "recall@10, products": recall(by_product, later),
        "recall@10, five sizes": recall(by_variant, later),
        "usual size": by_variant.select((USUAL.replace_strict(SIZE_NAMES) == pl.col("size")).mean()).item(),
        "a query, ms": 1000 * plain,
        "with all rules, ms": 1000 * ruled,
        "ratio": f"{ruled / plain:.2f}",
    }
    print_table("Variants and rules", [figures])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
