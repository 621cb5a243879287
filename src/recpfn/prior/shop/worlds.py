"""A whole world of the shop prior."""

from dataclasses import replace

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_visit
from recpfn.prior.bank import Bank
from recpfn.prior.shop.funnel import CART, PURCHASE, with_funnel
from recpfn.prior.shop.news import DAY, sample_news
from recpfn.prior.shop.orders import sample_orders
from recpfn.prior.shop.side import sample_columns, sample_segments, sample_words, with_dislikes
from recpfn.prior.wide.catalogue import FAMILY, sample_catalogue
from recpfn.prior.wide.text import sample_text
from recpfn.prior.wide.worlds import DURATION, START, sample_log, without_rare_items
from recpfn.prior.world import World

NEWS, ORDERS, FUNNEL = 0.08, 0.16, 0.14  # shares of the worlds. The rest are as the wide prior's
DISLIKES, COLUMNS, SEGMENTS, WORDS = 0.08, 0.25, 0.14, 0.75  # of any of those


def shop_world(n_items: int, most_events: int, bank: Bank, rng: np.random.Generator) -> World:
    kind, target = rng.choice(4, p=[NEWS, ORDERS, FUNNEL, 1 - NEWS - ORDERS - FUNNEL]), tuple[int, ...]()
    if kind < 2:
        catalogue, log, repeats = (sample_news, sample_orders)[kind](n_items, most_events, rng)
    else:  # purchases are a small part of a log, so one with them must be the larger
        catalogue = sample_catalogue(n_items, rng)
        log, repeats = sample_log(catalogue, most_events, rng, 4 if kind == 2 else 1)
        log = replace(log, times=np.round(log.column("times") * DURATION))
    if kind == 2:
        log, repeats = with_funnel(log, n_items, rng), True
        target = [(PURCHASE,), (CART, PURCHASE), ()][rng.choice(3, p=[0.7, 0.1, 0.2])]
    log = log.take(log.lengths > 0)
    if rng.random() < DISLIKES:
        log = with_dislikes(log, catalogue, rng)
    world = World(
        _with_clock(log, rng, 0 if kind == 0 else 0.3 if kind == 3 else 0.08),
        n_items,
        sample_text(catalogue, bank, rng),
        repeats,
        sample_columns(catalogue, rng) if rng.random() < COLUMNS else (),
        sample_segments(log, catalogue, rng) if rng.random() < SEGMENTS else None,
        target,
        sample_words(catalogue, rng) if rng.random() < WORDS else None,
        catalogue.segment[FAMILY],
    )
    return without_rare_items(world, int(rng.integers(2, 6))) if rng.random() < 0.45 else world


def _with_clock(log: Sequences, rng: np.random.Generator, lost: float) -> Sequences:
    """Exports lose their times, give days alone, or number each user's visits."""
    times, lot = START + log.column("times"), rng.random()
    if lot < lost:
        return replace(log, times=None)
    if lost and lot > 0.82:
        times = times // DAY * DAY
    elif log.orders is not None and lot > 0.67:
        visits = starts_visit(log).cumsum()
        times = (visits - visits[log.offsets[log.owners]]).astype(float)
    return replace(log, times=times)
