"""SASRec's side of benchmarks/speed: python -m benchmarks.peers.stopwatch FUNCTION ARGUMENT ..."""

import json
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd
from pytorch_lightning.callbacks import LambdaCallback
from rectools.dataset import Dataset, IdMap, Interactions

from benchmarks.peers.record import run_named, seconds_of
from benchmarks.peers.sasrec import sasrec, settings_for
from benchmarks.peers.track import Track, dated, most_chosen

EPOCHS = 2


def whole_job(race: str) -> dict[str, float]:
    """Two epochs are timed. The quicker stands for each of those that the race found SASRec to need."""
    track, record = Track(Path(race)), json.loads(Path(race, "sasrec.json").read_bytes())
    started, epochs = perf_counter(), []
    dataset = Dataset.construct(most_chosen(track.events("training")))
    clock = LambdaCallback(
        on_train_epoch_start=lambda *_: epochs.append(-perf_counter()),
        on_train_epoch_end=lambda *_: epochs.append(epochs.pop() + perf_counter()),
    )
    model = sasrec(record["settings"], EPOCHS, clock).fit(dataset)
    model.recommend(dataset.user_id_map.external_ids, dataset, 10, track.exclude_seen, on_unsupported_targets="ignore")
    return {"seconds": perf_counter() - started - sum(epochs) + record["best_epoch"] * min(epochs)}


def queries(histories: str, n_items: str) -> dict[str, float]:
    """Untrained, which changes nothing in the cost. Its datasets are made before the clock starts."""
    asked = pd.read_parquet(histories).rename(columns={"query_id": "user_id"})[["user_id", "item_id"]]
    asked["item_id"] = asked["item_id"].factorize()[0]
    every = np.arange(max(int(n_items), asked["item_id"].max() + 1) + 1)
    catalogue = pd.DataFrame({"user_id": every // 10, "item_id": every})
    settings = settings_for(asked["user_id"].value_counts().to_numpy())
    model = sasrec(settings, 0).fit(Dataset.construct(dated(catalogue)))
    items = IdMap.from_values(every)

    def dataset_of(events: pd.DataFrame) -> Dataset:
        events = dated(pd.concat([events, pd.DataFrame({"user_id": [-1], "item_id": every[-1:]})]))  # see Track.lists
        users = IdMap.from_values(events["user_id"].to_numpy())
        return Dataset(users, items, Interactions.from_raw(events, users, items))

    asked["user_id"] = asked["user_id"].factorize()[0]
    singles = [seconds_of(model.recommend, [n], dataset_of(asked[asked["user_id"] == n]), 10, True) for n in range(15)]
    users, dataset = asked["user_id"].unique(), dataset_of(asked)
    return {"one": median(singles), "rate": len(users) / seconds_of(model.recommend, users, dataset, 10, True)}


if __name__ == "__main__":
    run_named(globals())
