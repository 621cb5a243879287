"""Recognising columns by their usual names, in any case and with any punctuation."""

import re

from recpfn.errors import DataError
from recpfn.io.names import listing, option, plain

# For each role, tiers of names. A later tier counts only where no column has a name of an earlier one.
_TIERS = {
    "user": (
        "userid user uid customerid customer customerno customernumber custid clientid client visitorid visitor "
        "reviewerid memberid accountid householdid householdkey buyerid shopperid userpseudoid sessionid session",
        "email customeremail username",
        "invoiceno invoice invoiceid orderid ordernumber orderno basketid transactionid",
    ),
    "item": (
        "itemid iid productid stockcode sku asin movieid articleid trackid songid bookid isbn businessid gameid "
        "appid videoid contentid productcode itemcode itemno productsku lineitemsku",
        "item product article variantid parentasin",
    ),
    "time": (
        "timestamp ts datetime eventtime eventtimestamp unixreviewtime unixtime invoicedate transactiontimestamp "
        "createdat occurredat purchasedat orderedat",
        "date time eventdate orderdate purchasedate transactiondate invoicetime ordertime reviewtime tdat",
    ),
    "event": ("eventtype event eventname action behavior behaviour behaviortype interactiontype",),
    "value": ("quantity qty rating overall stars",),
    "session": ("sessionid session", "invoiceno invoice invoiceid orderid ordernumber orderno basketid transactionid"),
    "text": (
        "title text name productname itemname itemtitle producttitle movietitle booktitle trackname lineitemname",
        "description productdescription itemdescription",
    ),
    "order": ("orderid ordernumber orderno invoiceno invoiceid invoice basketid transactionid",),
    "quantity": ("quantity qty lineitemquantity",),
    "price": ("price unitprice itemprice lineitemprice",),
    "rating": ("rating overall stars",),
    "query": ("queryid query", "userid user"),
}
USUAL = {role: [set(tier.split()) for tier in tiers] for role, tiers in _TIERS.items()}
USUAL["catalogue_item"] = [*USUAL["item"], {"id"}]
ALL_USUAL = tuple(sorted(set().union(*(tier for tiers in USUAL.values() for tier in tiers))))


def named_column(columns: list[str], name: str, source: str) -> str:
    matches = [name] if name in columns else [column for column in columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise DataError(f"{source} has no column {name!r}. Its columns are {listing(columns)}.")
    return matches[0]


def find_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str | None:
    """The column that the caller named, or else the one with a usual name for `role`."""
    if given is not None:
        return named_column(columns, given, source)
    setting = setting or role
    for tier in USUAL[role]:
        matches = [column for column in columns if plain(re.sub(r"_duplicated_\d+$", "", column)) in tier]
        if len(matches) > 1:
            raise DataError(
                f"{source}: the {setting} column could be {listing(matches, ' or ')}. Choose with {option(setting)}."
            )
        if matches:
            return matches[0]
    return None


def require_column(columns: list[str], role: str, given: str | None, source: str, setting: str = "") -> str:
    if not columns:
        raise DataError(f"{source} is empty: it has no columns and no rows.")
    setting = setting or role
    found = find_column(columns, role, given, source, setting)
    if found is None:
        raise DataError(f"{source} has no {setting} column among {listing(columns)}. Name it with {option(setting)}.")
    return found
