"""What a sample shows of each column: its kind of values, how they repeat, and what determines what.

The sample has a fixed size, so profiling does not grow with the file. Each figure is worked out when first needed.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import count, filterfalse, repeat

import numpy as np
import polars as pl

from recpfn.ingest.ids import NO_USER, NO_VALUE
from recpfn.ingest.roles.names import candidates
from recpfn.ingest.roles.vocabulary import meaning_of
from recpfn.ingest.times import seconds_or_none
from recpfn.io.tables import FILE_NUMBER, as_text

N_BLOCKS = 120  # runs of consecutive rows, spread through the table
BLOCK_ROWS = 50
MOST_COLUMNS = 40  # that are weighed for a role
N_EXAMPLES = 60
N_PAIRS = 1500
FEWEST_ROWS = 12  # under which the values prove little
FEWEST_PAIRS = 3  # of rows that share a value, from which that value can be seen to determine another
DETERMINED = 0.9  # of an agreement that is corrected for chance
N_BANDS = 10  # of a catalogue's ids
EPOCHS = (6e8, 2.1e9)  # seconds: from 1989 to 2036

_DAY = r"[0-3]?\d(?!\d)(st|nd|rd|th|\.)?"
_MONTH = r"[^\W\d]{3,10}\.?"
KINDS = {  # a column is of the first kind that most of its values match
    "IP addresses": r"(\d{1,3}\.){3}\d{1,3}",
    "dates": rf"(\w+\.?,? )?((19|20)\d\d([-/.年년] ?[01]?\d[-/.月월] ?{_DAY}|\d{{4}}T)"
    rf"|{_DAY}[-/.]{_DAY}[-/.](19|20)?\d\d(?!\d)"
    rf"|{_DAY}[-/ ](de )?{_MONTH}[-/, ]+(de )?(19|20)?\d\d|{_MONTH}[- ]+{_DAY}[-, ]+((19|20)\d\d|\d\d?:)).{{0,40}}",
    "months": r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    "times of day": r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?(?i:[ap]m)?",
    "whole numbers": r"-?(0|[1-9]\d{0,17})(\.0)?",
    "amounts": r"(?!\d+$)[-+(]?([$€£¥₹₽]|R\$|Rp)? ?-?\d{1,9}([ \u00a0.,]\d+)* ?([)$€£₽%]| [A-Z]{3})?",
    "e-mail addresses": r"[^@\s]+@[^@\s]+\.\w+",
    "URLs": r"(https?:)?/\S*",
    "Amazon's product ids": r"B0[0-9A-Z]{8}",
    "hashes": r"(?=.*\d)[-\w+/=]{16,}",
    "codes": r"\S*\d\S*",
    "prose": r"(?s:.{120,})",
    "two capitalised words": r"[^\W\d_a-zа-я][^\W\d]+( [^\W\d_a-zа-я][^\s\d]*)",
    "single words": r"\S+",
}
COMPACT_DATE = r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?(\.0)?"
CODES = ("whole numbers", "IP addresses", "Amazon's product ids", "hashes", "codes")
FLAG = r"(?i:[01](\.0)?|true|false|yes|no|[ynft])"


class Profile:
    """One column's sample. `distinct` has its values in sorted order, and `codes` each row's place there, or -1."""

    def __init__(self, column: pl.Series, missing: Sequence[str] = ()) -> None:
        self.name = column.name
        self.dtype = column.dtype
        self.meaning = meaning_of(column.name)
        self.is_visit = self.meaning.is_key_of("order", "session")
        texts = (column if column.dtype == pl.String else as_text(column)).fill_null("").to_list()
        cells = list(map(str.strip, texts))
        blanks = {"", *NO_VALUE, *missing}
        # File order is kept for the sort, which is then quick for times and row numbers.
        self.distinct: list[str] = sorted(filterfalse(blanks.__contains__, dict.fromkeys(cells)))
        places = dict(zip(self.distinct, count()))
        self.codes = np.fromiter(map(places.get, cells, repeat(-1)), np.int64, len(cells))
        self.counts = np.bincount(self.codes[self.codes >= 0])  # the rows of each distinct value
        self.n_distinct = len(self.distinct)
        self.n_filled = int(self.counts.sum())
        self.filled = self.n_filled / max(len(cells), 1)
        self.is_unique = self.n_distinct == self.n_filled
        # The probability that two rows taken at random have the same value.
        self.collision_rate = (self.counts * (self.counts - 1)).sum() / max(self.n_filled * (self.n_filled - 1), 1)
        self._determined: dict[str, bool] = {}

    def spread_values(self, most: int) -> list[str]:
        """Return up to so many values from all over the sample."""
        codes = self.codes[self.codes >= 0]
        return [self.distinct[code] for code in codes[:: len(codes) // most + 1].tolist()]

    @cached_property
    def examples(self) -> list[str]:
        return [value[:200] for value in self.spread_values(N_EXAMPLES) if value not in NO_USER]

    def share_like(self, pattern: str) -> float:
        return sum(map(bool, map(re.compile(pattern).fullmatch, self.examples))) / max(len(self.examples), 1)

    @cached_property
    def kind(self) -> str:
        if self.numbers is not None and self.share_like(r"-?\d+\.\d*[1-9]\d*(e.*)?") > 0.05:
            return "amounts"
        if self.share_like(rf"1899-12-3\d {KINDS['times of day']}") > 0.5:  # as a workbook holds them
            return "times of day"
        return next((kind for kind, pattern in KINDS.items() if self.share_like(pattern) > 0.5), "phrases")

    @property
    def is_flag(self) -> bool:
        return self.n_distinct <= 2 and self.share_like(FLAG) == 1

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """Each row's number, or NaN where it has none. It is None unless nearly all values are numbers."""
        if self.share_like(r"[-+]?[\d.]+([eE][-+]?\d+)?") < 0.9:
            return None
        numbers = np.append(pl.Series(self.distinct).cast(pl.Float64, strict=False), np.nan)[self.codes]
        return numbers if np.isfinite(numbers).any() else None

    @property
    def whole_numbers(self) -> np.ndarray | None:
        return self.numbers if self.kind == "whole numbers" else None

    @cached_property
    def is_epoch(self) -> bool:
        """Whether its numbers could be the seconds, or finer units, since 1970 of times in our own age."""
        low, high = (0, 0) if self.numbers is None else np.quantile(self.numbers[~np.isnan(self.numbers)], [0.05, 1])
        return any(EPOCHS[0] < low / unit and high / unit < EPOCHS[1] for unit in (1, 1e3, 1e6, 1e9))

    @property
    def is_time(self) -> bool:
        return self.kind == "dates" or (self.is_epoch and self.meaning.form not in ("id", "phone"))

    @cached_property
    def counts_lines(self) -> bool:
        """Whether it counts up from row to row and starts again, as the lines of orders are numbered."""
        numbers = self.whole_numbers
        if numbers is None or self.n_filled < FEWEST_ROWS or (start := np.nanmin(numbers)) not in (0, 1, 10):
            return False
        counts_on = np.diff(numbers) == max(start, 1)
        restarts = numbers[1:] == start
        is_within_block = np.arange(1, len(numbers)) % BLOCK_ROWS > 0
        others = ~counts_on & ~restarts & ~np.isnan(numbers[1:]) & is_within_block
        fewer = min(counts_on.sum(), restarts.sum())
        return fewer >= 2 and others.sum() <= 0.05 * fewer

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Random pairs of rows that have the same value."""
        rng = np.random.default_rng(0)
        rows = np.argsort(self.codes + rng.random(len(self.codes)))[(self.codes < 0).sum() :]
        places = rng.permutation(np.flatnonzero(self.codes[rows[:-1]] == self.codes[rows[1:]]))[:N_PAIRS]
        return rows[places], rows[places + 1]

    def agreement(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return how much more often than by chance these pairs of rows have the same value, from 0 to 1."""
        ones, others = self.codes[first], self.codes[second]
        are_filled = (ones >= 0) & (others >= 0)
        if (n_pairs := np.count_nonzero(are_filled)) < FEWEST_PAIRS or self.collision_rate == 1:
            return 0.0
        share = np.count_nonzero((ones == others) & are_filled) / n_pairs
        return max((share - self.collision_rate) / (1 - self.collision_rate), 0.0)

    def determines(self, other: "Profile") -> bool:
        """Tell whether rows with the same value here have the same value there, as an order has one customer."""
        if other.name not in self._determined:
            self._determined[other.name] = other.agreement(*self.pairs) >= DETERMINED
        return self._determined[other.name]

    def overlap(self, known: pl.Series) -> float:
        """Return from 0 to 1 how well the values match a set of ids: all are among them, from all over it."""
        values = pl.Series(self.distinct, dtype=pl.String).str.replace(r"^(\d+)\.0$", "${1}")
        is_found = values.is_in(known.implode())
        share = self.counts[is_found.to_numpy()].sum() / max(self.n_filled, 1)
        if not share or self.whole_numbers is None:
            return share
        # Small numbers, such as quantities or other ids, lie among a catalogue's by chance, but only among its lowest.
        ids = known.gather_every(len(known) // 5000 + 1).cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        band_ends = np.unique(np.quantile(ids, np.arange(1, N_BANDS) / N_BANDS))
        numbers = values.filter(is_found).cast(pl.Float64, strict=False).to_numpy()
        n_bands = len(band_ends) + 1
        n_expected = n_bands * (1 - (1 - 1 / n_bands) ** len(numbers))
        reach = len(np.unique(np.searchsorted(band_ends, numbers))) / n_expected
        return share * min(reach, 1.0) ** 0.5


class Sample:
    """Runs of consecutive rows from all over a table, so that the lines of an order stay together."""

    def __init__(self, frame: pl.DataFrame, missing: Sequence[str] = ()) -> None:
        self.whole = frame
        self.names = [name for name in frame.columns if name != FILE_NUMBER]
        self._nested = {name for name, dtype in frame.schema.items() if dtype.is_nested()}
        self._missing = missing
        self._profiles: dict[str, Profile] = {}
        self._rows = None
        if frame.height > N_BLOCKS * BLOCK_ROWS:
            starts = np.linspace(0, frame.height - BLOCK_ROWS, N_BLOCKS).astype(np.int64)
            self._rows = (starts[:, None] + np.arange(BLOCK_ROWS)).ravel()
        self.is_telling = frame.height >= FEWEST_ROWS  # whether there are enough rows for values to count as evidence

    def __len__(self) -> int:
        return self.whole.height if self._rows is None else len(self._rows)

    def __getitem__(self, name: str) -> Profile:
        if name not in self._profiles:
            column = self.whole[name]
            self._profiles[name] = Profile(column if self._rows is None else column[self._rows], self._missing)
        return self._profiles[name]

    def seconds(self, name: str) -> np.ndarray | None:
        """Return a column's times, with NaN where a row has none. Return None if its values are no times."""
        seconds = seconds_or_none(pl.Series(self[name].distinct, dtype=pl.String))
        return None if seconds is None else np.append(seconds, np.nan)[self[name].codes]

    def flat(self, *taken: str | None) -> list[str]:
        """Return the columns that hold one value a row, other than these."""
        return [name for name in self.names if name not in taken and name not in self._nested]

    def best_usual(self, names: list[str], role: str) -> list[str]:
        """Return the first tier of columns with usual names. An empty column counts only if all are empty."""
        tiers = list(candidates(names, role))
        return next(filter(None, [*([name for name in tier if not self.is_blank(name)] for tier in tiers), *tiers]), [])

    def is_blank(self, name: str) -> bool:
        """Tell whether a column is empty throughout. Only one that is empty in the sample is looked at whole."""
        return not self[name].filled and not Profile(as_text(self.whole[name]).drop_nulls(), self._missing).filled
