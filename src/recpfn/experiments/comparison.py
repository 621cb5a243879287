"""Comparing two arms' means by a quasi-Poisson likelihood ratio test.

If the arms are alike, each event falls into an arm with that arm's share of the users, however rare events are and
however unequal the arms. The z-score is the signed root of that binomial's deviance. Users differ, and revenue is no
count, so sums are first divided by their dispersion (variance over mean).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize, special

Numbers = Any  # a float, or an array with one for each run and look of a simulation

WIDEST_LOG_RATIO = 12.0
HUGE_GROWTH = 1e6  # at which the continuity correction vanishes, so that z² is proportional to the growth
CONTINUITY = 0.15  # of an event, by which a count moves towards its expectation. It matters only for a handful
POOLED_WEIGHT = 100  # users with an event, at which an arm's own dispersion counts as much as that of both arms
FEWEST_FOR_CUPED = 100  # users with an event, under which the regression on earlier activity is too noisy to help
COVARIATE_CAP = 0.99  # the quantile at which earlier activity is cut off
REVENUE_CAP = 0.95  # the quantile of what buyers spend, at which a user's revenue is cut off
FEWEST_FOR_CAP = 20  # buyers


class Moments(NamedTuple):
    """Sums over one arm's users, of their values and of their activity before the experiment."""

    users: Numbers
    active: Numbers  # the users whose value is not 0
    values: Numbers
    squares: Numbers
    earlier: Numbers
    earlier_squares: Numbers
    products: Numbers

    @classmethod
    def of(cls, values: np.ndarray, earlier: np.ndarray) -> Self:
        sums = (values.sum(), values @ values, earlier.sum(), earlier @ earlier, values @ earlier)
        return cls(len(values), np.count_nonzero(values), *sums)

    def residual_squares(self, theta: Numbers) -> Numbers:
        """Return the sum of squares about the arm's mean, of each value less `theta` × the earlier activity."""
        squares = self.squares - 2 * theta * self.products + theta**2 * self.earlier_squares
        return np.maximum(squares - _divide((self.values - theta * self.earlier) ** 2, self.users), 0)


