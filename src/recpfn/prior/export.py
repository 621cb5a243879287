"""A synthetic world as ordinary tables."""

from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt

from recpfn.errors import DataError
from recpfn.prior.bank import Bank
from recpfn.prior.mixture import LARGEST_DENSE, PAPER_PRIORS, Mixture
from recpfn.prior.titles import compose_titles
from recpfn.settings import Settings

MOST_TITLES = 50_000  # that differ. A larger catalogue repeats them


class Simulation(Settings):
    prior: Mixture
    width: Annotated[int, Field(ge=1, le=4096)] = 384
    seed: NonNegativeInt = 0


class WorldTables(NamedTuple):
    events: pl.DataFrame
    items: pl.DataFrame  # the titles are labels and no more: it is the embeddings that go with behaviour
    embeddings: pl.DataFrame


def simulate(settings: Simulation) -> WorldTables:
    """Sample one world, and return it as the tables that a user would bring."""
    if max(settings.prior.items) > LARGEST_DENSE and settings.prior.shares.keys() & set(PAPER_PRIORS):
        raise DataError(f"The paper's priors hold at most {LARGEST_DENSE:,} items. The wide prior has no such limit.")
    rng = np.random.default_rng(settings.seed)
    world = settings.prior.sample(Bank(settings.width), rng)
    log = world.log
    ids = pl.Series([f"i{n}" for n in rng.permutation(world.n_items)])
    events = pl.DataFrame({"user_id": "u" + pl.Series(log.owners).cast(pl.String), "item_id": ids.gather(log.items)})
    if log.times is not None:
        events = events.with_columns(timestamp=pl.from_epoch(pl.Series(log.times).cast(pl.Int64)))
    for name, column in (("event_type", log.types), ("order_id", log.orders)):
        events = events if column is None else events.with_columns(pl.Series(name, column).replace(0, None))
    if log.disliked is not None:
        events = events.with_columns(rating=np.where(log.disliked, 1, 5))
    if log.weights is not None:
        events = events.with_columns(watch_share=log.strengths)
    topics = compose_titles(min(world.n_items, MOST_TITLES), settings.seed)
    labels = [(title, topic) for topic, titles in topics.items() for title in titles]
    chosen = [labels[n % len(labels)] for n in rng.permutation(max(world.n_items, len(labels)))[: world.n_items]]
    items = pl.DataFrame(chosen, ["title", "category"], orient="row").insert_column(0, ids.alias("item_id"))
    return WorldTables(events, items, pl.DataFrame({"item_id": ids, "embedding": world.vectors}))
