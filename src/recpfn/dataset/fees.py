"""Lines of an order that are no products, such as postage, fees and discounts.

A name that can mean nothing else is enough. A name that a product or a film could also have, such as "Delivery", needs
the behaviour of a fee too: it comes with other lines, and hardly ever alone.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.visits import starts_history, starts_order

QUALIFIER = (
    r"(standard|express|expedited|priority|economy|ground|free|flat|rate|next|same|day|overnight|international|domestic"
    r"|uk|eu|us|local|home|dotcom|bank|card|credit|payment|service|order|sales|gift|dhl|ups|fedex|usps|and|&|\d+)"
)
CHARGE = (
    r"(shipping|delivery|postage|packing|packaging|handling|service|bank|card|payment|processing|transaction|booking"
    r"|restocking|amazon|paypal|cod|freight|carriage|customs)"
)
SURE_NAMES = (
    rf"^({QUALIFIER} )*(postage|shipping|surcharge|p&p|s&h|{CHARGE} (fees?|charges?|costs?|protection|insurance)"
    r"|(shipping|postage) (and|&) (handling|packing|packaging)|sales tax|discount code|adjust bad debt"
    r"|versand(kosten)?(pauschale)?|frais de (port|livraison)|gastos de env[ií]o|spese di spedizione|verzendkosten"
    rf"|доставка|运费|送料)( {QUALIFIER})*$"
)
POSSIBLE_NAMES = (
    rf"^(({QUALIFIER} )*(delivery|carriage|freight|ship|post|discounts?|coupons?|promo(tion)?|tax|vat|tip|gratuity"
    r"|manual|samples|deposit|rounding|wrap(ping)?|porto|pfand|rabatt|livraison|remise|env[ií]o|descuento|frete|desconto"
    rf"|sconto|korting|скидка)( {QUALIFIER})*|(\w+ ){{0,2}}(fees?|charges?|commission|adjustment|discount))$"
)
SAMPLE = 1_000_000  # events whose behaviour is looked at
FEWEST_BASKETS = 0.25  # of the orders have several lines, in a shop's log
MOST_ALONE = 0.34  # of a fee's orders have no other line
UBIQUITOUS = 0.5  # of all orders. An item with no title that is in more, and never alone, is a fee by that alone
NEARLY_ALL = 0.9  # of an item's lines, or of the ids
FEWEST_ORDERS = 100  # and so many items, for that to mean anything


class _Behaviour(NamedTuple):
    """How each item appears in orders, and whether the log is a shop's."""

    orders: np.ndarray
    lone_orders: np.ndarray  # with no other line
    is_credit: np.ndarray  # whether nearly all of its lines have a negative price
    is_only_returned: np.ndarray
    n_orders: int
    is_of_a_shop: bool


def find_fees(data: Dataset) -> list[str]:
    """Return the ids of the items that are no products. An item is called by its title, or else by its id."""
    titles = data.item_info.titles
    names = titles.fill_null(data.items.text).str.to_lowercase().str.replace_all(r"[^\w&]+|_", " ").str.strip_chars()
    is_fee = names.str.contains(SURE_NAMES).to_numpy(writable=True)
    may_be_fee = names.str.contains(POSSIBLE_NAMES).to_numpy()

    behaviour = _behaviour_of(data)
    is_fee |= behaviour.is_credit
    if behaviour.is_of_a_shop:
        comes_with_others = (behaviour.orders > 0) & (behaviour.lone_orders <= MOST_ALONE * behaviour.orders)
        is_fee |= may_be_fee & (comes_with_others | behaviour.is_only_returned | _has_odd_id(data.items.text))
        if min(behaviour.n_orders, len(data.items)) >= FEWEST_ORDERS:
            is_everywhere = (behaviour.orders > UBIQUITOUS * behaviour.n_orders) & (behaviour.lone_orders == 0)
            is_fee |= is_everywhere & titles.is_null().to_numpy()
    return data.items.text.filter(is_fee).sort().to_list()


def _behaviour_of(data: Dataset) -> _Behaviour:
    n_items = len(data.items)
    log = data.events.settled.view(0, min(len(data.events.settled.items), SAMPLE))
    order_numbers = _starts_basket(log).cumsum() - 1
    sizes = np.bincount(order_numbers)
    n_lines = log.event_counts(n_items)

    details = data.events.details
    prices = None if details is None else details.get_column("price", default=None)
    is_negative = np.zeros(len(log.items)) if prices is None else prices.head(len(log.items)).to_numpy() < 0
    n_credits = np.bincount(log.items, is_negative, n_items)
    n_returns = np.bincount(log.items, log.column("quantities") < 0, n_items)
    has_baskets = (sizes > 1).sum() > FEWEST_BASKETS * len(sizes)
    return _Behaviour(
        orders=n_lines,
        lone_orders=np.bincount(log.items, sizes[order_numbers] == 1, n_items),
        is_credit=(n_credits > NEARLY_ALL * n_lines) & (n_returns == 0),
        is_only_returned=n_returns > NEARLY_ALL * n_lines,
        n_orders=len(sizes),
        is_of_a_shop=log.orders is not None or prices is not None or (has_baskets and log.rated is None),
    )


def _starts_basket(log: Sequences) -> np.ndarray:
    """Mark the first line of each order or, in a log with none, of each user's events of one time."""
    if log.orders is not None or log.times is None:
        return starts_order(log)
    return starts_history(log) | (log.times != np.roll(log.times, 1))


def _has_odd_id(ids: pl.Series) -> np.ndarray:
    """Mark the ids with no digit, where nearly all others have one."""
    has_digit = ids.str.contains(r"\d").to_numpy()
    return ~has_digit & (has_digit.mean() > NEARLY_ALL)
