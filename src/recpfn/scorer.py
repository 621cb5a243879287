"""The one interface that every model implements, the networks and the baselines alike."""

from abc import ABC, abstractmethod

import numpy as np

from recpfn.dataset.feedback import liked_events
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import Source
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.current import DEMAND

Arrays = dict[str, np.ndarray]
Learned = Arrays  # a model's adaptations to a log, free of item numbers


class Scorer(ABC):
    """Scores items for histories. A subclass needs only `fit` and `score`."""

    uses_vectors = False
    links_items = True  # whether its scores rest on which items the same users chose
    offers_only_seen = False  # so that leaving out the history's items would leave nothing

    @abstractmethod
    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        """Index a log.

        Args:
            source: The log, as `readable` gave it, with its side information.
            learned: What `export_adaptations` gave for an earlier state of the log. It is kept.
            saved: What `arrays` gave for this very log. It need not be built again.
        """

    @abstractmethod
    def score(self, queries: Queries) -> Scored:
        """Return scored candidates for queries, of which none has an empty history."""

    def score_with_favoured(self, queries: Queries) -> Scored:
        """Do as `score`, and add the best items of each set that a rule favours."""
        favoured = queries.eligible.favoured
        if favoured is None:
            return self.score(queries)
        eligible = queries.eligible._replace(favoured=None)
        scored = self.score(queries._replace(eligible=eligible))
        for n, mask in enumerate(favoured.masks):
            narrowed = eligible._replace(allowed=mask, best_sellers=favoured.pools[n])
            scored = scored.append_each(self.score(queries._replace(eligible=narrowed)))
        return scored

    def score_cold_users(self, queries: Queries) -> Scored | None:
        """Return what the model offers to queries with no history, or None if that is just the best-sellers."""
        return None

    def usable_events(self, log: Sequences) -> Sequences:
        """Return a log without what the model cannot weigh. A dislike would count as a like, so it is left out."""
        return liked_events(log)

    def demand(self, target: tuple[int, ...]) -> np.ndarray | None:
        """Return how well each item sells now, or None if the model has no view of that."""
        return None

    def trends(self, tables: Tables) -> np.ndarray:
        """Return the scores of the trending list, for the tables of the whole log or of some users' part of it."""
        return tables[DEMAND].scores

    def prepare(self, target: tuple[int, ...], window: float | None = None) -> None:  # noqa: B027 (most need nothing)
        """Do now what the first question with this target and window would otherwise wait for."""

    def export_adaptations(self, complete: bool = False) -> Learned:
        """Return the model's adaptations to the log. With `complete`, it first does what it had put off."""
        return {}

    def arrays(self) -> Arrays:
        """Return the tables that are too costly to build again at each load."""
        return {}
