"""What a call with no options does with one log. Each point is decided from the data, and saved with it."""

import numpy as np

from recpfn.dataset.availability import find_counted_units
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.feedback import standing_events
from recpfn.dataset.fees import find_fees
from recpfn.dataset.products import Products
from recpfn.dataset.repeats import COMMON_SHARE, find_browsing_types, repeat_share
from recpfn.dataset.sequences import Sequences
from recpfn.ingest.event_types import is_browsing
from recpfn.ingest.options import ReadingOptions
from recpfn.ingest.schema import ITEM_ID
from recpfn.settings import Settings

SAMPLE = 500_000  # events. Users are numbered in a shuffle, so the first events are those of a fair sample
COVERED = 0.9  # of the logged items, or of the latest events, are in a complete catalogue
LATEST_SHARE = 0.2  # of the events


class Decisions(Settings):
    """An update never reverses one. A refresh looks at the repeats again once the log has doubled."""

    repeat_share: float = 0
    measured_events: int = 0  # the size of the log that this share was measured on
    browsing_types: tuple[str, ...] = ()  # whose items are never withheld
    taking_types: tuple[str, ...] = ()  # the log's other types
    is_catalogue_complete: bool = False
    fees: tuple[str, ...] = ()
    counted_units: dict[str, bool] = {}  # noqa: RUF012 (for each column of stock, whether a zero means sold out)

    @property
    def offers_repeats(self) -> bool:
        return self.repeat_share >= COMMON_SHARE

    def taking_numbers(self, types: tuple[str, ...]) -> list[int]:
        """Return the numbers of the event types that take an item. A type that has come since goes by its name."""
        is_taking = (
            name in self.taking_types or not (name in self.browsing_types or is_browsing(name)) for name in types
        )
        return [0, *(number for number, takes in enumerate(is_taking, 1) if takes)]


def decide(
    data: Dataset, by_product: Sequences, options: ReadingOptions, earlier: Decisions, is_refresh: bool
) -> Decisions:
    """Return the decisions for a dataset. `by_product` are its settled histories, of products and not variants."""
    log = standing_events(by_product.view(0, min(len(by_product.items), SAMPLE)))
    types = data.events.types
    browsing = {*earlier.browsing_types, *find_browsing_types(log, types)}
    is_complete = earlier.is_catalogue_complete or _covers_the_log(data)
    fees = {*earlier.fees, *find_fees(data)} if options.events.fees is None else options.events.fees
    decisions = with_counted_units(earlier, data).model_copy(
        update={
            "browsing_types": tuple(sorted(browsing)),
            "taking_types": tuple(name for name in types if name not in browsing),
            "is_catalogue_complete": is_complete if options.items.complete is None else options.items.complete,
            "fees": tuple(sorted(fees)),
        }
    )
    has_doubled = len(data.events) >= 2 * earlier.measured_events
    is_due = not earlier.measured_events or (is_refresh and has_doubled)
    had_counted_browsing = not browsing.isdisjoint(earlier.taking_types)
    if not is_due and not had_counted_browsing:
        return decisions
    is_taken = np.isin(log.column("types"), decisions.taking_numbers(types)) & ~log.column("disliked")
    share = repeat_share(log.keep(is_taken))
    return decisions.model_copy(update={"repeat_share": share, "measured_events": len(data.events)})


def decide_anew(data: Dataset, options: ReadingOptions) -> Decisions:
    """Return what a fit on this settled dataset would decide."""
    products = Products.of(data)
    by_product = (data if products is None else products.data).events.settled
    return decide(data, by_product, options, Decisions(), is_refresh=True)


def with_counted_units(decisions: Decisions, data: Dataset) -> Decisions:
    """Return the decisions with what the dataset's catalogue shows of its columns of stock."""
    counted = find_counted_units(data.item_info.filters, data.descriptions.catalogue.height, decisions.counted_units)
    return decisions.model_copy(update={"counted_units": counted})


def mark_catalogued(data: Dataset) -> np.ndarray:
    """Mark the items that the catalogue has."""
    return data.items.text.is_in(data.descriptions.catalogue[ITEM_ID].implode()).to_numpy(writable=True)


def _covers_the_log(data: Dataset) -> bool:
    """Tell whether the catalogue has nearly all that is logged. One of today may lack much that sold long ago."""
    settled = data.events.settled
    if data.descriptions.catalogue.is_empty() or not len(settled.items):
        return False
    is_catalogued = mark_catalogued(data)
    log = settled.view(0, min(len(settled.items), SAMPLE))
    latest = log.items if log.times is None else log.items[log.times >= np.quantile(log.times, 1 - LATEST_SHARE)]
    return bool(max(is_catalogued[latest].mean(), is_catalogued[np.unique(log.items)].mean()) >= COVERED)
