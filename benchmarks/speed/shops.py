"""Synthetic logs of any size, and awkward ones."""

import numpy as np
import polars as pl

START = 1_700_000_000
YEAR = 365 * 86_400
SHAPES = ("ordinary", "one user", "one item in every session", "baskets of 10,000", "all titles the same")


def shop(events: int, items: int, seed: int = 0) -> pl.DataFrame:
    """Popularity follows Zipf's law, histories are log-normal with ten events on average, and rows are in time order.

    Half the steps go to an item of like rank to the one before, so that there is something to find.
    """
    rng = np.random.default_rng(seed)
    lengths = 2 + rng.lognormal(1.6, 1, events // 9).astype(np.int64)
    users = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[:events]
    ranks = (11 * (1 + items / 11) ** rng.random(events, np.float32) - 11).astype(np.int32)
    ranks[rng.choice(events, items, replace=False)] = np.arange(items)
    follows = 1 + 2 * np.flatnonzero(users[1::2] == users[:-1:2])
    ranks[follows] = ranks[follows - 1] + rng.integers(1, 20, len(follows))
    since = np.cumsum(rng.integers(1, 4000, events))
    times = START + rng.integers(YEAR, size=len(lengths))[users] + since - since[np.searchsorted(users, users)]
    columns = {
        "user_id": users,
        "item_id": np.random.default_rng(0).permutation(items).astype(np.int32)[ranks % items],
        "timestamp": times,
    }
    return pl.DataFrame(columns).sort("timestamp")


def variants_shop(events: int, products: int, variants: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events and the catalogue of a shop in which each user has a usual size, and a fifth is out of stock."""
    log = shop(events, products).with_columns(item_id=pl.col("item_id") * variants + pl.col("user_id") % variants)
    item = pl.int_range(products * variants)
    catalogue = pl.select(
        item_id=item,
        item_group_id=pl.format("p{}", item // variants),
        size=pl.format("s{}", item % variants),
        brand=pl.format("b{}", item // variants % 500),
        price=item // variants * 7919 % 100 + 1,
        in_stock=item * 7919 % 97 > 19,
    )
    return log, catalogue


def shaped(shape: str, events: int) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The events, and embeddings if the shape has them. There is an item for every ten events."""
    log = shop(events, events // 10)
    row = pl.int_range(pl.len())
    if shape == "one user":
        log = log.with_columns(user_id=0)
    elif shape == "one item in every session":
        log = log.with_columns(item_id=pl.when(row.over("user_id") == 0).then(-1).otherwise("item_id"))
    elif shape == "baskets of 10,000":
        log = log.with_columns(user_id=row // 10_000, timestamp=START + row // 10_000)
    elif shape == "all titles the same":  # but for one: whitening would turn a catalogue with no other into zeros
        vectors = np.ones((events // 10, 384), np.float32)
        vectors[0, :192] = -1
        return log, pl.DataFrame({"item_id": np.arange(len(vectors)), "vector": vectors})
    return log, None
