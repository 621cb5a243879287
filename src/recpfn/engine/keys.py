"""The ids that a caller names users and items by: cleaning them as a log's ids are, and finding their numbers."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import polars as pl

from recpfn.arguments import OnUnknown
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.numbering import IdMap
from recpfn.dataset.products import Products
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.errors import DataError, warn
from recpfn.ingest.ids import ID_TYPES, as_series, id_text, id_type, in_type
from recpfn.ingest.loading import load_table
from recpfn.ingest.roles.names import candidates
from recpfn.io.frames import is_frame
from recpfn.io.names import listing


def distinct_keys(ids: Any, what: str) -> tuple[pl.Series, pl.Series]:
    """Return each id once, in the order given: as text, and in the caller's type."""
    given = as_series(_column_of(ids, what) if type(ids) is not list and is_frame(ids) else ids, what)
    text = id_text(given, what).unique(maintain_order=True)
    if text.has_nulls():
        raise DataError(f"One of {what} is empty.")
    return text, in_type(text, id_type(given))


def read_users(known: IdMap, users: Any) -> tuple[pl.Series, pl.Series, np.ndarray]:
    """Return some users, or with None all: each once as text, in the log's type, and as a number or -1."""
    if users is None:
        numbers = known.typed.arg_sort(nulls_last=True).head(known.typed.count()).to_numpy().astype(np.int32)
        return known.text.gather(numbers), known.typed.gather(numbers), numbers
    plain_numbers = known.plainly_known(users)
    if plain_numbers is not None and len(set(plain_numbers.tolist())) == len(plain_numbers):
        keys = pl.Series([str(user) for user in users])
        return (
            keys,
            keys if known.type_name == "String" else pl.Series(list(map(int, users)), dtype=ID_TYPES[known.type_name]),
            plain_numbers,
        )
    keys, _ = distinct_keys(users, "the users")
    return keys, in_type(keys, known.type_name), known.numbers(keys)


def read_merges(users: Any) -> dict[str, str]:
    """Return {guest: account} as text. An account that is itself merged hands on what it gets."""
    if not isinstance(users, Mapping):
        raise DataError(f"merge_users takes {{guest: account}}, not {users!r:.60}.")
    guests = id_text(as_series(list(users), "the users"), "merge_users")
    accounts = id_text(as_series(list(users.values()), "the users"), "merge_users")
    if guests.has_nulls() or accounts.has_nulls():
        raise DataError("One of the users is empty.")
    merges = {guest: account for guest, account in zip(guests, accounts, strict=True) if guest != account}
    for guest, account in list(merges.items()):
        passed = {guest}
        while account in merges:
            if account in passed:
                raise DataError(f"The merges go round in a circle, through {account!r}.")
            passed.add(account)
            account = merges[account]
        merges[guest] = account
    return merges


def _column_of(frame: Any, what: str) -> pl.Series:
    """Return a frame's only column, or else the one that holds `what`."""
    table = load_table(frame, what.removeprefix("the "))
    names = table.frame.columns
    if len(names) != 1:
        names = next(candidates(names, "user" if "user" in what else "item"), [])
    if len(names) != 1:
        raise DataError(f"{table.source} must have one column of ids, but has {listing(table.frame.columns)}.")
    return table.frame[names[0]]


def report_unknown(ids: list[str], what: str, outcome: str, on_unknown: OnUnknown) -> None:
    """Warn of ids that are not known, refuse them, or pass over them."""
    if on_unknown not in get_args(OnUnknown):
        raise DataError(f"on_unknown must be 'warn', 'ignore' or 'raise', not {on_unknown!r}.")
    if ids and on_unknown == "raise":
        raise DataError(f"Unknown {what}: {listing(ids, most=5)}.")
    if ids and on_unknown == "warn":
        warn(f"Unknown {what}: {listing(ids, most=5)}. {outcome}")


class ItemIds:
    """A product's id stands for its first variant in a history, and for all its variants in a rule's list."""

    def __init__(self, data: Dataset, products: Products | None) -> None:
        self.items = data.items
        self.products = products

    def number(self, key: str) -> int:
        """Return an item's number, or -1."""
        number = self.items.number(key)
        if number >= 0 or self.products is None or (product := self.products.data.items.number(key)) < 0:
            return number
        return int(self.products.variants[product][0])

    def numbers(self, keys: pl.Series) -> np.ndarray:
        numbers = self.items.numbers(keys)
        if self.products is not None and len(unknown := np.flatnonzero(numbers < 0)):
            variants = self.products.variants
            products = self.products.data.items.numbers(keys.gather(unknown))
            numbers[unknown] = np.where(
                products >= 0, variants.items[variants.offsets[products] % len(variants.items)], -1
            )
        return numbers

    def variants_of(self, key: str) -> list[str]:
        """Return the ids of a product's variants. An item's own id has none, and nor has an unknown one."""
        if self.products is None or key in self.items or (product := self.products.data.items.number(key)) < 0:
            return []
        return self.items.text.gather(self.products.variants[product]).to_list()

    def all_named_by(self, keys: pl.Series) -> Sequences:
        """Return the items that each id names: one, all of a product's variants, or none."""
        numbers = self.items.numbers(keys)
        named = Sequences(offsets_of(numbers >= 0), numbers[numbers >= 0])
        if self.products is None:
            return named
        products = np.where(numbers >= 0, -1, self.products.data.items.numbers(keys))
        return named.append_each(self.products.variants.take_or_empty(products))
