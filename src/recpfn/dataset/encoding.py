"""Giving a dataset's items the vectors of their titles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.items import Descriptions
from recpfn.ingest.embeddings import Embeddings


def with_titles_encoded(
    data: Dataset, encode: Callable[[list[str]], np.ndarray], earlier: Dataset | None, each_alone: bool
) -> Dataset:
    """Return the dataset with a vector for each title, unless it was given embeddings.

    The vectors of `earlier` are used again where they still hold. They always do if the encoder reads `each_alone`,
    and otherwise only while the set of titles is the same.
    """
    descriptions = data.descriptions
    if descriptions.embeddings is not None and not descriptions.are_encoded:
        return data
    if earlier is not None and _has_titles_of(descriptions, earlier.descriptions):
        return data
    titled = pl.DataFrame({"id": data.items.text, "title": data.item_info.titles}).drop_nulls().sort("id")
    if titled.is_empty():
        return replace(data, descriptions=replace(descriptions, embeddings=None, are_encoded=False))

    vector_of: dict[str, np.ndarray] = {}
    if earlier is not None and earlier.descriptions.are_encoded and earlier.item_info.vectors is not None:
        earlier_titles = earlier.item_info.titles
        if each_alone or set(earlier_titles.drop_nulls()) == set(titled["title"]):
            vector_of = dict(zip(earlier_titles, earlier.item_info.vectors, strict=True))
    if new_titles := [title for title in titled["title"].unique(maintain_order=True) if title not in vector_of]:
        vector_of |= zip(new_titles, encode(new_titles), strict=True)
    embeddings = Embeddings(titled["id"], np.stack([vector_of[title] for title in titled["title"]]))
    return replace(data, descriptions=replace(descriptions, embeddings=embeddings, are_encoded=True))


def without_encoded_titles(data: Dataset) -> Dataset:
    """Drop the vectors that an encoder made, and keep any that were given."""
    if not data.descriptions.are_encoded:
        return data
    return replace(data, descriptions=replace(data.descriptions, embeddings=None, are_encoded=False))


def have_equal_vectors(one: Dataset, other: Dataset) -> bool:
    first = one.descriptions.embeddings
    second = other.descriptions.embeddings
    if first is second or first is None or second is None:
        return first is second
    return first.ids.equals(second.ids) and np.array_equal(first.vectors, second.vectors)


def _has_titles_of(descriptions: Descriptions, earlier: Descriptions) -> bool:
    return descriptions.catalogue is earlier.catalogue and descriptions.logged_titles is earlier.logged_titles
