"""Whether more data would help: the same questions, with fewer users in the log."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.evaluation.contenders import Contest
from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.products import by_product
from recpfn.ingest.catalogue import read_items
from recpfn.ingest.schema import ITEM_ID
from recpfn.recommender import RecPFN

CONTEXT_SHARES = (0.01, 0.1, 0.5)


def context_curve_of(contest: Contest, model: Any, full_lists: pl.DataFrame, data: Dataset, k: int) -> pl.DataFrame:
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
