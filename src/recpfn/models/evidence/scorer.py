"""The evidence network's inference: read the log's ways from its own held-out events, then weigh each candidate."""

import copy
import itertools
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from recpfn.context.candidates import Eligible
from recpfn.context.evidence import HEAD, gather_evidence
from recpfn.context.examples import Examples, best_sellers_of, label_examples
from recpfn.context.holdout import hold_out_last, hold_out_latest
from recpfn.context.layout import CANDIDATE_GROUPS
from recpfn.context.patch import patch_tables
from recpfn.context.profiles import prepare_text
from recpfn.context.tables import Tables, build_tables, tables_as_arrays, tables_from_arrays
from recpfn.networks.calibration import calibrate
from recpfn.networks.compiled import CompiledNetwork, Reading, Weigher
from recpfn.networks.reading import Lesson, read
from recpfn.ranking.novelty import Novelty
from recpfn.ranking.scorer import Arrays, Learned, Queries, Scored
from recpfn.sequences import Sequences
from recpfn.settings import Settings
from recpfn.threads import blocks_of, each_in_parallel, fixed_rounding

Group = Literal[
    "pairs", "supports", "paths", "factors", "links", "text", "popularity", "promise", "repeats", "time", "order"
]
QUERIES, EXAMPLES = 32, 128  # at a time: enough to outweigh the Python around them, and few enough to stay in cache
LARGE_LOG = 2_000_000  # events
LONG_HISTORY = 20  # a history of this many events points at more items, so it gets twice the candidates


class EvidenceOptions(Settings):
    candidates: Annotated[int, Field(ge=HEAD, le=5000)] = 160
    examples: Annotated[int, Field(ge=0, le=100_000)] = 8000  # the most events held out for reading the log
    novelty: Annotated[float, Field(ge=0, le=1)] = 0.06  # the least chance of a new item; see novelty.py
    without: tuple[Group, ...] = ()  # groups of evidence to hide, for ablations


class EvidenceScorer:
    """There is a reading for each kind of question: seen items masked or not; the next step, or a later visit.

    Each is made when it is first needed, since most jobs ask one kind.
    """

    uses_vectors = True

    def __init__(self, network: CompiledNetwork, options: EvidenceOptions, seed: int, calibrated: bool) -> None:
        self.network, self.options, self.seed, self.calibrated = network, options, seed, calibrated
        self.hidden = np.flatnonzero(np.isin(CANDIDATE_GROUPS, options.without))
        self.readings: dict[tuple[bool, bool], Reading] = {}
        self.weighers: dict[tuple[bool, bool], Weigher] = {}

    def fit(self, log: Sequences, n_items: int, vectors: np.ndarray | None, learned: Learned | None = None) -> None:
        self.log, self.n_items, self.text = log, n_items, prepare_text(vectors)
        self._recall(learned or {})
        if len(log.items) > LARGE_LOG:  # reading takes a second set of tables, so it goes before ours take their room
            self._read_all(log.times is not None)
        self._use(build_tables(log, n_items, self.text))

    def arrays(self) -> Arrays:
        return tables_as_arrays(self.tables)

    def restore(self, arrays: Arrays, learned: Learned) -> None:
        self._recall(learned)
        self._use(tables_from_arrays(arrays))

    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Self:
        changed = copy.copy(self)
        changed._use(patch_tables(self.tables, before, after, n_items))
        return changed

    def score(self, queries: Queries) -> Scored:
        histories, asked_at = queries.histories, queries.asked_at
        kinds = (histories.lengths >= LONG_HISTORY).astype(int)
        if asked_at is not None:
            kinds += 2 * (histories.waits(asked_at) > 0)
        items = np.full((len(histories), self.options.candidates * (1 + (kinds % 2).any())), -1, np.int32)
        scores, jobs = np.empty(items.shape, np.float32), []
        for kind in set(kinds.tolist()):
            rows, weigher = np.flatnonzero(kinds == kind), self._weigher(kind >= 2, queries.exclude_seen)
            count = self.options.candidates * (1 + kind % 2)
            jobs += [(rows[block], count, weigher) for block in blocks_of(len(rows), QUERIES)]

        def weigh(job: tuple[np.ndarray, int, Weigher]) -> None:
            rows, count, weigher = job
            asked = (
                (histories, queries.eligible)
                if len(rows) == len(items)
                else (histories.take(rows), queries.eligible.take(rows))
            )
            times = None if asked_at is None else asked_at[rows]
            items[rows, :count], scores[rows, :count] = self._weigh(*asked, times, count, weigher)

        each_in_parallel(weigh, jobs)
        found = items >= 0
        return Scored.of(found.sum(1), items[found], scores[found])

    def learned(self, complete: bool = False) -> Learned:
        if complete:
            self._read_all(self.tables.has_clock)
        return {_name(*key): np.concatenate(reading) for key, reading in self.readings.items()}

    def _use(self, tables: Tables) -> None:
        self.tables = tables
        self.novelty = Novelty(tables, 0 if "text" in self.options.without else self.options.novelty)

    def _recall(self, learned: Learned) -> None:
        self.weighers = {}
        for key in itertools.product((False, True), (False, True)):
            if (name := _name(*key)) in learned:
                self.readings[key] = Reading(*np.split(learned[name], [self.network.config.mood]))

    def _weigher(self, ahead: bool, exclude_seen: bool) -> Weigher:
        if (key := (ahead, exclude_seen)) not in self.weighers:
            self._read(ahead, exclude_seen)
            self.weighers[key] = self.network.weigher(self.readings[key])
        return self.weighers[key]

    def _read_all(self, has_clock: bool) -> None:
        for ahead in (False, True)[: 1 + has_clock]:
            self._read(ahead, False, True)

    def _read(self, ahead: bool, *masks: bool) -> None:
        if not (unread := [masked for masked in masks if (ahead, masked) not in self.readings]):
            return
        hold_out = hold_out_latest if ahead else hold_out_last
        held = hold_out(self.log, self.options.examples, np.random.default_rng(self.seed))
        tables = build_tables(held.rest, self.n_items, self.text)
        best_sellers = best_sellers_of(tables)

        def label(job: tuple[slice, bool]) -> Examples:
            examples = label_examples(tables, best_sellers, *held.questions(job[0]), job[1]).without_cold()
            examples.candidates[..., self.hidden] = 0
            return examples

        with fixed_rounding():
            for masked in unread:
                jobs = [(rows, masked) for rows in blocks_of(len(held.positions), EXAMPLES)]
                reading = read(lesson := Lesson(self.network, each_in_parallel(label, jobs)))
                self.readings[ahead, masked] = calibrate(lesson, reading) if self.calibrated else reading

    def _weigh(
        self, histories: Sequences, eligible: Eligible, asked_at: np.ndarray | None, count: int, weigher: Weigher
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates, and the chance of each being next if one of them is."""
        found = gather_evidence(self.tables, histories, eligible, asked_at=asked_at, count=count)
        if len(self.hidden):
            found.candidates[..., self.hidden] = 0
        chances = weigher.chances(found.candidates, found.queries, found.items >= 0)
        if self.novelty.applies:
            self.novelty.lift(chances, histories.items[histories.offsets[1:] - 1], found.items)
        return found.items, chances


def _name(ahead: bool, exclude_seen: bool) -> str:
    return f"{'visit' if ahead else 'step'}.{'unseen' if exclude_seen else 'any'}"
