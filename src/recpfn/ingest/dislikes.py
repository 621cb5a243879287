"""Which events speak against their item, by their type, rating or quantity, and how much a rating says for it."""

import polars as pl

from recpfn.ingest.event_types import is_browsing, is_return
from recpfn.ingest.options import EventOptions
from recpfn.ingest.ratings import find_scale

RATING_RANGE = "rating range"  # the entry of `EventOptions.fitted` that holds the middle and the top of the scale
MIDDLE_STRENGTH = 1 / 3  # of a rating in the middle of its scale. One at the top has 1


def with_rating_scale(options: EventOptions, ratings: pl.Series | None, items: pl.Series) -> EventOptions:
    """Return the options with the scale that these ratings show, unless they have one.

    A given `liked_from` stays. If it is not the scale's middle, it alone says what a like is, and likes count alike.
    """
    if RATING_RANGE in options.fitted or ratings is None:
        return options
    scale = find_scale(ratings, items)
    if scale is None:
        return options
    if options.liked_from is None:
        options = options.model_copy(update={"liked_from": scale.middle, "unrated": scale.unrated})
    if options.strength == "" or options.liked_from != scale.middle:
        return options
    return options.model_copy(update={"fitted": options.fitted | {RATING_RANGE: (str(scale.middle), str(scale.top))}})


def rating_weights(events: pl.DataFrame, options: EventOptions) -> pl.Series | None:
    """Return the factor by which each event's rating scales its weight, or None if no rating has a known scale."""
    if "rating" not in events.columns or RATING_RANGE not in options.fitted:
        return None
    middle, top = map(float, options.fitted[RATING_RANGE])
    share_of_upper_half = ((events["rating"].fill_nan(None) - middle) / (top - middle)).clip(0, 1)
    strengths = MIDDLE_STRENGTH + (1 - MIDDLE_STRENGTH) * share_of_upper_half
    return strengths.sqrt().fill_null(1).cast(pl.Float32)


def mark_dislikes(events: pl.DataFrame, options: EventOptions) -> pl.DataFrame:
    """Return a frame like an EventLog's with the column `disliked`, if any of its columns can show a dislike."""
    signs = [pl.col("disliked")] if "disliked" in events.columns else []
    browsing = []
    if "event_type" in events.columns:
        present = events["event_type"].drop_nulls().unique()
        browsing = list(filter(is_browsing, present))
        types = [name.lower() for name in options.dislikes]
        if options.returns is not False:
            types += filter(is_return, present)
        if types:
            signs.append(pl.col("event_type").is_in(types))
    if "rating" in events.columns and options.liked_from is not None:
        if options.unrated is not None:
            events = events.with_columns(pl.col("rating").replace(options.unrated, None))
        signs.append(pl.col("rating") < options.liked_from)
    if "quantity" in events.columns and options.returns is not False and (events["quantity"] < 0).any():
        is_purchase = ~pl.col("event_type").is_in(browsing).fill_null(False) if browsing else True
        signs.append((pl.col("quantity") < 0) & is_purchase)
    return events.with_columns(disliked=pl.any_horizontal(signs).fill_null(False)) if signs else events
