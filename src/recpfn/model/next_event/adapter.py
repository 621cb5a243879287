"""Adapts the next-event network to one log, separately for each kind of question."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.model.adaptation_cache import AdaptationCache, name_for
from recpfn.model.horizons import FEWEST_EVENTS, HORIZON_NAMES, LATEST, STEP, TIMING, VISIT
from recpfn.model.next_event.adaptation import ExampleSet, adapt, calibrate
from recpfn.model.next_event.coverage import N_INPUTS, fit_coverage
from recpfn.model.next_event.examples import Examples, Labelled
from recpfn.model.next_event.holdout import HeldOut, hold_out_for
from recpfn.model.next_event.labelling import Labeller, items_to_hide
from recpfn.model.next_event.network import Adaptation, NextEventNetwork
from recpfn.model.options import Setup
from recpfn.signals.core.table import Tables
from recpfn.signals.gathering.gatherer import Gatherer

BLOCK = 128  # examples that are labelled at a time
FEWEST_EXAMPLES = 200  # of the latest step. With fewer, the adaptation for an ordinary step serves


class Kind(NamedTuple):
    """A kind of question."""

    horizon: int
    masked: bool  # whether a history's own items are left out
    target: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return name_for(f"{HORIZON_NAMES[self.horizon]}.{'unseen' if self.masked else 'any'}", self.target)


class Adapter:
    """An adaptation is held as one array: the context vector, the whole read-out, and the weights of the coverage."""

    def __init__(self, setup: Setup, adaptations: AdaptationCache) -> None:
        self.setup = setup
        self.adaptations = adaptations

    def network_for(self, gatherer: Gatherer) -> NextEventNetwork:
        return NextEventNetwork(self.setup.config, self.setup.weights, gatherer.columns)

    def adaptation(self, kind: Kind) -> tuple[Adaptation, np.ndarray]:
        """Return the adaptation for a kind of question, and the weights of its coverage."""
        sizes = np.cumsum([self.setup.config.context, len(self.setup.weights["readout"])])
        context, readout, coverage_weights = np.split(self.adapt(kind), sizes)
        return Adaptation(context, readout), coverage_weights

    def adapt_to_all(self, target: tuple[int, ...] = (), horizons: Collection[int] = (STEP, LATEST, VISIT)) -> None:
        """Make every adaptation that questions with this target and these horizons could need."""
        for horizon in [STEP, *self.later_horizons(self.adaptations.tables(target))]:
            if horizon in horizons:
                self.adapt(Kind(horizon, False, target))
                self.adapt(Kind(horizon, True, target))

    def later_horizons(self, tables: Tables) -> list[int]:
        """Return the horizons beside STEP that this log has."""
        timing = tables[TIMING]
        has = {LATEST: timing.is_shared and len(tables.log.items) >= FEWEST_EVENTS, VISIT: timing.has_visits}
        return [horizon for horizon in has if has[horizon]]

    def adapt(self, kind: Kind) -> np.ndarray:
        """Return the array for a kind of question, and make it if there is none yet."""
        return self.adaptations.get_or_compute(kind.name, lambda: self._adapt(kind))

    def _adapt(self, kind: Kind) -> np.ndarray:
        tables = self.adaptations.tables(kind.target)
        held, new = self.hold_out(tables, kind.horizon)
        if kind.horizon == LATEST and len(held.positions) < min(FEWEST_EXAMPLES, self.setup.options.examples):
            return self.adapt(kind._replace(horizon=STEP))
        # LATEST and VISIT hold out the same events, so they share one second set of tables.
        labeller = self.adaptations.examples(
            ("next event", kind.target, kind.horizon == STEP),
            lambda: Labeller(self.setup.config.plan, tables, held.kept, new, self.setup.options.without),
        )
        return self._fit(labeller, held, kind)

    def hold_out(self, tables: Tables, horizon: int) -> tuple[HeldOut, np.ndarray]:
        """Return the held-out examples, and the items that stand for new ones."""
        seed = self.setup.seed
        rng = np.random.default_rng(seed)
        held = hold_out_for(tables, horizon, self.setup.options.examples, rng, spares_targets=True)
        return held, items_to_hide(tables, np.random.default_rng([seed, 1]))

    def _fit(self, labeller: Labeller, held: HeldOut, kind: Kind) -> np.ndarray:
        spill = self.adaptations.partitioning.spill

        def label(rows: np.ndarray) -> tuple[Examples, list[Labelled]]:
            queries, answers = labeller.queries(held, rows, kind.masked, kind.horizon != STEP)
            labelled = labeller.label(queries, answers, self.setup.options.candidates)
            without_features = [part._replace(examples=part.examples.take([])) for part in labelled]
            return spill(labeller.scorable_examples(labelled)), without_features

        order = np.argsort(held.positions)  # one user's examples read the same rows of the tables, which stay in cache
        blocks = each_in_parallel(label, [order[block] for block in blocks_of(len(order), BLOCK)])
        network = self.network_for(labeller.gatherer)
        examples = ExampleSet(network, [block for block, _ in blocks], spill)
        adaptation = adapt(examples)
        if self.setup.calibrated:
            adaptation = calibrate(examples, adaptation)
        whole_readout = self.setup.weights["readout"].copy()
        whole_readout[network.basis] = adaptation.readout
        parts = [part for _, labelled in blocks for part in labelled]
        coverage_weights = fit_coverage(
            np.concatenate([np.empty((0, N_INPUTS)), *(part.coverage_inputs for part in parts)]),
            np.concatenate([np.empty(0), *(part.covered for part in parts)]),
        )
        return np.concatenate([adaptation.context, whole_readout, coverage_weights]).astype(np.float32)
