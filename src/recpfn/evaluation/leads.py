"""One model's lead over another on the same queries, and what can be decided from it."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from recpfn.evaluation.metrics import intervals, users_of

FEWEST_USERS = 30  # under which a bootstrap interval is too narrow to be trusted
FEWEST_DIFFERING = 10  # users for whom the two models score differently
NEGLIGIBLE_LEAD = 0.03
HIGH_SCORE = 0.5  # above which models that rarely differ are alike, and do not just both miss
LARGEST_LEAD = 99.0  # stands for a lead over a model that found nothing

Decision = Literal["adopt", "keep", "collect more data"]


class Lead(NamedTuple):
    """Two mean scores, and the 95% interval of the first one's relative lead."""

    score: float
    rival_score: float
    low: float
    high: float
    n_users: int
    has_enough_differences: bool

    @classmethod
    def of(cls, ours: pl.DataFrame, theirs: pl.DataFrame, metric: str, seed: int) -> "Lead":
        """Compare two results of `per_query` for the same targets."""
        gaps = (ours[metric] - theirs[metric]).to_numpy()
        users = users_of(ours["query_id"])
        _, low, high = np.minimum(intervals(gaps, seed, users, per=theirs[metric].to_numpy())[0], LARGEST_LEAD)
        users = np.arange(len(gaps)) if users is None else users
        return cls(
            float(ours[metric].to_numpy().mean()),
            float(theirs[metric].to_numpy().mean()),
            float(low),
            float(high),
            n_users=len(np.unique(users)),
            has_enough_differences=len(np.unique(users[gaps != 0])) >= FEWEST_DIFFERING,
        )

    @property
    def has_enough_users(self) -> bool:
        return self.n_users >= FEWEST_USERS

    @property
    def value(self) -> float | None:
        """The relative lead, unless the rival found nothing."""
        return self.score / self.rival_score - 1 if self.rival_score else None

    @property
    def is_ahead(self) -> bool:
        return self.has_enough_users and self.has_enough_differences and self.low > 0

    @property
    def is_behind(self) -> bool:
        return self.has_enough_users and self.has_enough_differences and self.high < 0

    @property
    def decision(self) -> Decision:
        """Adopt what is surely ahead, and keep the rival if any lead is surely too small to matter."""
        if self.is_ahead:
            return "adopt"
        has_many_hits = self.has_enough_differences or self.rival_score > HIGH_SCORE
        return (
            "keep" if self.has_enough_users and has_many_hits and self.high < NEGLIGIBLE_LEAD else "collect more data"
        )
