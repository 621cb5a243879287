"""Synthetic users. Each step picks an anchor from the past or from a taste, then a related item that appeals now."""

from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import allocating_kernel, helper
from recpfn.prior.sequences.catalogue import ERA, EVERYTHING, FAMILY, GROUP, GROUPINGS, LINE, TOPIC, SyntheticCatalogue
from recpfn.prior.world import log_uniform

# The moves from an anchor to the next item. A move below GROUPINGS stays in the anchor's segment of that grouping.
EDGE = GROUPINGS  # to a successor on the catalogue's graph
SEQUEL = GROUPINGS + 1  # to a later item of the series
SIMILAR = GROUPINGS + 2  # to an item with like traits
COMPLEMENT = GROUPINGS + 3  # to the segment that goes with the anchor's
FRESH = GROUPINGS + 4  # to a recent launch
AGAIN = GROUPINGS + 5  # to the last item. This move and those after it repeat an item
BACK = GROUPINGS + 6  # to the item before the last
REORDER = GROUPINGS + 7  # to any earlier item
REPLAY = GROUPINGS + 8  # to what followed the last item on an earlier occasion
TYPICAL_WEIGHTS = np.array([0.4, 1.5, 1.3, 0.5, 0.5, 0.5, 0.15, 1.4, 0.3, 1.5, 0.3, 0.25, 0.6, 0.4, 1, 0.4])

FREE_ATTEMPTS = 10  # at a move that finds an item
ATTEMPTS = 12  # the last ones stay in the anchor's topic
NO_ITEM = -1

# The probabilities with which geometric draws stop. Each draw is at least 1, and its mean is the inverse.
TASTES_STOP = 0.65  # for the number of a user's tastes
STEPS_STOP = 0.6  # for the steps along a series, or along a replayed stretch
ERAS_STOP = 0.4  # for the era of a recent launch, counted back from the newest

FROM_LAST_ITEM = 0.6  # the probability that an EDGE or a SEQUEL starts from the last item, whatever the memory
REORDER_RECENCY = 1.5  # the power of a uniform draw, which leans a reorder towards the latest items
SURE_STICKINESS = 2  # from which an item is never refused as a repeat
TASTE_WEIGHT = 0.5  # of the lasting taste in an item's appeal, against the present interest


class Habits(NamedTuple):
    """How the users of one world behave."""

    moves: np.ndarray  # (2, moves): their weights within a session, and at the start of one
    variety: float  # how much users differ in those weights
    memory: float  # the probability that the anchor lies one more step back
    loyalty: np.ndarray  # (2,): the probability that the anchor is a lasting taste, within and at a session's start
    choices: int  # items that a user looks at before choosing
    pickiness: float  # how strongly traits decide among them
    drift: float  # how fast interest follows what was just chosen
    edge_turnover: float  # how many times the graph's favourite edges change over the whole clock
    repeats: bool


def sample_habits(rng: np.random.Generator) -> Habits:
    repeats = bool(rng.random() < 0.45)
    within = rng.gamma(0.6, size=len(TYPICAL_WEIGHTS)) * TYPICAL_WEIGHTS + 1e-4
    repeat_weight = log_uniform(rng, 0.03, 3)
    within[AGAIN:] *= repeat_weight if repeats else 0
    if rng.random() < 0.4:  # much of what is chosen cannot be foreseen
        within[rng.choice([EVERYTHING, TOPIC], p=[0.3, 0.7])] += within.sum() * rng.uniform(0.2, 1.5)
    opening = within * np.exp(rng.normal(0, 0.5, len(TYPICAL_WEIGHTS)))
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
    """Return an item for each event. `opens` marks the events that start a session."""
    np.random.seed(seed)  # Numba's own generator, which NumPy's does not see
    traits = catalogue.traits
    items = np.empty(offsets[-1], np.int32)
    last_chooser = np.full(len(traits), -1)
    births_in_order = np.sort(catalogue.birth)

    for user in range(len(offsets) - 1):
        start = offsets[user]
        tastes = np.array([_draw(catalogue, EVERYTHING, 0) for _ in range(np.random.geometric(TASTES_STOP))])
        lasting_taste = traits[tastes[0]]
        interest = lasting_taste.copy()
        leanings = np.exp(habits.variety * np.random.randn(habits.moves.shape[1]))
        cumulative_moves = (np.cumsum(habits.moves[0] * leanings), np.cumsum(habits.moves[1] * leanings))
        for event in range(start, offsets[user + 1]):
            phase = int(opens[event])
            history = items[start:event]
            now = times[event]
            edge_shift = habits.edge_turnover * now / 4  # each change moves the favourites by a quarter of the edges
            newest = catalogue.members[ERA, max(np.searchsorted(births_in_order, now) - 1, 0)]
            chosen = NO_ITEM
            total_appeal = 0.0
            for attempt in range(ATTEMPTS):
                moves = cumulative_moves[phase]
                move = np.searchsorted(moves, np.random.random() * moves[-1]) if attempt < FREE_ATTEMPTS else TOPIC
                anchor = _pick_anchor(move, history, tastes, habits.memory, habits.loyalty[phase])
                for _ in range(habits.choices):
                    item = _follow(catalogue, move, anchor, history, newest, edge_shift)
                    if item == NO_ITEM:
                        break
                    if catalogue.birth[item] > now or (last_chooser[item] == user and not habits.repeats):
                        continue
                    if move >= AGAIN and np.random.random() > catalogue.stickiness[item] / SURE_STICKINESS:
                        continue
                    appeal = _appeal(catalogue, item, now, interest, lasting_taste, habits.pickiness)
                    total_appeal += appeal
                    if np.random.random() * total_appeal < appeal:  # so each is chosen in proportion to its appeal
                        chosen = item
                if chosen != NO_ITEM:
                    break
            while chosen == NO_ITEM or (last_chooser[chosen] == user and not habits.repeats):
                chosen = np.random.randint(len(traits))
            items[event] = chosen
            last_chooser[chosen] = user
            for axis in range(len(interest)):
                interest[axis] += habits.drift * (traits[chosen, axis] - interest[axis])
    return items


