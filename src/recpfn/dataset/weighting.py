"""Weighing events by their strength, with all that a dataset knows of its items' lengths.

A reader sees one file or one post. A dataset has the catalogue too, and every earlier watch of each item.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.errors import DataError
from recpfn.ingest.dislikes import rating_weights
from recpfn.ingest.options import EventOptions
from recpfn.ingest.schema import EVENT_KEY, ITEM_ID, OTHER_PREFIX
from recpfn.ingest.strengths import (
    UNIT,
    StrengthScale,
    estimate_lengths,
    find_strength_name,
    parse_strengths,
    strength_scale,
    strength_weights,
    with_scale,
)
from recpfn.io.names import plain

MEDIUM = r"(item|content|media|video|clip|film|movie|episode|audio|track|song)"
LENGTH = re.compile(rf"{MEDIUM}?(duration|length|runtime|runningtime)(in)?{UNIT}?s?")  # the name of such a column
UNIT_RATIOS = np.array([1 / 60_000, 1 / 1000, 1 / 60, 1, 60, 1000, 60_000])  # between minutes, seconds and milliseconds
UNIT_TOLERANCE = 4  # the factor by which the longest watches may differ from their items' lengths
LONGEST_WATCHES = 0.95  # the quantile that stands for those
CONSTANT_SHARE = 0.9  # of the items have a single value in a log's column of lengths
SAMPLE = 2_000_000  # events from which lengths are taken. Users are numbered in a shuffle, so the first ones are fair


def weigh_settled_events(data: Dataset, options: EventOptions, partitioning: Partitioning = IN_MEMORY) -> Dataset:
    """Return a settled dataset with its watch times weighed against the lengths that it shows now."""
    scale = strength_scale(options)
    if scale is None or not scale.uses_lengths or data.events.settled.weights is None:
        return data
    return weigh_by_strengths(data, options, partitioning)


def weigh_by_strengths(data: Dataset, options: EventOptions, partitioning: Partitioning) -> Dataset:
    """Return a settled dataset in which each event that has a strength is weighed anew."""
    scale = strength_scale(options)
    events = data.events
    settled = events.settled
    if scale is None or events.details is None:
        return data
    lengths = _item_lengths(data, scale) if scale.uses_lengths else None
    weights = partitioning.zeros(settled.items.shape, np.float32)
    for part in partitioning.blocks(len(weights)):
        own_lengths = None if lengths is None else lengths.gather(settled.items[part])
        found = _weights(events.details[part], own_lengths, scale, options)
        weights[part] = found.fill_null(1 if settled.weights is None else pl.Series(settled.weights[part])).to_numpy()
    settled = replace(settled, weights=weights)
    popularity = settled.popularity(len(events.settled_popularity))
    return replace(data, events=replace(events, settled=settled, settled_popularity=popularity))


def weigh_later_events(data: Dataset, events: pl.DataFrame, options: EventOptions) -> pl.DataFrame:
    """Return a frame like an EventLog's, with the weights that its events have in this dataset."""
    scale = strength_scale(options)
    if scale is None or not events.height or not _columns_named(events, scale.column):
        return events
    lengths = None
    if scale.uses_lengths:
        known = _item_lengths(data, scale)
        numbers = data.items.numbers(events[ITEM_ID])
        lengths = known.gather(pl.Series(numbers).set(pl.Series((numbers < 0) | (numbers >= len(known))), None))
    weights = _weights(events, lengths, scale, options)
    return events.with_columns(weight=pl.coalesce(weights, events.get_column("weight", default=1)).cast(pl.Float32))


def find_late_strengths(data: Dataset, new_columns: list[str], options: EventOptions) -> EventOptions | None:
    """Return the options with a scale, if they lack one and a column of the latest events now shows one.

    `data` holds those events already. Its earlier values count too, since a site may post its events one by one.
    """
    others = [name.removeprefix(OTHER_PREFIX) for name in new_columns if name.startswith(OTHER_PREFIX)]
    if strength_scale(options) or (name := find_strength_name(others, options.strength)) is None:
        return None
    held = [frame for frame in (data.events.details, data.events.recent_details) if frame is not None]
    parts = []
    for details in (frame.tail(SAMPLE) for frame in held):
        from_files = details.filter(pl.col(EVENT_KEY).is_null()) if EVENT_KEY in details.columns else details
        try:
            parse_strengths(_text_of(from_files, name), name)
        except DataError:  # a fit would not take such a column either
            return None
        parts.append(_read_column(details, name))
    found = with_scale(options, pl.concat(parts).alias(name)) if parts else options
    return found if strength_scale(found) else None


