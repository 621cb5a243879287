"""What a column's name says of its role. It is one piece of evidence beside the column's values.

A usual name, in any case and with any punctuation, is strong evidence. A name that only speaks of a role, such as
`Member_number`, is weaker, and counts only where there are enough rows to check it.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from recpfn.io.names import plain

_PEOPLE = "(user|customer|cust|reviewer|member|account|household|buyer|shopper)"
_VISITORS = "visitor(id)?|userpseudoid|clientid"
_DEVICES = "(anonymous|domainuser|cookie|fullvisitor|distinct|device|guest)id"
_SESSIONS = "session(id)?"
_ORDERS = "invoice(no|id)?|order(id|number|no)|(basket|transaction)id"
_MORE_ORDERS = "(increment|receipt|tiorder)id|order(name|ref|reference)|invoicenumber"
_ITEMS = (
    "(item|product|movie|article|track|song|book|business|game|video|content|i)id|(stock|product|item)code|itemno|"
    "(product|lineitem)?sku|(parent)?asin|isbn",
    "item|product|article|variantid",
)
_BARCODES = "aid|ean|gtin|upc|barcode|(offer|listing)id"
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
    "product": (["itemgroupid|(url)?handle"],),
    "time": (
        [
            "(event|transaction)?timestamp|ts|(date|event|unix|unixreview)time|invoicedate|"
            "(created|occurred|purchased|ordered)at",
            "(event|order|purchase|transaction)?date|(invoice|order|review)?time|tdat",
        ],
    ),
    "event": (["event(type|name)?|action|behaviou?r|(behavior|interaction)type"],),
    "value": (["quantity|qty|rating|overall|stars"],),
    "session": ([_VISITORS, _DEVICES, _SESSIONS],),
    "guests": ([_SESSIONS, _ORDERS, _DEVICES, _MORE_ORDERS],),
    "text": (
        ["(product|item|movie|book)?title|text|(product|item|track|lineitem)?name", "(product|item)?description"],
    ),
    "order": ([_ORDERS, _MORE_ORDERS],),
    "quantity": (["(lineitem)?quantity|qty", "(item)?qtyordered|quantityrefund|tiquantity"],),
    "price": (["(unit|item|lineitem)?price", "itemcost|tiprice"],),
    "rating": (["rating|overall|stars"],),
    "query": (["query(id)?", "user(id)?"],),
}
ANY_USUAL = re.compile("|".join(tier for groups in GROUPS.values() for group in groups for tier in group))
# A name that ends in one of these may have anything before it (ti_sku), unless that says it is another's.
ENDING = re.compile(r"(?<=...)id$|^(sku|asin|isbn|email|emailaddress)$")
ANOTHERS = re.compile(
    r"\b(seller|merchant|vendor|supplier|store|admin|agent|staff|author|owner|creator|parent|root|referr\w+|prev\w*|"
    r"next|last|first|related|similar|recommended|has|is|no|num|send|accepts|shipping|by|line|promotion|ad)\b"
)

ROW_NUMBERS = re.compile(r"|index|Unnamed: \d+|__index_level_\d+__|level_\d+")  # a pandas index, once written

# The stems that speak of a role, with the words that may stand around them in the name of an id or of a label.
STEMS = {
    "user": f"{_PEOPLE}|client|profile|kund",
    "item": "item|sku|prod(u[ck]?t|uit|ott)?|arti(cle|kel|cul|col)",
    "order": "order|invoice|basket|trans(action)?|receipt|bill",
    "session": "session|visit(or)?",
}
_ID_WORDS = r"id|n[or]?|num(ber|mer|ero)?|cod(e|igo|ice)?|key|ref(erence)?|hash|[ug]?uid|unique|card|login|d[eo]l?"
_LABEL_WORDS = "name|title|desc(ription)?"


class Tier(NamedTuple):
    """Columns whose names are equally usual for a role."""

    columns: list[str]
    group: int  # 0 for the likeliest kind of name, such as a person's against a session's
    rank: int  # among all of the role's tiers


def is_usual(name: str) -> bool:
    """Tell whether a plain name is usual for any role."""
    return ANY_USUAL.fullmatch(name) is not None


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def tiers_of(columns: Sequence[str], role: str) -> list[Tier]:
    """Return the columns that have a usual name for the role, from the likeliest."""
    tiers: dict[tuple[int, int], list[str]] = {}
    for column in columns:
        if (place := _place_of(column, role)) is not None:
            tiers.setdefault(place, []).append(column)
    return [Tier(tiers[place], *place) for place in sorted(tiers)]


def candidates(columns: Sequence[str], role: str) -> Iterator[list[str]]:
    """Yield the columns of each of `tiers_of`."""
    return (tier.columns for tier in tiers_of(columns, role))


def has_name(column: str, role: str) -> bool:
    return _place_of(column, role) is not None


def speaks_of(column: str, role: str) -> Literal["id", "label"] | None:
    """Tell whether a name that is not usual speaks of the role's id, as `Código producto` does, or of its label."""
    name = unicodedata.normalize("NFKD", plain(column.rpartition(".")[2])).encode("ascii", "ignore").decode()
    stem = f"(?:{STEMS[role]})(?:e?[ns]|[eo])?"
    if re.fullmatch(f"(?:{_ID_WORDS})*(?:{stem})+(?:{_ID_WORDS})*", name) or re.match(
        f"{stem} id ", " ".join(words_of(column))
    ):
        return "id"
    return "label" if re.fullmatch(f"{stem}(?:{_LABEL_WORDS})", name) else None


@lru_cache(maxsize=16384)
def _place_of(column: str, role: str) -> tuple[int, int] | None:
    """Return the group and the rank of the first tier that a column's name matches."""
    name = re.sub(r"_duplicated_\d+$", "", column)
    endings = _endings(name) - {"id"}
    by_ending = None
    rank = 0
    for number, group in enumerate(GROUPS[role]):
        for place, pattern in enumerate(group):
            if re.fullmatch(pattern, plain(name)):
                return number, rank + place
            if by_ending is None and any(re.fullmatch(pattern, ending) for ending in endings):
                by_ending = number, rank + len(group) + place
        rank += 2 * len(group)
    return by_ending


def _endings(name: str) -> set[str]:
    """Return what the end of a name could stand for, as in customer.id, item:sku, ti_sku or Email (Billing)."""
    words = words_of(re.sub(r"\(.*\)", "", name))
    if ANOTHERS.search(" ".join(words[:-1]).replace("line item", "")) or plain(name).startswith("logcolumn"):
        return set()
    endings = {ending for n in range(len(words)) if ENDING.search(ending := "".join(words[n:]))}
    *outer, leaf = re.split(r"[.:]", name)
    if outer:
        endings |= {plain(leaf), plain(outer[-1]).removesuffix("s") + plain(leaf)}
    return endings
