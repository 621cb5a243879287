"""A model with its indexed log, and the ways from one such state to the next."""

from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from recpfn.context.pairs import REACH
from recpfn.data.dataset import Dataset
from recpfn.data.options import EventOptions, TableOptions
from recpfn.errors import DataError
from recpfn.ranking.models import Model
from recpfn.ranking.scorer import Indexed, Learned
from recpfn.ranking.top import Ranker

PATCHED_SHARE, MOST_PATCHED = 0.01, 50_000  # of new events. Past either, the tables are built again


@dataclass(frozen=True)
class Origin:
    """How the data came in: later files are read the same way, and results go out as the same kind of frame."""

    events: EventOptions
    items: TableOptions
    from_pandas: bool
    journal: dict[str, int] = field(default_factory=dict)  # a service's journal, and its last entry that is held


@dataclass(frozen=True)
class Fitted:
    """Replaced whole by every change, so that a call which fails changes nothing, and readers need no lock."""

    model: Model
    data: Dataset
    origin: Origin
    ranker: Ranker

    @classmethod
    def of(cls, model: Model, data: Dataset, origin: Origin, earlier: Dataset | None = None) -> Self:
        return cls.indexed(model, _with_vectors(model, data, earlier), origin, None)

    @classmethod
    def indexed(cls, model: Model, data: Dataset, origin: Origin, learned: Learned | None) -> Self:
        """`data` is settled, and has its vectors."""
        scorer = model.new_scorer()
        scorer.fit(data.log, len(data.items), data.vectors, learned)
        return cls(model, data, origin, Ranker(scorer, data.popularity))

    def updated(self, data: Dataset) -> Self:
        """`data` extends ours. What the scorer has concluded about the log stays."""
        data, scorer = _with_vectors(self.model, data, self.data), self.ranker.scorer
        if data.has_vectors_of(self.data):
            if data.recent is self.data.recent and data.items is self.data.items:  # only stock or the like has changed
                return replace(self, data=data)
            room = min(PATCHED_SHARE * len(data.settled_histories.items), MOST_PATCHED)
            if isinstance(scorer, Indexed) and data.recent is not None and len(data.recent.items) <= room:
                patched = scorer.patched(*data.changes(REACH), len(data.items))
                return replace(self, data=data, ranker=Ranker(patched, data.popularity))
        data = data.settled()
        learned = scorer.learned() if (data.vectors is None) == (self.data.vectors is None) else None
        return self.indexed(self.model, data, self.origin, learned)

    def refreshed(self, without_users: pl.Series | None = None) -> Self:
        data = self.data.settled(without_users)
        if not len(data.users):
            raise DataError("Without those users there would be no events. Delete the recommender instead.")
        return self.of(self.model, data, self.origin, self.data)


def _with_vectors(model: Model, data: Dataset, earlier: Dataset | None) -> Dataset:
    if not model.new_scorer().uses_vectors:
        return data
    return data.with_titles_encoded(model.encode, earlier)
