"""A whole world of the shop prior."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_visit
from recpfn.io.time_units import DAY
from recpfn.prior.bank import Bank
from recpfn.prior.funnels.funnel import CART, PURCHASE, with_funnel
from recpfn.prior.funnels.news import sample_news
from recpfn.prior.funnels.opinions import with_dislikes, with_strengths
from recpfn.prior.funnels.orders import sample_orders
from recpfn.prior.funnels.side import sample_columns, sample_segments, sample_words
from recpfn.prior.sequences.catalogue import FAMILY, sample_catalogue
from recpfn.prior.sequences.text import sample_text
from recpfn.prior.sequences.worlds import DURATION, START, sample_log, without_rare_items
from recpfn.prior.world import World

KIND_SHARES = {"news": 0.08, "orders": 0.16, "funnel": 0.14, "plain": 0.62}  # a plain log is the wide prior's
SHARES_WITHOUT_TIMES = {"news": 0, "orders": 0.08, "funnel": 0.08, "plain": 0.3}
SHARE_WITH_DAYS_ALONE = 0.18  # of the logs that are not news
SHARE_WITH_VISIT_NUMBERS = 0.15  # of the logs that have orders
FUNNEL_DENSITY = 4  # purchases are a small part of a log, so one with them must be the larger
TARGET_SHARES: dict[tuple[int, ...], float] = {(PURCHASE,): 0.7, (CART, PURCHASE): 0.1, (): 0.2}

# The shares of the worlds of any kind that have each of these.
DISLIKES = 0.08
COLUMNS = 0.25
SEGMENTS = 0.14
WORDS = 0.75
NO_RARE_ITEMS = 0.45


def shop_world(
    n_items: int, most_events: int, bank: Bank, rng: np.random.Generator, has_strengths: bool = False
) -> World:
    """Sample a news site, a shop's orders, a log with event types or a plain log, and what is known beside it."""
    kind = str(rng.choice(list(KIND_SHARES), p=list(KIND_SHARES.values())))
    if kind == "news":
        catalogue, log, repeats = sample_news(n_items, most_events, rng)
    elif kind == "orders":
        catalogue, log, repeats = sample_orders(n_items, most_events, rng)
    else:
        catalogue = sample_catalogue(n_items, rng)
        log, repeats = sample_log(catalogue, most_events, rng, FUNNEL_DENSITY if kind == "funnel" else 1)
        log = replace(log, times=np.round(log.column("times") * DURATION))

    target: tuple[int, ...] = ()
    if kind == "funnel":
        log = with_funnel(log, n_items, rng)
        repeats = True
        target = list(TARGET_SHARES)[rng.choice(len(TARGET_SHARES), p=list(TARGET_SHARES.values()))]
    log = log.take(log.lengths > 0)
    if has_strengths:
        log = with_strengths(log, catalogue, rng)
    elif rng.random() < DISLIKES:
        log = with_dislikes(log, catalogue, rng)

    world = World(
        log=_as_exported(log, SHARES_WITHOUT_TIMES[kind], rng),
        n_items=n_items,
        vectors=sample_text(catalogue, bank, rng),
        repeats=repeats,
        item_columns=sample_columns(catalogue, rng) if rng.random() < COLUMNS else (),
        segments=sample_segments(log, catalogue, rng) if rng.random() < SEGMENTS else None,
        target=target,
        words=sample_words(catalogue, rng) if rng.random() < WORDS else None,
        kinds=catalogue.segment[FAMILY],
    )
    return without_rare_items(world, int(rng.integers(2, 6))) if rng.random() < NO_RARE_ITEMS else world


def _as_exported(log: Sequences, share_without_times: float, rng: np.random.Generator) -> Sequences:
    """Return the log with the times of an export, which may have none, give days alone, or number the visits."""
    times = START + log.column("times")
    draw = rng.random()
    if draw < share_without_times:
        return replace(log, times=None)
    if share_without_times and draw > 1 - SHARE_WITH_DAYS_ALONE:
        times = times // DAY * DAY
    elif log.orders is not None and draw > 1 - SHARE_WITH_DAYS_ALONE - SHARE_WITH_VISIT_NUMBERS:
        visits = starts_visit(log).cumsum()
        times = (visits - visits[log.offsets[log.owners]]).astype(float)
    return replace(log, times=times)
