"""What a synthetic store's customers put in their baskets.

Each line is a reorder of something that has run out at home, a fresh choice, or follows another line: as a second
flavour, a matching piece, a complement, or something from the same aisle.
"""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.prior.repeat_purchases.visits import Visits
from recpfn.prior.sequences.catalogue import FAMILY, GROUP, GROUPINGS, LINE, MAKER, SyntheticCatalogue
from recpfn.prior.world import log_uniform

SAME_KIND, SAME_LINE, SAME_GROUP, COMPLEMENT_OF = range(4)
FOLLOWED = np.array([FAMILY, LINE, GROUP, FAMILY])  # the grouping that each of those moves stays in
ATTEMPTS = 6
EVEN_ODDS_WEIGHT = 10  # the sum of reorder weights at which a customer of loyalty 1 is as likely to reorder as not
ODDS_POWER = 0.6  # of that sum, with which the odds of a reorder grow


class Shoppers(NamedTuple):
    """How the customers of one store choose."""

    pickiness: float  # how strongly an item's traits decide
    likings: np.ndarray  # for each grouping, how much customers differ in their liking for its classes
    loyalty: np.ndarray  # each customer's readiness to reorder
    habit: float  # the power of past purchases that an item's probability of being reordered grows with
    memory: float  # weeks in which a habit fades by 1/e
    intervals: np.ndarray  # for each item, the weeks that it lasts at home
    urgency: float  # how sharply it falls due after those
    swayed: float  # the power of an item's present appeal in a reorder
    switching: float  # the probability that a reorder is of any item of the same kind
    follows: float  # the probability that a fresh line follows another of the basket
    recalls: float  # or else one of an earlier basket
    moves: np.ndarray  # the cumulative probabilities of the ways to follow a line


def sample_shoppers(catalogue: SyntheticCatalogue, n_users: int, rng: np.random.Generator) -> Shoppers:
    n_items = len(catalogue.traits)
    likings = np.zeros(GROUPINGS)
    likings[[GROUP, FAMILY, MAKER, LINE]] = rng.uniform(0, [0.9, 1.5, 0.9, 0.9])
    moves = rng.gamma(1.2, [1, 0.6, 0.7, 0.5])
    return Shoppers(
        pickiness=log_uniform(rng, 0.7, 5),
        likings=likings,
        loyalty=log_uniform(rng, 0.2, 4) * rng.lognormal(0, 0.5, n_users),
        habit=rng.uniform(0.7, 1.4),
        memory=log_uniform(rng, 8, 100),
        intervals=rng.lognormal(np.log(log_uniform(rng, 0.3, 6)), 0.8, n_items)[catalogue.segment[FAMILY]],
        urgency=rng.uniform(0, 1.5),
        swayed=rng.uniform(0.5, 1),
        switching=log_uniform(rng, 0.03, 0.4),
        follows=rng.uniform(0.1, 0.7),
        recalls=rng.uniform(0, 0.4),
        moves=np.cumsum(moves / moves.sum()),
    )


def sample_preferences(catalogue: SyntheticCatalogue, shoppers: Shoppers, rng: np.random.Generator) -> np.ndarray:
    """Return a (customers, items) matrix of how much each likes each."""
    n_users = len(shoppers.loyalty)
    traits = catalogue.traits
    tastes = traits[rng.integers(len(traits), size=(n_users, 2))].sum(1) * np.float32(shoppers.pickiness / 1.5)
    log_likings = tastes @ traits.T
    for grouping in np.flatnonzero(shoppers.likings):
        _, classes = np.unique(catalogue.segment[grouping], return_inverse=True)
        of_classes = rng.standard_normal((n_users, classes.max() + 1), np.float32)
        log_likings += (np.float32(shoppers.likings[grouping]) * of_classes)[:, classes]
    return np.exp(log_likings, out=log_likings)


