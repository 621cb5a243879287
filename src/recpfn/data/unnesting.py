"""A record that holds several events or items, as a row for each."""

from dataclasses import replace

import polars as pl

from recpfn.data.columns import item_column
from recpfn.data.names import candidates
from recpfn.data.options import EventOptions
from recpfn.errors import DataError
from recpfn.io.frames import tidy
from recpfn.io.names import listing, option, plain
from recpfn.io.records import decoded
from recpfn.io.tables import Table

A_LIST = r"""^\s*\[\s*(["'{\]]|\d+\s*[,\]])"""
AN_OBJECT = r"""^\s*(\[\s*)?\{\s*\""""
PLURAL = ("itemids", "productids", "skus", "items", "products")


def one_event_a_row(table: Table, options: EventOptions) -> Table:
    table = with_objects_opened(table, "item", options.item)
    if not any(kind in (pl.List, pl.Array) or kind == pl.String for kind in table.frame.dtypes):
        return table
    item = item_column(table, options)
    frame = table.frame.with_columns(_as_lists(table.frame[item], table.source, options.item is None))
    if frame[item].dtype != pl.List:
        return table
    lengths = frame[item].list.len().fill_null(0)
    alongside = [  # such as each item's time, type or quantity
        own.name for own in frame if own.dtype == pl.List and (own.list.len().fill_null(0) == lengths).all()
    ]
    filled = frame.with_columns(pl.when(lengths > 0).then(name).alias(name) for name in alongside)
    return replace(table, frame=tidy(_exploded(filled, alongside)))


def with_objects_opened(table: Table, role: str, named: str | None) -> Table:
    """Lists of objects that lead to the item column become rows, unless every row has its item already."""
    frame = table.frame
    if not _leading(frame.schema, role, named):
        cells = [own for own in frame if own.dtype == pl.String and _starts(own, AN_OBJECT)]
        frame = tidy(frame.with_columns(decoded(own.replace("", None), table.source) for own in cells))
    while True:
        paths = _leading(frame.schema, role, named)
        inside = [name for name, kind in frame.schema.items() if _holds_objects(kind)]
        here = [name for name in paths if name in frame.columns and name not in inside]
        lists = [name for name in inside if any(path.startswith(f"{name}.") for path in paths)]
        if not lists or any(not frame[name].has_nulls() for name in here):
            return table if frame is table.frame else replace(table, frame=frame)
        if len(lists) > 1:
            raise DataError(
                f"{table.source}: the item could be {listing(paths, ' or ')}. Choose with {option('item')}."
            )
        frame = _merged_with_siblings(tidy(_exploded(frame, lists)), lists[0], named)


def _leading(schema: pl.Schema, role: str, named: str | None) -> list[str]:
    """The columns, and the fields in lists of objects, that could be the item."""
    paths = [path for name, kind in schema.items() for path in _paths(name, kind)]
    if named is not None:
        return [path for path in paths if plain(path) == plain(named)]
    found = [path for tier in candidates(paths, role) for path in tier]
    return found or [path for path in paths if role == "catalogue_item" and path.endswith(".id")][:1]


def _paths(name: str, kind: object) -> list[str]:
    if isinstance(kind, pl.List):
        return _paths(name, kind.inner)
    if isinstance(kind, pl.Struct):
        return [path for field in kind.fields for path in _paths(f"{name}.{field.name}", field.dtype)]
    return [name]


def _holds_objects(kind: pl.DataType) -> bool:
    return isinstance(kind, pl.List) and kind.inner == pl.Struct


def _exploded(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """An empty list leaves a row with nulls, which is then counted."""
    return frame.with_columns(pl.when(pl.col(name).list.len() > 0).then(name) for name in names).explode(names)


def _merged_with_siblings(frame: pl.DataFrame, outer: str, named: str | None) -> pl.DataFrame:
    """Segment has properties.price for one product, and properties.products.price for several."""
    for inner in [name for name in frame.columns if name.startswith(f"{outer}.")]:
        sibling = "".join(outer.rpartition(".")[:2]) + inner.removeprefix(f"{outer}.")
        if frame.schema.get(sibling) == frame[inner].dtype and not (
            (frame[inner].is_not_null() & frame[sibling].is_not_null()).any()
        ):
            kept, gone = (inner, sibling) if inner == named else (sibling, inner)
            frame = frame.with_columns(pl.coalesce(kept, gone)).drop(gone)
    return frame


def _starts(column: pl.Series, pattern: str) -> bool:
    return column.drop_nulls().head(200).str.contains(pattern).any()


def _as_lists(column: pl.Series, source: str, may_split: bool) -> pl.Series:
    """Text becomes lists where it holds JSON's or Python's, or where its name says that it holds several items."""
    if column.dtype == pl.Array:
        return column.arr.to_list()
    if column.dtype != pl.String:
        return column
    if column.str.starts_with("[").any() and (is_list := column.str.contains(A_LIST)).any():
        cell = pl.col(column.name)
        pythons = pl.when(cell.str.contains('"')).then(cell).otherwise(cell.str.replace_all("'", '"'))
        wrapped = '["' + cell.str.replace_all(r'["\\]', r"\$0") + '"]'
        return decoded(column.to_frame().select(pl.when(is_list).then(pythons).otherwise(wrapped)).to_series(), source)
    is_postgresqls = _starts(column, r"^\{[^:]*,[^:]*\}$") and column.str.starts_with("{").all()
    if is_postgresqls or (may_split and plain(column.name) in PLURAL):
        marks = "[,;|]" if column.str.contains("[,;|]").any() else r"\s+"
        if marks != r"\s+" or column.str.contains(r"^(\S*\d\S*\s*)*$").all():
            return column.str.strip_chars("{} ").str.replace_all('"', "").str.replace_all(marks, "\0").str.split("\0")
    return column
