"""RecTools' EASE on one race: python -m benchmarks.peers.ease FOLDER."""

import sys
from pathlib import Path
from time import process_time

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import EASEModel

from benchmarks.peers.track import Track, most_chosen

REGULARISATIONS = (10, 50, 250, 1000, 5000, 25000)


def distinct(events: pd.DataFrame) -> pd.DataFrame:
    return events.drop_duplicates(["user_id", "item_id"])


def dataset_of(events: pd.DataFrame) -> Dataset:
    return Dataset.construct(distinct(most_chosen(events)))


def run(track: Track) -> None:
    """Tuned on validation, then fitted to the whole context. Only that last fit is timed."""
    training, histories = dataset_of(track.events("training")), distinct(track.events("validation"))
    curve = [
        (value, track.validate(EASEModel(value).fit(training), histories, training.item_id_map))
        for value in REGULARISATIONS
    ]
    best, started = max(curve, key=lambda point: point[1])[0], process_time()
    context = dataset_of(track.events("context"))
    model = EASEModel(best).fit(context)
    seconds, details = process_time() - started, {"regularisation": best, "curve": curve}
    track.finish("ease", model, distinct(track.events("histories")), context.item_id_map, seconds, details)


if __name__ == "__main__":
    run(Track(Path(sys.argv[1])))