@dataclass(frozen=True)
class Comparison:
    """Two arms' users, and the sums of their metric."""

    n_control: Numbers
    n_other: Numbers
    control_sum: Numbers
    other_sum: Numbers
    dispersion: Numbers

    @classmethod
    def of(cls, control: Moments, other: Moments) -> Self:
        """Compare values that are not negative, less the part of them that earlier activity predicts (CUPED).

        `theta` is the coefficient of the regression on earlier activity, over both arms.
        """
        both = Moments(*(np.add(*pair) for pair in zip(control, other, strict=True)))
        mean_earlier = _divide(both.earlier, both.users)
        theta = _divide(both.products - mean_earlier * both.values, both.earlier_squares - mean_earlier * both.earlier)
        theta = theta * (both.active >= FEWEST_FOR_CUPED)
        control_sum, other_sum = (
            np.maximum(arm.values - theta * (arm.earlier - mean_earlier * arm.users), 0) for arm in (control, other)
        )
        pooled = _divide(control.residual_squares(theta) + other.residual_squares(theta), both.values)

        def dispersion_of(arm: Moments, total: Numbers) -> Numbers:
            own_weight = arm.active / (arm.active + POOLED_WEIGHT)
            return own_weight * _divide(arm.residual_squares(theta), total) + (1 - own_weight) * pooled

        # The arm with fewer events brings most of the noise, so its dispersion weighs most.
        weighted = dispersion_of(control, control_sum) * other_sum + dispersion_of(other, other_sum) * control_sum
        least = _divide(both.squares, both.values * np.minimum(control.users, other.users))  # if all values are equal
        dispersion = np.maximum(_divide(weighted, both.values), least)
        return cls(control.users, other.users, control_sum, other_sum, np.where(dispersion > 0, dispersion, 1))

    @property
    def ratio(self) -> float:
        """The other arm's mean over the control's."""
        if not self.control_sum:
            return math.inf if self.other_sum else 1.0
        return float((self.other_sum / self.n_other) / (self.control_sum / self.n_control))

    def z_score(self, ratio: float = 1.0) -> Numbers:
        """Return the z-score against the means' having this ratio. It is positive if the other arm does better."""
        total = (self.control_sum + self.other_sum) / self.dispersion
        expected = total * _divide(ratio * self.n_other, self.n_control + ratio * self.n_other)
        excess = self.other_sum / self.dispersion - expected
        excess = np.sign(excess) * np.maximum(np.abs(excess) - CONTINUITY, 0)
        deviance = special.rel_entr(expected + excess, expected)
        deviance += special.rel_entr(np.maximum(total - expected - excess, 0), total - expected)
        return np.sign(excess) * np.sqrt(2 * np.maximum(deviance, 0))

    def ratio_interval(self, boundary: float) -> tuple[float, float]:
        """Return the least and the greatest ratio of the means whose z-score is within the boundary."""

        def solve(z: float, if_open: float) -> float:
            def excess(log_ratio: float) -> float:
                return float(self.z_score(math.exp(log_ratio))) - z

            if excess(-WIDEST_LOG_RATIO) * excess(WIDEST_LOG_RATIO) >= 0:
                return if_open
            return math.exp(optimize.brentq(excess, -WIDEST_LOG_RATIO, WIDEST_LOG_RATIO, xtol=1e-7))

        return solve(boundary, 0.0), solve(-boundary, math.inf)

    def difference_at(self, ratio: float) -> float:
        """Return the difference of the means if they had this ratio, and the same sum over both arms."""
        total = self.control_sum + self.other_sum
        if math.isinf(ratio):
            return float(total / self.n_other)
        return float((ratio - 1) * total / (self.n_control + ratio * self.n_other))

    def growth_needed(self, gain: float, z: float) -> float:
        """Return the factor by which both arms must grow for a true gain of this size to have this z-score."""
        return float((z / max(self._with_gain(gain, HUGE_GROWTH).z_score(), 1e-9)) ** 2 * HUGE_GROWTH)

    def detectable_gain(self, z: float, growth: float = 1.0) -> float:
        """Return the true gain that has this z-score once both arms have grown by a factor."""

        def excess(log_ratio: float) -> float:
            return float(self._with_gain(math.expm1(log_ratio), growth).z_score()) - z

        if excess(WIDEST_LOG_RATIO) <= 0:
            return math.inf
        return math.expm1(optimize.brentq(excess, 0, WIDEST_LOG_RATIO, xtol=1e-6))

    def _with_gain(self, gain: float, growth: float) -> Self:
        """Return what is expected of arms that have grown, if the other beats today's control by a gain."""
        control_sum = growth * self.control_sum
        return replace(
            self, control_sum=control_sum, other_sum=control_sum * (1 + gain) * self.n_other / self.n_control
        )


def cap_covariate(earlier: np.ndarray) -> np.ndarray:
    """Return all users' earlier activity, cut off so that a few busy ones do not decide its coefficient."""
    return np.minimum(earlier, np.quantile(earlier, COVARIATE_CAP)) if len(earlier) else earlier


def choose_revenue_cap(revenues: np.ndarray) -> float | None:
    """Return the cap for users who spend like these, or None if too few have bought."""
    spent = revenues[revenues > 0]
    return float(np.quantile(spent, REVENUE_CAP)) if len(spent) >= FEWEST_FOR_CAP else None


def mean_with_interval(values: np.ndarray, alpha: float) -> list[float]:
    """Return one arm's mean and the ends of a gamma interval, which stays above 0 and holds for rare events."""
    if not values.any():
        return [0.0, 0.0, 0.0]
    dispersion = values.var() / values.mean()
    if not dispersion:
        return [float(values.mean())] * 3
    n_events = values.sum() / dispersion
    ends = special.gammaincinv([n_events, n_events + 1], [alpha / 2, 1 - alpha / 2]) * dispersion / len(values)
    return [float(values.mean()), *ends.tolist()]


def _divide(numerator: Numbers, denominator: Numbers) -> Numbers:
    """Divide, with 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def compare_votes(for_control: Numbers, for_other: Numbers) -> Comparison:
    """Return the sign test of an interleaved experiment. Its ratio is the odds of a vote for the other arm.

    Each user votes for the arm whose items they took more often. Team draft treats both arms alike, so without a real
    preference each vote is a fair coin, whatever the user's activity.
    """
    return Comparison(n_control=1, n_other=1, control_sum=for_control, other_sum=for_other, dispersion=1)


def share_of(odds: float) -> float:
    """Return the share of the votes that has these odds, which may be infinite."""
    return 1 - 1 / (1 + odds)
