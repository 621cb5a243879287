"""The paper's two priors, sampled for many worlds at once with tensor operations.

`recpfn.paper.priors.reference` is the reference, and a test shows that both give the same distributions.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from recpfn.paper.config import WINDOW
from recpfn.paper.pretraining.device.worlds import Draws, Worlds
from recpfn.paper.priors import ranges
from recpfn.pretrain.recipe import Stage
from recpfn.prior.bank import Bank

MOST_FACTORS = max(ranges.FACTOR_COUNTS)
UNSEEN_FLOOR = 1e-30  # the weight of an unseen item where all the true weight lies on seen ones


class Dynamics(NamedTuple):
    """The structural causal model of Section 3.2.1, for each of many worlds."""

    transitions: Tensor  # (worlds, items, items)
    popularity: Tensor  # (worlds, items)
    popularity_share: Tensor  # (worlds,)
    recency_weights: Tensor  # (worlds, LONGEST_WINDOW): the last event's first, and 0 beyond the world's window


class PaperPriors:
    """A source of new worlds, each from the random-graph prior or the latent-factor prior."""

    def __init__(self, stage: Stage, bank: Bank, device: torch.device) -> None:
        self.stage = stage
        self.bank = bank
        self.bank_vectors = None if bank.vectors is None else torch.from_numpy(bank.vectors).to(device)
        self.n_items = stage.prior.items[0]
        self.latent_share = stage.prior.shares.get("latent", 0) / sum(stage.prior.shares.values())

    def sample(self, count: int, draws: Draws) -> Worlds:
        dynamics, embeddings = self.sample_environments(count, draws)
        n_queries = self.stage.queries
        sequences = sample_sequences(dynamics, n_queries + self.stage.supports, self.stage.prior, draws)
        return Worlds(
            embeddings=embeddings,
            is_item=torch.ones(count, self.n_items, dtype=torch.bool, device=draws.device),
            queries=_tails(sequences[:, :n_queries], WINDOW + 1),
            supports=sequences[:, None, n_queries:],
        )

    def sample_environments(self, count: int, draws: Draws) -> tuple[Dynamics, Tensor]:
        """Sample each world's dynamics and item embeddings, by lines 2 to 5 of Algorithm 1."""
        prior = self.stage.prior
        degree = draws.one_of(prior.degrees, count)
        self_loops = draws.uniform(count, between=prior.self_loops)
        is_item = torch.ones(count, self.n_items, dtype=torch.bool, device=draws.device)
        transitions = _random_graphs(is_item, degree, self_loops, draws)
        embeddings = self._from_bank(count, self.n_items, draws)
        if self.latent_share > 0:
            is_latent = (draws.uniform(count) < self.latent_share)[:, None, None]
            factors, latent_transitions = self._latent_structure(degree, self_loops, draws)
            latent_embeddings = normalize(factors @ self._from_bank(count, MOST_FACTORS, draws), dim=-1)  # Eq. 6
            if prior.vector_noise:
                noise = normalize(draws.normal(*latent_embeddings.shape), dim=-1)
                latent_embeddings = normalize(latent_embeddings + prior.vector_noise * noise, dim=-1)
            transitions = torch.where(is_latent, latent_transitions, transitions)
            embeddings = torch.where(is_latent, latent_embeddings, embeddings)

        ages = torch.arange(ranges.LONGEST_WINDOW, device=draws.device)
        window = draws.integers(count, 1, low=1, below=prior.longest_window + 1)
        decay = draws.uniform(count, 1, between=ranges.DECAYS)
        dynamics = Dynamics(
            transitions,
            popularity=(ranges.POPULARITY_SIGMA * draws.normal(count, self.n_items)).softmax(-1),
            popularity_share=draws.uniform(count, between=prior.popularity_shares),
            recency_weights=(decay**ages).masked_fill(ages >= window, 0),
        )
        return dynamics, embeddings

    def _latent_structure(self, degree: Tensor, self_loops: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """Sample F, padded to MOST_FACTORS columns, and the items' transitions of Eq. 7."""
        count = len(degree)
        n_factors = draws.one_of(ranges.FACTOR_COUNTS, count)
        is_factor = torch.arange(MOST_FACTORS, device=draws.device) < n_factors[:, None]
        per_item = draws.one_of(ranges.FACTORS_PER_ITEM, count)
        allowed = is_factor[:, None].expand(-1, self.n_items, -1)
        if self.stage.prior.independent_factors:
            factors = allowed & (draws.uniform(*allowed.shape) < (per_item / n_factors)[:, None, None])
        else:
            factors = _choose_in_each_row(allowed, per_item, max(ranges.FACTORS_PER_ITEM), draws)
        factors = normalize(factors * draws.signs(*factors.shape), dim=-1)

        if self.stage.prior.lasting_factors:
            between_factors = _lasting_factor_weights(count, draws)
        else:
            between_factors = _random_graphs(is_factor, degree, self_loops, draws)
        scores = factors @ between_factors @ factors.transpose(1, 2)
        scores.diagonal(dim1=1, dim2=2).copy_(draws.uniform(count, self.n_items) < self_loops[:, None])
        scale = draws.uniform(count, 1, 1, between=ranges.SOFTMAX_SCALES)
        return factors, (scale * scores).softmax(-1)

    def _from_bank(self, count: int, size: int, draws: Draws) -> Tensor:
        """Draw `size` different unit vectors for each world, as `Bank.draw` does."""
        vectors = normalize(draws.normal(count, size, self.bank.width), dim=-1)
        if self.bank_vectors is None:
            return vectors
        n_topics, topic_size, width = self.bank_vectors.shape
        pool_size = topic_size if self.bank.one_topic else n_topics * topic_size
        n_drawn = min(size, pool_size)
        rows = draws.uniform(count, pool_size).topk(n_drawn).indices
        if self.bank.one_topic:
            rows = rows + topic_size * draws.integers(count, 1, below=n_topics)
        uses_bank = draws.uniform(count, 1, 1) >= self.bank.random_share
        drawn = self.bank_vectors.reshape(-1, width)[rows]
        vectors[:, :n_drawn] = torch.where(uses_bank, drawn, vectors[:, :n_drawn])
        return vectors


def sample_sequences(dynamics: Dynamics, n_sequences: int, settings: ranges.PaperPriorSettings, draws: Draws) -> Tensor:
    """Sample (worlds, sequences, LONGEST) items by lines 6 to 13 of Algorithm 1, padded to random lengths."""
    count, n_items = dynamics.popularity.shape
    world = torch.arange(count, device=draws.device)[:, None]
    popularity_share = dynamics.popularity_share[:, None, None]
    by_popularity = popularity_share * dynamics.popularity[:, None] + UNSEEN_FLOOR
    is_seen = torch.zeros(count, n_sequences, n_items, dtype=torch.bool, device=draws.device)
    steps = [draws.integers(count, n_sequences, below=n_items)]
    recent_rows: list[Tensor] = []  # the transitions out of the latest items, the last one's first
    while len(steps) < ranges.LONGEST:
        recent_rows = [dynamics.transitions[world, steps[-1]], *recent_rows[: ranges.LONGEST_WINDOW - 1]]
        scores = recent_rows[0]
        for age in range(1, len(recent_rows)):
            scores = torch.addcmul(scores, dynamics.recency_weights[:, age, None, None], recent_rows[age])  # Eq. 3
        scale = 1 - popularity_share
        if settings.normalise_transitions:
            scale = scale / scores.sum(-1, keepdim=True)  # Eq. 4
        weights = torch.addcmul(by_popularity, scale, scores)  # Eq. 5
        if not settings.repeats:
            is_seen.scatter_(2, steps[-1][..., None], True)
            weights.masked_fill_(is_seen, 0)
        steps.append(draws.categorical(weights))
    lengths = draws.integers(count, n_sequences, 1, low=ranges.SHORTEST, below=ranges.LONGEST + 1)
    is_padding = torch.arange(ranges.LONGEST, device=draws.device) >= lengths
    return torch.stack(steps, -1).masked_fill(is_padding, -1)


def _random_graphs(is_node: Tensor, degree: Tensor, self_loops: Tensor, draws: Draws) -> Tensor:
    """Sample a graph for each world, in which a node has `degree` other successors, and perhaps itself."""
    count, size = is_node.shape
    is_other = ~torch.eye(size, dtype=torch.bool, device=draws.device)
    graphs = _choose_in_each_row(is_node[:, None] & is_other, degree, ranges.MOST_SUCCESSORS, draws)
    graphs.diagonal(dim1=1, dim2=2).copy_(draws.uniform(count, size) < self_loops[:, None])
    return graphs


def _lasting_factor_weights(count: int, draws: Draws) -> Tensor:
    """Sample weights between factors: a few lie between -1 and 1, and most factors lead to themselves."""
    shape = count, MOST_FACTORS, MOST_FACTORS
    weights = draws.uniform(*shape, between=(-1, 1)) * (draws.uniform(*shape) < ranges.FACTOR_LINK_SHARE)
    lasting_share = draws.uniform(count, 1, between=ranges.LASTING_SHARES)
    weights.diagonal(dim1=1, dim2=2).copy_(draws.uniform(count, MOST_FACTORS) < lasting_share)
    return weights


def _choose_in_each_row(allowed: Tensor, how_many: Tensor, most: int, draws: Draws) -> Tensor:
    """Return zeros of `allowed`'s shape, with ones at `how_many[world]` of each row's allowed places."""
    keys = draws.uniform(*allowed.shape).masked_fill_(~allowed, -1)
    places = keys.topk(most).indices
    is_kept = torch.arange(most, device=draws.device) < how_many[:, None, None]
    return torch.zeros_like(keys).scatter_(2, places, is_kept.expand_as(places).float())


def _tails(sequences: Tensor, length: int) -> Tensor:
    """Keep the last `length` events of each padded sequence."""
    first_kept = ((sequences >= 0).sum(-1, keepdim=True) - length).clamp(min=0)
    return sequences.gather(-1, first_kept + torch.arange(length, device=sequences.device))
