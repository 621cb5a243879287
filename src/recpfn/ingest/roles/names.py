"""The usual names of each role, in any case and with any punctuation.

They alone decide where values cannot: in tiny tables, and in events that come after a fit. Elsewhere they are evidence.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from recpfn.io.names import plain

_PEOPLE = "(user|customer|cust|reviewer|member|account|household|buyer|shopper)"
_VISITORS = "visitor(id)?|userpseudoid|clientid"
_DEVICES = "(anonymous|domainuser|cookie|fullvisitor|distinct|device|guest)id"
_SESSIONS = "session(id)?"
_ORDERS = "invoice(no|id)?|order(id|number|no)|(basket|transaction)id"
_MORE_ORDERS = "(increment|receipt|tiorder)id|order(name|ref|reference)|invoicenumber"
_WORKS = "parentasin|biblionumber|bib(id|number)|mmsid"  # each has variants or copies, which are called items too
_ITEMS = (
    "(item|product|movie|article|track|song|book|business|game|video|content|i)id|(stock|product|item)code|itemno|"
    "(product|lineitem)?sku|" + _WORKS,
    "item|product|article|variantid|asin|isbn",
)
_BARCODES = "aid|ean|gtin|upc|barcode|(offer|listing)id"
_MOMENTS = "(event|transaction)?timestamp|ts|(date|event|unix|unixreview)time|invoicedate"
_DATES = "(event|order|purchase|transaction)?date|(invoice|order|review)?time|tdat"
_TITLES = "(product|item|movie|book)?title|text|(product|item|track|lineitem)?name"
PLURAL = "(item|product)(id)?s|skus"

# For each role, groups of tiers of patterns. Within a group, a whole name counts before the end of a longer one.
GROUPS: dict[str, Sequence[Sequence[str]]] = {
    "user": (
        [
            f"{_PEOPLE}id|user|uid|client|customer(no|number)?|householdkey",
            _VISITORS,
            "(customer)?email|username",
            "(billing|contact|buyer|user)email|email(billing|address)|customeruserid|(customer|user)key",
        ],
        [_DEVICES, "networkuserid", _SESSIONS],
    ),
    "item": (_ITEMS, [PLURAL, f"appid|{_BARCODES}"]),
    "catalogue_item": (_ITEMS, ["appid", "id"], [f"(url)?handle|{_BARCODES}"]),
    "work": ([_WORKS],),
    "product": (["itemgroupid|(url)?handle"],),
    "time": ([f"{_MOMENTS}|(created|occurred|purchased|ordered)at", _DATES],),
    "event": (["event(type|name)?|action|behaviou?r|(behavior|interaction)type"],),
    "value": (["quantity|qty|rating|overall|stars"],),
    "session": ([_VISITORS, _DEVICES, _SESSIONS],),
    "guests": ([_SESSIONS, _ORDERS, _DEVICES, _MORE_ORDERS],),
    "text": ([_TITLES, "(product|item)?description"],),
    "order": ([_ORDERS, _MORE_ORDERS],),
    "quantity": (["(lineitem)?quantity|qty", "(item)?qtyordered|quantityrefund|tiquantity"],),
    "price": (["(unit|item|lineitem)?price", "itemcost|tiprice"],),
    "rating": (["rating|overall|stars"],),
    "query": (["query(id)?", "user(id)?"],),
}
# A name that ends in one of these may have anything before it (ti_sku), unless that says it is another's.
ENDING = re.compile(r"(?<=...)id$|^(sku|asin|isbn|email|emailaddress)$")
ANOTHERS = re.compile(
    r"\b(seller|merchant|vendor|supplier|store|admin|agent|staff|author|owner|creator|parent|root|referr\w+|prev\w*|"
    r"next|last|first|related|similar|recommended|has|is|no|num|send|accepts|shipping|by|line|promotion|ad)\b"
)
ROW_NUMBERS = re.compile(r"|index|Unnamed: \d+|__index_level_\d+__|level_\d+")  # a pandas index, once written


def candidates(columns: Sequence[str], role: str) -> Iterator[list[str]]:
    """Yield the columns that have a usual name for the role, in tiers from the likeliest."""
    places = {column: place for column in columns if (place := place_of(column, role)) is not None}
    for tier in sorted(set(places.values())):
        yield [column for column, place in places.items() if place == tier]


def usual_columns(columns: Sequence[str], role: str) -> list[str]:
    return [column for tier in candidates(columns, role) for column in tier]


def has_name(column: str, role: str) -> bool:
    return place_of(column, role) is not None


@lru_cache(maxsize=16384)
def place_of(column: str, role: str) -> tuple[int, bool, int] | None:
    """Return the first group that a name matches, whether only its end does, and the tier within that group."""
    name = re.sub(r"_duplicated_\d+$", "", column)
    for is_by_ending, spellings in ((False, {plain(name)}), (True, _endings(name) - {"id"})):
        for number, group in enumerate(GROUPS[role]):
            for tier, pattern in enumerate(group):
                if any(re.fullmatch(pattern, spelling) for spelling in spellings):
                    return number, is_by_ending, tier
    return None


def _endings(name: str) -> set[str]:
    """Return what the end of a name could stand for, as in customer.id, item:sku, ti_sku or Email (Billing)."""
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*\)|(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if ANOTHERS.search(" ".join(words[:-1]).replace("line item", "")) or plain(name).startswith("logcolumn"):
        return set()
    endings = {ending for n in range(len(words)) if ENDING.search(ending := "".join(words[n:]))}
    *outer, leaf = re.split(r"[.:]", name)
    if outer:
        endings |= {plain(leaf), plain(outer[-1]).removesuffix("s") + plain(leaf)}
    return endings
