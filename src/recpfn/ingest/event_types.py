"""What the usual names of event types mean. A name counts in any case, and with any punctuation."""

import re
from collections.abc import Iterable, Sequence

from recpfn.ingest.options import EventOptions
from recpfn.io.names import plain

PURCHASE = "purchase"  # the name by which an order line with no type can be asked for

_PURCHASES = re.compile(
    r"purchas|buy(?!now)|bought|order|transaction|^sales?$|^sold$|paid|checkout(complete|success)|completedcheckout"
    r"|kauf|bestell|achat|commande|compra|pedido|acquist|покупк|заказ|购买"
)
_RETURNS = re.compile(
    r"refund|return|chargeback|order(cancel|void)|cancell?(ed)?(order|purchase)?$|retour|erstatt|devolu"
)
_CARTS = re.compile(r"cart|basket|bag$|checkout|wish|shippinginfo|paymentinfo|korb|panier|carrito|carrinho|корзин")
_LOOKS = re.compile(
    r"(?<!re)view|preview|click|impression|detail|^pv$|visit|brows|search|select|page|fav|bookmark|watchlist|compare|ansicht|klick"
    r"|просмотр|浏览"
)
_IMPRESSIONS = re.compile(r"(\w+[ _])?impressions?|shown?|display(ed)?|exposure")
_CONSUMPTION = re.compile(r"watch(?!list)|^play|listen|stream|^read|download|install|rate|rating|review")


def is_return(name: str) -> bool:
    return bool(_RETURNS.search(plain(name)))


def is_purchase(name: str) -> bool:
    is_other = is_return(name) or _LOOKS.search(plain(name))
    return bool(_PURCHASES.search(plain(name))) and not is_other


def is_consumption(name: str) -> bool:
    return bool(_CONSUMPTION.search(plain(name)))


def is_cart_step(name: str) -> bool:
    """Tell whether an event of this type prepares a purchase, as adding to the cart does."""
    return bool(_CARTS.search(plain(name))) and not is_purchase(name) and not is_return(name)


def is_browsing(name: str) -> bool:
    """Tell whether an event of this type leaves its item still to be bought, as a view or a step of the cart does."""
    return is_cart_step(name) or bool(_LOOKS.search(plain(name)))


def find_shown_types(logged_types: Iterable[str], options: EventOptions) -> Sequence[str]:
    """Return the event types that only say that an item was shown, unless an option says what to do with types."""
    if options.is_for_later_events:
        return options.fitted.get("shown types", ())
    if options.chosen == "" or options.keep_events:
        return ()
    types = sorted({name.lower() for name in logged_types})
    named = {name.lower() for name in (*options.dislikes, *options.event_weights)}
    shown = [name for name in types if _IMPRESSIONS.fullmatch(name) and name not in named]
    return shown if len(shown) < len(types) else ()
