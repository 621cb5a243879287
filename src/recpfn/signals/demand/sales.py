"""Each item's sales on the calendar: its level and trend, its age, who buys it, and how it did a year ago."""

import numpy as np

from recpfn._native.kernels import kernel, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import are_targets, starts_visit
from recpfn.signals.core.calendar import CALENDAR, WEEK, Calendar, decay, present, to_calendar_times, visit_pause
from recpfn.signals.core.feature_group import FeatureGroup, Features
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Retriever, Tallies
from recpfn.signals.core.table import Table, Tables
from recpfn.signals.event_types.table import TYPES
from recpfn.signals.text.table import TEXT, has_text

HALF_LIVES = np.array([0.25, 0.5, 1, 2, 4, 12, np.inf])  # in the calendar's units
RECENT_SALES, MIDDLING_SALES, SLOW_SALES, LONG_RUN_SALES, ALL_SALES = range(2, 7)  # places among those
YEAR = 52 * WEEK
YEAR_AGO_SPAN = 3  # units on either side of this time last year, whose sales are compared
FADED_OUT = 16  # half-lives, after which an event is not counted
N_BEST_SELLERS = 256
MOMENTUM_FLOOR = 0.02  # is added to the ratio of shares, so that an item with no recent sales keeps some momentum
MOMENTUM_POWER = np.float32(0.4)  # damps that ratio
KIN = 5  # nearest titles, whose sales stand in for those of a new item
# The columns of an item's sums. The first are its target events, faded by each half-life.
NEW_BUYERS, ALL_BUYERS, LOG_VISIT_SIZES, OTHER_EVENTS, YEAR_AGO_BEFORE, YEAR_AGO_AFTER = range(7, 13)
N_SUMS = 13
FADES_BY = np.array([*HALF_LIVES, HALF_LIVES[MIDDLING_SALES], np.inf, np.inf, HALF_LIVES[RECENT_SALES], np.inf, np.inf])
# What the networks are shown of an item, with the number of values under each name.
FEATURES = {
    "sales_shares": len(HALF_LIVES),  # the log of its share of all sales
    "sales_counts": 2,  # the log of its recent sales and of all, which say how sure those shares are
    "sales_age": 1,
    "sales_pause": 1,  # since it last sold
    "never_sold": 1,
    "new_buyer_shares": 2,  # of its recent sales, and of all
    "buyers_visit_size": 1,
    "other_events_share": 1,
    "year_ago_lift": 1,  # how its share changed over the same weeks last year
    "kin_sales": 1,
    "kin_trend": 1,
}
N_VALUES = sum(FEATURES.values())


class Sales(Struct):
    is_target: np.ndarray  # for each event type
    unit: float
    pause: float  # that ends a visit
    now: float
    sums: np.ndarray  # (items + 1, N_SUMS)
    first_times: np.ndarray
    last_times: np.ndarray
    features: np.ndarray  # (items + 1, the values of FEATURES)
    momentum: np.ndarray  # each item's recent share of sales over its long-run share, damped
    best_sellers: np.ndarray  # of late
    best_shares: np.ndarray


class _Events(Struct):
    offsets: np.ndarray
    items: np.ndarray
    ages: np.ndarray  # in units
    weights: np.ndarray
    is_target: np.ndarray
    visit_sizes: np.ndarray
    year: float  # in units


def _build(tables: Tables) -> Sales:
    calendar = tables[CALENDAR]
    now = present(tables)
    sums = np.zeros((tables.n_items + 1, N_SUMS), np.float32)
    first_times = np.full(len(sums), np.inf)
    last_times = np.full(len(sums), -np.inf)
    shared = calendar, tables.cut is not None, now, tables.target, tables.n_items
    for part_sums, firsts, lasts in tables.partitioning.each_part(tables.log, _sums_of, *shared):
        sums += part_sums
        np.minimum(first_times, firsts, out=first_times)
        np.maximum(last_times, lasts, out=last_times)
    return _compute_features(tables, now, sums, first_times, last_times)


