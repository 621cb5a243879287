"""What a caller can say about a file or a database."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    named: Sequence[str] = ()  # names that columns may have, which help to find the header
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    table: str | None = None  # of a database, or a file of a zip archive
    query: str | None = None
    columns: Sequence[str] | None = None  # of a file with no header. Those past the last name are numbered
    since: tuple[str, float] | None = None  # a column of times, and seconds: a database may leave out earlier rows
