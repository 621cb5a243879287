"""What has had the most events of late, overall or among some users. It needs no model."""

import numpy as np

from recpfn.data.dataset import Dataset
from recpfn.data.source import Source
from recpfn.data.visits import as_evidence
from recpfn.models.baselines.scorers import Popular
from recpfn.ranking.diversity import Vectors
from recpfn.ranking.top import Ranker
from recpfn.settings import Settings
from recpfn.tables.demand import DEMAND
from recpfn.tables.table import Tables


def demand_among(data: Dataset, users: np.ndarray | None, target: tuple[int, ...]) -> np.ndarray:
    """`users` marks those whose events count."""
    histories = data.histories if users is None else data.histories.take(users)
    return Tables(Source(as_evidence(histories), len(data.items)), target)[DEMAND].scores


def trend_ranker(demand: np.ndarray, vectors_of: Vectors) -> Ranker:
    scorer = Popular(Settings())
    scorer.popularity = demand
    return Ranker(scorer, demand, vectors_of, for_anyone=True)
