"""The roles of a catalogue's columns: the id, the title, and the product that variants share."""

import re

import numpy as np
import polars as pl

from recpfn.errors import DataError
from recpfn.ingest.options import ItemOptions
from recpfn.ingest.roles.clues import describe_naming, name_clues, value_clues
from recpfn.ingest.roles.lookup import header_hint, named_column, none_among, only_one
from recpfn.ingest.roles.model import PLAUSIBLE, SURE, Alternative, Clues, RoleChoice, band, explain, qualify, weigh
from recpfn.ingest.roles.names import ROW_NUMBERS, candidates, has_name, usual_columns
from recpfn.ingest.roles.profiles import MOST_COLUMNS, Sample
from recpfn.ingest.schema import ITEM_ID
from recpfn.ingest.shapes.variant_rows import parent_column
from recpfn.io.names import flag, listing, option, plain
from recpfn.io.tables import LoadedTable, as_text

FEWEST_ITEMS = 5  # under which the values prove little
CATEGORY = re.compile("[ck]ategor|genre|(product|item)type")  # in a plain name


def choose_id(table: LoadedTable, options: ItemOptions, logged_ids: pl.Series | None) -> RoleChoice:
    """Return the id column if it is very probable, or else refuse. A log's item ids are the best evidence."""
    names, source = table.frame.columns, table.source
    if options.item is not None:
        return RoleChoice(named_column(names, options.item, source))
    if earlier := [name for name in options.fitted.get("item", ()) if name in names]:
        return RoleChoice(earlier[0])
    sample = Sample(table.frame)
    usual = sample.best_usual(names, "catalogue_item")
    shares = shares_of_log(sample, logged_ids)
    is_bettered = bool(usual) and max(shares.values(), default=0) > shares.get(usual[0], 0) + 0.25
    is_by_name = len(sample) < FEWEST_ITEMS or usual == [ITEM_ID] or parent_column(table.frame)
    if not names or (options.is_for_later_items and not usual):
        raise none_among(names, source, "item")
    if options.is_for_later_items or (usual and is_by_name and not is_bettered):
        return RoleChoice(ITEM_ID if ITEM_ID in usual else only_one(usual, source, "item"))

    weighed = weigh("catalogue id", list_ids(sample, shares))
    if weighed[0].value is not None and (weighed[0].probability >= SURE or weighed[0].value == ITEM_ID):
        return explain("catalogue id", weighed[0])
    offered = [one for one in weighed if one.value is not None and one.probability >= PLAUSIBLE]
    offers = "".join(f"\n  {one.probability:4.0%}  {flag('items-id', one.value)}" for one in offered)
    cause = f"does not show which of {listing(names)} is the id. Name it with {option('item')}."
    raise DataError(f"{source} {cause}{header_hint(names)}{offers}")


def list_ids(sample: Sample, shares: dict[str, float]) -> list[Alternative]:
    """Return each column that could be the id, and None, with their clues. `shares` are those of `shares_of_log`."""
    profiles = [sample[name] for name in sample.flat()[: 2 * MOST_COLUMNS] if sample[name].filled]
    profiles = [one for one in profiles if one.kind not in ("dates", "amounts", "prose") or one.meaning.form == "id"]
    plain_names = [plain(one.name) for one in profiles if one.filled > 0.5]
    named_ids = [one for one in profiles if one.meaning.form == "id" and one.n_distinct > 0.8 * len(sample)]
    alternatives = [Alternative(None, {"there is no id": 1, "no column is named as an id": not named_ids})]
    for profile in profiles:
        clues = value_clues(profile) | {
            "it is the first column": profile.name == sample.names[0],
            "nearly all of its values differ": 0.9 * profile.n_filled < profile.n_distinct < profile.n_filled,
            "it is named as a product that variants share": has_name(profile.name, "product"),
            "it is named as a SKU beside a bare id": plain(profile.name).endswith("sku") and "id" in plain_names,
            "it is named as a bare id beside a SKU": plain(profile.name) == "id" and "sku" in "".join(plain_names),
            "it is the first that nearly always differs, of those named as ids": profile in named_ids[:1],
            f"it is number {min(profiles.index(profile) + 1, 5)} of those that could be ids": 1,
            "it is named as a frame's index": bool(ROW_NUMBERS.fullmatch(profile.name)),
        }
        if profile.name in shares:
            clues["it has the most of the log's items"] = shares[profile.name] == max(shares.values())
            clues[f"it has {band(shares[profile.name], 0.1, 0.5, 0.9)} of the log's items"] = 1
        named = name_clues(profile.name, "catalogue_item", [one.name for one in profiles])
        alternatives.append(Alternative(profile.name, named | qualify(clues, [describe_naming(profile)])))
    return alternatives


