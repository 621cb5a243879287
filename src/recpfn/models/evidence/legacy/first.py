"""Generation 1. It reads items, times and titles alone, has a third layer, and adapts by steps of gradient descent.

A filter narrows its candidates, so its scores compare only within a query.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import latest_start, starts_history
from recpfn.features.gathering import Evidence
from recpfn.models.evidence.adapter import Adapter
from recpfn.models.evidence.arrays import NUMPY, Array
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.examples import Labelled, label_examples, padding_offsets
from recpfn.models.evidence.holdout import HeldOut, by_turns, hold_out_last
from recpfn.models.evidence.horizons import STEP, VISIT
from recpfn.models.evidence.labelling import Labeller
from recpfn.models.evidence.legacy.second import SecondScorer
from recpfn.models.evidence.network import Adaptation, Network, Shapes, layer_shapes
from recpfn.models.evidence.next_event import Adapted, BatchKey, NextEventModel
from recpfn.models.scorer import Ability
from recpfn.retrieval.candidates import NARROWING
from recpfn.retrieval.queries import Eligible, Queries, Scored
from recpfn.tables.table import Tables
from recpfn.tables.timeline import has_clock

FIRST_CANDIDATES = 200  # of every labelled example


class FirstNetwork(Network):
    prior_strength = 60.0

    @classmethod
    def count_units(cls, config: EvidenceConfig) -> int:
        return config.learned

    @classmethod
    def weight_shapes(cls, config: EvidenceConfig) -> Shapes:
        n_readout = cls.count_units(config) + len(config.plan.features)
        return {
            "readout": (n_readout,),
            "mixing": (n_readout, n_readout),
            "step_sizes": (config.rounds, n_readout),
            "momentum": (config.rounds,),
            "doubt": (n_readout,),
            **cls._hidden_shapes(config, config.hidden),
            **layer_shapes("third", config.hidden, config.learned),
            **cls._context_shapes(config),
        }

    def hidden(self, candidates: Array, queries: Array, offsets: Array, context: Array) -> list[Array]:
        _, second = super().hidden(candidates, queries, offsets, context)
        third = second @ self.layers["third"]
        third += self.weights["third.bias"]
        return [self.library.relu(third)]

    def fit_readout(self, errors_at: Callable[[Array], Array]) -> Array:
        """Take steps of gradient descent, whose sizes and directions were pretrained."""
        ops = self.library
        weights = self.weights
        mixing = (ops.xp.diag(0 * weights["doubt"] + 1) + weights["mixing"])[self.basis]
        readout = self.prior().readout
        move = 0
        for log_sizes, momentum in zip(weights["step_sizes"], weights["momentum"], strict=True):
            errors = errors_at(readout)
            spreads = ((ops.constant(errors) ** 2).mean(0) + 0.01) ** 0.5
            slope = errors.sum(0) / (len(errors) + 50 * ops.xp.exp(weights["doubt"][self.basis])) / spreads
            direction = ops.xp.tanh(2 * (slope @ mixing @ mixing.T))
            move = ops.sigmoid(momentum) * move + 0.05 * ops.xp.exp(log_sizes[self.basis]) * direction / spreads / 2
            readout = readout + move
        return readout


def hold_out_latest(log: Sequences, most: int, rng: np.random.Generator) -> HeldOut:
    """Hold out all that follows one cut in time, up to an eighth of the log.

    An answer's basket is not in its history.
    """
    assert log.times is not None
    times = log.times
    is_first = starts_history(log)
    basket = latest_start(is_first | (times != np.roll(times, 1)))
    is_answerable = ~is_first[basket]
    basket_times = np.sort(times[is_answerable & (basket == np.arange(len(times)))])
    cut = np.sort(times)[-1 - len(times) // 8]
    if len(basket_times) > most:
        cut = max(cut, basket_times[-most - 1])
    kept = times <= cut
    positions = by_turns(np.flatnonzero(is_answerable & ~kept), basket, most, rng)
    return HeldOut(log, kept, positions, basket[positions], ahead=True, asked_at=times[positions])


class FirstLabeller(Labeller):
    def queries(
        self, held: HeldOut, rows: np.ndarray | slice, masked: bool, at_end: bool
    ) -> tuple[Queries, np.ndarray]:
        return super().queries(held, rows, masked, at_end=False)

    def label(self, queries: Queries, answers: np.ndarray, count: int) -> list[Labelled]:
        return [label_examples(self.gatherer, queries, answers, FIRST_CANDIDATES)]


class FirstAdapter(Adapter):
    network_class = FirstNetwork
    labeller_class = FirstLabeller

    def later_horizons(self, tables: Tables) -> list[int]:
        return [VISIT] if has_clock(tables) else []

    def hold_out(self, tables: Tables, horizon: int) -> tuple[HeldOut, np.ndarray]:
        hold_out = hold_out_latest if horizon == VISIT else hold_out_last
        held = hold_out(tables.log, self.setup.options.examples, np.random.default_rng(self.setup.seed))
        return held, np.zeros(tables.n_items, bool)


class FirstNextEventModel(NextEventModel):
    default_novelty = 0.06
    uses_blas = True

    def count_extra(self, eligible: Eligible, n_candidates: np.ndarray) -> np.ndarray:
        return np.full_like(n_candidates, NARROWING)

    def chances(self, adapted: Adapted, evidence: Evidence, batch: Queries, key: BatchKey) -> np.ndarray:
        return NUMPY.softmax(adapted.weights(evidence.candidates, evidence.queries, padding_offsets(evidence.items)))

    def weights_for_answering(self, network: Network, adaptation: Adaptation) -> Callable[..., np.ndarray]:
        return partial(network.logits, adaptation=adaptation)


class FirstScorer(SecondScorer):
    abilities = frozenset({Ability.RELATIONS, Ability.PATCHES})
    adapter_class = FirstAdapter
    next_event_class = FirstNextEventModel

    def prepared(self, log: Sequences) -> Sequences:
        return log

    def decided(self, queries: Queries) -> tuple[Queries, np.ndarray]:
        """A query is about a later visit if it is asked after its history's end."""
        if queries.asked_at is None:
            return queries, np.full(len(queries.histories), STEP)
        return queries, np.where(queries.histories.waits(queries.asked_at) > 0, VISIT, STEP)

    def score_with_favoured(self, queries: Queries) -> Scored:
        """Ignore the favoured sets, since a second retrieval would give scores on another scale."""
        return self.score(queries._replace(eligible=queries.eligible._replace(favoured=None)))

    def score_strangers(self, queries: Queries) -> None:
        return None

    def demand(self, target: tuple[int, ...]) -> None:
        return None

    def build_tables(self, target: tuple[int, ...]) -> None:
        self.next_event.gatherer(target)
