"""Examples that rehearse one kind of question: its horizon, its event types, and carts where the log has orders."""

from typing import NamedTuple

import numpy as np

from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.visits import are_targets, opens_history, opens_order, opens_visit, starts_of
from recpfn.models.evidence.holdout import HeldOut, by_turns, hold_out_last
from recpfn.models.evidence.rhythm import LATEST, RHYTHM, STEP, VISIT
from recpfn.tables.table import Tables

SEQUENCES_AN_EXAMPLE = 10  # at most so many are looked at, which bounds the work on a large log
GUEST_SHARE = 0.5  # of carts are asked about without the user's earlier events


class _Answers(NamedTuple):
    """For each event of a log, were it an answer."""

    able: np.ndarray
    unit: np.ndarray  # the first event of those that leave the tables with it: its visit, or its order
    starts: np.ndarray  # of its history
    ends: np.ndarray


def rehearse(tables: Tables, horizon: int, most: int, rng: np.random.Generator) -> HeldOut:
    """LATEST and VISIT share one cut in time, and so their tables. Otherwise users' last events are held out."""
    log, by_time = tables.log, bool(tables[RHYTHM].is_shared) and horizon != STEP
    if horizon == STEP and not tables.target and log.orders is None and log.disliked is None:
        return hold_out_last(log, most, rng)
    rows = np.flatnonzero(log.lengths > 1)
    if len(rows) > SEQUENCES_AN_EXAMPLE * most:
        lots = -log.column("times")[log.offsets[rows + 1] - 1] if by_time else rng.random(len(rows))
        rows = np.sort(rows[np.argsort(lots, kind="stable")[: SEQUENCES_AN_EXAMPLE * most]])
    part = log.take(rows)
    places = np.repeat(log.offsets[rows] - part.offsets[:-1], part.lengths) + np.arange(len(part.items))
    wanted, budget = are_targets(part, tables.target), len(log.items) // (4 if tables.target else 8)
    answers = {
        h: _visits(part, wanted) if h == VISIT else _steps(part, wanted, rng)
        for h in ((LATEST, VISIT) if by_time else (horizon,))
    }
    if by_time:
        times = part.column("times")
        earliest = np.partition(log.column("times"), -1 - budget)[-1 - budget]
        cut = max(earliest, min(_cut(times, own, most, earliest) for own in answers.values()))
        kept, held = log.column("times") <= cut, times > cut
    else:
        kept, held = np.ones(len(log.items), bool), _tails(part, answers[horizon], most, budget, rng)
        kept[places[held]] = False
    own = answers[horizon]
    # The latest step follows an event that the tables lack too.
    chosen = np.flatnonzero(own.able & held[own.unit] & (held[own.ends - 1] | (horizon != LATEST)))
    if by_time and len(units := np.unique(own.unit[chosen])) > most:
        chosen = chosen[times[own.unit[chosen]] <= np.sort(times[units])[most]]
    chosen = by_turns(chosen, own.unit, most, rng)
    asked_at = part.times[own.unit[chosen]] if horizon != STEP and part.times is not None else None
    ends, starts = places[own.ends[chosen]], places[own.starts[chosen]]
    return HeldOut(log, kept, places[chosen], ends, horizon == VISIT, asked_at, starts)


def _visits(log: Sequences, wanted: np.ndarray) -> _Answers:
    visit = starts_of(opens_visit(log))
    return _Answers(wanted & ~opens_history(log)[visit], visit, log.offsets[log.owners], visit)


def _steps(log: Sequences, wanted: np.ndarray, rng: np.random.Generator) -> _Answers:
    """An order's first few lines make a cart, and the others answer it. Small carts are the likeliest."""
    opens = opens_order(log)
    order, firsts, number = starts_of(opens), np.flatnonzero(opens), opens.cumsum() - 1
    sizes = np.diff(firsts, append=len(opens))
    carts = np.minimum(np.floor(sizes ** rng.random(len(sizes)) ** 1.5), sizes - 1).astype(int)
    is_browsed = log.column("orders")[firsts - 1] == 0  # so its first line is a step too
    carts[is_browsed & ~opens_history(log)[firsts] & (rng.random(len(sizes)) < 0.5)] = 0
    is_guest = (carts > 0) & (rng.random(len(sizes)) < GUEST_SHARE)
    starts, ends = np.where(is_guest[number], order, log.offsets[log.owners]), order + carts[number]
    return _Answers(wanted & (np.arange(len(order)) >= ends) & (ends > starts), order, starts, ends)


def _cut(times: np.ndarray, answers: _Answers, most: int, earliest: float) -> float:
    """The time that `most` units follow. A kind that the log hardly has does not move the cut."""
    moments = np.sort(times[np.unique(answers.unit[answers.able])])
    return moments[-most - 1] if len(moments) > most else earliest if len(moments) else np.inf


def _tails(log: Sequences, answers: _Answers, most: int, budget: int, rng: np.random.Generator) -> np.ndarray:
    """Which events are held out: users' last units, and all that follows those. With few users, up to a quarter."""
    units = np.unique(answers.unit[answers.able])
    owners = log.owners[units]
    counts = np.bincount(owners, minlength=len(log))
    from_end = offsets_of(counts)[owners + 1] - 1 - np.arange(len(units))
    costs = np.where(from_end == 0, log.offsets[owners + 1], np.roll(units, -1)) - units
    order = np.argsort(from_end + rng.random(len(log))[owners])
    order = order[from_end[order] <= counts[owners[order]] // 4][:most]
    firsts = log.offsets[1:].copy()
    taken = units[order[costs[order].cumsum() <= budget]]
    np.minimum.at(firsts, log.owners[taken], taken)
    return np.arange(len(log.items)) >= firsts[log.owners]
