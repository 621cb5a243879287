"""Reading a catalogue: each item's text, and the other columns, which filters and caps use."""

import re
import warnings
from dataclasses import dataclass, field
from typing import Any, TypeAlias, Unpack

import polars as pl

from recpfn.data.ids import id_text
from recpfn.data.inputs import TableLike
from recpfn.data.names import find_column, named_column, require_column
from recpfn.data.options import TableKeywords, TableOptions
from recpfn.data.order_lines import with_variants_filled
from recpfn.data.tables import load_table
from recpfn.data.unnesting import with_objects_opened
from recpfn.errors import DataError, DataWarning
from recpfn.io import limits
from recpfn.io.names import listing, option, plain
from recpfn.io.tables import as_text

ID, TEXT = "item_id", "item text"  # the second cannot be mistaken for a column of the user's
LISTED, TAG_JOINT = "item tags: ", "\x1f"  # a column of lists is held as words, and again under this prefix exactly
FLAGS = re.compile(r"\(--(item|text|encoding|separator|sheet|table|query|columns)\)")  # the log's, in a message


@dataclass(frozen=True)
class Catalogue:
    """`frame` has a row for each item: ID, TEXT if there is any, and the other columns, all as text."""

    frame: pl.DataFrame = field(repr=False)
    row_ids: pl.Series = field(repr=False)  # of the rows as they came, which an array of embeddings follows
    source: str
    text_columns: list[str]
    options: TableOptions = field(repr=False)

    def __len__(self) -> int:
        return self.frame.height

    @property
    def titles(self) -> dict[str, str]:
        return dict(self.frame.select(ID, TEXT).drop_nulls().iter_rows()) if self.text_columns else {}


ItemsLike: TypeAlias = TableLike | Catalogue | dict[Any, str]


def read_items(items: ItemsLike, **options: Unpack[TableKeywords]) -> Catalogue:
    """Read a catalogue. `RecPFN.fit` does this itself where no option is needed.

    Args:
        items: A path, a glob, a URL, a list of them, a frame, or {item id: title}.
        **options: Columns with usual names are recognised; `item` and `text` (one column or several) name others.
            `encoding`, `separator`, `columns` and `sheet` describe the file. `table` or `query` reads a database.

    Returns:
        The catalogue, with all its columns as text.

    Example:
        >>> read_items("items.csv", text=["title", "category"]).titles["CO3"]
        'Moka pot. coffee'
    """
    if isinstance(items, Catalogue) and not options:
        return items
    settings = TableOptions.parse(options, "read_items")
    if isinstance(items, dict):
        columns = {ID: list(items), "title": list(items.values())}
        items = pl.DataFrame({name: [v if v is None else str(v) for v in values] for name, values in columns.items()})
    try:
        return _read(items, settings)
    except DataError as error:
        raise DataError(FLAGS.sub(lambda flag: f"(--items-{flag[1].replace('item', 'id')})", str(error))) from None


def _read(items: Any, settings: TableOptions) -> Catalogue:
    table = with_objects_opened(load_table(items, "items", settings.for_files("id")), "catalogue_item", settings.item)
    raw, source = _without_wrapper(table.frame, settings), table.source
    filled = [own.name for own in raw if own.count()] if settings.item is None else []
    item = find_column(filled, "catalogue_item", None, source, "item")
    item = item or require_column(raw.columns, "catalogue_item", settings.item, source, "item")
    raw, others = with_variants_filled(raw, item), [name for name in raw.columns if name != item]
    if settings.text is None:
        named = find_column(others, "text", None, source)
        text = [named] if named else [name for name in others if re.match("categor|genre", plain(name))]
        text = [name for name in text if named or as_text(raw[name]).str.contains(r"\p{L}{3}").any()]
    else:
        text = [named_column(raw.columns, name, source) for name in settings.text]
    ids = id_text(raw[item], source).alias(ID)
    frame = pl.DataFrame([ids, *(as_text(raw[name]) for name in others if name not in (ID, TEXT))])
    for column in raw.select(others):
        if isinstance(column.dtype, pl.List) and column.dtype.inner in (pl.String, pl.Categorical, pl.Int64, pl.Int32):
            frame = frame.with_columns(column.cast(pl.List(pl.String)).list.join(TAG_JOINT).alias(LISTED + column.name))
    if text:
        frame = frame.with_columns(join_text(raw, text, source).alias(TEXT))
    return Catalogue(_one_row_each(frame, item, source), ids, source, text, settings)


def _without_wrapper(raw: pl.DataFrame, settings: TableOptions) -> pl.DataFrame:
    """In {"products": [...]}, the name before every column says nothing."""
    outer = {name.rpartition(".")[0].partition(".")[0] for name in raw.columns if "." in name}
    if len(outer) != 1 or not all("." in name for name in raw.columns) or settings.item or settings.text:
        return raw
    return raw.rename(lambda name: name.partition(".")[2])


def join_text(frame: pl.DataFrame, names: list[str], source: str) -> pl.Series:
    parts = [as_text(frame[name]).alias(str(n)) for n, name in enumerate(names)]
    text = pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=". ", ignore_nulls=True)).to_series()
    if len(long := text.filter(text.str.len_chars() > limits.TEXT_CHARACTERS)):
        raise DataError(
            f"{source}: {listing(names)} holds a text past the limit of {limits.TEXT_CHARACTERS:,} characters, "
            f"which starts {long[0][:60]!r}. Shorten it, or choose other columns with {option('text')}."
        )
    return text.str.replace_all(r"\s+", " ").replace("", None)


def merge_catalogues(old: pl.DataFrame, new: pl.DataFrame, key: str = ID) -> pl.DataFrame:
    """The columns that `new` has replace those of its items. Everything else stays."""
    spelling = {plain(name): name for name in old.columns if name not in new.columns and name != TEXT}
    new = new.rename({name: spelling.pop(plain(name), name) for name in new.columns if name not in old.columns})
    stale = [LISTED + name for name in new.columns if LISTED + name in old.columns and LISTED + name not in new.columns]
    new = new.with_columns(pl.lit(None, pl.String).alias(name) for name in stale)
    added = [pl.lit(None, pl.String).alias(name) for name in new.columns if name not in old.columns]
    return old.with_columns(added).update(new, on=key, how="full", include_nulls=True)


def _one_row_each(frame: pl.DataFrame, item: str, source: str) -> pl.DataFrame:
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()) & pl.col(ID).ne_missing(item.strip()))
    if nameless := frame[ID].null_count():
        warnings.warn(f"{source}: {nameless:,} rows with no {item!r} were dropped.", DataWarning, stacklevel=3)
    frame = frame.drop_nulls(ID)
    differing = frame.unique(maintain_order=True).filter(pl.col(ID).is_duplicated())[ID].unique(maintain_order=True)
    if len(differing):
        message = f"{source} describes some items more than once ({listing(differing, most=5)}). The last row counts."
        warnings.warn(message, DataWarning, stacklevel=3)
    return frame.unique(ID, keep="last", maintain_order=True)
