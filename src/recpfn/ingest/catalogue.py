"""Reading a catalogue: each item's text, and the other columns, which are evidence and which rules use."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, Unpack

import polars as pl

from recpfn.arguments import TableLike
from recpfn.errors import DataError, warn
from recpfn.ingest.ids import id_text
from recpfn.ingest.loading import load_table
from recpfn.ingest.options import ItemKeywords, ItemOptions
from recpfn.ingest.roles.catalogue import choose_id, choose_text
from recpfn.ingest.roles.lookup import require_column
from recpfn.ingest.roles.model import RoleChoice
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT, TAG_SEPARATOR, TAGS_PREFIX
from recpfn.ingest.shapes.nested import with_objects_opened
from recpfn.ingest.shapes.variant_rows import (
    choose_product,
    parent_column,
    with_parents_merged,
    with_variants_filled,
    without_placeholders,
    without_text_marks,
)
from recpfn.ingest.times import with_year_first
from recpfn.io import limits
from recpfn.io.names import listing, option, plain
from recpfn.io.tables import LoadedTable, as_text

LOG_FLAG = re.compile(r"--(item|text|encoding|separator|sheet|table|query|columns)(?=[) ])")  # as a message has it


@dataclass(frozen=True)
class Catalogue:
    """A catalogue that has been read.

    Attributes:
        frame: A row for each item, with item_id, its text if there is any, and the other columns. All are text.
        row_ids: The ids of the rows as they came, which an array of embeddings follows.
        source: What messages call it.
        text_columns: The columns that the text was made of.
        options: Those that were given, with the columns that were found.
        product_column: The column whose value the variants of a product share, if there is one.
    """

    frame: pl.DataFrame = field(repr=False)
    row_ids: pl.Series = field(repr=False)
    source: str
    text_columns: list[str]
    options: ItemOptions = field(repr=False)
    product_column: str | None = None
    id_choice: RoleChoice | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return self.frame.height

    @property
    def titles(self) -> dict[str, str]:
        """{item id: text}, for the items that have any."""
        return dict(self.frame.select(ITEM_ID, ITEM_TEXT).drop_nulls().iter_rows()) if self.text_columns else {}

    @property
    def source_columns(self) -> list[str]:
        """The columns under the names that the source gave them."""
        own = self.options.fitted.get("item", (ITEM_ID,))
        return [*own, *_plain_columns(self.frame)]

    @property
    def all_ids(self) -> pl.Series:
        """The ids by which a log may name its items: their own, and their products'."""
        if self.product_column is None:
            return self.frame[ITEM_ID]
        return pl.concat([self.frame[ITEM_ID], self.frame[self.product_column].drop_nulls()])


ItemsLike: TypeAlias = TableLike | Catalogue | dict[Any, str]


def read_items(items: ItemsLike, **options: Unpack[ItemKeywords]) -> Catalogue:
    """Read a catalogue. `RecPFN.fit` does this itself where no option is needed.

    Args:
        items: A path, a glob, a URL, a list of them, a frame, or {item id: title}.
        **options: Each column's role is worked out from its values and its name. `item` and `text` (one column or
            several) name a column instead. `product` names the column whose value the variants of one product share,
            and "" says that there are none. `available` names the column that says whether an item can be bought, and
            "" takes none. `complete` says whether ids that the catalogue lacks are never offered. `encoding`,
            `separator`, `columns`, `sheet` and `day_first` describe the file. `table` or `query` reads a database.

    Returns:
        The catalogue, with all its columns as text.

    Examples:
        >>> read_items("items.csv", text=["title", "category"]).titles["CO3"]
        'Moka pot. coffee'
    """
    if isinstance(items, Catalogue) and not options:
        return items
    settings = ItemOptions.parse(options, "read_items")
    return catalogue_of(load_items(items, settings), settings)


def load_items(items: Any, options: ItemOptions) -> LoadedTable:
    """Load a catalogue's table, with a row for each item."""
    if isinstance(items, dict):
        columns = {ITEM_ID: list(items), "title": list(items.values())}
        items = pl.DataFrame({name: [x if x is None else str(x) for x in values] for name, values in columns.items()})
    is_numbered = options.item is None or options.item.startswith("column_")
    file_options = replace(options.for_files("id", *options.fitted.get("item", ())), may_lack_header=is_numbered)
    with _naming_own_flags():
        table = with_objects_opened(load_table(items, "items", file_options), "catalogue_item", options.item)
    return replace(table, frame=without_text_marks(_without_wrapper(table.frame, options)))


