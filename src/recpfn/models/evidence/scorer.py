"""The evidence network's answers: read the log's ways from its own held-out events, then weigh each candidate."""

import copy
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field

from recpfn._native.threads import Memo, blocks_of, each_in_parallel, fixed_rounding
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.source import Source
from recpfn.data.visits import as_evidence
from recpfn.features.gathering import NARROWING, Gatherer, Questions
from recpfn.features.registry import GROUPS
from recpfn.io.names import listing
from recpfn.models.evidence.arrays import NUMPY
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.coverage import coverage, signs_of
from recpfn.models.evidence.examples import ABSENT, CANDIDATES, LONG_HISTORY
from recpfn.models.evidence.network import Network, Reading
from recpfn.models.evidence.novelty import Novelty
from recpfn.models.evidence.reader import Kind, Reader
from recpfn.models.evidence.relations import excess, likeness
from recpfn.models.evidence.rhythm import RHYTHM, VISIT, horizons
from recpfn.models.evidence.strangers import welcome
from recpfn.models.scorer import Arrays, Indexed, Learned, Queries, Scored
from recpfn.retrieval.query import HEAD
from recpfn.settings import Settings
from recpfn.tables.demand import DEMAND
from recpfn.tables.sketches import TASTE
from recpfn.tables.table import Table, Tables, arrays_of, structs_of
from recpfn.tables.text import TEXT, has_text

QUERIES = 32  # at a time: enough to outweigh the Python around them, and few enough to stay in cache
LARGE_LOG = 2_000_000  # events
ALL_SCORED = 2000  # items of an `allow` list
FIRST_NOVELTY = 0.06


def _known_group(name: str) -> str:
    name, names = "retrieval" if name == "promise" else name, [group.name for group in GROUPS]
    if name not in names:
        raise ValueError(f"there is no group {name!r}, but {listing(names)}")
    return name


class EvidenceOptions(Settings):
    candidates: Annotated[int, Field(ge=HEAD, le=5000)] = CANDIDATES
    examples: Annotated[int, Field(ge=0, le=100_000)] = 8000  # the most events held out for reading the log
    novelty: Annotated[float, Field(ge=0, le=1)] | None = None  # the least chance of a new item; see novelty.py
    without: tuple[Annotated[str, AfterValidator(_known_group)], ...] = ()  # groups of evidence to hide, for ablations


