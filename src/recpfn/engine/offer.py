"""The items that may be offered at all: those that can be bought, and that were not removed."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recpfn.dataset.attributes import columns_of_filter
from recpfn.dataset.availability import Restriction, find_counted_units, find_restrictions
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.decisions import Decisions, mark_catalogued
from recpfn.dataset.live_catalogue import LiveCatalogue
from recpfn.ingest.ids import id_text
from recpfn.ingest.options import ItemOptions
from recpfn.io.names import plain


class Offer:
    """Each mask has an entry for each item, and is None if it would mark them all."""

    def __init__(self, data: Dataset, catalogue: LiveCatalogue, decisions: Decisions, options: ItemOptions) -> None:
        self._data = data
        self._catalogue = catalogue
        self._decisions = decisions
        self._options = options
        self._masks: dict[tuple[int, ...], np.ndarray | None] = {}

    def allowed_mask(self, filters: Iterable[Any] = ()) -> np.ndarray | None:
        """Return what a list with these filters may hold. One that names a column of availability decides by itself."""
        named = {plain(name) for where in filters for name in columns_of_filter(where)}
        in_force = tuple(
            n for n, own in enumerate(self.restrictions) if not named or named.isdisjoint(map(plain, own.columns))
        )
        if in_force not in self._masks:
            arrays = self._catalogue.arrays
            available = [arrays.complement(self.restrictions[n].is_unavailable) for n in in_force]
            mask = arrays.all_of([self.is_product, self._catalogue.is_offered, *available])
            self._masks[in_force] = None if mask.all() else mask
        return self._masks[in_force]

    @cached_property
    def restrictions(self) -> list[Restriction]:
        n_catalogued = self._data.descriptions.catalogue.height
        counted = find_counted_units(self._catalogue, n_catalogued, self._decisions.counted_units)
        return find_restrictions(self._catalogue, self._options.available, counted)

    @cached_property
    def is_product(self) -> np.ndarray:
        """Marks all but the fees, and the ids that a complete catalogue lacks."""
        data = self._data
        decisions = self._decisions

        def mark() -> np.ndarray:
            is_product = mark_catalogued(data) if decisions.is_catalogue_complete else np.ones(len(data.items), bool)
            fees = data.items.numbers(id_text(pl.Series(decisions.fees, dtype=pl.String), "fees"))
            is_product[fees[fees >= 0]] = False
            return is_product

        key = "products", decisions.is_catalogue_complete, tuple(decisions.fees)
        return self._catalogue.arrays.get_or_compute(key, mark)
