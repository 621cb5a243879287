"""Tables with one basket to a row and one item to a column, as a row for each item."""

import re
from itertools import islice

import numpy as np
import polars as pl

from recpfn.ingest.roles.model import Clues, band
from recpfn.ingest.roles.profiles import Profile, Sample
from recpfn.io.tables import FILE_NUMBER, as_text

BASKET_ITEM = "item"  # the column that the items are stacked in
SHARED = 0.5  # of a column's values must stand in the later columns of items too
MOST_STARTS = 3  # since the numbers of users and orders may be among those of the items
N_COMPARED = 10  # of those later columns
NO_NAME = re.compile(r"(?i:[a-z]|_c|col|column|field|var)[ _]?\d+")  # as tools number the columns that have no header


def stack_baskets(frame: pl.DataFrame, first_column: str) -> pl.DataFrame:
    """Return a row for each item of the columns from this one on."""
    names = [name for name in frame.columns[frame.columns.index(first_column) :] if name != FILE_NUMBER]
    items = pl.DataFrame([as_text(frame[name]) for name in names]).select(pl.concat_list(pl.all()).list.drop_nulls())
    frame = frame.drop(names).with_columns(items.to_series().alias(BASKET_ITEM))
    return frame.explode(BASKET_ITEM, empty_as_null=False)


def basket_clues(sample: Sample) -> dict[str, Clues]:
    """Find last columns that are filled from the left, from one set of values. Return the clues for each start."""
    if len(sample.names) < 2 or sample.flat() != sample.names:
        return {}
    columns = [sample[name] for name in sample.names]
    is_filled = np.column_stack([column.codes >= 0 for column in columns])
    has_gap_before = (is_filled[:, 1:] & ~is_filled[:, :-1]).any(0)
    start = int(np.flatnonzero(has_gap_before).max(initial=-1)) + 1
    shares = (_share_in_later(columns[n], columns[n + 1 : n + 1 + N_COMPARED]) for n in range(start, len(columns) - 1))
    starts = islice(((n, share) for n, share in enumerate(shares, start) if share > 0), MOST_STARTS)
    found: dict[str, Clues] = {}
    for start, share in starts:
        n_lengths = len(np.unique(is_filled[:, start:].sum(1)))
        stems = {re.sub(r"\d+", "", name) for name in sample.names[start:]}
        are_named_as_items = len(stems) == 1 and not NO_NAME.fullmatch(sample.names[start])
        are_named_as_items &= n_lengths > 1 or columns[start].meaning.is_key_of("item", "thing")  # unlike id1, id2
        if n_lengths < 3 and not are_named_as_items:  # users, items and counts share numbers too
            continue
        found[sample.names[start]] = {
            "the last columns hold one set of values": 1,
            f"they hold {columns[start].kind}": 1,
            f"they share {band(share, SHARED, 0.8)} of their values": 1,
            f"rows have {band(n_lengths, 2, 3, 5)} lengths": 1,
            "the columns are numbered alike": len(stems) == 1 and stems != {"column_"},
            "the columns are named differently": len(stems) > 1,
            "they are all the columns": start == 0,
            "an earlier column could be the first": bool(found),
        }
        if are_named_as_items:
            break
    return found


def _share_in_later(column: Profile, later: list[Profile]) -> float:
    """Return the share of a column's values that later ones have too, or 0 if it cannot hold items."""
    if column.n_distinct < 3 or column.kind in ("amounts", "dates") or column.filled < 0.9:
        return 0.0
    values = {value for other in later for value in other.distinct}
    share = column.counts[[value in values for value in column.distinct]].sum() / column.n_filled
    is_first_item = column.meaning.is_key_of("item", "thing") and re.sub("1$", "2", column.name) == later[0].name
    return max(share, 0.01) if share >= SHARED / 2 or is_first_item else 0.0
