"""A log and its catalogue, with ids turned into integers. It depends on their content alone, not on how it arrived."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from recpfn.data.catalogue import ID, TEXT, merge_catalogues
from recpfn.data.embeddings import Embeddings
from recpfn.data.events import in_time_order
from recpfn.data.ids import IdMap
from recpfn.errors import DataError
from recpfn.sequences import Sequences, offsets_of


@dataclass(frozen=True)
class Dataset:
    events: pl.DataFrame  # as an EventLog's frame
    catalogue: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={ID: pl.String}))
    embeddings: Embeddings | None = None
    encoded: bool = False  # whether the embeddings were made from the titles, not given
    user_type: str = "String"
    item_type: str = "String"
    session_gap: float | None = None

    @cached_property
    def users(self) -> IdMap:
        return IdMap(self.events["user_id"], self.user_type)

    @cached_property
    def items(self) -> IdMap:
        given = [] if self.embeddings is None or self.encoded else [self.embeddings.ids]
        return IdMap(pl.concat([self.events["item_id"].unique(), self.catalogue[ID], *given]), self.item_type)

    @cached_property
    def histories(self) -> Sequences:
        """One sequence for each user."""
        events = in_time_order(self.events)
        return to_sequences(events, self.users.numbers(events["user_id"]), len(self.users), self.items)

    @cached_property
    def log(self) -> Sequences:
        """What the models read: one sequence for each session."""
        return self.histories.sessions(self.session_gap)

    @cached_property
    def attributes(self) -> pl.DataFrame:
        """The catalogue with a row for each item number."""
        return self.items.text.to_frame(ID).join(self.catalogue, ID, "left", maintain_order="left")

    @cached_property
    def titles(self) -> pl.Series:
        """For each item number: the catalogue's text, or else the log's commonest."""
        titles = self.attributes.get_column(TEXT, default=pl.repeat(None, len(self.items), dtype=pl.String, eager=True))
        if "title" not in self.events.columns:
            return titles
        counted = self.events.drop_nulls("title").group_by("item_id", "title").len().sort("len", "title")
        logged = dict(counted.select("item_id", "title").iter_rows())
        return titles.fill_null(pl.Series([logged.get(item) for item in self.items.text], dtype=pl.String))

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """For each item number; zeros where it has none."""
        if self.embeddings is None:
            return None
        vectors = np.zeros((len(self.items), self.embeddings.vectors.shape[1]), np.float32)
        vectors[self.items.numbers(self.embeddings.ids)] = self.embeddings.vectors
        return vectors if vectors.any() else None

    def looks_like(self, other: Self) -> bool:
        """Whether a model would see the same in both."""
        if self.events is not other.events or not self.items.text.equals(other.items.text):
            return False
        if self.vectors is None or other.vectors is None:
            return self.vectors is other.vectors
        return np.array_equal(self.vectors, other.vectors)

    def extended(self, events: pl.DataFrame | None, catalogue: pl.DataFrame | None, given: Embeddings | None) -> Self:
        result = self
        if events is not None and events.height:
            if ("timestamp" in events.columns) != ("timestamp" in self.events.columns):
                has, lacks = ("new", "earlier") if "timestamp" in events.columns else ("earlier", "new")
                raise DataError(f"The {has} events have a time column and the {lacks} ones have none. Give both alike.")
            result = replace(result, events=pl.concat([self.events, events], how="diagonal"))
        if catalogue is not None:
            result = replace(result, catalogue=merge_catalogues(self.catalogue, catalogue))
        return result if given is None else replace(result, embeddings=self._joined(given), encoded=False)

    def without_users(self, users: pl.Series) -> Self:
        return replace(self, events=self.events.filter(~pl.col("user_id").is_in(users.to_list())))

    def with_titles_encoded(self, encode: Callable[[list[str]], np.ndarray], earlier: Self | None) -> Self:
        """Titles that `earlier` holds a vector for are not encoded again. Given embeddings take the titles' place."""
        if self.embeddings is not None and not self.encoded:
            return self
        titled = pl.DataFrame({"id": self.items.text, "title": self.titles}).drop_nulls()
        known: dict[str, np.ndarray] = {}
        if earlier is not None and earlier.encoded and earlier.vectors is not None:
            known = dict(zip(earlier.titles, earlier.vectors, strict=True))
        if new := [title for title in titled["title"].unique(maintain_order=True) if title not in known]:
            known |= zip(new, encode(new), strict=True)
        if titled.is_empty():
            return replace(self, embeddings=None, encoded=False)
        embeddings = Embeddings(titled["id"], np.stack([known[title] for title in titled["title"]]))
        return replace(self, embeddings=embeddings, encoded=True)

    def _joined(self, given: Embeddings) -> Embeddings:
        old = self.embeddings
        if old is not None and not old.ids.is_in(given.ids.to_list()).all():
            if self.encoded:
                raise DataError(
                    "This recommender's vectors come from titles. Give titles, or embeddings for all items."
                )
            if old.vectors.shape[1] != given.vectors.shape[1]:
                widths = given.vectors.shape[1], old.vectors.shape[1]
                raise DataError("The new embeddings have the width {}, but the earlier ones have {}.".format(*widths))
            given = Embeddings(pl.concat([old.ids, given.ids]), np.concatenate([old.vectors, given.vectors]))
        latest = given.ids.is_last_distinct()
        return Embeddings(given.ids.filter(latest), given.vectors[latest.to_numpy()])


def to_sequences(events: pl.DataFrame, owners: np.ndarray, count: int, items: IdMap) -> Sequences:
    """`events` are in time order. An unknown item becomes -1."""
    order = np.argsort(owners, kind="stable")
    return Sequences(
        offsets_of(np.bincount(owners, minlength=count)),
        items.numbers(events["item_id"])[order],
        events["timestamp"].to_numpy()[order] if "timestamp" in events.columns else None,
        events["weight"].fill_null(1).to_numpy()[order] if "weight" in events.columns else None,
    )
