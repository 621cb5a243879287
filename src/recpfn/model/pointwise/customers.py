"""The customer network: the probability that a user takes an item at their next visit, or within a window of time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_visit
from recpfn.model.adaptation_cache import name_for
from recpfn.model.batches import score_in_batches
from recpfn.model.pointwise.customer_examples import CustomerExamples, customer_examples, window_offset
from recpfn.model.pointwise.cuts import LEAST_PAST, STEP_UNITS, cut_times, cuts_of
from recpfn.model.pointwise.fitting import adapted_readout, with_level_of
from recpfn.model.pointwise.head import PointwiseModel, pointwise_groups
from recpfn.signals.core.calendar import CALENDAR, Calendar, on_calendar, visit_pause
from recpfn.signals.core.queries import Queries, Scored

NEXT_VISIT: Sequence[float | None] = [None]  # in place of a window
N_CUTS = 5
SHORTEST_WINDOW = 1 / 8  # in the calendar's units. Windows are adapted to at powers of two from there
LATE_GROWTH = 0.85  # of the hazard, for each factor of e by which a window passes the longest
CANDIDATE_FACTOR = 2  # a list scores so many times the option `candidates`
FEWEST_USERS = 3  # that are labelled at a cut
USERS_AN_EXAMPLE = 0.9  # so many users are labelled, over all cuts, for each of the option `examples`


class CustomerModel(PointwiseModel):
    """A window that lies between two that were adapted to gets a hazard between theirs."""

    name = "customers"

    def score(self, queries: Queries) -> Scored:
        """Return the probabilities within the queries' window, or at their next visit if they have none."""
        calendar = self.tables[CALENDAR]
        gatherer = self.gatherer(queries.target)
        network = self.network(queries.target)
        windows = None if queries.window is None else self._windows_up_to(queries.window)
        readouts = [self.readout(queries.target, units) for units in windows or NEXT_VISIT]
        narrowed = np.column_stack(readouts)[network.basis]
        asked_at = queries.asked_at if calendar.is_real else None
        queries = queries._replace(
            histories=on_calendar(queries.histories, calendar),
            asked_at=np.full(len(queries.histories), calendar.end) if asked_at is None else asked_at,
            horizon="visit",
        )

        def score_batch(batch: Queries, key: tuple[int, int]) -> Scored:
            evidence = gatherer.gather(batch, *key)
            logits = network.logits(evidence.candidates, evidence.queries[:, None], narrowed)
            if windows is None or queries.window is None:
                in_visit = expit(logits[..., 0])
                return Scored.from_matrix(evidence.items, in_visit / _visit_sizes(batch.histories, calendar)[:, None])
            return Scored.from_matrix(evidence.items, _within(queries.window / calendar.unit, windows, logits))

        usual = CANDIDATE_FACTOR * self.setup.options.candidates
        return score_in_batches(queries, pointwise_groups(queries, usual), score_batch)

    def prepare(self, target: tuple[int, ...], window: float | None) -> None:
        """Adapt to a window, or to the next visit if that is None."""
        self.gatherer(target)
        windows = None if window is None else self._windows_up_to(window)
        for units in windows or NEXT_VISIT:
            self.readout(target, units)

    def readout(self, target: tuple[int, ...], units: float | None) -> np.ndarray:
        """Return the adapted read-out for a window of so many units, or for the next visit if that is None."""
        name = name_for("customers.visit" if units is None else f"customers.window{self._seconds(units):.0f}", target)
        return self.adaptations.get_or_compute(name, lambda: self._adapt(target, units))

    def _adapt(self, target: tuple[int, ...], units: float | None) -> np.ndarray:
        window = self._seconds(max(units or 0, STEP_UNITS))
        examples, columns = self.adaptations.examples(
            ("customers", target, window), lambda: self._label(target, window)
        )
        network = self.network_on(columns)
        partitioning = self.adaptations.partitioning
        if units is None:
            return adapted_readout(network, "visit", examples and examples.for_visit(partitioning), partitioning)
        if examples is None:
            return adapted_readout(network, "window", None)
        readout = adapted_readout(network, "window", examples.for_window(units, partitioning), partitioning)
        # A shop's trade swells and ebbs with its seasons, so the level of the probabilities is that of the latest cut.
        return with_level_of(network, readout, examples.take(examples.ages == 0).for_window(units))

    def _label(self, target: tuple[int, ...], window: float) -> tuple[CustomerExamples | None, np.ndarray]:
        """Return examples from several cuts, if the log has any, and the columns of their features."""
        tables = self.adaptations.tables(target)
        n_users = int(USERS_AN_EXAMPLE * self.setup.options.examples)
        times = cut_times(tables[CALENDAR], window, N_CUTS if n_users else 0)
        rng = np.random.default_rng(self.setup.seed)
        parts: list[CustomerExamples] = []
        columns = np.arange(self.config.n_features)
        for n, cut in enumerate(cuts_of(tables, times)):
            gatherer = self.gatherer_on(cut.tables)
            if parts and not np.array_equal(gatherer.columns, columns):  # the log's start lacks some kind of evidence
                break
            columns = gatherer.columns
            parts.append(customer_examples(gatherer, cut, window, n_users // len(times) + FEWEST_USERS, n, rng))
        return CustomerExamples.join(parts, tables.partitioning) if parts else None, columns

    def _windows_up_to(self, seconds: float) -> list[float]:
        """Return the windows to adapt to, in units. They double or halve from STEP_UNITS until they reach this one."""
        calendar = self.tables.built(CALENDAR)
        longest = max((1 - LEAST_PAST) / 2 * (calendar.end - calendar.start) / calendar.unit, STEP_UNITS)
        units = seconds / calendar.unit
        windows = [float(STEP_UNITS)]
        while windows[-1] > max(units, SHORTEST_WINDOW):
            windows.append(windows[-1] / 2)
        while windows[-1] < units and 2 * windows[-1] <= longest and units > STEP_UNITS:
            windows.append(2 * windows[-1])
        return windows

    def _seconds(self, units: float) -> float:
        return units * self.tables[CALENDAR].unit


def _visit_sizes(histories: Sequences, calendar: Calendar) -> np.ndarray:
    """Return the size of the visit that each history's average event was part of.

    An item's probability of being in the next visit, over this, is that of being any one event of that visit.
    """
    starts = np.flatnonzero(starts_visit(histories, visit_pause(calendar)))
    sizes = np.diff(starts, append=len(histories.items))
    return np.bincount(histories.owners[starts], sizes**2, len(histories)) / histories.lengths


def _within(units: float, windows: list[float], logits: np.ndarray) -> np.ndarray:
    """Return the probabilities within a window, from the logits for the windows that `_windows_up_to` gave.

    The cumulative hazard never falls as the window grows. Between two of those windows, it is linear in the window.
    Past the longest it grows with the window's logarithm, as it does where users differ widely in their rates.
    """
    logits = logits + np.array([window_offset(window) for window in windows], np.float32)
    hazards = np.logaddexp(0, logits.astype(float))
    bound = np.maximum if windows[-1] > windows[0] else np.minimum
    hazards = bound.accumulate(hazards, axis=-1)
    last = hazards[..., -1]
    if units < min(windows):
        hazard = last * units / windows[-1]
    elif units >= max(windows):
        hazard = last * (1 + LATE_GROWTH * math.log(units / windows[-1]))
    else:
        share = (units - windows[-1]) / (windows[-2] - windows[-1])
        hazard = last + share * (hazards[..., -2] - last)
    return -np.expm1(-hazard)