@allocating_kernel
def fill_baskets(
    catalogue: SyntheticCatalogue,
    demand: np.ndarray,
    shoppers: Shoppers,
    likings: np.ndarray,
    visits: Visits,
    seed: int,
) -> np.ndarray:
    """Return the item of each line, or -1 where the customer found nothing more."""
    np.random.seed(seed)  # Numba's own generator, which NumPy's does not see
    n_items = demand.shape[1]
    kinds = catalogue.segment[FAMILY]
    usual_demand = demand.sum(0) / np.maximum((demand > 0).sum(0), 1) + 1e-9
    items = np.full(visits.sizes.sum(), -1, np.int32)
    appeal = np.zeros(n_items)
    cumulative = np.zeros(n_items)
    owned = np.zeros(n_items, np.int32)
    reorder_weights = np.zeros(n_items)
    line = 0
    for user in range(len(visits.offsets) - 1):
        habits = np.zeros(n_items)
        last_of_kind = np.full(n_items, -1e9)
        first_line = line
        n_owned = 0
        previous_week = 0.0
        for visit in range(visits.offsets[user], visits.offsets[user + 1]):
            week = visits.weeks[visit]
            now = demand[int(week)]
            total = 0.0
            for item in range(n_items):
                appeal[item] = likings[user, item] * now[item]
                total += appeal[item]
                cumulative[item] = total
            fading = np.exp((previous_week - week) / shoppers.memory)
            for n in range(n_owned):
                item = owned[n]
                habits[item] *= fading
                due = min((week - last_of_kind[kinds[item]]) / shoppers.intervals[item], 1.0) ** shoppers.urgency
                sway = (now[item] / usual_demand[item]) ** shoppers.swayed
                reorder_weights[n] = catalogue.stickiness[item] * habits[item] ** shoppers.habit * due * sway
            previous_week = week
            n_reorderable = n_owned
            basket_start = line
            for _ in range(visits.sizes[visit]):
                for _attempt in range(ATTEMPTS):
                    item = _choose_line(
                        catalogue, shoppers, user, appeal, cumulative, owned, reorder_weights[:n_reorderable],
                        items[first_line:basket_start], items[basket_start:line],
                    )  # fmt: skip
                    if item >= 0 and appeal[item] > 0:
                        if habits[item] == 0:
                            owned[n_owned] = item
                            n_owned += 1
                        habits[item] += 1
                        last_of_kind[kinds[item]] = week
                        appeal[item] = 0
                        items[line] = item
                        break
                line += 1
    return items


@allocating_kernel
def _choose_line(
    catalogue: SyntheticCatalogue,
    shoppers: Shoppers,
    user: int,
    appeal: np.ndarray,
    cumulative: np.ndarray,
    owned: np.ndarray,
    reorder_weights: np.ndarray,
    earlier_lines: np.ndarray,
    basket: np.ndarray,
) -> int:
    """Return an item, which may turn out to be in the basket already, or -1."""
    if len(basket) and np.random.random() < shoppers.follows:
        return _follow(catalogue, shoppers, appeal, basket[np.random.randint(len(basket))])
    wanting = reorder_weights.sum()
    odds = shoppers.loyalty[user] * (wanting / EVEN_ODDS_WEIGHT) ** ODDS_POWER
    if np.random.random() < odds / (1 + odds):
        n = min(np.searchsorted(np.cumsum(reorder_weights), np.random.random() * wanting), len(reorder_weights) - 1)
        reorder_weights[n] = 0
        if np.random.random() < shoppers.switching:
            return _draw(catalogue, appeal, FAMILY, catalogue.segment[FAMILY, owned[n]])
        return owned[n]
    if len(earlier_lines) and np.random.random() < shoppers.recalls:
        age = int(len(earlier_lines) * np.random.random() ** 2)  # the square favours the latest lines
        return _follow(catalogue, shoppers, appeal, earlier_lines[-1 - age])
    return min(np.searchsorted(cumulative, np.random.random() * cumulative[-1]), len(cumulative) - 1)


@allocating_kernel
def _follow(catalogue: SyntheticCatalogue, shoppers: Shoppers, appeal: np.ndarray, anchor: int) -> int:
    if anchor < 0:
        return -1
    move = min(int(np.searchsorted(shoppers.moves, np.random.random())), COMPLEMENT_OF)
    grouping = FOLLOWED[move]
    chosen_class = catalogue.segment[grouping, anchor]
    if move == COMPLEMENT_OF:
        chosen_class = catalogue.complement[grouping, chosen_class]
    return _draw(catalogue, appeal, grouping, chosen_class)


@allocating_kernel
def _draw(catalogue: SyntheticCatalogue, appeal: np.ndarray, grouping: int, chosen_class: int) -> int:
    """Return one of a class's items by its appeal, or -1 if none has any."""
    chosen = -1
    total = 0.0
    for place in range(catalogue.bounds[grouping, chosen_class], catalogue.bounds[grouping, chosen_class + 1]):
        item = catalogue.members[grouping, place]
        total += appeal[item]
        if np.random.random() * total < appeal[item]:
            chosen = item
    return chosen
