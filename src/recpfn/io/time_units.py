"""Times are seconds since 1970. These are their units, and the range in which a number is a date."""

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
SECONDS_PER_UNIT = {"s": 1, "m": 60, "min": 60, "h": HOUR, "d": DAY, "w": WEEK}  # as in 30m or 180d
SMALLEST_DATE = 1e8  # in 1973. Smaller times only count steps or visits
LARGEST_DATE = 1e10  # in 2286


def is_date(seconds: float) -> bool:
    """Tell whether a time is a date, and not a counter's value."""
    return SMALLEST_DATE < seconds < LARGEST_DATE