@helper
def _pick_anchor(move: int, history: np.ndarray, tastes: np.ndarray, memory: float, loyalty: float) -> int:
    """Return the item that a move starts from: mostly a recent one, and sometimes a taste or any earlier item."""
    follows_on = move in (EDGE, SEQUEL)
    age = np.random.geometric(1 - memory) - 1
    if follows_on and np.random.random() < FROM_LAST_ITEM:
        age = 0
    if not follows_on and np.random.random() < loyalty:
        pick = np.random.randint(-len(tastes), len(history))
        return tastes[pick] if pick < 0 else history[pick]
    return history[-1 - age % len(history)] if len(history) else tastes[0]


@helper
def _follow(
    catalogue: SyntheticCatalogue, move: int, anchor: int, history: np.ndarray, newest: int, edge_shift: float
) -> int:
    """Return an item that a move leads to, or NO_ITEM if it leads nowhere.

    A squared uniform draw favours the start of a list: half of the draws fall in its first quarter.
    """
    segment = catalogue.segment
    if move < GROUPINGS:
        return _draw(catalogue, move, segment[move, anchor])
    if move == EDGE:
        degree = catalogue.edges.shape[1]
        return catalogue.edges[anchor, int(degree * (np.random.random() ** 2 + edge_shift)) % degree]
    if move == SEQUEL:
        item = anchor
        for _ in range(np.random.geometric(STEPS_STOP)):
            item = catalogue.sequel[item]
        return item
    if move == SIMILAR:
        return catalogue.similar[anchor, int(catalogue.similar.shape[1] * np.random.random() ** 2)]
    if move == COMPLEMENT:
        grouping = (GROUP, FAMILY, LINE)[np.random.randint(3)]
        return _draw(catalogue, grouping, catalogue.complement[grouping, segment[grouping, anchor]])
    if move == FRESH or len(history) == 0:
        return _draw(catalogue, ERA, max(segment[ERA, newest] + 1 - np.random.geometric(ERAS_STOP), 0))
    return _repeat(move, history)


@helper
def _repeat(move: int, history: np.ndarray) -> int:
    """Return the earlier item that a move leads to, or NO_ITEM."""
    last = len(history) - 1
    if move == AGAIN:
        return history[last]
    if move == BACK:
        return history[max(last - 1, 0)]
    if move == REORDER:
        return history[last - int(len(history) * np.random.random() ** REORDER_RECENCY)]
    for earlier in range(last - 1, -1, -1):
        if history[earlier] == history[last]:
            return history[min(earlier + np.random.geometric(STEPS_STOP), last)]
    return NO_ITEM


@helper
def _draw(catalogue: SyntheticCatalogue, grouping: int, segment: int) -> int:
    """Draw an item of a segment by its popularity, or any item if the segment is empty."""
    low = catalogue.bounds[grouping, segment]
    high = catalogue.bounds[grouping, segment + 1]
    if low == high:
        return np.random.randint(len(catalogue.traits))
    point = np.random.uniform(catalogue.mass[grouping, low], catalogue.mass[grouping, high])
    while high - low > 1:
        middle = (low + high) // 2
        if catalogue.mass[grouping, middle] <= point:
            low = middle
        else:
            high = middle
    return catalogue.members[grouping, low]


@helper
def _appeal(
    catalogue: SyntheticCatalogue, item: int, now: float, interest: np.ndarray, taste: np.ndarray, pickiness: float
) -> float:
    """Return how much an item appeals to a user now: it is in fashion, and its traits suit them."""
    liking = 0.0
    for axis in range(len(interest)):
        liking += catalogue.traits[item, axis] * (interest[axis] + TASTE_WEIGHT * taste[axis])
    fashion = catalogue.residue + np.exp((catalogue.birth[item] - now) / catalogue.lifetime[item])
    return fashion * np.exp(pickiness * liking)