def shares_of_log(sample: Sample, logged_ids: pl.Series | None) -> dict[str, float]:
    """Return the share of the log's items in each column. If the log names products, it says nothing of the id."""
    if logged_ids is None:
        return {}
    found = {name: logged_ids.is_in(as_text(sample.whole[name]).implode()) for name in sample.flat()}
    shares = {name: int(is_found.sum()) / max(len(logged_ids), 1) for name, is_found in found.items()}
    of_products = max((shares.pop(name) for name in usual_columns(list(shares), "product")), default=0)
    return {} if max(shares.values(), default=0) <= max(of_products, 0.1) else shares


def choose_text(frame: pl.DataFrame, names: list[str], options: ItemOptions, source: str) -> list[str]:
    """Return the columns that were named, or else the title, or else the categories if they are words.

    To join two texts does no harm. So if no title is very probable, the two likeliest are taken.
    """
    if options.text is not None:
        return [named_column(frame.columns, name, source) for name in options.text]
    if earlier := [name for name in options.fitted.get("text", ()) if name in names]:
        return earlier
    usual = next(candidates(names, "text"), [])
    is_by_name = options.is_for_later_items or frame.height < FEWEST_ITEMS
    if usual and (is_by_name or "title" in usual):
        return ["title" if "title" in usual else only_one(usual, source, "text")]
    categories = [name for name in names if CATEGORY.search(plain(name))]
    categories = [name for name in categories if as_text(frame[name]).str.contains(r"\p{L}{3}").any()]
    if options.is_for_later_items:
        return categories
    best, *others = weigh("catalogue text", list_texts(Sample(frame), names))
    titles = [one.value for one in ([best] if best.probability >= SURE else [best, *others[:1]]) if one.value]
    return [name for name in names if name in titles] or usual[:1] or categories


def list_texts(sample: Sample, names: list[str]) -> list[Alternative]:
    """Return each column that could be the title, and None, with their clues."""
    profiles = [sample[name] for name in names[: 2 * MOST_COLUMNS] if name in sample.flat()]
    profiles = [one for one in profiles if one.share_like(r"(?s).*[^\W\d]{2}.*") > 0.5]
    profiles = [one for one in profiles if one.kind not in ("dates", "URLs", "e-mail addresses")]
    alternatives = [Alternative(None, {"there is no title": 1})]
    for profile in profiles:
        clues: Clues = {
            f"it holds {profile.kind}": 1,
            f"{band(profile.n_distinct / profile.n_filled, 0.2, 0.6, 0.9)} of its values differ": 1,
            f"it fills {band(profile.filled, 0.5, 0.98)} of the rows": 1,
            f"it has {band(np.median(list(map(len, profile.examples))), 8, 60)} characters": 1,
            "it is the first column of words": profile is profiles[0],
            "it is named as a product's handle": has_name(profile.name, "product"),
            "it has commas or stops between its words": profile.share_like(r"(?s).*\w[.,] \D.*"),
        }
        clues |= name_clues(profile.name, "text", [one.name for one in profiles])
        alternatives.append(Alternative(profile.name, clues))
    return alternatives
