"""A model with its indexed log, and the ways from one such state to the next."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from recpfn._native.threads import Memo, Recent
from recpfn.data.dataset import Dataset
from recpfn.data.options import EventOptions, TableOptions
from recpfn.data.retention import retained
from recpfn.data.sequences import Sequences
from recpfn.data.source import Source
from recpfn.errors import DataError
from recpfn.models.baselines.scorers import Bestsellers
from recpfn.models.model import Model, ModelSettings
from recpfn.models.scorer import Arrays, Indexed, Learned, Scorer
from recpfn.ranking.diversity import Vectors
from recpfn.ranking.top import Ranker
from recpfn.tables.pairs import REACH

PATCHED_SHARE, MOST_PATCHED = 0.01, 50_000  # of new events. Past either, the tables are built again


@dataclass(frozen=True)
class Origin:
    """How the data came in: later files are read the same way, and results go out as the same kind of frame."""

    events: EventOptions
    items: TableOptions
    from_pandas: bool
    journal: dict[str, int] = field(default_factory=dict)  # a service's journal, and its last entry that is held
    read_until: float | None = None  # the latest time that a fit or an update has read
    unread: int = 0  # events that have come since the network read the log
    forgotten: dict[str, float] = field(default_factory=dict)  # a digest of each removed user, and when; see served.py
    saved_at: float = 0


@dataclass(frozen=True)
class Fitted:
    """Replaced whole by every change, so that a call which fails changes nothing, and readers need no lock."""

    model: Model
    data: Dataset
    origin: Origin
    scorer: Scorer
    said: Memo = field(default_factory=Memo, repr=False)  # what has been warned of
    trends: Recent = field(default_factory=Recent, repr=False)  # rankers, by target and segment
    _rankers: Memo = field(default_factory=Memo, repr=False)

    @classmethod
    def of(cls, model: Model, data: Dataset, origin: Origin, earlier: Dataset | None = None) -> Self:
        return cls.indexed(model, _with_vectors(model, data, earlier), origin, None)

    @classmethod
    def indexed(
        cls, model: Model, data: Dataset, origin: Origin, learned: Learned | None, saved: Arrays | None = None
    ) -> Self:
        """`data` has its vectors. It is settled, unless the scorer can be patched."""
        scorer, settled = model.new_scorer(), data.as_settled
        source = Source(shown_to(scorer, settled.log), len(settled.items), settled)
        scorer.fit(source, learned, saved) if isinstance(scorer, Indexed) else scorer.fit(source, learned)
        fitted = cls(model, data, origin, scorer if settled is data else _patched(scorer, data))
        fitted.ranker()
        return fitted

    def ranker(self, target: tuple[int, ...] = ()) -> Ranker:
        def make() -> Ranker:
            scorer, data = self.scorer, self.data
            if scorer.reads_everything and isinstance(scorer, Indexed):
                return Ranker(scorer, scorer.demand(target), self.vectors_of)
            if isinstance(scorer, Bestsellers):
                return Ranker(scorer, scorer.popularity, self.vectors_of)
            details = [part for part in (data.details, data.recent_details) if part is not None]
            if any("disliked" in part.columns for part in details):
                return Ranker(scorer, shown_to(scorer, data.histories).popularity(len(data.items)), self.vectors_of)
            return Ranker(scorer, data.popularity, self.vectors_of)

        return self._rankers.made(target, make)

    def as_baseline(self, name: str) -> "Fitted":
        """The same data, answered by a rule. It is made once for each state of the log."""

        def make() -> Fitted:
            settings = ModelSettings(model=name, encoder=None, calibrate=False, seed=0, model_options={})
            scorer = (model := Model.open(settings, "cpu")).new_scorer()
            scorer.fit(Source(shown_to(scorer, self.data.log), len(self.data.items), self.data))
            return type(self)(model, self.data, self.origin, scorer)

        return replace(self._rankers.made(name, make), data=self.data)

    @property
    def vectors_of(self) -> Vectors:
        """Not a method: our rankers keep it, and a cycle would hold replaced tables until a full collection."""
        return self.scorer.vectors_of if isinstance(self.scorer, Indexed) else partial(_vectors_in, self.data)

    def updated(self, data: Dataset) -> Self:
        """`data` extends ours. What the scorer has concluded about the log stays."""
        data, scorer = _with_vectors(self.model, data, self.data), self.scorer
        described = (
            data.items is self.data.items or data.catalogue is self.data.catalogue or not scorer.reads_everything
        )
        if data.has_vectors_of(self.data) and described and data.settled_histories is self.data.settled_histories:
            if data.recent is self.data.recent and data.items is self.data.items:  # only stock or the like has changed
                return replace(self, data=data)
            room = min(PATCHED_SHARE * len(data.settled_histories.items), MOST_PATCHED)
            if isinstance(scorer, Indexed) and data.recent is not None and len(data.recent.items) <= room:
                return type(self)(self.model, data, self.origin, _patched(scorer, data))
        data = _with_vectors(self.model, _with_users(retained(data, self.origin.events)), data)
        learned = scorer.learned() if _kinds_of_input(data) == _kinds_of_input(self.data) else None
        return self.indexed(self.model, data, self.origin, learned)

    def refreshed(
        self, without_users: pl.Series | None = None, model: Model | None = None, data: Dataset | None = None
    ) -> Self:
        """`data` takes the place of ours, which it comes from."""
        data, earlier = _with_users(retained(data or self.data, self.origin.events, without_users)), self.data
        origin = replace(self.origin, unread=0)
        if model is None or (model.encoder == self.model.encoder and self.scorer.uses_vectors):
            return self.of(model or self.model, data, origin, earlier)
        return self.of(model, replace(data, embeddings=None, encoded=False) if data.encoded else data, origin)


def shown_to(scorer: Scorer, log: Sequences) -> Sequences:
    """A model that cannot weigh a dislike does the nearest thing, and leaves it out."""
    return log if scorer.reads_everything or log.disliked is None else log.keep(~log.disliked)


def _vectors_in(data: Dataset, items: np.ndarray) -> np.ndarray | None:
    return None if data.vectors is None else data.vectors[items]


def _with_users(data: Dataset) -> Dataset:
    if not len(data.users):
        raise DataError("Without those users there would be no events. Delete the recommender instead.")
    return data


def _patched(scorer: Scorer, data: Dataset) -> Scorer:
    assert isinstance(scorer, Indexed)
    before, after = (shown_to(scorer, part) for part in data.changes(REACH))
    return scorer.patched(before, after, len(data.items))


def _kinds_of_input(data: Dataset) -> set[str]:
    """A reading does not hold for a log that has gained one."""
    return {*data.settled_histories.columns.keys() - {"weights"}, *["vectors"] * (data.vectors is not None)}


def _with_vectors(model: Model, data: Dataset, earlier: Dataset | None) -> Dataset:
    if not model.new_scorer().uses_vectors:
        return data
    return data.with_titles_encoded(model.encode, earlier, model.encoder.encodes_each_alone)
