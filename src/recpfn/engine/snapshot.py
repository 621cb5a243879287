"""A snapshot: one fitted state, as plain data. `answering.py` asks it, and `changing.py` makes the next one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from recpfn._native.memos import Memo, RecentValues
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.live_catalogue import LiveCatalogue
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.products import Products
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.side import DatasetSide
from recpfn.dataset.source import Source
from recpfn.engine.co_buyers import CoBuyers
from recpfn.engine.keys import ItemIds
from recpfn.engine.offer import Offer
from recpfn.engine.origin import Origin
from recpfn.errors import warn
from recpfn.ingest.options import EventOptions
from recpfn.scorer import Scorer
from recpfn.zoo.model import Model


@dataclass(frozen=True)
class Snapshot:
    """A model with its indexed log. Every change replaces it whole, so a call that fails changes nothing."""

    model: Model
    data: Dataset
    origin: Origin
    scorer: Scorer
    products: Products | None = None  # if the items are variants. The scorer then knows only the products
    partitioning: Partitioning = IN_MEMORY
    stored: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the saved files that it was loaded from
    trend_rankers: RecentValues = field(default_factory=RecentValues, repr=False)
    cache: Memo = field(default_factory=Memo, repr=False)  # of what is derived from it on first use
    edited_catalogue: LiveCatalogue | None = None  # in a service, if items were posted that `data` does not show yet

    def warn_once(self, message: str) -> None:
        self.cache.get_or_compute(("warned", message), lambda: warn(message))

    def as_products(self, sequences: Sequences) -> Sequences:
        """Return sequences of items as the scorer knows them."""
        return sequences if self.products is None else replace(sequences, items=self.products.of_item[sequences.items])

    def with_all_variants(self, lists: Sequences) -> Sequences:
        return lists if self.products is None else self.variants_of(self.as_products(lists))

    def variants_of(self, products: Sequences) -> Sequences:
        """Return the distinct items of lists that are numbered as the scorer knows them."""
        return products.distinct() if self.products is None else products.distinct().expand(self.products.variants)

    @property
    def model_data(self) -> Dataset:
        """The dataset as the scorer knows it."""
        return self.data if self.products is None else self.products.data

    @cached_property
    def catalogue(self) -> LiveCatalogue:
        """The items' columns, as rules and replies see them."""
        return self.edited_catalogue or LiveCatalogue(self.data.item_info, self.origin.items)

    @cached_property
    def offer(self) -> Offer:
        return Offer(self.data, self.catalogue, self.origin.decisions, self.origin.items)

    @property
    def co_buyers(self) -> CoBuyers:
        return self.cache.get_or_compute("co-buyers", lambda: CoBuyers(self.model_data, self.partitioning))

    @cached_property
    def item_ids(self) -> ItemIds:
        return ItemIds(self.data, self.products)

    @cached_property
    def event_options(self) -> EventOptions:
        """The options that later events are read with."""
        options = self.origin.events
        return options.model_copy(update={"counters": True}) if self.data.events.has_counters else options


def source_of(data: Dataset, scorer: Scorer, partitioning: Partitioning) -> Source:
    """Return a dataset as a scorer is fitted to it."""
    return Source(scorer.usable_events(data.log), len(data.items), DatasetSide(data), partitioning=partitioning)
