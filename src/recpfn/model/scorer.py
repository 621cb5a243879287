"""The default scorer. It hands each question to the network that was pretrained for it."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np

from recpfn._native.digests import source_digest
from recpfn._native.memos import Memo
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences, positions_in
from recpfn.dataset.source import Source
from recpfn.dataset.visits import SESSION, are_targets, as_evidence, starts_history, starts_order
from recpfn.model.adaptation_cache import AdaptationCache, target_in
from recpfn.model.cold_users import score_cold_users
from recpfn.model.config import EvidenceConfig
from recpfn.model.horizons import LATEST, STEP, TIMING, VISIT, horizons_of
from recpfn.model.next_event.adapter import Adapter
from recpfn.model.next_event.head import NextEventModel
from recpfn.model.options import EvidenceOptions, Setup
from recpfn.model.pointwise.customers import CustomerModel
from recpfn.model.pointwise.relations import RelationModel
from recpfn.model.pointwise.trends import TrendModel
from recpfn.scorer import Arrays, Learned, Scorer
from recpfn.signals.core.calendar import CALENDAR
from recpfn.signals.core.queries import Queries, Scored
from recpfn.signals.core.table import Tables, arrays_of, arrays_without, structs_of
from recpfn.signals.core.timeline import AFTER, TIMELINE
from recpfn.signals.demand.current import DEMAND
from recpfn.signals.factors.table import TASTE
from recpfn.signals.repurchase import REPURCHASES, has_repurchases
from recpfn.signals.text.table import TEXT, has_text

LARGE_LOG = 2_000_000  # events
LATER_CHOICES = 0.2  # the weight, in a cold user's list, of what people choose after their first event
LATEST_OF_AN_ITEM = 200  # events from which it is estimated how often a session goes on after that item
BASKET = 3  # lines of one time or one order
SAMPLE = 200_000  # events from which the share that stand in such baskets is taken


class EvidenceScorer(Scorer):
    """It adapts to each kind of question when that is first asked, since most jobs ask only one."""

    uses_vectors = True

    def __init__(
        self, config: EvidenceConfig, weights: Arrays, options: EvidenceOptions, seed: int, calibrated: bool
    ) -> None:
        self.setup = Setup(config, weights, options, seed, calibrated)

    def fit(self, source: Source, learned: Learned | None = None, saved: Arrays | None = None) -> None:
        plan = self.setup.config.plan
        hidden = self.setup.options.without
        stored = structs_of(saved or {})
        self._given_log = source.log
        self._voided_items = _voided_items(source)
        source = replace(
            source,
            log=self._prepared_log(source, stored.get(_prepared_name())),
            reads_columns=plan.reads("attributes") and "attributes" not in hidden,
            reads_segments=plan.reads("segments") and "segments" not in hidden,
        )
        tables = Tables(source, stored=stored)
        self.adaptations = AdaptationCache(tables, learned or {})
        self.adapter = Adapter(self.setup, self.adaptations)
        self.use(tables)
        if len(source.log.items) > LARGE_LOG and learned is None:
            self.adapt_to_all()  # before our own tables are built, so that two sets are never in memory at once
        self.next_event.gatherer(())  # which builds its tables

    def use(self, tables: Tables) -> None:
        """Answer from these tables from now on."""
        self.tables = tables
        self.next_event = NextEventModel(self.adapter, tables, self._voided_items)
        self.customers = CustomerModel(self.setup, self.adaptations, tables)
        self.relations = RelationModel(self.setup, self.adaptations, tables)
        self.trend_model = TrendModel(self.setup, self.adaptations)
        self._newcomers_demand = Memo()
        self._has_regulars = Memo()

    def usable_events(self, log: Sequences) -> Sequences:
        return log

    def prepare_log(self, log: Sequences) -> Sequences:
        """Return a log, or some histories, in the form that the networks read."""
        return as_evidence(log)

    def resolve_horizons(self, queries: Queries) -> tuple[Queries, np.ndarray]:
        """Return the queries in the form that the networks read, and the horizon of each."""
        queries = queries._replace(histories=self.prepare_log(queries.histories))
        horizons, asked_at = horizons_of(self.tables, queries)
        return queries._replace(asked_at=asked_at), horizons

    def score(self, queries: Queries) -> Scored:
        if queries.relation != "next":
            return self.relations.score(queries)
        if queries.window is not None:
            return self._score_window(queries)
        queries, horizons = self.resolve_horizons(queries)
        if not (horizons == VISIT).any() or not self.has_regulars(queries.target):
            return self.next_event.score(queries, horizons)
        # The customer network knows only the log's end, so a visit in the past goes to the other network.
        assert queries.asked_at is not None
        is_customer = (horizons == VISIT) & (queries.asked_at >= self.tables.built(CALENDAR).end)
        customers = np.flatnonzero(is_customer)
        others = np.flatnonzero(~is_customer)
        parts = [(customers, self.customers.score(queries.take(customers)))] if len(customers) else []
        if len(others):
            parts.append((others, self.next_event.score(queries.take(others), horizons[others])))
        return Scored.merge(parts, len(horizons))

    def score_with_favoured(self, queries: Queries) -> Scored:
        return self.score(queries)  # the gatherer looks into the favoured sets itself

    def score_cold_users(self, queries: Queries) -> Scored | None:
        tables = self.tables.for_target(queries.target)

        def demand() -> np.ndarray:
            first_choices = self.trend_model.expected_events(tables, "newcomers")
            expected = (1 - LATER_CHOICES) * first_choices + LATER_CHOICES * self.trends(tables)
            return expected / max(expected.sum(), 1e-30)

        return score_cold_users(tables, queries, self._newcomers_demand.get_or_compute(queries.target, demand))

    def trends(self, tables: Tables) -> np.ndarray:
        return self.trend_model.expected_events(tables, "trending")

    def has_regulars(self, target: tuple[int, ...]) -> bool:
        """Return whether this is a dated log of baskets in which people buy again, and most events are of the target.

        The customer network answers the visits of such a log. Where most events are views, what was viewed and not yet
        bought matters most, and the next-event network reads that better.
        """
        return self._has_regulars.get_or_compute(target, lambda: self._find_regulars(target))

    def _find_regulars(self, target: tuple[int, ...]) -> bool:
        tables = self.tables
        if not tables.built(CALENDAR).is_real or not tables[TIMING].has_visits or not has_repurchases(tables):
            return False
        log = tables.log.view(0, min(SAMPLE, len(tables.log.items)))
        if are_targets(log, target).mean() <= 0.5:
            return False
        times = log.column("times")
        starts_basket = starts_history(log) | (starts_order(log) & (times != np.roll(times, 1)))
        sizes = np.diff(np.flatnonzero(starts_basket), append=len(times))
        return bool(sizes[sizes >= BASKET].sum() > len(times) / 2)

    def adapt_to_all(self, target: tuple[int, ...] = ()) -> None:
        """Adapt to the questions about a history. The others wait until they are asked, or until `prepare`."""
        self.adapter.adapt_to_all(target, (STEP, LATEST) if self.has_regulars(target) else (STEP, LATEST, VISIT))
        if self.has_regulars(target):
            self.customers.readout(target, None)
        self.adaptations.drop_examples()

    def prepare(self, target: tuple[int, ...], window: float | None = None) -> None:
        if window is None:
            self.adapt_to_all(target)
            self.next_event.gatherer(target)
        if window is not None or self.has_regulars(target):
            self.customers.prepare(target, window)

    def build_tables(self, target: tuple[int, ...]) -> None:
        """Build all the tables that questions with this target read."""
        self.next_event.gatherer(target)
        adapted = {name.partition(".")[0] for name in list(self.adaptations.arrays) if target_in(name) == target}
        if "customers" in adapted:
            self.customers.gatherer(target)
        if "relations" in adapted:
            self.relations.gatherer(target)
        self.tables.for_target(target).build([TIMING, DEMAND, CALENDAR, REPURCHASES])

    def export_adaptations(self, complete: bool = False) -> Learned:
        if complete:
            self.adapt_to_all()
        return dict(self.adaptations.arrays)

    def arrays(self) -> Arrays:
        for target in {(), *map(target_in, list(self.adaptations.arrays))}:
            self.build_tables(target)
        log = self.tables.log
        changed = {name: values for name, values in vars(log).items() if values is not getattr(self._given_log, name)}
        return arrays_of(self.tables) | {f"{_prepared_name()}.{name}": values for name, values in changed.items()}

    def arrays_without(self, leaving: Sequences) -> Arrays:
        """Return what `fit` can use again for the log without these sequences. The other tables are built anew."""
        self.arrays()  # so that every table which will be needed is in use
        return arrays_without(self.tables, self.prepare_log(leaving))

    def _prepared_log(self, source: Source, stored: Struct | None) -> Sequences:
        if stored is None:
            return source.partitioning.derive(source.log, self.prepare_log)
        return replace(source.log, **stored.as_dict())

    def patch(self, before: Sequences, after: Sequences, n_items: int) -> Self:
        """Return a copy for which the stretches `before`, of the log that `fit` was given, now read `after`."""
        before = self.prepare_log(before)
        after = self.prepare_log(after)
        change = Sequences.concatenate([replace(before, weights=-before.event_weights), after])
        changed = copy.copy(self)
        changed.use(self.tables.patch(change, n_items))
        changed.next_event.gatherer(())  # which builds its tables
        return changed

    def demand(self, target: tuple[int, ...]) -> np.ndarray | None:
        return self.tables.for_target(target)[DEMAND].scores

    def vectors_of(self, items: np.ndarray) -> np.ndarray:
        """Return the vectors by which diversity tells these items apart."""
        vectors = self.tables[TEXT].vectors if has_text(self.tables) else self.tables[TASTE].vectors
        return vectors[np.minimum(items, len(vectors) - 1)]

    def _score_window(self, queries: Queries) -> Scored:
        """Return the probabilities within a window. A session that is still open adds that of its own next step."""
        scored = self.customers.score(queries._replace(histories=self.prepare_log(queries.histories)))
        steps, horizons = self.resolve_horizons(queries._replace(horizon="auto", window=None))
        rows = np.flatnonzero(self._is_open(steps))
        if not len(rows):
            return scored
        steps = steps.take(rows)
        next_steps = self.next_event.score(steps, np.where(horizons[rows] == VISIT, STEP, horizons[rows]))
        last_items = steps.histories.items[steps.histories.last_positions]
        goes_on = _continuation_probability(self.tables, last_items)[next_steps.owners]
        next_steps = next_steps._replace(scores=next_steps.scores * goes_on)
        return self._noisy_or(scored, Scored.merge([(rows, next_steps)], scored.n_queries))

    def _is_open(self, queries: Queries) -> np.ndarray:
        """Mark the queries whose last session is still open at the time of asking."""
        histories = queries.histories
        if queries.asked_at is None or not self.tables[CALENDAR].is_real:
            return np.zeros(len(histories), bool)
        has_ordered = histories.column("orders")[histories.last_positions] != 0
        return (histories.waits(queries.asked_at) <= SESSION) & ~has_ordered

    def _noisy_or(self, in_window: Scored, next_steps: Scored) -> Scored:
        """Return each item's probability of being taken in either way, as if the two were independent."""
        n_items = self.tables.n_items
        both = in_window.append_each(next_steps)
        cells, places = np.unique(both.owners * n_items + both.items, return_inverse=True)
        log_misses = np.bincount(places, np.log1p(-np.minimum(both.scores, 1 - 1e-9)))
        owners, items = np.divmod(cells, n_items)
        return Scored.of(np.bincount(owners, minlength=both.n_queries), items, -np.expm1(log_misses))


def _voided_items(source: Source) -> np.ndarray:
    """Return the items that have had an event of weight 0, such as an abandoned watch."""
    weights = source.log.weights
    return np.empty(0, np.int32) if weights is None else np.unique(source.log.items[weights == 0])


def _continuation_probability(tables: Tables, items: np.ndarray) -> np.ndarray:
    """Return the share of each item's events that another event followed within the same session."""
    timeline = tables[TIMELINE]
    ends = timeline.item_offsets[items + 1]
    starts = np.maximum(timeline.item_offsets[items], ends - LATEST_OF_AN_ITEM)
    positions = timeline.positions[positions_in(starts, ends)]
    times = tables.log.column("times")
    pauses = times[np.minimum(positions + 1, len(times) - 1)] - times[positions]
    goes_on = (timeline.margins[positions, AFTER] > 0) & (pauses <= SESSION)
    counts = np.bincount(np.repeat(np.arange(len(items)), ends - starts), goes_on, len(items))
    return (counts + 0.5) / (ends - starts + 1)


def _prepared_name() -> str:
    """Return the name under which a saved folder holds the columns of the log that preparing it changes."""
    return f"prepared-{source_digest(as_evidence)}"
