"""A race's files as RecTools wants them, and asking a RecTools model for its lists."""

import json
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from rectools.dataset import Dataset, IdMap, Interactions
from rectools.metrics import NDCG

from benchmarks.peers.record import write_result

MOST_ITEMS = 10_000  # for EASE's dense inverse and the full softmax. Only the groceries have more


def most_chosen(events: pd.DataFrame) -> pd.DataFrame:
    return events[events["item_id"].isin(events["item_id"].value_counts().index[:MOST_ITEMS])]


def dated(events: pd.DataFrame) -> pd.DataFrame:
    """The row number stands for the time, so that tied events keep their order."""
    return events.reset_index(drop=True).assign(weight=1.0, datetime=pd.to_datetime(np.arange(len(events))))


class Track:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.exclude_seen = json.loads((folder / "course.json").read_bytes())["exclude_seen"]

    def events(self, part: str) -> pd.DataFrame:
        frame = pd.read_parquet(self.folder / f"{part}.parquet").rename(columns={"query_id": "user_id"})
        return dated(frame[["user_id", "item_id"]])

    def lists(self, model: Any, histories: pd.DataFrame, items: IdMap) -> pd.DataFrame:
        histories = histories[histories["item_id"].isin(items.external_ids)]
        asking = histories["user_id"].unique()
        # RecTools sizes its matrix by the highest item in it, so a user who is never asked about has the last one.
        filler = histories.head(1).assign(user_id="<filler>", item_id=items.external_ids[-1])
        histories = pd.concat([histories, filler], ignore_index=True)
        users = IdMap.from_values(histories["user_id"].to_numpy())
        dataset = Dataset(users, items, Interactions.from_raw(histories, users, items))
        return model.recommend(asking, dataset, 10, self.exclude_seen, on_unsupported_targets="ignore")

    def validate(self, model: Any, histories: pd.DataFrame, items: IdMap) -> float:
        answers = self.events("answers").drop_duplicates(["user_id", "item_id"])
        return float(NDCG(10, divide_by_achievable=True).calc(self.lists(model, histories, items), answers))

    def finish(
        self, name: str, model: Any, histories: pd.DataFrame, items: IdMap, fit_seconds: float, details: dict[str, Any]
    ) -> None:
        first_user = histories[histories["item_id"].isin(items.external_ids)]["user_id"].iloc[0]
        started = process_time()
        self.lists(model, histories[histories["user_id"] == first_user], items)
        first = process_time()
        lists = self.lists(model, histories, items)
        speed = histories["user_id"].nunique() / (process_time() - first)
        lists.rename(columns={"user_id": "query_id"}).to_parquet(self.folder / f"{name}.parquet")
        write_result(self.folder, name, fit_seconds + first - started, speed, details)
