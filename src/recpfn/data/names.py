"""Recognising columns by their usual names, in any case and with any punctuation."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from recpfn.errors import DataError
from recpfn.io.names import known_names, listing, option, plain

_PEOPLE = (
    "userid user uid customerid customer customerno customernumber custid client reviewerid memberid accountid "
    "householdid householdkey buyerid shopperid",
    "visitorid visitor userpseudoid clientid",
    "email customeremail username",
    "billingemail emailbilling emailaddress contactemail buyeremail useremail customeruserid customerkey userkey",
)
_DEVICES = "anonymousid domainuserid cookieid fullvisitorid distinctid deviceid guestid"
_ORDERS = "invoiceno invoice invoiceid orderid ordernumber orderno basketid transactionid"
_MORE_ORDERS = "incrementid ordername orderref orderreference receiptid invoicenumber tiorderid"

# For each role, groups of tiers of names. Within a group a whole name counts before the end of a longer one.
_TIERS: dict[str, Sequence[Sequence[str]]] = {
    "user": (_PEOPLE, [_DEVICES, "networkuserid", "sessionid session"], [_ORDERS, _MORE_ORDERS]),
    "item": (
        [
            "itemid iid productid stockcode sku asin movieid articleid trackid songid bookid isbn businessid gameid "
            "videoid contentid productcode itemcode itemno productsku lineitemsku parentasin",
            "item product article variantid",
        ],
        ["itemids productids skus items products", "aid appid ean gtin upc barcode offerid listingid"],
    ),
    "time": (
        [
            "timestamp ts datetime eventtime eventtimestamp unixreviewtime unixtime invoicedate transactiontimestamp "
            "createdat occurredat purchasedat orderedat",
            "date time eventdate orderdate purchasedate transactiondate invoicetime ordertime reviewtime tdat",
        ],
    ),
    "event": (["eventtype event eventname action behavior behaviour behaviortype interactiontype"],),
    "value": (["quantity qty rating overall stars"],),
    "session": (["visitorid visitor userpseudoid clientid", _DEVICES, "sessionid session"],),
    "guests": (["sessionid session", _ORDERS, _DEVICES, _MORE_ORDERS],),
    "text": (
        [
            "title text name productname itemname itemtitle producttitle movietitle booktitle trackname lineitemname",
            "description productdescription itemdescription",
        ],
    ),
    "order": ([_ORDERS, _MORE_ORDERS],),
    "quantity": (["quantity qty lineitemquantity", "qtyordered itemqtyordered quantityrefund tiquantity"],),
    "price": (["price unitprice itemprice lineitemprice", "itemcost tiprice"],),
    "rating": (["rating overall stars"],),
    "query": (["queryid query", "userid user"],),
}
_TIERS["catalogue_item"] = (_TIERS["item"][0], ["appid", "id"], ["handle aid ean gtin upc barcode offerid listingid"])
GROUPS = {role: [[set(tier.split()) for tier in group] for group in groups] for role, groups in _TIERS.items()}
USUAL = {role: [tier for group in groups for tier in group] for role, groups in GROUPS.items()}
ALL_USUAL = tuple(sorted(set().union(*(tier for tiers in USUAL.values() for tier in tiers))))

# A name that ends in one of these may have anything before it (ti_sku), unless that says it is another's.
ENDING = re.compile(r"(?<=...)id$|^sku$|^asin$|^isbn$|^email$|^emailaddress$")
ANOTHERS = re.compile(
    r"\b(seller|merchant|vendor|supplier|store|admin|agent|staff|author|owner|creator|parent|root|referr\w+|prev\w*|"
    r"next|last|first|related|similar|recommended|has|is|no|num|send|accepts|shipping|by|line|promotion|ad)\b"
)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def candidates(columns: Sequence[str], role: str) -> Iterator[list[str]]:
    """The columns with a usual name for the role, in tiers from the likeliest."""
    whole = {column: _readings(column)[0] for column in columns}
    rest = [column for column in columns if not any(whole[column] in tier for tier in USUAL[role])]
    for group in GROUPS[role]:
        tiers = [[column for column in columns if whole[column] in tier] for tier in group]
        tiers += [[column for column in rest if _readings(column)[1] & (tier - {"id"})] for tier in group]
        yield from filter(None, tiers)


@lru_cache(maxsize=4096)
def _readings(name: str) -> tuple[str, frozenset[str]]:
    """The name, and what its end could stand for: customer.id, items.price, item:sku, ti_sku, Email (Billing)."""
    name = re.sub(r"_duplicated_\d+$", "", name)
    words, found = words_of(re.sub(r"\(.*\)", "", name)), set[str]()
    if ANOTHERS.search(" ".join(words[:-1]).replace("line item", "")) or plain(name).startswith("logcolumn"):
        return plain(name), frozenset()
    *outer, leaf = re.split(r"[.:]", name)
    if outer:
        found |= {plain(leaf), plain(outer[-1]).removesuffix("s") + plain(leaf)}
    found |= {end for n in range(len(words)) if ENDING.search(end := "".join(words[n:]))}
    return plain(name), frozenset(found)


def named_column(columns: list[str], name: str, source: str) -> str:
    matches = [name] if name in columns else [column for column in columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise DataError(f"{source} has no column {name!r}. Its columns are {listing(columns)}.{_header_hint(columns)}")
    return matches[0]


def find_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str | None:
    """The column that the caller named, or else the one with a usual name for `role`."""
    if given is not None:
        return named_column(columns, given, source)
    matches = next(candidates(columns, role), None)
    return None if matches is None else only_one(matches, source, setting or role)


def require_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str:
    if (found := find_column(columns, role, given, source, setting) if columns else None) is None:
        raise none_among(columns, source, setting or role)
    return found


def only_one(matches: list[str], source: str, setting: str) -> str:
    if len(matches) > 1:
        raise DataError(
            f"{source}: the {setting} column could be {listing(matches, ' or ')}. Choose with {option(setting)}."
        )
    return matches[0]


def none_among(columns: list[str], source: str, setting: str) -> DataError:
    if not columns:
        return DataError(f"{source} is empty: it has no columns and no rows.")
    remedy = f"Name it with {option(setting)}.{_header_hint(columns)}"
    return DataError(f"{source} has no {setting} column among {listing(columns)}. {remedy}")


def _header_hint(columns: list[str]) -> str:
    if known_names(columns, ALL_USUAL) > 1:
        return ""
    return f" If the file has no header, name its columns in order with {option('columns')}."
