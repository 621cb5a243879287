"""Records with lists of objects in them, such as an order with its lines, as a row for each object."""

from dataclasses import replace

import polars as pl

from recpfn.ingest.roles.lookup import only_one
from recpfn.ingest.roles.names import candidates
from recpfn.io.frames import tidy
from recpfn.io.names import plain
from recpfn.io.records import decode_json_cells
from recpfn.io.tables import LoadedTable

AN_OBJECT = r"""^\s*(\[\s*)?\{\s*\""""


def with_objects_opened(table: LoadedTable, role: str, named: str | None) -> LoadedTable:
    """Turn the lists of objects that lead to the item column into rows, unless every row has its item already.

    An empty list leaves a row with nulls, which is then counted as dropped.
    """
    frame = table.frame
    if not _paths_to_item(frame.schema, role, named):
        cells = [column for column in frame if column.dtype == pl.String and starts_like(column, AN_OBJECT)]
        frame = tidy(frame.with_columns(decode_json_cells(column.replace("", None), table.source) for column in cells))
    while True:
        paths = _paths_to_item(frame.schema, role, named)
        of_objects = [name for name, dtype in frame.schema.items() if holds_objects(dtype)]
        flat = [name for name in paths if name in frame.columns and name not in of_objects]
        lists = [name for name in of_objects if any(path.startswith(f"{name}.") for path in paths)]
        if not lists or any(not frame[name].has_nulls() for name in flat):
            return table if frame is table.frame else replace(table, frame=frame)
        if len(lists) > 1:
            only_one(paths, table.source, "item")
        frame = _merged_with_siblings(tidy(frame.explode(lists, empty_as_null=True)), lists[0], named)


def holds_objects(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List) and dtype.inner == pl.Struct


def starts_like(column: pl.Series, pattern: str) -> bool:
    """Tell whether any of a column's first values matches a pattern."""
    return bool(column.head(100_000).drop_nulls().head(200).str.contains(pattern).any())


def _paths_to_item(schema: pl.Schema, role: str, named: str | None) -> list[str]:
    """Return the columns, and the fields in lists of objects, that could be the item."""
    paths = [path for name, dtype in schema.items() for path in _paths(name, dtype)]
    if named is not None:
        exact = [path for path in paths if plain(path) == plain(named)]
        return exact + [path for path in paths if exact and _without_list(path) == exact[0]]
    found = [path for tier in candidates(paths, role) for path in tier]
    return found or [path for path in paths if role == "catalogue_item" and path.endswith(".id")][:1]


def _paths(name: str, dtype: object) -> list[str]:
    if isinstance(dtype, pl.List):
        return _paths(name, dtype.inner)
    if isinstance(dtype, pl.Struct):
        return [path for field in dtype.fields for path in _paths(f"{name}.{field.name}", field.dtype)]
    return [name]


def _without_list(path: str) -> str | None:
    """Return properties.sku for properties.products.sku."""
    *outer, leaf = path.split(".")
    return ".".join([*outer[:-1], leaf]) if outer else None


def _merged_with_siblings(frame: pl.DataFrame, outer: str, named: str | None) -> pl.DataFrame:
    """Merge columns that say the same of one item and of several, as two prices in Segment's export do."""
    for inner in [name for name in frame.columns if name.startswith(f"{outer}.")]:
        sibling = "".join(outer.rpartition(".")[:2]) + inner.removeprefix(f"{outer}.")
        if frame.schema.get(sibling) != frame[inner].dtype:
            continue
        if not (frame[inner].is_not_null() & frame[sibling].is_not_null()).any():
            kept = inner if inner == named else sibling
            gone = sibling if inner == named else inner
            frame = frame.with_columns(pl.coalesce(kept, gone)).drop(gone)
    return frame
