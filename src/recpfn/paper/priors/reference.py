"""The paper's two priors: its Section 3.2, Algorithm 1 and Appendix A.

This is the reference. `recpfn.paper.pretraining.device.priors` samples the same distributions with tensor operations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recpfn._native.kernels import allocating_kernel
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.paper.priors import ranges
from recpfn.paper.priors.ranges import PaperPriorSettings
from recpfn.prior.bank import Bank
from recpfn.prior.world import World
from recpfn.text.vectors import unit

REDRAWS = 20  # attempts at an unseen item, before the seen ones are struck from the distribution
UNSEEN_FLOOR = 1e-300  # the weight of an unseen item where all the true weight lies on seen ones


@dataclass(frozen=True)
class Dynamics:
    """The structural causal model of Section 3.2.1."""

    transitions: np.ndarray  # T: (items, items), not negative
    popularity: np.ndarray  # P_pop: sums to 1
    popularity_share: float  # alpha_pop
    window: int  # d
    decay: float  # omega
    normalise: bool = True  # whether Eq. 4 applies

    def next_probabilities(self, history: np.ndarray) -> np.ndarray:
        """Return each item's probability of following `history`, by Eq. 3 to 5."""
        recent = history[::-1][: self.window]
        scores = self.decay ** np.arange(len(recent)) @ self.transitions[recent]
        if self.normalise:
            scores = scores / scores.sum()
        mixed = (1 - self.popularity_share) * scores + self.popularity_share * self.popularity
        return mixed / mixed.sum()

    def sample(self, lengths: np.ndarray, repeats: bool, rng: np.random.Generator) -> Sequences:
        """Sample a sequence of each length, by lines 6 to 13 of Algorithm 1."""
        if not repeats and lengths.max() > len(self.popularity):
            raise ValueError("Without repeats, a sequence cannot be longer than the catalogue.")
        offsets = offsets_of(lengths)
        cumulative = np.cumsum(np.vstack([self.transitions, self.popularity]), 1, dtype=np.float64)
        weights = self.decay ** np.arange(self.window, dtype=np.float64)
        items = _walk(offsets, cumulative, weights, self.popularity_share, self.normalise, repeats, rng)
        return Sequences(offsets, items)


def random_graph(size: int, degree: int, self_loops: float, rng: np.random.Generator) -> np.ndarray:
    """Sample a matrix whose rows have `degree` ones off the diagonal, and a share `self_loops` one on it."""
    keys = rng.random((size, size), np.float32)
    np.fill_diagonal(keys, 2)
    graph = np.zeros((size, size), np.float32)
    np.put_along_axis(graph, np.argpartition(keys, degree - 1)[:, :degree], 1, 1)
    np.fill_diagonal(graph, rng.random(size) < self_loops)
    return graph


def factor_map(n_items: int, n_factors: int, per_item: int, rng: np.random.Generator) -> np.ndarray:
    """Sample F, which has `per_item` entries of ±1 in each row, and normalise its rows."""
    factors = np.zeros((n_items, n_factors), np.float32)
    chosen = np.argsort(rng.random(factors.shape))[:, :per_item]
    np.put_along_axis(factors, chosen, rng.choice([-1, 1], chosen.shape), 1)
    return unit(factors)


def independent_factor_map(n_items: int, n_factors: int, per_item: int, rng: np.random.Generator) -> np.ndarray:
    """Sample F with `per_item` entries of ±1 in a row on average. An item may have no factor at all."""
    shape = n_items, n_factors
    return unit((rng.random(shape) < per_item / n_factors) * rng.choice([-1.0, 1.0], shape))


def lasting_factor_weights(n_factors: int, rng: np.random.Generator) -> np.ndarray:
    """Sample weights between factors: a few lie between -1 and 1, and most factors lead to themselves."""
    shape = n_factors, n_factors
    weights = rng.uniform(-1, 1, shape) * (rng.random(shape) < ranges.FACTOR_LINK_SHARE)
    np.fill_diagonal(weights, rng.random(n_factors) < rng.uniform(*ranges.LASTING_SHARES))
    return weights.astype(np.float32)


def latent_transitions(factors: np.ndarray, latent: np.ndarray, loops: np.ndarray, scale: float) -> np.ndarray:
    """Compute Eq. 7 with `loops` as its diagonal. It has negative entries, so each row goes through a softmax."""
    scores = factors @ latent @ factors.T
    np.fill_diagonal(scores, loops)
    weights = np.exp(scale * (scores - scores.max(1, keepdims=True)))
    return weights / weights.sum(1, keepdims=True)


