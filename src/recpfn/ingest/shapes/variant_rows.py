"""Catalogues in which several rows are the variants of one product, as Shopify and WooCommerce export them."""

import re

import polars as pl

from recpfn.ingest.ids import NO_USER, NO_VALUE
from recpfn.ingest.options import ItemOptions
from recpfn.ingest.roles.lookup import named_column
from recpfn.ingest.roles.names import candidates, usual_columns
from recpfn.ingest.shapes.order_lines import is_blank
from recpfn.io.names import plain
from recpfn.io.tables import LoadedTable, as_text

# A blank in such a column means that this variant has none, and not that it has its product's.
VARIANTS_OWN = re.compile(r"^variant|^option\d+value|compareat|saleprice|barcode|gtin|cost|inventory|^stock|sku$")
NO_PRODUCT = [*NO_VALUE, *NO_USER, "none", "n/a", "-", "--", "–", "—", "?", "-1"]
CROWDED = 3  # times as many variants as any other product has, from which a value is suspect


def choose_product(table: LoadedTable, options: ItemOptions, item: str) -> str | None:
    """Return the column that was named, or else one with a usual name whose values several items share."""
    names = [name for name in table.frame.columns if name != item]
    if options.product is not None:
        return named_column(names, options.product, table.source) if options.product else None
    for name in usual_columns(names, "product"):
        pairs = pl.DataFrame({"product": as_text(table.frame[name]), "id": as_text(table.frame[item])})
        if pairs.drop_nulls().unique()["product"].is_duplicated().any():
            return name
    return None


def without_placeholders(products: pl.Series) -> pl.Series:
    """Return a column of products, as text, with null for the values that say that an item has none.

    0 could be the first of a series, and any other word a product's name, so these must also have too many variants.
    """
    products = products.replace(dict.fromkeys(NO_PRODUCT))
    sizes = products.drop_nulls().alias("product").value_counts(sort=True)
    if sizes.is_empty():
        return products
    commonest, size = sizes.row(0)
    is_crowded = sizes.height > 1 and size >= CROWDED * sizes["count"][1]
    placeholders = [commonest] if is_crowded and (commonest == "0" or size > max(len(products) / 2, 20)) else []
    if "1" not in sizes["product"]:
        placeholders.append("0")
    return products.replace(dict.fromkeys(placeholders)) if placeholders else products


def without_text_marks(raw: pl.DataFrame) -> pl.DataFrame:
    """Remove the apostrophe that Shopify writes before a SKU or a barcode of digits, to keep it from spreadsheets."""
    if not any(plain(name) in ("handle", "urlhandle") for name in raw.columns):
        return raw
    codes = [column for column in raw if column.dtype == pl.String and re.search("sku|barcode", plain(column.name))]
    return raw.with_columns(column.str.replace(r"^\s*'(\d)", "${1}") for column in codes)


def with_variants_filled(raw: pl.DataFrame, item: str, product: str | None) -> pl.DataFrame:
    """Give each later variant the columns that only first variants have. A row that only adds a picture is dropped."""
    product = product or next(candidates(raw.columns, "product"), [None])[0] or _column_shared_with_untitled(raw, item)
    if product is None:
        return raw
    products = without_placeholders(as_text(raw[product]))
    is_later = ~products.is_first_distinct() & products.is_not_null()
    if not is_later.any():
        return raw
    shared = [name for name in _inheritable(raw, item) if is_blank(raw[name]).filter(is_later).all()]
    filled = raw.with_columns(
        pl.when(is_later).then(pl.col(name).first().over(product)).otherwise(name).alias(name) for name in shared
    )
    return filled.filter(~is_later if item == product else ~is_later | ~is_blank(raw[item]))


def parent_column(raw: pl.DataFrame) -> str | None:
    """Return the column in which WooCommerce's variations name their parent, if this is such an export."""
    names = {plain(name): name for name in raw.columns}
    if {"parent", "type"} <= names.keys() and as_text(raw[names["type"]]).str.contains("variation").any():
        return names["parent"]
    return None


def with_parents_merged(raw: pl.DataFrame, item: str, parent: str) -> pl.DataFrame:
    """Fill each variation's blanks from its parent, and drop the parent's row, since only variations can be bought.

    A variation names its parent by SKU, or as id:100. Afterwards it names it as the item column does.
    """
    names = {plain(name): as_text(raw[name]) for name in raw.columns}
    places = pl.int_range(raw.height, eager=True)
    references = [prefix + names[name] for name, prefix in (("sku", ""), ("id", "id:")) if name in names]
    place_of = {reference: place for column in references for place, reference in enumerate(column) if reference}
    parents = pl.Series([place_of.get(reference) for reference in as_text(raw[parent])], dtype=pl.Int64)
    has_id = ~is_blank(raw[item])
    inherited = [name for name in _inheritable(raw, item) if name != parent]
    merged = raw.with_columns(
        *(raw[name].gather(parents).zip_with(is_blank(raw[name]), raw[name]) for name in inherited),
        as_text(raw[item]).gather(parents).fill_null(as_text(raw[parent])).alias(parent),
    )
    is_replaced = places.is_in(parents.filter(has_id).drop_nulls().implode())
    return merged.filter(
        ~is_replaced & (has_id | parents.is_null())
    )  # a variation with no SKU sells under its parent's


def _inheritable(raw: pl.DataFrame, item: str) -> list[str]:
    return [name for name in raw.columns if name != item and not VARIANTS_OWN.search(plain(name))]


def _column_shared_with_untitled(raw: pl.DataFrame, item: str) -> str | None:
    """Return the column whose value is new on exactly the rows that have a title."""
    title = next(candidates(raw.columns, "text"), [None])[0]
    if title is None or not (is_untitled := is_blank(raw[title])).any() or is_untitled.all():
        return None
    for column in raw:
        is_filled = column.name != item and not column.dtype.is_nested() and not is_blank(column).any()
        if is_filled and (column.is_first_distinct() != is_untitled).all() and is_untitled.sum() >= 2:
            return column.name
    return None
