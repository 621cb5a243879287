"""How many visitors interleaving needs, beside a split, with a real shop's visits and two real rankers.

The rankers read online_retail up to its last 28 days. Each order of those days is then a visit, at which its customer
is shown ten items. They look at a place with the probability 1 / log2(1 + rank), and click an item there if their
real order has it. Every click adds a line to that order, which is as kind to a split on sales as can be.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.logs import load_log
from benchmarks.simulations.experiments import DAYS, reach_verdicts
from benchmarks.tables import Row
from recpfn import RecPFN
from recpfn.experiments.boundaries import POWER, final_boundary
from recpfn.experiments.comparison import Comparison, Moments, cap_covariate, choose_revenue_cap, compare_votes
from recpfn.experiments.users import EARLIER_PERIOD
from recpfn.io.time_units import DAY
from recpfn.site.interleaving import team_draft

K = 10
ATTENTION = 1 / np.log2(np.arange(2, K + 2))
REPLAYS = 20  # of each user's month, with other coins
RUNS = 2000
PAIRS = [("repeat", "evidence"), ("bestsellers", "evidence"), ("popular", "bestsellers")]

Lists = dict[str, list[str]]


class Month(NamedTuple):
    """The visits, each with its user's number, its day and its order. The arrays of users are by that number."""

    users: list[str]
    owners: np.ndarray
    days: np.ndarray
    orders: list[set[str]]
    earlier: np.ndarray

    def by_user(self, values: np.ndarray) -> np.ndarray:
        """Sum the last axis, which is by visit."""
        return values @ (self.owners[:, None] == np.arange(len(self.users))).astype(float)


def split_off_month(events: pl.DataFrame) -> tuple[pl.DataFrame, Month]:
    start = events["timestamp"].to_numpy().max() - DAYS * DAY
    before = events.filter(pl.col("timestamp") <= start)
    visits = (
        events.filter(pl.col("timestamp") > start)
        .group_by("user_id", "timestamp")
        .agg("item_id")
        .sort("timestamp", "user_id")
    )
    users, owners = np.unique(visits["user_id"].to_numpy(), return_inverse=True)
    counts = dict(before.filter(pl.col("timestamp") > start - EARLIER_PERIOD)["user_id"].value_counts().rows())
    earlier = cap_covariate(np.array([counts.get(user, 0) for user in users], float))
    days = (visits["timestamp"].to_numpy() - start - 1) // DAY
    return before, Month(users.tolist(), owners, days, list(map(set, visits["item_id"].to_list())), earlier)


def replay_split(month: Month, lists: Lists, rng: np.random.Generator) -> np.ndarray:
    """Return the clicks on one arm's lists: (replay, visit)."""
    is_wanted = np.zeros((len(month.orders), K), bool)
    for visit, (owner, order) in enumerate(zip(month.owners, month.orders, strict=True)):
        items = lists[month.users[owner]]
        is_wanted[visit, : len(items)] = [item in order for item in items]
    return (is_wanted & (rng.random((REPLAYS, *is_wanted.shape)) < ATTENTION)).sum(-1)


def replay_interleaved(month: Month, control: Lists, other: Lists, rng: np.random.Generator) -> np.ndarray:
    """Return the other arm's clicks less the control's: (replay, visit). A user's list stays the same all month."""
    leads = np.zeros((REPLAYS, len(month.orders), K))
    for replay in range(REPLAYS):
        drafts = [team_draft(control[user], other[user], rng) for user in month.users]
        for visit, (owner, order) in enumerate(zip(month.owners, month.orders, strict=True)):
            lists = control[month.users[owner]], other[month.users[owner]]
            for rank, pick in enumerate(drafts[owner]):
                if not pick.is_common and lists[pick.side][pick.row] in order:
                    leads[replay, visit, rank] = 2 * pick.side - 1
    return (leads * (rng.random(leads.shape) < ATTENTION)).sum(-1)