def _patch(sales: Sales, tables: Tables) -> Sales:
    """Fade the sums to the log's new end, and add the new events. Those are not counted as new buyers."""
    assert tables.change is not None
    calendar = tables[CALENDAR]
    sums, first_times, last_times = _sums_of(
        tables.change, calendar, False, calendar.end, tables.target, tables.n_items
    )
    known = slice(0, len(sales.sums) - 1)
    sums[:, NEW_BUYERS:OTHER_EVENTS] = 0
    sums[known] += sales.sums[known] * 0.5 ** ((calendar.end - sales.now) / sales.unit / FADES_BY).astype(np.float32)
    np.minimum(first_times[known], sales.first_times[known], out=first_times[known])
    np.maximum(last_times[known], sales.last_times[known], out=last_times[known])
    return _compute_features(tables, calendar.end, np.maximum(sums, 0), first_times, last_times)


SALES = Table("sales", _build, _patch, scope="target")


def _sums_of(
    log: Sequences, calendar: Calendar, is_cut: bool, now: float, target: tuple[int, ...], n_items: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each item's sums, and the times of its first and its last event."""
    log = to_calendar_times(log, calendar, is_cut)
    times = log.column("times")
    visits = starts_visit(log, visit_pause(calendar)).cumsum() - 1
    events = _Events(
        offsets=log.offsets,
        items=log.items,
        ages=(np.maximum(now - times, 0) / calendar.unit).astype(np.float32),
        weights=log.event_weights,
        is_target=are_targets(log, target),
        visit_sizes=np.bincount(visits).astype(np.float32)[visits],
        year=YEAR / calendar.unit,
    )
    sums = np.zeros((n_items + 1, N_SUMS))
    _add_up(events, np.full(n_items, -1, np.int32), sums)
    first_times = np.full(len(sums), np.inf)
    last_times = np.full(len(sums), -np.inf)
    np.minimum.at(first_times, log.items, times)
    np.maximum.at(last_times, log.items, times)
    return sums.astype(np.float32), first_times, last_times


@kernel
def _add_up(events: _Events, last_buyer: np.ndarray, all_sums: np.ndarray) -> None:
    for user in range(len(events.offsets) - 1):
        for event in range(events.offsets[user], events.offsets[user + 1]):
            item = events.items[event]
            sums = all_sums[item]
            age = events.ages[event]
            weight = events.weights[event]
            if not events.is_target[event]:
                sums[OTHER_EVENTS] += weight * decay(age, HALF_LIVES[RECENT_SALES])
                continue
            for n, half_life in enumerate(HALF_LIVES):
                if age < FADED_OUT * half_life:
                    sums[n] += weight * decay(age, half_life)
            if last_buyer[item] != user:
                last_buyer[item] = user
                sums[NEW_BUYERS] += weight * decay(age, HALF_LIVES[MIDDLING_SALES])
                sums[ALL_BUYERS] += weight
                sums[LOG_VISIT_SIZES] += weight * quick_log(events.visit_sizes[event])
            if abs(age - events.year) < YEAR_AGO_SPAN:
                sums[YEAR_AGO_BEFORE if age > events.year else YEAR_AGO_AFTER] += weight


def _compute_features(
    tables: Tables, now: float, sums: np.ndarray, first_times: np.ndarray, last_times: np.ndarray
) -> Sales:
    calendar = tables[CALENDAR]
    totals = sums.sum(0, dtype=np.float64).astype(np.float32)
    faded = sums[:, : len(HALF_LIVES)]
    shares = (faded + 0.3) / (totals[: len(HALF_LIVES)] + 1)
    has_sold = np.isfinite(first_times)
    log_shares = np.log(1000 * shares) / 3
    usual_size = totals[LOG_VISIT_SIZES] / max(totals[ALL_BUYERS], 1)
    year_ago = (sums[:, YEAR_AGO_AFTER] + 2) / (
        sums[:, YEAR_AGO_BEFORE] * totals[YEAR_AGO_AFTER] / (totals[YEAR_AGO_BEFORE] + 1) + 2
    )
    # A log that began about a year ago has too few sales before that date to compare with those after it.
    covers_year_ago = totals[YEAR_AGO_BEFORE] > totals[YEAR_AGO_AFTER] / 4
    share_ratios = faded[:, RECENT_SALES] / (totals[RECENT_SALES] + 1) / shares[:, LONG_RUN_SALES]
    kin = _mean_of_kin(tables, log_shares[:, [MIDDLING_SALES, ALL_SALES]])
    columns = {
        "sales_shares": log_shares,
        "sales_counts": np.log1p(faded[:, [MIDDLING_SALES, ALL_SALES]]) / 3,
        "sales_age": np.log1p(np.where(has_sold, np.minimum((now - first_times) / calendar.unit, 26), 0)) / 2,
        "sales_pause": np.log1p(np.where(has_sold, 4 * (now - last_times) / calendar.unit, 0)) / 2,
        "never_sold": ~has_sold,
        "new_buyer_shares": np.minimum(
            (sums[:, [NEW_BUYERS, ALL_BUYERS]] + 1) / (faded[:, [MIDDLING_SALES, ALL_SALES]] + 1.5), 1
        ),
        "buyers_visit_size": (sums[:, LOG_VISIT_SIZES] - usual_size * sums[:, ALL_BUYERS]) / (sums[:, ALL_BUYERS] + 4),
        "other_events_share": np.log1p(3000 * sums[:, OTHER_EVENTS] / (totals[OTHER_EVENTS] + 1)) / 2,
        "year_ago_lift": np.log(year_ago) if covers_year_ago else np.zeros(len(sums)),
        "kin_sales": kin[:, 0],
        "kin_trend": 3 * (kin[:, 0] - kin[:, 1]),
    }
    is_target = np.full(TYPES, not tables.target)
    is_target[[0, *tables.target]] = True
    best_sellers = np.argsort(-faded[:-1, RECENT_SALES], kind="stable")[:N_BEST_SELLERS].astype(np.int32)
    return Sales(
        is_target=is_target,
        unit=calendar.unit,
        pause=visit_pause(calendar),
        now=now,
        sums=sums,
        first_times=first_times,
        last_times=last_times,
        features=np.ascontiguousarray(np.column_stack([columns[name].astype(np.float32) for name in FEATURES])),
        momentum=(share_ratios + MOMENTUM_FLOOR) ** MOMENTUM_POWER,
        best_sellers=best_sellers,
        best_shares=shares[best_sellers, RECENT_SALES],
    )


def _mean_of_kin(tables: Tables, values: np.ndarray) -> np.ndarray:
    """Return the mean of some values over the items with the nearest titles, or 0 for an item with none."""
    means = np.zeros_like(values)
    if has_text(tables):
        kin = tables[TEXT].neighbours[:-1, :KIN]
        means[: len(kin)] = np.where(kin[..., None] >= 0, values[kin], 0).mean(1)
    return means


class SalesTables(Struct):
    sales: Sales


def retrieve(query: Query, tables: SalesTables, out: Tallies) -> None:
    for place, item in enumerate(tables.sales.best_sellers):
        out.tallies[row_of(query, item)].share = tables.sales.best_shares[place]


SELLING = Retriever("selling", retrieve, {"share": 1500}, [SALES])


def describe(query: Query, tables: SalesTables, out: Features) -> None:
    for n, item in enumerate(query.candidates):
        values = row_or_blank(tables.sales.features, item)
        row = out.candidates[n]
        for k in range(N_VALUES):
            row.sales[k] = values[k]


GROUP = FeatureGroup("sales", describe, levels={"sales": N_VALUES}, tables=[SALES])
