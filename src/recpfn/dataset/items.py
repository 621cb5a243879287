"""What is known of the items: as it was given by id, and as it is looked up by number."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import polars as pl

from recpfn.dataset.attributes import ColumnFilters
from recpfn.dataset.events import Events
from recpfn.dataset.numbering import IdMap
from recpfn.ingest.embeddings import Embeddings
from recpfn.ingest.schema import ITEM_ID, ITEM_TEXT, USER_ID

LOGGED_TITLES = {USER_ID: pl.String, ITEM_ID: pl.String, "title": pl.String}


@dataclass(frozen=True)
class Descriptions:
    """All that users said about items, by item id."""

    catalogue: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={ITEM_ID: pl.String}))
    # The titles that stood in the log itself. Each keeps its user and time, so that it can leave with its event.
    logged_titles: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=LOGGED_TITLES))
    embeddings: Embeddings | None = None
    are_encoded: bool = False  # whether the embeddings were made from the titles, and not given
    removed: pl.DataFrame | None = None  # the ids of items that are never offered
    first_seen: pl.DataFrame | None = None  # item_id and time: the log's end when an update brought the item
    product_column: str | None = None  # the catalogue's column whose value the variants of a product share

    @property
    def ids(self) -> pl.Series:
        """The items that exist even if they have no events."""
        if self.embeddings is None or self.are_encoded:
            return self.catalogue[ITEM_ID]
        return pl.concat([self.catalogue[ITEM_ID], self.embeddings.ids])


def logged_titles_of(events: pl.DataFrame) -> pl.DataFrame:
    """Return the titles of a frame like an EventLog's."""
    if "title" not in events.columns:
        return pl.DataFrame(schema=LOGGED_TITLES)
    return events.select(name for name in (*LOGGED_TITLES, "timestamp") if name in events.columns).drop_nulls()


@dataclass(frozen=True)
class ItemInfo:
    """The descriptions by item number. Each form is worked out when it is first needed."""

    items: IdMap
    descriptions: Descriptions
    events: Events | None = None

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The catalogue, with a row for each item number."""
        ids = self.items.text.to_frame(ITEM_ID)
        return ids.join(self.descriptions.catalogue, ITEM_ID, "left", maintain_order="left")

    @cached_property
    def filters(self) -> ColumnFilters:
        """Filters on the catalogue. If that has no prices and the log has, the column `price` has the latest."""
        derived = {}
        if self.events is not None and self.events.has_prices:
            derived["price"] = partial(self.events.latest_prices, len(self.items))
        return ColumnFilters(self.frame, "The catalogue", derived)

    @cached_property
    def titles(self) -> pl.Series:
        """Each item's text in the catalogue, or else its commonest title in the log."""
        none = pl.repeat(None, len(self.items), dtype=pl.String, eager=True)
        titles = self.frame.get_column(ITEM_TEXT, default=none)
        if self.descriptions.logged_titles.is_empty():
            return titles
        counted = self.descriptions.logged_titles.group_by(ITEM_ID, "title").len().sort("len", "title")
        commonest = dict(counted.select(ITEM_ID, "title").iter_rows())
        return titles.fill_null(pl.Series([commonest.get(item) for item in self.items.text], dtype=pl.String))

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """Each item's embedding, with zeros where it has none. It is None if no item has one."""
        embeddings = self.descriptions.embeddings
        if embeddings is None:
            return None
        vectors = np.zeros((len(self.items), embeddings.vectors.shape[1]), embeddings.vectors.dtype)
        vectors[self.items.numbers(embeddings.ids)] = embeddings.vectors
        return vectors if vectors.any() else None

    @cached_property
    def is_offered(self) -> np.ndarray:
        """For each item, whether it has not been removed."""
        removed = self.descriptions.removed
        if removed is None:
            return np.ones(len(self.items), bool)
        return (~self.items.text.is_in(removed[ITEM_ID].implode())).to_numpy(writable=True)

    @cached_property
    def search_text(self) -> pl.Series:
        return search_text(self.titles, self.items.text)


def search_text(titles: pl.Series, ids: pl.Series) -> pl.Series:
    """Return each item's title and id, in the form that a search compares."""
    return without_case_or_accents(titles.fill_null("") + " " + ids)


def without_case_or_accents(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "").str.to_lowercase()
