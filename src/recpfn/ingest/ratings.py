"""The scale of a log's ratings, as its values show it."""

from typing import NamedTuple

import polars as pl

TOPS = (1, 2, 3, 5, 7, 10, 20, 100)  # of the usual scales
FEWEST_RATINGS = 20  # from which a scale can be told. Fewer are taken to be stars, if they can be
STARS = 5
UNRATED_SHARE = 0.1  # of the events, from which a 0 or a -1 may stand for no rating
MOST_LOW_SHARE = 0.7  # of the values. People rate what they chose, so a column with more low ones holds counts
CONSTANT_SHARE = 0.9  # of the items have a single value, in a column that holds their averages


class RatingScale(NamedTuple):
    middle: float  # from which a rating is a like
    unrated: float | None  # the value that stands for no rating
    top: float


def find_scale(ratings: pl.Series, items: pl.Series) -> RatingScale | None:
    """Return the scale of some events' ratings, or None if they are not their users' opinions."""
    rated = pl.DataFrame({"rating": ratings, "item": items}).drop_nans("rating").drop_nulls("rating")
    values = rated["rating"]
    if values.is_empty() or _describes_items(rated):
        return None
    lowest, highest = values.quantile(0) or 0.0, values.quantile(1) or 0.0
    if len(values) < FEWEST_RATINGS and lowest >= 1:
        highest = max(highest, STARS)
    top = next((top for top in TOPS if highest <= top), None)
    if top is None:
        return None

    unrated = None
    n_lowest = (values == lowest).sum()
    n_other_low = values.is_between(lowest, top / 2, closed="none").sum()
    if lowest in (0, -1) and top >= STARS and n_lowest > max(UNRATED_SHARE * len(values), n_other_low):
        unrated = lowest
        values = values.filter(values != unrated)
        lowest = 1
    bottom = 1 if lowest > 0 and top > 1 else min(lowest, 0)
    middle = (bottom + top) / 2
    holds_counts = top > 1 and len(values) >= FEWEST_RATINGS and (values < middle).sum() > MOST_LOW_SHARE * len(values)
    return None if holds_counts else RatingScale(middle, unrated, top)


def _describes_items(rated: pl.DataFrame) -> bool:
    """Tell whether the ratings are the items' own averages, which all events of an item share."""
    by_item = rated.group_by("item").agg(events=pl.len(), values=pl.col("rating").n_unique(), rating=pl.first("rating"))
    often_rated = by_item.filter(pl.col("events") > 2)
    has_fractions = (often_rated["rating"] * 2 % 1 != 0).any()
    return has_fractions and (often_rated["values"] == 1).sum() > CONSTANT_SHARE * often_rated.height
