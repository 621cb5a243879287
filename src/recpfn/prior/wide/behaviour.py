"""Synthetic users. Each step picks an anchor from the past or from a taste, then a related item that appeals now."""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.prior.wide.catalogue import ERA, EVERYTHING, FAMILY, GROUP, GROUPINGS, LINE, TOPIC, SyntheticCatalogue
from recpfn.prior.world import log_uniform

# A move below GROUPINGS stays in the anchor's segment of that grouping.
EDGE, SEQUEL, SIMILAR, COMPLEMENT, FRESH, AGAIN, BACK, REORDER, REPLAY = range(GROUPINGS, GROUPINGS + 9)
ATTEMPTS = 12


class Habits(NamedTuple):
    moves: np.ndarray  # (2, moves): their weights within a session, and at the start of one
    variety: float  # how much users differ in those weights
    memory: float  # the chance that the anchor lies one more step back
    loyalty: np.ndarray  # (2,): the chance that the anchor is a lasting taste, within and at the start of a session
    choices: int  # items that a user looks at before choosing
    pickiness: float  # how strongly traits decide among them
    drift: float  # how fast interest follows what was just chosen
    edge_turnover: float  # how many times the graph's favourite edges change over the whole clock
    repeats: bool


def sample_habits(rng: np.random.Generator) -> Habits:
    repeats = bool(rng.random() < 0.45)
    typical = np.array([0.4, 1.5, 1.3, 0.5, 0.5, 0.5, 0.15, 1.4, 0.3, 1.5, 0.3, 0.25, 0.6, 0.4, 1, 0.4])
    within = rng.gamma(0.6, size=len(typical)) * typical + 1e-4
    within[AGAIN:] *= log_uniform(rng, 0.03, 3) * repeats
    if rng.random() < 0.4:  # much of what is chosen cannot be foreseen
        within[rng.choice([EVERYTHING, TOPIC], p=[0.3, 0.7])] += within.sum() * rng.uniform(0.2, 1.5)
    opening = within * np.exp(rng.normal(0, 0.5, len(typical)))
    opening[[FAMILY, EDGE, SEQUEL, AGAIN, BACK, REPLAY]] *= log_uniform(rng, 0.1, 1)
    loyalty = rng.beta(1, 4)
    return Habits(
        moves=np.stack([within, opening]),
        variety=rng.uniform(0.2, 1.2),
        memory=rng.uniform(0, 0.85),
        loyalty=np.array([loyalty, rng.uniform(loyalty, 0.8 + 0.2 * loyalty)]),
        choices=int(log_uniform(rng, 2, 10)),
        pickiness=log_uniform(rng, 1, 12),
        drift=log_uniform(rng, 0.02, 0.6),
        edge_turnover=log_uniform(rng, 1, 10) if rng.random() < 0.3 else 0.0,
        repeats=repeats,
    )


@allocating_kernel
def choose_items(
    catalogue: SyntheticCatalogue, habits: Habits, offsets: np.ndarray, times: np.ndarray, opens: np.ndarray, seed: int
) -> np.ndarray:
    """An item for each event. `opens` marks the events that start a session."""
    np.random.seed(seed)  # Numba's own generator, which NumPy's does not see
    items = np.empty(offsets[-1], np.int32)
    traits, edges, birth, lifetime = catalogue.traits, catalogue.edges, catalogue.birth, catalogue.lifetime
    segment, members, bounds, mass = catalogue.segment, catalogue.members, catalogue.bounds, catalogue.mass
    similar = catalogue.similar
    n_items, last_chooser = len(traits), np.full(len(traits), -1)
    era_births = np.sort(birth)

    def draw(grouping: int, part: int) -> int:
        low, high = bounds[grouping, part], bounds[grouping, part + 1]
        if low == high:
            return np.random.randint(n_items)
        point = np.random.uniform(mass[grouping, low], mass[grouping, high])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if mass[grouping, middle] <= point else (low, middle)
        return members[grouping, low]

    for user in range(len(offsets) - 1):
        start = offsets[user]
        tastes = np.array([draw(EVERYTHING, 0) for _ in range(np.random.geometric(0.65))])
        lasting, interest = traits[tastes[0]], traits[tastes[0]].copy()
        own = np.exp(habits.variety * np.random.randn(habits.moves.shape[1]))
        moves = (np.cumsum(habits.moves[0] * own), np.cumsum(habits.moves[1] * own))
        for t in range(start, offsets[user + 1]):
            phase, past, now = int(opens[t]), t - start, times[t]
            weights, chosen, total, move, anchor = moves[phase], -1, 0.0, 0, 0
            for attempt in range(ATTEMPTS):
                move = np.searchsorted(weights, np.random.random() * weights[-1]) if attempt < 10 else TOPIC
                age = np.random.geometric(1 - habits.memory) - 1
                if move in (EDGE, SEQUEL) and np.random.random() < 0.6:
                    age = 0
                anchor = items[t - 1 - age % past] if past else tastes[0]
                if move not in (EDGE, SEQUEL) and np.random.random() < habits.loyalty[phase]:
                    pick = np.random.randint(-len(tastes), past)
                    anchor = tastes[pick] if pick < 0 else items[start + pick]
                for _ in range(habits.choices):
                    if move < GROUPINGS:
                        item = draw(move, segment[move, anchor])
                    elif move == EDGE:
                        place = edges.shape[1] * (np.random.random() ** 2 + habits.edge_turnover * now / 4)
                        item = edges[anchor, int(place) % edges.shape[1]]
                    elif move == SEQUEL:
                        item = anchor
                        for _ in range(np.random.geometric(0.6)):
                            item = catalogue.sequel[item]
                    elif move == SIMILAR:
                        item = similar[anchor, int(similar.shape[1] * np.random.random() ** 2)]
                    elif move == COMPLEMENT:
                        grouping = (GROUP, FAMILY, LINE)[np.random.randint(3)]
                        item = draw(grouping, catalogue.complement[grouping, segment[grouping, anchor]])
                    elif move == FRESH or past == 0:
                        newest = members[ERA, max(np.searchsorted(era_births, now) - 1, 0)]
                        item = draw(ERA, max(segment[ERA, newest] + 1 - np.random.geometric(0.4), 0))
                    elif move in (AGAIN, BACK):
                        item = items[max(t - 1 - (move == BACK), start)]
                    elif move == REORDER:
                        item = items[t - 1 - int(past * np.random.random() ** 1.5)]
                    else:  # what followed the last item on an earlier occasion
                        earlier = t - 2
                        while earlier >= start and items[earlier] != items[t - 1]:
                            earlier -= 1
                        if earlier < start:
                            break
                        item = items[min(earlier + np.random.geometric(0.6), t - 1)]
                    if birth[item] > now or (last_chooser[item] == user and not habits.repeats):
                        continue
                    if move >= AGAIN and np.random.random() > catalogue.stickiness[item] / 2:
                        continue
                    liking = 0.0
                    for d in range(len(interest)):
                        liking += traits[item, d] * (interest[d] + 0.5 * lasting[d])
                    fashion = catalogue.residue + np.exp((birth[item] - now) / lifetime[item])
                    weight = fashion * np.exp(habits.pickiness * liking)
                    total += weight
                    if np.random.random() * total < weight:
                        chosen = item
                if chosen >= 0:
                    break
            while chosen < 0 or (last_chooser[chosen] == user and not habits.repeats):
                chosen = np.random.randint(n_items)
            items[t], last_chooser[chosen] = chosen, user
            for d in range(len(interest)):
                interest[d] += habits.drift * (traits[chosen, d] - interest[d])
    return items
