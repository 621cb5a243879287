"""Time zones that are written by name after a time."""

from zoneinfo import available_timezones

import polars as pl

from recpfn.errors import DataError
from recpfn.io.time_units import HOUR

# Hours ahead of UTC. BST, CST and IST each stand for several zones, so they are not here.
ABBREVIATIONS = {
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8},
    **{"HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9},
    **{"AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "BRT": -3},
}
NAMED = r" ?\[?\b([A-Z][a-z]+(?:/[A-Za-z_+\d-]+)+|[A-Z]{2,3}T|ME[S]?Z|MSK)\]?$"
AFTER_AN_OFFSET = r"(:\d\d(?:\.\d+)? ?(?:GMT)?(?:Z|[+-]\d\d:?\d\d)) ?(?:\[.*\]|\(.*\)|[A-Z]{3,4})$"


def split_zones(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the times without their zones' names, and those names. A name after an offset adds nothing."""
    text = text.str.replace(AFTER_AN_OFFSET, "${1}")
    return text.str.replace(NAMED, ""), text.str.extract(NAMED).replace("GMT", None)


def in_utc(seconds: pl.Series, zones: pl.Series, where: str) -> pl.Series:
    """Turn local seconds into UTC.

    An hour that a clock change repeats is its first, and one that it skips stays as it is.
    """
    for zone in zones.drop_nulls().unique():
        if zone in ABBREVIATIONS:
            moved = seconds - HOUR * ABBREVIATIONS[zone]
        elif "/" in zone and zone in available_timezones():
            local = (seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))
            moved = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("us") / 1e6
        else:
            raise DataError(
                f"{where} has the zone {zone!r}, which is unknown or ambiguous. Write an offset such as +05:30, or a "
                "name such as Asia/Kolkata."
            )
        seconds = moved.zip_with(zones.eq_missing(zone) & moved.is_not_null(), seconds)
    return seconds
