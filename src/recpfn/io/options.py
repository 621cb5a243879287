"""What a caller can say about a file or a database."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from recpfn.io.names import plain

BYTES_PER_CELL = 12  # of a typed table, roughly


@dataclass(frozen=True)
class FileOptions:
    named: Sequence[str] = ()  # names that the caller expects among the columns, which help to find the header
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    table: str | None = None  # of a database, or a file of a zip archive
    query: str | None = None
    columns: Sequence[str] | None = None  # of a file with no header. Those past the last name are numbered
    since: tuple[str, float] | None = None  # a column of times, and seconds: a database may leave out earlier rows
    is_usual: Callable[[str], bool] | None = None  # tells the other names that a header usually has
    may_lack_header: bool = False  # whether to number the columns if the first row looks like those below it
    numbers_files: bool = False  # whether rows from several files get a column that says from which
    part_bytes: int | None = None  # about how much to read into one frame. By default it is as much as is quickest

    def count_known(self, cells: Iterable[str]) -> int:
        """Count the cells of a row that are among the expected names."""
        expected = set(map(plain, self.named))
        names = {plain(cell) for cell in cells}
        return sum(name in expected or bool(self.is_usual and self.is_usual(name)) for name in names)

    def rows_per_part(self, n_columns: int) -> int | None:
        """Return how many rows of a typed table make one frame, or None for all of them."""
        return None if self.part_bytes is None else max(self.part_bytes // (BYTES_PER_CELL * max(n_columns, 1)), 1)
