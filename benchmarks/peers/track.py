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

MOST_ITEMS = 10_000  # that EASE's dense inverse and the transformers' softmax cover


def most_chosen(events: pd.DataFrame) -> pd.DataFrame:
    """Keep the events of the MOST_ITEMS most popular items."""
    return events[events["item_id"].isin(events["item_id"].value_counts().index[:MOST_ITEMS])]


def with_row_times(events: pd.DataFrame) -> pd.DataFrame:
    """Give each event its row number as its time, so that tied events keep their order."""
    return events.reset_index(drop=True).assign(weight=1.0, datetime=pd.to_datetime(np.arange(len(events))))


class Track:
    """The folder of one race."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.exclude_seen = json.loads((folder / "course.json").read_bytes())["exclude_seen"]

    def events(self, part: str) -> pd.DataFrame:
        """Read one part of the race: context, histories, training, validation or answers."""
        user = "user_id" if part in ("context", "training") else "query_id"
        frame = pd.read_parquet(self.folder / f"{part}.parquet", columns=[user, "item_id"])
        return with_row_times(frame.rename(columns={user: "user_id"}))

    def lists(self, model: Any, histories: pd.DataFrame, items: IdMap) -> pd.DataFrame:
        """Ask the model for ten items after each history."""
        histories = histories[histories["item_id"].isin(items.external_ids)]
        asking = histories["user_id"].unique()
        # RecTools sizes its matrix by the highest item in it, so a user who is never asked about has the last one.
        filler = histories.head(1).assign(user_id="<filler>", item_id=items.external_ids[-1])
        histories = pd.concat([histories, filler], ignore_index=True)
        users = IdMap.from_values(histories["user_id"].to_numpy())
        dataset = Dataset(users, items, Interactions.from_raw(histories, users, items))
        return model.recommend(asking, dataset, 10, self.exclude_seen, on_unsupported_targets="ignore")

    def validate(self, model: Any, histories: pd.DataFrame, items: IdMap) -> float:
        """Return the model's NDCG@10 on the validation split."""
        answers = self.events("answers").drop_duplicates(["user_id", "item_id"])
        return float(NDCG(10, divide_by_achievable=True).calc(self.lists(model, histories, items), answers))

    def finish(
        self, name: str, model: Any, histories: pd.DataFrame, items: IdMap, fit_seconds: float, details: dict[str, Any]
    ) -> None:
        """Write the model's lists for the test queries, and its record."""
        started = process_time()
        lists = self.lists(model, histories, items)
        answer_seconds = process_time() - started
        lists.rename(columns={"user_id": "query_id"}).to_parquet(self.folder / f"{name}.parquet")
        write_result(self.folder, name, fit_seconds + answer_seconds, details)
