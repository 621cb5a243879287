"""The paper's two priors: its Section 3.2, Algorithm 1 and Appendix A."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.vectors import unit
from recpfn.prior.bank import Bank
from recpfn.prior.world import World

POPULARITY_SIGMA = 4.0
SHORTEST, LONGEST = 5, 29
REDRAWS = 20


@dataclass(frozen=True)
class Dynamics:
    """The structural causal model of Section 3.2.1."""

    transitions: np.ndarray  # T: (items, items), not negative
    popularity: np.ndarray  # P_pop: sums to 1
    popularity_share: float  # alpha_pop
    window: int  # d
    decay: float  # omega

    def next_probabilities(self, history: np.ndarray) -> np.ndarray:
        """Eq. 3 to 5."""
        recent = history[::-1][: self.window]
        scores = self.decay ** np.arange(len(recent)) @ self.transitions[recent]
        return (1 - self.popularity_share) * scores / scores.sum() + self.popularity_share * self.popularity

    def sample(self, lengths: np.ndarray, repeats: bool, rng: np.random.Generator) -> Sequences:
        """Lines 6 to 13 of Algorithm 1."""
        if not repeats and lengths.max() > len(self.popularity):
            raise ValueError("Without repeats, a sequence cannot be longer than the catalogue.")
        offsets = offsets_of(lengths)
        cumulative = np.cumsum(np.vstack([self.transitions, self.popularity]), 1, dtype=np.float64)
        weights = self.decay ** np.arange(self.window, dtype=np.float64)
        return Sequences(offsets, _walk(offsets, cumulative, weights, self.popularity_share, repeats, rng))


def random_graph(size: int, degree: int, self_loops: float, rng: np.random.Generator) -> np.ndarray:
    """Each row has `degree` ones off the diagonal, and one on it with probability `self_loops`."""
    keys = rng.random((size, size), np.float32)
    np.fill_diagonal(keys, 2)
    graph = np.zeros((size, size), np.float32)
    np.put_along_axis(graph, np.argpartition(keys, degree - 1)[:, :degree], 1, 1)
    np.fill_diagonal(graph, rng.random(size) < self_loops)
    return graph


def factor_map(n_items: int, n_factors: int, per_item: int, rng: np.random.Generator) -> np.ndarray:
    """F: `per_item` entries of ±1 in each row, then the rows normalised."""
    factors = np.zeros((n_items, n_factors), np.float32)
    chosen = np.argsort(rng.random(factors.shape))[:, :per_item]
    np.put_along_axis(factors, chosen, rng.choice([-1, 1], chosen.shape), 1)
    return unit(factors)


def latent_transitions(factors: np.ndarray, latent: np.ndarray, loops: np.ndarray, scale: float) -> np.ndarray:
    """Eq. 7 with its diagonal replaced by `loops`. It has negative entries, so each row goes through a softmax."""
    scores = factors @ latent @ factors.T
    np.fill_diagonal(scores, loops)
    weights = np.exp(scale * (scores - scores.max(1, keepdims=True)))
    return weights / weights.sum(1, keepdims=True)


def sample_environment(
    kind: str, n_items: int, bank: Bank, rng: np.random.Generator, **fixed: Any
) -> tuple[Dynamics, np.ndarray]:
    """Lines 2 to 5 of Algorithm 1, with the ranges of Appendix A: the dynamics and the item embeddings.

    `kind` is graph or latent. A value in `fixed` replaces the one that is drawn.
    """
    degree = fixed.get("degree", int(rng.choice([1, 3, 5, 7])))
    self_loops = fixed.get("self_loops", rng.uniform(0.1, 0.3))
    if kind == "graph":
        transitions, vectors = random_graph(n_items, degree, self_loops, rng), bank.draw(n_items, rng)
    else:
        n_factors = fixed.get("factors", int(rng.choice([20, 40, 60])))
        factors = factor_map(n_items, n_factors, fixed.get("factors_an_item", int(rng.choice([2, 3, 5]))), rng)
        latent = random_graph(n_factors, min(degree, n_factors - 1), self_loops, rng)
        transitions = latent_transitions(factors, latent, rng.random(n_items) < self_loops, rng.uniform(9, 12))
        vectors = factors @ bank.draw(n_factors, rng)  # Eq. 6
    appeal = np.exp(rng.normal(0, POPULARITY_SIGMA, n_items))
    drawn = {"popularity_share": rng.uniform(0, 0.5), "window": int(rng.integers(1, 4)), "decay": rng.uniform(0.5, 0.8)}
    return Dynamics(transitions, appeal / appeal.sum(), *(fixed.get(*pair) for pair in drawn.items())), vectors


def paper_world(kind: str, n_items: int, n_users: int, repeats: bool, bank: Bank, rng: np.random.Generator) -> World:
    dynamics, vectors = sample_environment(kind, n_items, bank, rng)
    log = dynamics.sample(rng.integers(SHORTEST, LONGEST + 1, n_users), repeats, rng)
    return World(log, n_items, vectors, repeats)


@njit(cache=True, nogil=True)
def _walk(
    offsets: np.ndarray,
    cumulative: np.ndarray,
    weights: np.ndarray,
    share: float,
    repeats: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Eq. 5 is a mixture of a few rows (popularity is the last): draw the row, then an item from it."""
    n_items = cumulative.shape[1]
    items = np.empty(offsets[-1], np.int32)
    for user in range(len(offsets) - 1):
        start = offsets[user]
        items[start] = rng.integers(0, n_items)
        for t in range(start + 1, offsets[user + 1]):
            depth = min(len(weights), t - start)
            rows, mass = np.full(depth + 1, n_items), np.zeros(depth + 1)
            for age in range(depth):
                rows[age] = items[t - 1 - age]
                mass[age] = weights[age] * cumulative[rows[age], -1]
            mass *= (1 - share) / mass.sum()
            mass[depth] = share
            mixture = np.cumsum(mass)
            for _ in range(REDRAWS):
                items[t] = _draw(cumulative[rows[_draw(mixture, rng)]], rng)
                if repeats or not (items[start:t] == items[t]).any():
                    break
            else:  # nearly all the mass lies on seen items: draw from the rest directly
                rest = np.full(n_items, 1e-300)
                for part in range(depth + 1):
                    row = cumulative[rows[part]]
                    rest[0] += mass[part] * row[0] / row[-1]
                    rest[1:] += mass[part] * (row[1:] - row[:-1]) / row[-1]
                rest[items[start:t]] = 0
                items[t] = _draw(np.cumsum(rest), rng)
    return items


@njit(cache=True, nogil=True)
def _draw(cumulative: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
