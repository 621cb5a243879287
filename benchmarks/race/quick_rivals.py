"""Tune and fit `implicit`'s ALS or BM25 on one race: python -m benchmarks.race.quick_rivals FOLDER NAME."""

import json
import sys
import warnings
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from scipy import sparse

from benchmarks.peers.record import write_result
from recpfn.evaluation.metrics import per_query

SETTINGS: dict[str, list[dict[str, Any]]] = {
    "als": [{"alpha": alpha, "regularization": ridge} for alpha, ridge in product((1, 8, 40), (0.01, 30))],
    "bm25": [{"K": count, "B": length_weight} for count, length_weight in product((20, 200), (0.25, 0.5, 0.75))],
}
FACTORS = 64
K = 10


class QuickRival:
    """One of `implicit`'s models, fitted to a frame of events on one thread."""

    def __init__(self, name: str, events: pl.DataFrame, **settings: Any) -> None:
        self.is_als = name == "als"
        if self.is_als:
            self.model = AlternatingLeastSquares(FACTORS, num_threads=1, random_state=0, **settings)
        else:
            self.model = BM25Recommender(num_threads=1, **settings)
        self.items = events["item_id"].unique().sort()
        self.users, self.matrix = self._matrix_of(events, "user_id")
        self.model.fit(self.matrix, show_progress=False)

    def recommend(self) -> pl.DataFrame:
        """Return the lists of the users that it was fitted to, without their own items."""
        return self._lists(self.users, self.matrix, filter_already_liked_items=True)

    def recommend_next(self, histories: pl.DataFrame, exclude_seen: bool) -> pl.DataFrame:
        """Return a list for each history. ALS solves for its factors, since it may not have been in the log."""
        known = histories.filter(pl.col("item_id").is_in(self.items.implode()))
        queries, matrix = self._matrix_of(known, "query_id")
        return self._lists(queries, matrix, filter_already_liked_items=exclude_seen, recalculate_user=self.is_als)

    def _matrix_of(self, events: pl.DataFrame, key: str) -> tuple[pl.Series, sparse.csr_matrix]:
        """Return the keys, and a matrix with a row of item counts for each."""
        keys = events[key].unique().sort()
        rows = events[key].replace_strict(keys, np.arange(len(keys))).to_numpy()
        columns = events["item_id"].replace_strict(self.items, np.arange(len(self.items))).to_numpy()
        counts = np.ones(len(rows), np.float32 if self.is_als else np.float64)
        return keys, sparse.csr_matrix((counts, (rows, columns)), (len(keys), len(self.items)))

    def _lists(self, keys: pl.Series, matrix: sparse.csr_matrix, **options: bool) -> pl.DataFrame:
        found, _ = self.model.recommend(np.arange(len(keys)), matrix, K, **options)
        rows, places = np.nonzero(found >= 0)
        return pl.DataFrame({"query_id": keys[rows], "item_id": self.items[found[rows, places]], "rank": places + 1})


def run(folder: Path, name: str) -> None:
    """Tune on the validation split, and then fit to the whole context."""
    exclude_seen = json.loads((folder / "course.json").read_bytes())["exclude_seen"]

    def read(part: str) -> pl.DataFrame:
        return pl.read_parquet(folder / f"{part}.parquet")

    def validate(settings: dict[str, Any]) -> float:
        lists = QuickRival(name, read("training"), **settings).recommend_next(read("validation"), exclude_seen)
        return per_query(read("answers").unique(), lists, [K])[f"ndcg@{K}"].to_numpy().mean()

    started = process_time()
    best = max(SETTINGS[name], key=validate)
    details = {"settings": best, "tuning_seconds": process_time() - started}

    started = process_time()
    lists = QuickRival(name, read("context"), **best).recommend_next(read("histories"), exclude_seen)
    seconds = process_time() - started
    lists.write_parquet(folder / f"{name}.parquet")
    write_result(folder, name, seconds, details)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # implicit warns of its own conversions between sparse formats
    run(Path(sys.argv[1]), sys.argv[2])
