"""The readings of one log: one for each kind of question."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recpfn._native.threads import Lock, blocks_of, each_in_parallel, fixed_rounding
from recpfn.models.evidence.calibration import calibrate
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.coverage import SIGNS, fit_coverage
from recpfn.models.evidence.examples import Examples
from recpfn.models.evidence.holdout import HeldOut, hold_out_last, hold_out_latest
from recpfn.models.evidence.network import Network, Reading
from recpfn.models.evidence.reading import Lesson, read
from recpfn.models.evidence.rehearsal import rehearse
from recpfn.models.evidence.rhythm import FEWEST_EVENTS, LATEST, RHYTHM, STEP, VISIT
from recpfn.models.evidence.study import Study, items_to_hide
from recpfn.models.scorer import Arrays, Learned
from recpfn.tables.table import Tables

if TYPE_CHECKING:
    from recpfn.models.evidence.scorer import EvidenceOptions

EXAMPLES = 128  # at a time
FEWEST_EXAMPLES = 200  # of the latest step. With fewer, the reading of an ordinary step serves


class Kind(NamedTuple):
    horizon: int
    masked: bool  # whether seen items are
    target: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        """In a saved folder."""
        return f"{('step', 'latest', 'visit')[self.horizon]}.{'unseen' if self.masked else 'any'}"


class Reader:
    """A reading is held as one row: the context vector, a weight for every feature of the checkpoint, and coverage."""

    def __init__(
        self,
        config: EvidenceConfig,
        weights: Arrays,
        tables: Tables,
        options: "EvidenceOptions",
        seed: int,
        calibrated: bool,
        learned: Learned,
    ) -> None:
        self.config, self.weights, self.tables, self.options = config, weights, tables, options
        self.seed, self.calibrated, self._lock = seed, calibrated, Lock()
        kinds = [Kind(horizon, masked) for horizon in (STEP, LATEST, VISIT) for masked in (False, True)]
        self._rows = {kind: learned[kind.name] for kind in kinds if kind.name in learned}

    def reading(self, kind: Kind) -> tuple[Reading, np.ndarray]:
        """And the weights of its coverage."""
        self._read([kind.horizon], [kind.masked], kind.target)
        sizes = np.cumsum([self.config.context, len(self.weights["readout"])])
        context, readout, covering = np.split(self._rows[kind], sizes)
        return Reading(context, readout), covering

    def read_all(self) -> None:
        """But for those of a target."""
        later = [VISIT] * (self.tables.log.times is not None)
        if self.config.generation > 1:
            rhythm = self.tables[RHYTHM]
            later = [LATEST] * (rhythm.is_shared and len(self.tables.log.items) >= FEWEST_EVENTS)
            later += [VISIT] * rhythm.has_visits
        for horizons in ([STEP], later):
            self._read(horizons, [False, True], ())

    def learned(self) -> Learned:
        return {kind.name: row for kind, row in list(self._rows.items()) if not kind.target}

    def _read(self, horizons: list[int], masks: list[bool], target: tuple[int, ...]) -> None:
        kinds = [Kind(horizon, masked, target) for horizon in horizons for masked in masks]
        if all(kind in self._rows for kind in kinds):
            return
        with self._lock, fixed_rounding:
            tables, study = self.tables.aimed_at(target), None
            for horizon in horizons:  # they all keep the same events
                if unread := [kind for kind in kinds if kind.horizon == horizon and kind not in self._rows]:
                    held, new = self._hold_out(tables, horizon)
                    if horizon == LATEST and len(held.positions) < min(FEWEST_EXAMPLES, self.options.examples):
                        self._read([STEP], masks, target)
                        self._rows |= {kind: self._rows[kind._replace(horizon=STEP)] for kind in unread}
                        continue
                    study = study or Study(self.config, tables, held.kept, new, self.options.without)
                    self._rows |= {kind: self._conclude(study, held, kind) for kind in unread}

    def _hold_out(self, tables: Tables, horizon: int) -> tuple[HeldOut, np.ndarray]:
        """And the items that stand for new ones."""
        most, rng = self.options.examples, np.random.default_rng(self.seed)
        if self.config.generation == 1:
            held = (hold_out_latest if horizon == VISIT else hold_out_last)(tables.log, most, rng)
            return held, np.zeros(tables.n_items, bool)
        return rehearse(tables, horizon, most, rng), items_to_hide(tables, np.random.default_rng([self.seed, 1]))

    def _conclude(self, study: Study, held: HeldOut, kind: Kind) -> np.ndarray:
        def label(rows: slice) -> tuple[Examples, list[tuple[np.ndarray, np.ndarray]]]:
            is_latest = kind.horizon != STEP and self.config.generation > 1
            parts = study.label(*study.questions(held, rows, kind.masked, is_latest), self.options.candidates)
            fair = [part.examples.without(study.unfair[part.items]) for part in parts]
            return fair[0] if len(fair) == 1 else Examples.join(fair), [(part.signs, part.covered) for part in parts]

        labelled = each_in_parallel(label, blocks_of(len(held.positions), EXAMPLES))
        network = Network(self.config, self.weights, study.gatherer.columns)
        reading = read(lesson := Lesson(network, [examples for examples, _ in labelled]))
        reading, readout = calibrate(lesson, reading) if self.calibrated else reading, self.weights["readout"].copy()
        readout[network.basis] = reading.readout
        row, parts = [reading.context, readout], [part for _, own in labelled for part in own]
        if self.config.generation > 1:
            signs = np.concatenate([np.empty((0, SIGNS)), *(signs for signs, _ in parts)])
            row.append(fit_coverage(signs, np.concatenate([np.empty(0), *(covered for _, covered in parts)])))
        return np.concatenate(row).astype(np.float32)
