"""The options of read_events and read_items. docs/input.md describes each."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from recpfn.data.formats import FileOptions
from recpfn.settings import Settings

SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def _words(value: Any) -> list[str]:
    return [str(word) for word in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])]


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and (written := re.fullmatch(r"([\d.]+) ?(s|m|min|h|d|)", value.strip())):
        return float(written[1]) * SECONDS[written[2]]
    return value.total_seconds() if isinstance(value, timedelta) else value


Words = Annotated[tuple[str, ...], BeforeValidator(_words)]  # one value, or several


class TableOptions(Settings):
    item: str | None = None
    text: Words | None = None  # None: a column with a usual name; empty: no text
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None

    def for_files(self, *named: str | None) -> FileOptions:
        names = [name for name in (self.item, *(self.text or ()), *named) if name]
        return FileOptions(
            names, self.encoding, "\t" if self.separator in ("tab", r"\t") else self.separator, self.sheet
        )


class EventOptions(TableOptions):
    user: str | None = None
    time: Words | None = None  # two columns are a date and a time of day; empty: file order
    day_first: bool | None = None
    event: str | None = None
    keep_events: Words = ()
    event_weights: dict[Annotated[str, BeforeValidator(str)], PositiveFloat] = {}  # noqa: RUF012 (pydantic copies it)
    minimum: dict[str, float] | float | None = None
    drop_duplicates: bool = False
    max_user_events: PositiveInt | None = None
    drop_items: Words = ()
    guests: bool | str = False
    missing: Words = ()
    session_gap: Annotated[PositiveFloat, BeforeValidator(_seconds)] | None = None