def catalogue_of(table: LoadedTable, options: ItemOptions, logged_ids: pl.Series | None = None) -> Catalogue:
    """Find the roles of a table's columns, and turn it into a catalogue."""
    source = table.source
    with _naming_own_flags():
        id_choice = choose_id(table, options, logged_ids)
        item = id_choice.column
        product = choose_product(table, options, item)
        parent = parent_column(table.frame)
        if parent is not None and (options.product != "" or options.is_for_later_items) and product in (None, parent):
            raw = with_parents_merged(table.frame, item, parent)
            product = None if options.product == "" else parent
        else:
            raw = with_variants_filled(table.frame, item, product)
        others = [name for name in raw.columns if name != item]
        text = choose_text(raw, others, options, source)
        ids = id_text(raw[item], source).alias(ITEM_ID)
        if product == ITEM_ID:  # that name is taken by the variants' ids
            raw = raw.rename({ITEM_ID: (product := "product id")})
            others = [product if name == ITEM_ID else name for name in others]
        frame = pl.DataFrame([ids, *(as_text(raw[name]) for name in others if name not in (ITEM_ID, ITEM_TEXT))])
        frame = frame.with_columns(_tags_of(raw[name]) for name in others if _holds_tags(raw[name]))
        if product is not None:
            frame = frame.with_columns(without_placeholders(frame[product]))
        if options.day_first is not None:
            frame = frame.with_columns(with_year_first(column, options.day_first) for column in frame.drop(ITEM_ID))
        if text:
            frame = frame.with_columns(join_text(raw, text, source).alias(ITEM_TEXT))
    if not options.is_for_later_items:
        if options.available:
            require_column(frame.columns, "available", options.available, source)
        found = {"fitted": {"item": (item,), "text": tuple(text)}}
        if options.columns is None and table.frame.columns[0] == "column_1":
            found["columns"] = ()  # type: ignore[assignment]
        options = options.model_copy(update=found)
    return Catalogue(_one_row_each(frame, item, source), ids, source, text, options, product, id_choice)


def _plain_columns(frame: pl.DataFrame) -> list[str]:
    """Return the columns of a frame like a Catalogue's, other than its id and those that were derived."""
    return [name for name in frame.columns if name not in (ITEM_ID, ITEM_TEXT) and not name.startswith(TAGS_PREFIX)]


def text_columns_of(catalogue: pl.DataFrame, options: ItemOptions) -> list[str]:
    """Return the columns of a frame like a Catalogue's that its items' text is made of."""
    names = _plain_columns(catalogue)
    if options.text is not None:
        return [name for wanted in options.text for name in names if plain(name) == plain(wanted)]
    with suppress(DataError):  # several could be the title
        return choose_text(catalogue, names, options.model_copy(update={"fitted": {"item": (), **options.fitted}}), "")
    return []


def join_text(frame: pl.DataFrame, names: list[str], source: str) -> pl.Series:
    """Join some columns into one text for each row."""
    parts = [as_text(frame[name]).alias(str(n)) for n, name in enumerate(names)]
    text = pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=". ", ignore_nulls=True)).to_series()
    if len(too_long := text.filter(text.str.len_chars() > limits.TEXT_CHARACTERS)):
        raise DataError(
            f"{source}: {listing(names)} holds a text past the limit of {limits.TEXT_CHARACTERS:,} characters, "
            f"which starts {too_long[0][:60]!r}. Shorten it, or choose other columns with {option('text')}."
        )
    return text.str.replace_all(r"\s+", " ").replace("", None)


def merge_catalogues(old: pl.DataFrame, new: pl.DataFrame, key: str = ITEM_ID) -> pl.DataFrame:
    """Return the old table, in which the columns that `new` has are replaced for the rows that it has."""
    spelling = {plain(name): name for name in old.columns if name not in new.columns and name != ITEM_TEXT}
    new = new.rename({name: spelling.pop(plain(name), name) for name in new.columns if name not in old.columns})
    tags = [TAGS_PREFIX + name for name in new.columns]
    stale_tags = [name for name in tags if name in old.columns and name not in new.columns]
    new = new.with_columns(pl.lit(None, pl.String).alias(name) for name in stale_tags)
    added = [pl.lit(None, pl.String).alias(name) for name in new.columns if name not in old.columns]
    return old.with_columns(added).update(new, on=key, how="full", include_nulls=True)


@contextmanager
def _naming_own_flags() -> Iterator[None]:
    """Have errors name the catalogue's flags, such as --items-id, in place of the log's."""
    try:
        yield
    except DataError as error:
        raise DataError(LOG_FLAG.sub(lambda flag: f"--items-{flag[1].replace('item', 'id')}", str(error))) from None


def _without_wrapper(raw: pl.DataFrame, options: ItemOptions) -> pl.DataFrame:
    """Drop the name that stands before every column of {"products": [...]}."""
    outer = {name.partition(".")[0] for name in raw.columns}
    if len(outer) != 1 or not all("." in name for name in raw.columns) or options.item or options.text:
        return raw
    return raw.rename(lambda name: name.partition(".")[2])


def _holds_tags(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List) and column.dtype.inner in (pl.String, pl.Categorical, pl.Int64, pl.Int32)


def _tags_of(column: pl.Series) -> pl.Series:
    return column.cast(pl.List(pl.String)).list.join(TAG_SEPARATOR).alias(TAGS_PREFIX + column.name)


def _one_row_each(frame: pl.DataFrame, item: str, source: str) -> pl.DataFrame:
    is_repeated_header = pl.col(ITEM_ID).eq_missing(item.strip())
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()) & ~is_repeated_header)
    if n_nameless := frame[ITEM_ID].null_count():
        warn(f"{source}: {n_nameless:,} rows with no {item!r} were dropped.")
    frame = frame.drop_nulls(ITEM_ID)
    differing = frame.unique(maintain_order=True).filter(pl.col(ITEM_ID).is_duplicated())[ITEM_ID]
    if len(differing):
        examples = listing(differing.unique(maintain_order=True), most=5)
        warn(f"{source} describes some items more than once ({examples}). The last row counts.")
    return frame.unique(ITEM_ID, keep="last", maintain_order=True)
