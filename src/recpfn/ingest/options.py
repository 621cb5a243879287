"""The options of read_events and read_items. The manual's page on input describes each."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Annotated, Any, NamedTuple, TypedDict

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, PositiveInt

from recpfn.errors import DataError
from recpfn.io.options import FileOptions
from recpfn.io.time_units import SECONDS_PER_UNIT
from recpfn.settings import Settings

WEIGHTS = (1e-6, 1e6)  # of an event. Sums of them must fit single precision


def _weight(value: float) -> float:
    if not WEIGHTS[0] <= value <= WEIGHTS[1]:
        raise ValueError(f"{value:g} is out of range. A weight lies between 0.000001 and 1,000,000")
    return value


def _words(value: Any) -> list[str]:
    return [str(word) for word in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])]


def _names(value: Any) -> list[str]:
    return [name.strip() for name in (value.split(",") if isinstance(value, str) else _words(value))]


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and (written := re.fullmatch(r"([\d.]+) ?(s|m|min|h|d|w|)", value.strip())):
        return float(written[1]) * SECONDS_PER_UNIT[written[2] or "s"]
    return value.total_seconds() if isinstance(value, timedelta) else value


def seconds_in(duration: Any, name: str) -> float:
    """Return a length of time, such as "30d" or a timedelta, in seconds. A bare number is seconds already."""
    with contextlib.suppress(ValueError):
        seconds = _seconds(duration)
        if isinstance(seconds, int | float) and not isinstance(seconds, bool) and 0 < seconds < 1e12:
            return float(seconds)
    raise DataError(f"{name} takes a length of time, such as 30d or 12h, not {duration!r:.40}.")


Duration = Annotated[PositiveFloat, BeforeValidator(_seconds)]  # in seconds
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]  # one value, or several


class TableOptions(Settings):
    """The options that a log and a catalogue share."""

    item: str | None = None
    text: Words | None = None  # None: a column with a usual name; empty: no text
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    columns: Annotated[tuple[str, ...], BeforeValidator(_names)] | None = None  # of a file with no header
    day_first: bool | None = None
    fitted: dict[str, Words] = {}  # noqa: RUF012 (what a first reading found, by role, for later files)

    def for_files(self, *named: str | None) -> FileOptions:
        """Return the options that concern the file. `named` are further columns that its header should have."""
        names = [name for name in (self.item, *(self.text or ()), *named) if name]
        separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        return FileOptions(names, self.encoding, separator, self.sheet, self.table, self.query, self.columns)


class EventOptions(TableOptions):
    user: str | None = None
    time: Words | None = None  # two columns are a date and a time of day; empty: file order
    event: str | None = None
    order: str | None = None  # for these four, "" takes none
    quantity: str | None = None
    price: str | None = None
    rating: str | None = None
    dislikes: Words = ()
    liked_from: float | None = None
    unrated: float | None = None  # a value of the rating column that stands for no rating
    returns: bool | None = None  # whether refunds cancel purchases. None: they do. True also needs a quantity column
    status: str | None = None  # the column that marks cancelled orders. None: it is looked for
    strength: str | None = None  # the column that says how much an event counts. None: it is looked for
    full_strength: PositiveFloat | None = None  # the value from which an event counts in full
    fees: Words | None = None  # the ids of lines that are no products. None: they are looked for
    keep_events: Words = ()
    event_weights: dict[Annotated[str, BeforeValidator(str)], Annotated[float, AfterValidator(_weight)]] = {}  # noqa: RUF012 (pydantic copies it)
    minimum: dict[str, float] | float | None = None
    drop_duplicates: bool = False
    max_user_events: PositiveInt | None = None
    drop_items: Words = ()
    guests: bool | str | None = None  # None: under a session column, or else under the order
    missing: Words = ()
    session_gap: Duration | None = None
    keep_last: Duration | None = None
    counters: bool = False  # whether numbers in the time column are taken as they are, and never as dates
    chosen: str | None = None  # a column of yes and no, which says whether an item that was shown was chosen
    no_user: Words | None = None  # values of the user column that stand for every guest. None: they are looked for
    item_separator: str | None = None  # between several items in a cell. None: it is looked for
    basket_start: str | None = None  # the first column of items, in a table with one basket to a row
    preferred: Words = ()  # columns with usual names that win their role over others

    @property
    def is_for_later_events(self) -> bool:
        """Whether a first reading has noted its findings here. Later ones then guess nothing anew."""
        return bool(self.preferred) or "item" in self.fitted


class ItemOptions(TableOptions):
    product: str | None = None  # None: a column with a usual name; "": every row is a product of its own
    available: str | None = None  # the column that says whether an item can be bought. None: it is looked for
    complete: bool | None = None  # whether it has every item that may be offered. None: the log shows that

    @property
    def is_for_later_items(self) -> bool:
        return "item" in self.fitted


class ReadingOptions(NamedTuple):
    """The options that a dataset was first read with. Later data is read with the same."""

    events: EventOptions
    items: ItemOptions


class TableKeywords(TypedDict, total=False):
    """TableOptions as callers write them."""

    item: str | None
    text: str | Iterable[str] | None
    encoding: str
    separator: str | None
    sheet: str | None
    table: str | None
    query: str | None
    columns: str | Iterable[str] | None
    day_first: bool | None
    fitted: Mapping[str, Iterable[str]]


class ItemKeywords(TableKeywords, total=False):
    product: str | None
    available: str | None
    complete: bool | None


class EventKeywords(TableKeywords, total=False):
    user: str | None
    time: str | Iterable[str] | None
    event: str | None
    order: str | None
    quantity: str | None
    price: str | None
    rating: str | None
    dislikes: str | Iterable[str]
    liked_from: float | None
    unrated: float | None
    returns: bool | None
    status: str | None
    strength: str | None
    full_strength: float | None
    fees: str | int | Iterable[str | int] | None
    keep_events: str | Iterable[str]
    event_weights: Mapping[Any, float]
    minimum: Mapping[str, float] | float | None
    drop_duplicates: bool
    max_user_events: int | None
    drop_items: str | int | Iterable[str | int]
    guests: bool | str | None
    missing: str | Iterable[str]
    session_gap: float | str | timedelta | None
    keep_last: float | str | timedelta | None
    counters: bool
    chosen: str | None
    no_user: str | Iterable[str] | None
    item_separator: str | None
    basket_start: str | None
    preferred: str | Iterable[str]
