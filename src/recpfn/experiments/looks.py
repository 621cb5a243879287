"""One look at an experiment: its users' figures up to some time, and what the test makes of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

from recpfn.experiments.boundaries import final_boundary, interim_boundary, z_for_power
from recpfn.experiments.comparison import Comparison, Moments, cap_covariate, compare_votes
from recpfn.io.time_units import DAY
from recpfn.site.plans import Plan

PREFERENCE = "preference"
SPLIT_ALPHA = 0.001  # stricter, since the split is checked at every look
FEWEST_USERS = 100  # of an arm, under which its dispersion is too uncertain for an interim look's far tail
FEWEST_AT_THE_END = 20


class Design(NamedTuple):
    """What is to be found out, and how far the experiment has come."""

    plan: Plan  # with the control's share first
    metric: str
    gain: float  # the least that is worth finding
    obstacle: str | None  # why the metric cannot be measured in this log, if it cannot
    start: float  # the time of the first answer
    latest: float  # and that of the latest
    now: float

    @property
    def arms(self) -> list[str]:
        return list(self.plan.shares)

    @property
    def n_comparisons(self) -> int:
        return max(len(self.arms) - 1, 1)

    @property
    def end(self) -> float:
        return self.start + self.plan.days * DAY

    @property
    def elapsed(self) -> float:
        """The share of the planned length that has passed."""
        return max(self.now - self.start, 0) / (self.plan.days * DAY)

    @property
    def is_over(self) -> bool:
        return self.now >= self.end


@dataclass(frozen=True)
class Look:
    """The final look is the one at the planned end. All others, before and after it, need stronger evidence."""

    design: Design
    users: pl.DataFrame  # as `user_figures` gives them, or `team_figures` with a row for each user and arm
    is_final: bool

    @property
    def period(self) -> tuple[float, float]:
        """The times between which events count."""
        design = self.design
        return design.start, design.end if self.is_final else min(design.now, design.plan.withdrawn or math.inf)

    @cached_property
    def boundary(self) -> float:
        n_comparisons = self.design.n_comparisons
        return final_boundary(n_comparisons) if self.is_final else interim_boundary(self.design.elapsed, n_comparisons)

    @property
    def fewest_users(self) -> int:
        return FEWEST_AT_THE_END if self.is_final else FEWEST_USERS

    @property
    def n_users(self) -> int:
        return self.users.height // 2 if self.design.plan.is_interleaved else self.users.height

    @cached_property
    def has_enough_users(self) -> bool:
        sizes = [self.users_of(arm).height for arm in self.design.arms]
        return len(sizes) > 1 and min(sizes) >= self.fewest_users

    @cached_property
    def split_p(self) -> float:
        """The p-value of the arms' sizes, given their planned shares. A share that is left over is of unseen arms."""
        counts = [self.users_of(arm).height for arm in self.design.arms]
        shares = list(self.design.plan.shares.values())
        if (unseen := 1 - sum(shares)) > 1e-9:
            counts.append(0)
            shares.append(unseen)
        if len(counts) == 1 or not sum(counts):
            return 1.0
        expected = sum(counts) * np.array(shares) / sum(shares)
        return float(special.chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()))

    @property
    def can_decide(self) -> bool:
        return self.split_p >= SPLIT_ALPHA and self.has_enough_users and self.design.obstacle is None

    @cached_property
    def winners(self) -> list[str]:
        control, *others = self.design.arms
        return [arm for arm in others if self.beats(arm, control)]

    @cached_property
    def best(self) -> str | None:
        arms = self.design.arms
        unbeatable = (arm for arm in arms if all(self.beats(arm, other) for other in arms if other != arm))
        return next(unbeatable, None) if self.can_decide else None

    @property
    def more_users(self) -> int | None:
        """How many more users the final look needs to find the gain. With no event, only the least number is known."""
        design = self.design
        smallest_share = 1 if design.plan.is_interleaved else min(design.plan.shares.values())
        for_fewest = math.ceil(FEWEST_USERS / smallest_share) - self.n_users
        growths = [
            each.growth_needed(design.gain, z_for_power(design.n_comparisons)) for each in self._usable_comparisons
        ]
        if not growths:
            return for_fewest if for_fewest > 0 else None
        return max(math.ceil(self.n_users * (max(growths) - 1)), for_fewest, 0)

    @property
    def detectable_gain(self) -> float:
        """The least gain that the final look would find in every arm, if traffic stays as it has been."""
        growth = 1 / min(max(self.design.elapsed, 1e-9), 1)
        z = z_for_power(self.design.n_comparisons)
        return max((each.detectable_gain(z, growth) for each in self._usable_comparisons), default=math.inf)

    def users_of(self, arm: str) -> pl.DataFrame:
        return self._by_arm.get(arm, self._capped_users.clear())

    def compare(self, control: str, other: str, metric: str | None = None) -> Comparison:
        """Compare two arms, by default in the metric that decides. Revenue is capped."""
        if self.design.plan.is_interleaved:
            return compare_votes(*(self.users_of(arm)["has_vote"].sum() for arm in (control, other)))
        column = metric or self.design.metric
        column = "capped_revenue" if column == "revenue" else column
        arms = self.users_of(control), self.users_of(other)
        return Comparison.of(*(Moments.of(arm[column].to_numpy(), arm["earlier"].to_numpy()) for arm in arms))

    def beats(self, arm: str, other: str) -> bool:
        return self.can_decide and bool(self.compare(other, arm).z_score() > self.boundary)

    @property
    def _usable_comparisons(self) -> list[Comparison]:
        """The comparisons with the control that have users and events to go by."""
        control, *others = self.design.arms
        comparisons = [self.compare(control, arm) for arm in others if self.users_of(arm).height > 1]
        return [each for each in comparisons if each.control_sum > 0]

    @cached_property
    def _capped_users(self) -> pl.DataFrame:
        if self.design.plan.is_interleaved:
            return self.users
        return self.users.with_columns(
            earlier=cap_covariate(self.users["earlier"].to_numpy()),
            capped_revenue=pl.col("revenue").clip(upper_bound=self.design.plan.revenue_cap or math.inf),
        )

    @cached_property
    def _by_arm(self) -> dict[str, pl.DataFrame]:
        return {str(arm): users for (arm,), users in self._capped_users.group_by("arm")}


def choose_look(design: Design, users: pl.DataFrame, users_at_end: pl.DataFrame | None) -> Look:
    """Return today's look. After the planned end the final look stands, unless all the data are clear by themselves."""
    today = Look(design, users, is_final=False)
    if users_at_end is None or (design.latest >= design.end and (today.winners or today.best)):
        return today
    return Look(design, users_at_end, is_final=True)
