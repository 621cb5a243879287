"""The supervised rivals: their task as arrays, and their runs in RecBole's environment."""

import json
from typing import Any

import numpy as np
import polars as pl

from benchmarks.logs import load_log
from benchmarks.paper.lab import Lab
from benchmarks.peers.environments import peers_python, run
from recpfn import read_events
from recpfn.paper.config import WINDOW
from recpfn.text.encoder import encode

RIVALS = ("BERT4Rec", "BERT4Rec+text", "FDSA", "GRU4Rec", "GRU4Rec+text", "SASRec", "SASRec+text")


def rival_run(lab: Lab, log: str, name: str, *, seed: int, epochs: int, share: float = 1) -> dict[str, Any]:
    """See benchmarks/peers/supervised.py for the record."""

    def measure() -> dict[str, Any]:
        task = lab.work / f"task-{log}-{share}.npz"
        np.savez(task, **rival_task(lab, log, share))  # type: ignore[arg-type]
        python = peers_python(lab.work, "recbole")
        return json.loads(run(python, "-m", "benchmarks.peers.supervised", task, name, seed, epochs))

    return lab.measure_once(log, name, share, f"epochs={epochs}", f"seed={seed}", measure=measure)


def rival_task(lab: Lab, log: str, share: float) -> dict[str, np.ndarray]:
    """Rows of a history and its answer: every step of the training users, and the last of the others."""
    whole = lab.trial(log)
    trial = lab.trial(log, share)
    assert trial.items is not None
    numbers = {item: n for n, item in enumerate(trial.items["item_id"], 1)}
    sequences = read_events(load_log(lab.data, log)[0].cast({"user_id": pl.String, "item_id": pl.String})).sequences()
    tested = sorted(trial.targets["query_id"])
    spare = sorted(sequences.keys() - {*tested, *whole.context["user_id"]})

    def rows(users: list[str], every_step: bool) -> np.ndarray:
        found = []
        for items in ([numbers[item] for item in sequences[user]] for user in users):
            for end in range(1 if every_step else max(len(items) - 1, 1), len(items)):
                history = items[max(end - WINDOW, 0) : end]
                found.append([*history, *[0] * (WINDOW - len(history)), items[end]])
        return np.array(found)

    vectors = encode(trial.items["text"].fill_null("").to_list())
    return {
        "training": rows(sorted(set(trial.context["user_id"])), every_step=True),
        "validation": rows(spare, every_step=False),
        "test": rows(tested, every_step=False),
        "vectors": np.pad(vectors, ((1, 0), (0, 0))),
    }
