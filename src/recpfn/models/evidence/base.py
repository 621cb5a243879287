"""What every generation of the evidence scorer shares: its tables, its conclusions, and the next-event network."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from recpfn._native.digests import source_digest
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import Source
from recpfn.dataset.visits import as_evidence
from recpfn.models.evidence.adapter import Adapter
from recpfn.models.evidence.conclusions import Conclusions, target_in
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.horizons import RHYTHM, horizons_of
from recpfn.models.evidence.next_event import NextEventModel
from recpfn.models.evidence.options import EvidenceOptions, Setup
from recpfn.models.scorer import Arrays, Indexed, Learned
from recpfn.retrieval.queries import Queries
from recpfn.tables.demand import DEMAND
from recpfn.tables.sketches import TASTE
from recpfn.tables.table import Tables, arrays_of, arrays_without, structs_of
from recpfn.tables.text import TEXT, has_text

LARGE_LOG = 2_000_000  # events


class NextEventScorer(Indexed):
    """A scorer that adapts to each kind of question when it is first asked, since most jobs ask only one."""

    uses_vectors = True
    adapter_class = Adapter
    next_event_class = NextEventModel

    def __init__(
        self, config: EvidenceConfig, weights: Arrays, options: EvidenceOptions, seed: int, calibrated: bool
    ) -> None:
        self.setup = Setup(config, weights, options, seed, calibrated)

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        plan = self.setup.config.plan
        hidden = self.setup.options.without
        stored = structs_of(saved or {})
        self._given_log = source.log
        source = replace(
            source,
            log=self._prepared_log(source, stored.get(_prepared_name())),
            reads_columns=plan.reads("attributes") and "attributes" not in hidden,
            reads_segments=plan.reads("segments") and "segments" not in hidden,
        )
        tables = Tables(source, stored=stored)
        self.conclusions = Conclusions(tables, learned or {})
        self.adapter = self.adapter_class(self.setup, self.conclusions)
        self.use(tables)
        if len(source.log.items) > LARGE_LOG and learned is None:
            self.adapt_to_all()  # before our own tables are built, so that two sets are never in memory at once
        self.next_event.gatherer(())

    def use(self, tables: Tables) -> None:
        """Answer from these tables from now on."""
        self.tables = tables
        self.next_event = self.next_event_class(self.adapter, tables)

    def prepared(self, log: Sequences) -> Sequences:
        """Return a log, or some histories, in the form that the networks read."""
        return as_evidence(log)

    def decided(self, queries: Queries) -> tuple[Queries, np.ndarray]:
        """Return the queries in the form that the networks read, and the horizon of each."""
        queries = queries._replace(histories=self.prepared(queries.histories))
        horizons, asked_at = horizons_of(self.tables, queries)
        return queries._replace(asked_at=asked_at), horizons

    def adapt_to_all(self, target: tuple[int, ...] = ()) -> None:
        """Make every adaptation that questions with this target could need."""
        self.adapter.adapt_to_all(target)

    def prepare(self, target: tuple[int, ...], window: float | None = None) -> None:
        self.adapt_to_all(target)
        self.next_event.gatherer(target)

    def learned(self, complete: bool = False) -> Learned:
        if complete:
            self.adapt_to_all()
        return dict(self.conclusions.arrays)

    def arrays(self) -> Arrays:
        for target in {(), *map(target_in, list(self.conclusions.arrays))}:
            self.build_tables(target)
        log = self.tables.log
        changed = {name: values for name, values in vars(log).items() if values is not getattr(self._given_log, name)}
        return arrays_of(self.tables) | {f"{_prepared_name()}.{name}": values for name, values in changed.items()}

    def arrays_without(self, leaving: Sequences) -> Arrays:
        self.arrays()  # so that every table which will be needed is in use
        return arrays_without(self.tables, self.prepared(leaving))

    def _prepared_log(self, source: Source, stored: Struct | None) -> Sequences:
        if stored is None:
            return source.partitioning.derived(source.log, self.prepared)
        return replace(source.log, **stored.as_dict())

    def build_tables(self, target: tuple[int, ...]) -> None:
        """Build all the tables that questions with this target read."""
        self.next_event.gatherer(target)
        self.tables.aimed_at(target).build([RHYTHM, DEMAND])

    def patched(self, before: Sequences, after: Sequences, n_items: int) -> Self:
        before = self.prepared(before)
        after = self.prepared(after)
        change = Sequences.concatenated([replace(before, weights=-before.event_weights), after])
        changed = copy.copy(self)
        changed.use(self.tables.patched(change, n_items))
        changed.next_event.gatherer(())
        return changed

    def demand(self, target: tuple[int, ...]) -> np.ndarray | None:
        return self.tables.aimed_at(target)[DEMAND].scores

    def vectors_of(self, items: np.ndarray) -> np.ndarray:
        vectors = self.tables[TEXT].vectors if has_text(self.tables) else self.tables[TASTE].vectors
        return vectors[np.minimum(items, len(vectors) - 1)]


def _prepared_name() -> str:
    """Return the name under which a saved folder holds the columns of the log that preparing it changes."""
    return f"prepared-{source_digest(as_evidence)}"
