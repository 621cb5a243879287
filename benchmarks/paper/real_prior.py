"""Real logs in the place of a prior, for one row of Table 5. Nothing that is pretrained on them is shipped."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.logs import load_log
from recpfn import read_events, read_items
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.encoding import with_titles_encoded
from recpfn.prior import Bank, Sequences, World
from recpfn.text.encoder import encode
from recpfn.text.vectors import whiten

LOGS_SETTING = "RECPFN_REAL_LOGS"  # their folders, separated as in PATH
USERS = 1000


def neighbourhood(n_items: int, events: int, bank: Bank, rng: np.random.Generator) -> World:
    """Users who are linked by items that they share, so that supports can say something about queries."""
    log, choosers, vectors = _load(Path(rng.choice(os.environ[LOGS_SETTING].split(os.pathsep))))
    users = [int(rng.integers(len(log)))]
    while len(users) < min(USERS, len(log) // 2):
        item = rng.choice(log[rng.choice(users)])
        others = rng.permutation(choosers.indices[choosers.indptr[item] : choosers.indptr[item + 1]])[:8]
        users += [user for user in others.tolist() if user not in users] or [int(rng.integers(len(log)))]
    chosen = log.take(np.unique(users))
    items, numbers = np.unique(chosen.items, return_inverse=True)
    return World(
        Sequences(chosen.offsets, numbers), len(items), whiten(vectors[items], bank.width, power=0), repeats=True
    )


@cache
def _load(folder: Path) -> tuple[Sequences, sp.csr_array, np.ndarray]:
    events, items = load_log(folder.parent, folder.name)
    assert items is not None
    data = Dataset.of(read_events(events).frame, read_items(items).frame)
    data = with_titles_encoded(data, encode, None, each_alone=True)
    vectors = data.item_info.vectors
    assert vectors is not None
    return data.log, sp.csr_array((np.ones(len(data.log.items)), (data.log.items, data.log.owners))), vectors