def _weights(
    details: pl.DataFrame, lengths: pl.Series | None, scale: StrengthScale, options: EventOptions
) -> pl.Series:
    """Return each event's weight by its strength, its type and its rating, or null if it has no strength."""
    strengths = _read_column(details, scale.column)
    weights = strength_weights(details, strengths, scale, lengths)
    if options.event_weights and "event_type" in details.columns:
        of_type = {name.lower(): weight for name, weight in options.event_weights.items()}
        weights *= details["event_type"].replace_strict(of_type, default=1, return_dtype=pl.Float32)
    if (of_rating := rating_weights(details, options)) is not None:
        weights *= of_rating
    return weights.set(strengths.is_null(), None)


def _item_lengths(data: Dataset, scale: StrengthScale) -> pl.Series:
    """Return each item's length in the unit of the watch times, or null. A stated length overrules an estimate."""

    def measure() -> pl.Series:
        lengths = pl.repeat(None, len(data.items), dtype=pl.Float64, eager=True)
        if details is None:
            return lengths
        sample = details.head(SAMPLE)
        items = pl.Series(data.events.settled.items[:SAMPLE])
        times = _read_column(sample, scale.column)
        stated = [*_logged_lengths(sample, items, scale), *_catalogued_lengths(data)]
        for found in (estimate_lengths(items, times, scale), *(_in_unit_of(times, items, own) for own in stated)):
            lengths.scatter(found["item"], found["length"])
        return lengths

    details = data.events.details
    return data.events.cache.get_or_compute_from(scale, [details, data.descriptions.catalogue], measure)


def _logged_lengths(details: pl.DataFrame, items: pl.Series, scale: StrengthScale) -> list[pl.DataFrame]:
    """Return a frame of item and length for each column of the log that states lengths."""
    found = []
    for name in _length_columns(details):
        stated = pl.DataFrame({"item": items, "length": _read_column(details, name)}).drop_nulls()
        by_item = stated.group_by("item").agg(pl.max("length"), is_constant=pl.n_unique("length") == 1)
        if name != plain(scale.column) and by_item["is_constant"].sum() >= CONSTANT_SHARE * by_item.height:
            found.append(by_item.drop("is_constant"))
    return found


def _catalogued_lengths(data: Dataset) -> list[pl.DataFrame]:
    """Do likewise for the catalogue."""
    catalogue = data.descriptions.catalogue
    return [
        pl.DataFrame({"item": data.items.numbers(catalogue[ITEM_ID]), "length": _read_column(catalogue, name)})
        for name in _length_columns(catalogue)
    ]


def _in_unit_of(times: pl.Series, items: pl.Series, stated: pl.DataFrame) -> pl.DataFrame:
    """Convert lengths to the unit in which the longest watches fill their items. If there is none, drop them."""
    stated = stated.filter(pl.col("length") > 0).cast({"item": items.dtype})
    watches = pl.DataFrame({"item": items, "time": times}).join(stated, "item")
    ratio = (watches["time"] / watches["length"]).quantile(LONGEST_WATCHES) or 0
    fitting = UNIT_RATIOS[(ratio / UNIT_TOLERANCE < UNIT_RATIOS) & (ratio * UNIT_TOLERANCE > UNIT_RATIOS)]
    return stated.with_columns(pl.col("length") * fitting[0]) if len(fitting) else stated.clear()


def _length_columns(frame: pl.DataFrame) -> list[str]:
    return sorted({name for name in map(_plain_name, frame.columns) if LENGTH.fullmatch(name)})


def _columns_named(frame: pl.DataFrame, name: str) -> list[str]:
    return [column for column in frame.columns if _plain_name(column) == plain(name)]


def _plain_name(column: str) -> str:
    return plain(column.removeprefix(OTHER_PREFIX))


def _text_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return a column under any spelling of its name."""
    spellings = [pl.col(column).cast(pl.String) for column in _columns_named(frame, name)]
    return frame.select(pl.coalesce(*spellings, pl.repeat(None, frame.height, dtype=pl.String))).to_series()


def _read_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return the numbers of a column that is held as text."""
    text = _text_of(frame, name)
    try:
        return parse_strengths(text, name)
    except DataError:  # a posted value can be any text, and must not stop the events around it
        numbers = text.cast(pl.Float64, strict=False)
        return numbers.set(~numbers.is_finite().fill_null(False), None)
