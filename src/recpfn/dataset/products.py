"""Products and their variants. The log names variants, such as sizes, and models learn on the products."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.items import Descriptions
from recpfn.dataset.numbering import IdMap
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.ingest.embeddings import Embeddings
from recpfn.ingest.ids import id_text
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT
from recpfn.ingest.shapes.variant_rows import without_placeholders

LONE_ITEM = "item "  # keeps an item with no product apart from an unrelated product that has the same number
VARIANT = "recpfn variant"  # a working column


@dataclass(frozen=True)
class Products:
    """A dataset seen by product. An item with no value in the product column is a product of its own."""

    data: Dataset  # the same users and events, with products as its items
    of_item: np.ndarray  # each item's product
    variants: Sequences  # each product's items, most popular first
    settled_items: np.ndarray  # the events' items, from which those of `data` were derived

    @classmethod
    def of(cls, data: Dataset, earlier: Self | None = None, partitioning: Partitioning = IN_MEMORY) -> Self | None:
        """Group a dataset's items, if it has a product column. What still holds of `earlier` is used again."""
        if data.descriptions.product_column is None:
            return None
        product_ids = _product_ids(data)
        n_settled = len(data.items.settled)
        if earlier is not None and earlier._holds_for(data, product_ids.head(n_settled)):
            settled_products = earlier.data.items.settled
            histories = earlier.data.events.settled
        else:
            settled_products = IdMap.of(product_ids.head(n_settled), data.item_type)
            renumber = partial(_with_products, settled_products.numbers(product_ids.head(n_settled)))
            histories = partitioning.transform(data.events.settled, renumber)
        products = settled_products.extend(product_ids.slice(n_settled))
        of_item = products.numbers(product_ids)

        popularity = np.bincount(of_item[:n_settled], data.events.settled_popularity, len(settled_products))
        recent = data.events.recent
        events = replace(
            data.events,
            settled=histories,
            settled_popularity=popularity.astype(np.float32),
            recent=None if recent is None else recent._replace(items=of_item[recent.items]),
        )
        order = np.lexsort((-data.events.popularity(len(data.items)), of_item)).astype(np.int32)
        variants = Sequences(offsets_of(np.bincount(of_item, minlength=len(products))), order)
        descriptions = _describe_products(data, product_ids, products, of_item)
        by_product = replace(data, items=products, events=events, descriptions=descriptions)
        return cls(by_product, of_item, variants, data.events.settled.items)

    def with_any(self, is_marked: np.ndarray) -> np.ndarray:
        """Mark each product that has a marked variant."""
        return np.bincount(self.of_item[is_marked], minlength=len(self.variants)) > 0

    def _holds_for(self, data: Dataset, settled_ids: pl.Series) -> bool:
        if self.settled_items is not data.events.settled.items:
            return False
        return self.data.items.text.gather(self.of_item[: len(settled_ids)]).equals(settled_ids)


def with_products_as_variants(data: Dataset, events: pl.DataFrame) -> pl.DataFrame:
    """Give each event that names a product, and not an item, the first of that product's variants."""
    variant_of = first_variants(data)
    if variant_of is None:
        return events
    return events.with_columns(pl.col(ITEM_ID).replace(variant_of["product"], variant_of[ITEM_ID]))


def with_variants_of(data: Dataset, ids: pl.Series) -> pl.Series:
    """Return some ids, followed by the variants of those that name a product and no item."""
    if data.descriptions.product_column is None:
        return ids
    products = ids.filter(data.items.numbers(ids) < 0)
    return pl.concat([ids, data.items.text.filter(_product_ids(data).is_in(products.implode()))])


def rows_for_variants(data: Dataset, frame: pl.DataFrame) -> pl.DataFrame:
    """Replace each row that names a product, and not an item, by a copy for each variant that has no row itself."""
    if data.descriptions.product_column is None or (data.items.numbers(frame[ITEM_ID]) >= 0).all():
        return frame
    variants = pl.DataFrame({ITEM_ID: _product_ids(data), VARIANT: data.items.text})
    variants = variants.filter(~pl.col(ITEM_ID).is_in(data.items.text.implode()))
    rows = frame.join(variants, ITEM_ID, "left", maintain_order="left_right")
    has_own_row = pl.col(VARIANT).is_in(frame[ITEM_ID].implode()).fill_null(False)
    return rows.filter(~has_own_row).with_columns(pl.coalesce(VARIANT, ITEM_ID).alias(ITEM_ID)).drop(VARIANT)


def first_variants(data: Dataset) -> pl.DataFrame | None:
    """Return a frame of each product id that is no item's id, with the lowest id among its variants."""
    if data.descriptions.product_column is None:
        return None

    def find() -> pl.DataFrame:
        pairs = pl.DataFrame({"product": _product_ids(data), ITEM_ID: data.items.text})
        pairs = pairs.filter(~pl.col("product").is_in(data.items.text.implode()))
        return pairs.group_by("product").agg(pl.col(ITEM_ID).min())

    return data.cache.get_or_compute("first variants", find)


def _product_ids(data: Dataset) -> pl.Series:
    """Return each item's product. An item with none is a product under its own id.

    Other items may have that id as their product. For a mere number that is by chance, unless they call it parent.
    """
    items = data.items.text
    column = data.item_info.frame[str(data.descriptions.product_column)]
    products = without_placeholders(id_text(column, "The catalogue"))
    if not products.has_nulls() or "parent" in column.name.lower():
        return products.fill_null(items)
    is_taken = items.is_in(products.drop_nulls().implode()) & items.str.contains(r"^\d+$")
    return products.fill_null((LONE_ITEM + items).zip_with(is_taken, items))


def _with_products(product_of_item: np.ndarray, log: Sequences) -> Sequences:
    return replace(log, items=product_of_item[log.items])


def _describe_products(data: Dataset, product_ids: pl.Series, products: IdMap, of_item: np.ndarray) -> Descriptions:
    """Describe each product by the row of its lowest variant id, and by the mean of its variants' vectors."""
    rows = data.item_info.frame.with_columns(data.item_info.titles.alias(ITEM_TEXT), product_ids.alias("product id"))
    rows = rows.sort(ITEM_ID).unique("product id", keep="first", maintain_order=True)
    rows = rows.with_columns(pl.col("product id").alias(ITEM_ID))
    rows = pl.DataFrame(
        [column for column in rows if column.name not in ("product id", data.descriptions.product_column)]
    )
    catalogue = rows if rows[ITEM_TEXT].count() else rows.drop(ITEM_TEXT)
    vectors = data.item_info.vectors
    if vectors is None:
        return Descriptions(catalogue)
    has_vector = vectors.any(1)
    membership = sp.csr_array((has_vector.astype(np.float32), (of_item, np.arange(len(of_item)))))
    means = membership @ vectors.astype(np.float32) / np.maximum(membership.sum(1), 1)[:, None]
    return Descriptions(catalogue, embeddings=Embeddings(products.text, means.astype(vectors.dtype)), are_encoded=True)
