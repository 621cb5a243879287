"""Tune and fit RecTools' EASE on one race: python -m benchmarks.peers.ease FOLDER."""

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
    """Tune on the validation split, and then fit to the whole context."""
    started = process_time()
    training = dataset_of(track.events("training"))
    histories = distinct(track.events("validation"))
    scores = {
        value: track.validate(EASEModel(value).fit(training), histories, training.item_id_map)
        for value in REGULARISATIONS
    }
    best = max(scores, key=scores.__getitem__)
    details = {"settings": {"regularisation": best}, "tuning_seconds": process_time() - started}

    started = process_time()
    context = dataset_of(track.events("context"))
    model = EASEModel(best).fit(context)
    fit_seconds = process_time() - started
    track.finish("ease", model, distinct(track.events("histories")), context.item_id_map, fit_seconds, details)


if __name__ == "__main__":
    run(Track(Path(sys.argv[1])))
