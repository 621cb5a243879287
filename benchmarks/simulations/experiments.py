"""How often the experiments' test is wrong if one looks every day, and how often it finds a true gain."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from benchmarks.tables import Row
from recpfn.experiments.boundaries import ALPHA, final_boundary, interim_boundary
from recpfn.experiments.comparison import Comparison, Moments, cap_covariate, choose_revenue_cap
from recpfn.experiments.looks import FEWEST_AT_THE_END, FEWEST_USERS

DAYS = 28
LOOKS = 2 * DAYS  # one a day, and as many after the planned end
RUNS = 2000
DAY_OF_LOOK = np.arange(1, LOOKS + 1)
IS_FINAL = DAY_OF_LOOK == DAYS
BOUNDARIES = np.where(IS_FINAL, final_boundary(), [interim_boundary(day / DAYS) for day in DAY_OF_LOOK])
FEWEST = np.where(IS_FINAL, FEWEST_AT_THE_END, FEWEST_USERS)


class Setting(NamedTuple):
    users: int  # within the planned days
    rate: float  # orders a user, within those days
    control_share: float
    is_revenue: bool = False
    has_history: bool = False  # whether users' earlier activity is known

    @property
    def gain(self) -> float:
        """A gain that a fixed-size test of orders finds about nine times in ten."""
        return min(4 / math.sqrt(self.users * self.rate * self.control_share * (1 - self.control_share)), 5)


class Runs(NamedTuple):
    """What experiments showed. Each array has a row for each run, and a column for each look."""

    verdicts: np.ndarray  # 1 for a winner, -1 for a loser, and otherwise 0
    covers: np.ndarray  # whether the interval holds the true gain
    scores: np.ndarray  # the test's own z-scores
    t_scores: np.ndarray  # Welch's, of values with no cap


SETTINGS = [
    Setting(100, 0.2, 0.5),
    Setting(1000, 0.002, 0.5),
    Setting(1000, 0.01, 0.1),
    Setting(1000, 0.2, 0.5),
    Setting(10_000, 0.002, 0.1),
    Setting(10_000, 0.02, 0.5),
    Setting(10_000, 0.02, 0.1, is_revenue=True),
    Setting(10_000, 0.2, 0.5),
    Setting(10_000, 0.2, 0.5, has_history=True),
    Setting(10_000, 0.2, 0.1, is_revenue=True),
    Setting(100_000, 0.002, 0.1),
    Setting(100_000, 0.02, 0.5, is_revenue=True),
    Setting(100_000, 0.2, 0.1),
]


class Shop:
    """Users enter at a steady pace, and order from then on at rates that differ widely. Prices are log-normal."""

    def __init__(self, setting: Setting, n_days: int, rng: np.random.Generator) -> None:
        self.setting = setting
        self.n_days = n_days
        self.rng = rng
        self.entries = np.sort(rng.uniform(0, n_days, setting.users * n_days // DAYS))
        self.entry_days = self.entries.astype(int)
        appetites = rng.gamma(0.5, 2, len(self.entries))
        self.earlier = cap_covariate(rng.poisson(5 * appetites).astype(float)) * setting.has_history
        self.expected = np.cumsum(appetites * setting.rate / (DAYS / 2) * (n_days - self.entries))
        self.cap = math.inf

    def fix_cap(self) -> None:
        """Take the cap from a period like the experiment's, as the service takes it from its log."""
        buyers, days, worth = self.draw_orders(np.zeros(len(self.entries), bool), 0)
        self.cap = choose_revenue_cap(np.bincount(buyers, worth * (days < DAYS))) or math.inf

    def draw_orders(self, is_other: np.ndarray, gain: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each order's user, day and worth, by user and then by day."""
        rng = self.rng
        lots = np.sort(rng.uniform(0, self.expected[-1], rng.poisson(self.expected[-1] * (1 + gain))))
        buyers = np.searchsorted(self.expected, lots)
        buyers = buyers[is_other[buyers] | (rng.random(len(buyers)) < 1 / (1 + gain))]
        days = np.sort(buyers * self.n_days + rng.uniform(self.entries[buyers], self.n_days).astype(int)) % self.n_days
        return buyers, days, rng.lognormal(3, 1.5, len(buyers)) if self.setting.is_revenue else np.ones(len(buyers))

    def run(self, gain: float, shuffles: bool) -> np.ndarray:
        """Return one experiment's Moments: (capped or not, arm, moment, look)."""
        is_other = self.rng.random(len(self.entries)) >= self.setting.control_share
        buyers, days, worth = self.draw_orders(is_other, gain)
        if shuffles:
            is_other = self.rng.random(len(self.entries)) >= self.setting.control_share
        is_first = np.diff(buyers, prepend=-1) > 0
        spent = np.cumsum(worth) - worth
        before = spent - np.maximum.accumulate(np.where(is_first, spent, 0))  # by this order's user
        cells = is_other[buyers] * self.n_days + days

        def by_arm_and_day(increments: np.ndarray) -> np.ndarray:
            return np.bincount(cells, increments, 2 * self.n_days).reshape(2, -1)

        def of_entrants(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(is_other * self.n_days + self.entry_days, values, 2 * self.n_days).reshape(2, -1)

        users = of_entrants(None)
        earlier = [of_entrants(self.earlier**n) if self.setting.has_history else 0 * users for n in (1, 2)]
        daily = []
        for cap in (self.cap, math.inf):
            old = np.minimum(before, cap)
            new = np.minimum(before + worth, cap)
            sums = map(by_arm_and_day, (is_first, new - old, new**2 - old**2))
            daily.append([users, *sums, *earlier, by_arm_and_day((new - old) * self.earlier[buyers])])
        return np.cumsum(daily, axis=-1).swapaxes(1, 2)


def simulate(setting: Setting, gain: float, n_runs: int, n_days: int = DAYS, shuffles: bool = False) -> Runs:
    """Run experiments, and look at each on every day. A hundred runs share one population, and draw arms and orders.

    With `shuffles`, the arms are drawn again after the orders, as in a permutation test.
    """
    rng = np.random.default_rng([setting.users, round(1000 * gain)])
    moments = []
    for run in range(n_runs):
        if run % 100 == 0:
            shop = Shop(setting, n_days, rng)
            if setting.is_revenue:
                shop.fix_cap()
        moments.append(shop.run(gain, shuffles))
    capped, plain = ([Moments(*arm) for arm in arms] for arms in np.stack(moments, -2))
    comparison = Comparison.of(*capped)
    scores = comparison.z_score()
    covers = np.abs(comparison.z_score(1 + gain)) <= BOUNDARIES[:n_days]
    return Runs(reach_verdicts(scores, np.minimum(capped[0].users, capped[1].users)), covers, scores, _welch(*plain))


def reach_verdicts(scores: np.ndarray, smaller_arm: np.ndarray) -> np.ndarray:
    """Return each daily look's verdict."""
    n_days = scores.shape[-1]
    return np.sign(scores) * (np.abs(scores) > BOUNDARIES[:n_days]) * (smaller_arm >= FEWEST[:n_days])


def power_if_read_once(shuffled: Runs, better: Runs) -> float:
    """Return the power of the better of two tests that are read at the end: Welch's, and ours with no earlier look.

    Each is made exactly valid by taking its critical values from the runs with shuffled arms.
    """
    pairs = (shuffled.t_scores, better.t_scores), (shuffled.scores, better.scores)
    return max(
        float(np.mean(found[:, DAYS - 1] > np.quantile(null[:, DAYS - 1], 1 - ALPHA / 2))) for null, found in pairs
    )


def table() -> Iterator[Row]:
    for setting in SETTINGS:
        alike = simulate(setting, 0, RUNS, LOOKS)
        better = simulate(setting, setting.gain, RUNS)
        power = (better.verdicts > 0).any(1).mean()
        once = power_if_read_once(simulate(setting, setting.gain, RUNS, shuffles=True), better)
        shares = {
            "false verdicts": alike.verdicts.any(1).mean(),
            "t-test, daily": (np.abs(alike.t_scores[:, :DAYS]) > special.ndtri(1 - ALPHA / 2)).any(1).mean(),
            "interval covers": better.covers[:, -1].mean(),
            "power": power,
            "valid test, once": once,
        }
        yield {
            "users": f"{setting.users:,}",
            "rate": f"{setting.rate:.1%}",
            "split": f"1:{1 / setting.control_share - 1:.0f}",
            "metric": "revenue" if setting.is_revenue else "orders, CUPED" if setting.has_history else "orders",
            "true gain": f"{setting.gain:+.0%}",
            **{name: f"{share:.1%}" for name, share in shares.items()},
            "ratio": f"{power / once:.2f}",
        }


def _welch(control: Moments, other: Moments) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = sum(arm.residual_squares(0) / arm.users**2 for arm in (control, other))
        return np.nan_to_num((other.values / other.users - control.values / control.users) / np.sqrt(variance))