def sample_environment(
    kind: str, n_items: int, settings: PaperPriorSettings, bank: Bank, rng: np.random.Generator, **fixed: Any
) -> tuple[Dynamics, np.ndarray]:
    """Sample a world's dynamics and its item embeddings, by lines 2 to 5 of Algorithm 1.

    `kind` is graph or latent. A value in `fixed` replaces the one that is drawn.
    """
    degree = fixed.get("degree", int(rng.choice(settings.degrees)))
    self_loops = fixed.get("self_loops", rng.uniform(*settings.self_loops))
    if kind == "graph":
        transitions = random_graph(n_items, degree, self_loops, rng)
        vectors = bank.draw(n_items, rng)
    else:
        n_factors = fixed.get("factors", int(rng.choice(ranges.FACTOR_COUNTS)))
        per_item = fixed.get("factors_an_item", int(rng.choice(ranges.FACTORS_PER_ITEM)))
        sample_factors = independent_factor_map if settings.independent_factors else factor_map
        factors = sample_factors(n_items, n_factors, per_item, rng)
        if settings.lasting_factors:
            latent = lasting_factor_weights(n_factors, rng)
        else:
            latent = random_graph(n_factors, min(degree, n_factors - 1), self_loops, rng)
        loops = rng.random(n_items) < self_loops
        transitions = latent_transitions(factors, latent, loops, rng.uniform(*ranges.SOFTMAX_SCALES))
        vectors = factors @ bank.draw(n_factors, rng)  # Eq. 6
        if settings.vector_noise:
            vectors = unit(vectors) + settings.vector_noise * unit(rng.standard_normal(vectors.shape, np.float32))
    appeal = np.exp(rng.normal(0, ranges.POPULARITY_SIGMA, n_items))
    dynamics = Dynamics(
        transitions,
        popularity=appeal / appeal.sum(),
        popularity_share=fixed.get("popularity_share", rng.uniform(*settings.popularity_shares)),
        window=fixed.get("window", int(rng.integers(1, settings.longest_window + 1))),
        decay=fixed.get("decay", rng.uniform(*ranges.DECAYS)),
        normalise=settings.normalise_transitions,
    )
    return dynamics, vectors


def paper_world(
    kind: str, n_items: int, n_users: int, settings: PaperPriorSettings, bank: Bank, rng: np.random.Generator
) -> World:
    """Sample a whole world of the graph prior or the latent prior."""
    dynamics, vectors = sample_environment(kind, n_items, settings, bank, rng)
    log = dynamics.sample(rng.integers(ranges.SHORTEST, ranges.LONGEST + 1, n_users), settings.repeats, rng)
    return World(log, n_items, vectors, settings.repeats)


@allocating_kernel
def _walk(
    offsets: np.ndarray,
    cumulative: np.ndarray,
    weights: np.ndarray,
    popularity_share: float,
    normalise: bool,
    repeats: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample every sequence's items. The last row of `cumulative` is popularity, and the others are transitions.

    Eq. 5 is a mixture of a few rows, so each step first draws a row and then an item from it.
    """
    n_items = cumulative.shape[1]
    items = np.empty(offsets[-1], np.int32)
    for user in range(len(offsets) - 1):
        start = offsets[user]
        items[start] = rng.integers(0, n_items)
        for t in range(start + 1, offsets[user + 1]):
            depth = min(len(weights), t - start)
            rows = np.full(depth + 1, n_items)
            mass = np.zeros(depth + 1)
            for age in range(depth):
                rows[age] = items[t - 1 - age]
                mass[age] = weights[age] * cumulative[rows[age], -1]
            mass *= (1 - popularity_share) / (mass.sum() if normalise else 1)
            mass[depth] = popularity_share
            mixture = np.cumsum(mass)
            for _ in range(REDRAWS):
                items[t] = _draw(cumulative[rows[_draw(mixture, rng)]], rng)
                if repeats or not (items[start:t] == items[t]).any():
                    break
            else:  # nearly all the mass lies on seen items, so draw from the others directly
                unseen = np.full(n_items, UNSEEN_FLOOR)
                for part in range(depth + 1):
                    row = cumulative[rows[part]]
                    unseen[0] += mass[part] * row[0] / row[-1]
                    unseen[1:] += mass[part] * (row[1:] - row[:-1]) / row[-1]
                unseen[items[start:t]] = 0
                items[t] = _draw(np.cumsum(unseen), rng)
    return items


@allocating_kernel
def _draw(cumulative: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