def users_needed(score: Callable[[int], np.ndarray]) -> int:
    """Return the fewest users, to within 2%, with which the final look finds the better arm four times in five."""
    low = 10.0
    high = 1e8
    while high / low > 1.02:
        middle = (low * high) ** 0.5
        is_enough = np.mean(score(round(middle)) > final_boundary()) >= POWER
        low, high = (low, middle) if is_enough else (middle, high)
    return round(high)


def users_for_split(month: Month, arms: list[np.ndarray], rng: np.random.Generator) -> int:
    """Draw users from the replays, whose values are (replay, user), into two equal arms."""
    control, other = arms
    earlier = np.broadcast_to(month.earlier, control.shape)

    def draw(values: np.ndarray, n_users: int) -> Moments:
        kinds, counts = np.unique(np.stack([values.ravel(), earlier.ravel()]), axis=1, return_counts=True)
        value, before = kinds
        terms = np.stack([value**0, value > 0, value, value**2, before, before**2, value * before])
        return Moments(*terms @ rng.multinomial(n_users, counts / counts.sum(), RUNS // 4).T)

    return users_needed(lambda n: Comparison.of(draw(control, n // 2), draw(other, n // 2)).z_score())


def users_for_interleaving(leads: np.ndarray, rng: np.random.Generator) -> int:
    """Draw users from the replays, whose leads are (replay, user)."""
    shares = [np.mean(leads < 0), np.mean(leads > 0), np.mean(leads == 0)]
    return users_needed(lambda n: compare_votes(*rng.multinomial(n, shares, RUNS).T[:2]).z_score())


def false_verdicts(month: Month, leads: np.ndarray, rng: np.random.Generator) -> float:
    """Return the share of months with a verdict at any daily look, if each user gets the two rankers in either order.

    The arms are then equally good, and yet their lists differ.
    """
    so_far = leads[:, None, :] * (month.days <= np.arange(DAYS)[:, None])
    votes = np.sign(month.by_user(so_far)).swapaxes(1, 2).astype(np.int8)  # (replay, user, day)
    n_users = len(month.users)
    drawn = votes[rng.integers(REPLAYS, size=(RUNS, n_users)), np.arange(n_users)]
    drawn *= rng.choice(np.array([-1, 1], np.int8), (RUNS, n_users, 1))
    entered = np.array([len(set(month.owners[month.days <= day])) for day in range(DAYS)])
    return float(reach_verdicts(compare_votes((drawn < 0).sum(1), (drawn > 0).sum(1)).z_score(), entered).any(1).mean())


def table(data: Path) -> Iterator[Row]:
    before, month = split_off_month(load_log(data, "online_retail")[0])
    lists: dict[str, Lists] = {}
    for model in dict.fromkeys(model for pair in PAIRS for model in pair):
        found = RecPFN(model).fit(before).recommend(month.users, k=K, exclude_seen=False, on_unknown="ignore")
        lists[model] = {user: [] for user in month.users} | dict(found.group_by("user_id").agg("item_id").rows())
    lines = month.by_user(np.array(list(map(len, month.orders))))
    rng = np.random.default_rng(0)
    for control, other in PAIRS:
        clicks = [month.by_user(replay_split(month, lists[model], rng)) for model in (control, other)]
        sales = [np.minimum(lines + added, choose_revenue_cap(lines) or np.inf) for added in clicks]
        leads = replay_interleaved(month, lists[control], lists[other], rng)
        yield {
            "arms": f"{other} against {control}",
            "gain in clicks": f"{clicks[1].sum() / clicks[0].sum() - 1:+.0%}",
            "split, on sales": f"{users_for_split(month, sales, rng):,}",
            "split, on clicks": f"{users_for_split(month, clicks, rng):,}",
            "interleaving": f"{users_for_interleaving(month.by_user(leads), rng):,}",
            "false verdicts": f"{false_verdicts(month, leads, rng):.1%}",
            "users in the month": f"{len(month.users):,}",
        }