class EvidenceScorer(Indexed):
    """There is a reading for each kind of question. Each is made when it is first needed, since most jobs ask one."""

    uses_vectors = True

    def __init__(
        self, config: EvidenceConfig, weights: Arrays, options: EvidenceOptions, seed: int, calibrated: bool
    ) -> None:
        self.config, self.weights, self.options, self.plan = config, weights, options, config.plan
        self.seed, self.calibrated = seed, calibrated
        self.reads_everything = config.generation > 1

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        log, hidden = self._prepared(source.log), self.options.without
        columns, segments = (self.plan.reads(group) and group not in hidden for group in ("attributes", "segments"))
        source = replace(source, log=log, reads_columns=columns, reads_segments=segments)
        tables = Tables(source, stored=structs_of(saved or {}))
        self.reader = Reader(self.config, self.weights, tables, self.options, self.seed, self.calibrated, learned or {})
        if len(log.items) > LARGE_LOG:  # reading takes a second set of tables, so it goes before ours take their room
            self.reader.read_all()
        self._use(tables)

    def arrays(self) -> Arrays:
        own: list[Table] = [RHYTHM, DEMAND] * self.reads_everything
        return arrays_of(self.tables, own)

    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Self:
        changed = copy.copy(self)
        changed._use(self.tables.patched(_difference(self._prepared(before), self._prepared(after)), n_items))
        return changed

    def learned(self, complete: bool = False) -> Learned:
        if complete:
            self.reader.read_all()
        return self.reader.learned()

    def demand(self, target: tuple[int, ...]) -> np.ndarray:
        return self.tables.aimed_at(target)[DEMAND].scores

    def vectors_of(self, items: np.ndarray) -> np.ndarray:
        vectors = self.tables[TEXT if has_text(self.tables) else TASTE].vectors
        return vectors[np.minimum(items, len(vectors) - 1)]

    def welcome(self, queries: Queries) -> Scored | None:
        """For queries with no history."""
        return welcome(self.tables.aimed_at(queries.target), queries)

    def score(self, queries: Queries) -> Scored:
        histories, eligible, asked_at = self._prepared(queries.histories), queries.eligible, queries.asked_at
        if self.reads_everything:
            ahead, asked_at = horizons(self.tables, queries)
            kinds = 4 * ahead + 2 * eligible.is_filtered()
        else:
            kinds = np.zeros(len(histories), int) if asked_at is None else 4 * VISIT * (histories.waits(asked_at) > 0)
        kinds, is_similar = kinds + (histories.lengths >= LONG_HISTORY), queries.relation == "similar"
        asked, jobs = Questions(histories, eligible, asked_at, False, queries.segments), []
        for kind in set(kinds.tolist()):
            count, rows = self.options.candidates * (1 + kind % 2), np.flatnonzero(kinds == kind)
            extra = count * (kind // 2 % 2) if self.reads_everything else NARROWING
            read = None if is_similar else self._reading(Kind(kind // 4, queries.exclude_seen, queries.target))
            for own, more in self._by_list_length(rows, extra, asked):
                jobs += [(own[block], count, more, kind // 4, read) for block in blocks_of(len(own), QUERIES)]

        def weigh(job: tuple) -> tuple[np.ndarray, ...]:
            rows, count, extra, horizon, read = job
            part = (asked if len(rows) == len(histories) else asked.take(rows))._replace(is_visit=horizon == VISIT)
            if read is None:
                evidence = self._gatherer(()).gather(part, count, extra)
                items, chances = evidence.items, likeness(evidence, self._gatherer(()))
            else:
                items, chances = self._weigh(part, count, extra, *read)
            if queries.relation == "together":
                chances = excess(
                    chances,
                    items,
                    part.histories.items[part.histories.offsets[1:] - 1],
                    self.tables.aimed_at(queries.target),
                )
            found = items >= 0
            return rows, found.sum(1), items[found], chances[found]

        with fixed_rounding:
            parts = each_in_parallel(weigh, jobs) if len(histories) > QUERIES else [weigh(job) for job in jobs]
        if len(parts) == 1:
            return Scored.of(*parts[0][1:])
        rows, lengths, items, scores = map(np.concatenate, zip(*parts, strict=True))
        ordered = Sequences(offsets_of(lengths), items, scores).take(np.argsort(rows))
        return Scored.of(ordered.lengths, ordered.items, ordered.column("times"))

    def _by_list_length(self, rows: np.ndarray, extra: int, asked: Questions) -> list[tuple[np.ndarray, int]]:
        """The rows, by the extra candidates that they need for all of an `allow` list to be scored."""
        eligible = asked.eligible
        if extra <= 0 or not (eligible.listed or eligible.only is not None):
            return [(rows, extra)]
        lengths = (
            np.full(len(rows), len(eligible.best_sellers)) if eligible.only is None else eligible.only.lengths[rows]
        )
        needed = np.where(lengths > ALL_SCORED, extra, 2 ** np.ceil(np.log2(np.maximum(lengths, HEAD))).astype(int))
        return [(rows[needed == more], more) for more in np.unique(needed).tolist()]

    def _weigh(
        self,
        asked: Questions,
        count: int,
        extra: int,
        gatherer: Gatherer,
        network: Network,
        reading: Reading,
        covering: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates, and the chance of each. The extra ones of a filter take no share of it from the others."""
        found = gatherer.gather(asked, count, extra)
        offsets = (found.items < 0) * np.float32(ABSENT)
        logits = network.logits(found.candidates, found.queries, offsets, reading)
        if self.reads_everything and self.novelty.has_cold:
            logits = self.novelty.restrain(logits, found.items, count)
        if extra > 0:
            chances = np.exp(np.minimum(logits - logits[:, :count].max(1, keepdims=True), 30))
            chances = np.minimum(chances / chances[:, :count].sum(1, keepdims=True), 1)
        else:
            chances = NUMPY.softmax(logits)
        if self.reads_everything:
            chances *= coverage(signs_of(found, asked.histories.lengths), covering)
        if self.novelty.applies:
            self.novelty.lift(chances, asked.histories.items[asked.histories.offsets[1:] - 1], found.items)
        return found.items, chances

    def _prepared(self, log: Sequences) -> Sequences:
        return as_evidence(log) if self.reads_everything else log

    def _use(self, tables: Tables) -> None:
        self.tables, self._gatherers, self._readings = tables, Memo(), Memo()
        self._gatherer(())
        novelty = FIRST_NOVELTY * (not self.reads_everything) if self.options.novelty is None else self.options.novelty
        self.novelty = Novelty(tables, 0 if "text" in self.options.without else novelty)

    def _gatherer(self, target: tuple[int, ...]) -> Gatherer:
        return self._gatherers.made(
            target, lambda: Gatherer(self.plan, self.tables.aimed_at(target), self.options.without)
        )

    def _reading(self, kind: Kind) -> tuple[Gatherer, Network, Reading, np.ndarray]:
        def narrowed() -> tuple[Gatherer, Network, Reading, np.ndarray]:
            gatherer, (reading, covering) = self._gatherer(kind.target), self.reader.reading(kind)
            network = Network(self.config, self.weights, gatherer.columns)
            return gatherer, network, Reading(reading.context, reading.readout[network.basis]), covering

        return self._readings.made(kind, narrowed)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_readings": Memo()}  # a Network holds its library, which cannot be copied


def _difference(before: Sequences, after: Sequences) -> Sequences:
    """The sequences of both, with the weights of `before` negated."""
    names = (before.columns | after.columns).keys() - {"weights"}
    return Sequences(
        offsets_of(np.concatenate([before.lengths, after.lengths])),
        np.concatenate([before.items, after.items]),
        weights=np.concatenate([-before.event_weights, after.event_weights]),
        **{name: np.concatenate([before.column(name), after.column(name)]) for name in names},
    )
