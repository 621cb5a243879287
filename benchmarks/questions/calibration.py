"""Whether the scores of `within` are calibrated probabilities."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.logs import load_log, with_order_ids
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.io.time_units import DAY

WINDOW_DAYS = 14
CUTS = (0.55, 0.7, 0.85)  # shares of the events
GROCERY_ITEMS = 6000  # the most bought
FEWEST_PURCHASES = 100  # in a tenth whose ratio is shown
LISTS: dict[str, dict[str, Any]] = {
    "any item": {"exclude_seen": False},
    "buy again": {"only_seen": True},
    "new to the user": {"exclude_seen": True},
}


def calibration(data: Path) -> Iterator[Row]:
    """Observed over predicted purchases within 14 days, in each tenth of the scores of all users' top 50."""
    for shop, share in product(("online_retail", "groceries"), CUTS):
        past, future = _cut(load_log(data, shop)[0], share)
        recommender = RecPFN().fit(past)
        bought = future.select("user_id", "item_id", is_bought=True).unique()
        for name, options in LISTS.items():
            lists = recommender.recommend(k=50, within=f"{WINDOW_DAYS}d", **options)
            tenths = _tenths(lists.join(bought, ["user_id", "item_id"], "left"))
            totals = tenths.sum().row(0, named=True)
            large = tenths.filter(pl.col("observed") >= FEWEST_PURCHASES)
            ratios = large["observed"] / large["predicted"]
            yield {
                "shop": shop,
                "cut": f"{share:.0%}",
                "lists": name,
                "all": f"{totals['observed'] / totals['predicted']:.2f}",
                "tenths, from low scores to high": " ".join(f"{ratio:.2f}" for ratio in ratios),
            }


def _cut(events: pl.DataFrame, share: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a share of a log, up to a midnight, and the window after that."""
    events = events.select("user_id", "item_id", "timestamp").unique(maintain_order=True)
    if events["timestamp"].dtype.is_temporal():
        events = events.with_columns(pl.col("timestamp").dt.epoch("s"))
    most_bought = events["item_id"].value_counts().sort("count", "item_id", descending=True).head(GROCERY_ITEMS)
    events = with_order_ids(events.join(most_bought, "item_id", "semi", maintain_order="left"))
    time = pl.col("timestamp")
    cut = time.quantile(share) // DAY * DAY
    return events.filter(time < cut), events.filter(time.is_between(cut, cut + WINDOW_DAYS * DAY, closed="left"))


def _tenths(lists: pl.DataFrame) -> pl.DataFrame:
    tenth = (pl.col("score").rank("ordinal") - 1) * 10 // pl.len()
    sums = lists.group_by(tenth=tenth).agg(predicted=pl.col("score").sum(), observed=pl.col("is_bought").sum())
    return sums.sort("tenth")
