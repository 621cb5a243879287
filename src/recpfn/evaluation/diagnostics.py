"""Two checks of the first model: whether more data would help it, and whether its scores are calibrated."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.evaluation.contenders import Contest
from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.products import by_product
from recpfn.evaluation.splits import Split
from recpfn.ingest.catalogue import read_items
from recpfn.ingest.events import EventLog
from recpfn.ingest.schema import ITEM_ID
from recpfn.io.time_units import DAY
from recpfn.model.scorer import EvidenceScorer
from recpfn.recommender import RecPFN

CONTEXT_SHARES = (0.01, 0.1, 0.5)  # of the users, for the context curve
N_USERS = 2000  # whose lists make the reliability table
LIST_LENGTH = 20
N_BINS = 10
LONGEST_WINDOW = 28 * DAY


def measure_context_curve(
    contest: Contest, model: Any, full_lists: pl.DataFrame, data: Dataset, k: int
) -> pl.DataFrame:
    """Return a model's metrics with each share of the users. Every item of `data` stays in the catalogue."""
    split = contest.split
    events = split.context.frame
    users = events["user_id"].unique().sort()
    users = users.gather(np.random.default_rng(contest.seed).permutation(len(users)))
    targets = by_product(split.targets, data.descriptions)
    if contest.embeddings is None and data.descriptions.product_column is None:
        titles = pl.DataFrame({ITEM_ID: data.items.text, "title": data.item_info.titles})
        contest = replace(contest, catalogue=read_items(titles, item=ITEM_ID, text="title"))

    def point(share: float, n_users: int, lists: pl.DataFrame) -> pl.DataFrame:
        return per_query(targets, lists, [k]).select(pl.exclude("query_id").mean(), share=share, users=n_users)

    points = []
    for share in CONTEXT_SHARES if isinstance(model, RecPFN) else ():
        kept = users.head(max(round(share * len(users)), 1))
        context = replace(split.context, frame=events.filter(pl.col("user_id").is_in(kept.implode())))
        lists = replace(contest, split=replace(split, context=context)).lists(model, "")
        points.append(point(share, len(kept), by_product(lists, data.descriptions)))
    return pl.concat([*points, point(1.0, len(users), full_lists)])


def reliability_table(
    recommender: RecPFN, split: Split, log: EventLog, target: list[str], seed: int
) -> pl.DataFrame | None:
    """Compare the probabilities for the time after the cut with what then happened.

    Return predicted, observed, pairs and days for each tenth of them, or None if the model gives no such probabilities.
    """
    snapshot = recommender.snapshot
    if split.moment is None or not isinstance(snapshot.scorer, EvidenceScorer) or snapshot.data.events.has_counters:
        return None
    window = min(log.frame["timestamp"].to_numpy().max() - split.moment, LONGEST_WINDOW)
    users = recommender.users.sample(min(N_USERS, len(recommender.users)), seed=seed)
    lists = recommender.recommend(users, k=LIST_LENGTH, exclude_seen=False, within=float(window), target=target or None)
    is_in_window = pl.col("timestamp").is_between(split.moment, split.moment + window, closed="right")
    later = log.frame.filter(is_in_window, pl.col("user_id").is_in(users.implode()))
    if target:
        later = later.filter(pl.col("event_type").is_in(target))
    if "disliked" in later.columns:
        later = later.filter(~pl.col("disliked"))
    descriptions = snapshot.data.descriptions
    taken = by_product(later.select("item_id", query_id="user_id").unique(), descriptions)
    pairs = by_product(lists.rename({"user_id": "query_id"}), descriptions).sort("score", "query_id", "item_id")
    pairs = pairs.join(taken.with_columns(is_taken=True), ["query_id", "item_id"], "left", maintain_order="left")
    bins = pairs.with_columns(bin=np.arange(pairs.height) * N_BINS // max(pairs.height, 1)).group_by("bin")
    table = bins.agg(predicted=pl.mean("score"), observed=pl.col("is_taken").fill_null(False).mean(), pairs=pl.len())
    return table.sort("bin").drop("bin").with_columns(days=window / DAY)
