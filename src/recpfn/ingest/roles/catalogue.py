"""The roles of a catalogue's columns: the id, the title, and the product that variants share."""

import re
from typing import NamedTuple

import polars as pl

from recpfn.errors import warn
from recpfn.ingest.options import ItemOptions
from recpfn.ingest.roles.evidence import ATTRIBUTE, MEASURE, could_be_id
from recpfn.ingest.roles.ids import RoleChoice
from recpfn.ingest.roles.lookup import flag, named_column, none_among, only_one
from recpfn.ingest.roles.names import ROW_NUMBERS, candidates, has_name, speaks_of, tiers_of
from recpfn.ingest.roles.profiles import Profile, Sample
from recpfn.io.names import option, plain
from recpfn.io.tables import LoadedTable, as_text

FEWEST_ITEMS = 5  # under which the values prove nothing
MATCHES_LOG = 0.5  # of the log's items must be among a column's values for that to count


class CatalogueRoles(NamedTuple):
    item: RoleChoice
    product: str | None


def infer_catalogue_roles(table: LoadedTable, options: ItemOptions, logged_ids: pl.Series | None) -> CatalogueRoles:
    """Return the id column and the product column.

    With a log's item ids at hand, the column that has them is the id.
    """
    item = _choose_id(table, options, logged_ids)
    names = [name for name in table.frame.columns if name != item.column]
    if options.product is not None:
        return CatalogueRoles(item, named_column(names, options.product, table.source) if options.product else None)
    usual = [name for tier in candidates(names, "product") for name in tier]
    shared = [name for name in usual if _has_variants(table.frame[name], table.frame[item.column])]
    return CatalogueRoles(item, shared[0] if shared else None)


def choose_text(frame: pl.DataFrame, names: list[str], options: ItemOptions, source: str) -> list[str]:
    """Return the columns that were named, or else a title, or else the categories if they are words."""
    if options.text is not None:
        return [named_column(frame.columns, name, source) for name in options.text]
    if earlier := [name for name in options.fitted.get("text", ()) if name in names]:
        return earlier
    usual = tiers_of(names, "text")
    labels = [name for name in names if speaks_of(name, "item") == "label" and "desc" not in plain(name)]
    if len(labels) == 1 and not usual and not options.is_for_later_items:
        return labels
    if usual:
        return [only_one(usual[0].columns, source, "text")]
    categories = [name for name in names if re.match("categor|genre", plain(name))]
    categories = [name for name in categories if as_text(frame[name]).str.contains(r"\p{L}{3}").any()]
    if options.is_for_later_items or frame.height < FEWEST_ITEMS:
        return categories
    sample = Sample(frame)
    titles = [name for name in names if name not in categories and _reads_as_titles(sample[name])]
    titles.sort(key=lambda name: not re.search("name|title", plain(name)))
    if titles:
        warn(f"{source}: the text is taken from {titles[0]!r}, which reads as titles. Choose with {option('text')}.")
    return titles[:1] or categories


def _choose_id(table: LoadedTable, options: ItemOptions, logged_ids: pl.Series | None) -> RoleChoice:
    frame = table.frame
    source = table.source
    if options.item is not None:
        return RoleChoice(named_column(frame.columns, options.item, source), "it was named")
    if earlier := [name for name in options.fitted.get("item", ()) if name in frame.columns]:
        return RoleChoice(earlier[0], "the fit had it")
    sample = Sample(frame)
    filled = [name for name in frame.columns if not sample.is_blank(name)]
    usual = next(candidates(filled, "catalogue_item"), None) or next(candidates(frame.columns, "catalogue_item"), [])
    if logged_ids is not None and (matching := _matching(frame, usual, filled, logged_ids)):
        return _told(source, RoleChoice(matching, "it has the log's items", is_guess=matching not in usual))
    if frame.height < FEWEST_ITEMS or options.is_for_later_items:
        if not usual:
            raise none_among(frame.columns, source, "item")
        return RoleChoice(only_one(usual, source, "item"), "it has a usual name")

    keys = [name for name in filled if sample[name].filled > 0.99 and sample[name].is_unique]
    if len(usual) == 1:
        own_ids = [name for name in keys if has_name(name, "catalogue_item") and name != usual[0]]
        if not own_ids or sample[usual[0]].filled > 0.5:
            return RoleChoice(usual[0], "it has a usual name")
        usual = own_ids
    if not usual:
        usual = [name for name in keys if could_be_id(sample[name]) and sample[name].share_like(r"\s|/") < 0.5]
        usual = [name for name in usual if not ROW_NUMBERS.fullmatch(name)]
        usual = [name for name in usual if speaks_of(name, "item") == "id"] or usual[:1]
        if not usual:
            raise none_among(frame.columns, source, "item")
    whole = [name for name in usual if name in keys] or usual
    if len(whole) > 1 and whole[0] != filled[0]:
        only_one(whole, source, "item")
    runner_up = next((name for name in usual if name != whole[0]), None)
    return _told(
        source, RoleChoice(whole[0], "it is the first that is different on every row", runner_up, is_guess=True)
    )


def _told(source: str, choice: RoleChoice) -> RoleChoice:
    if choice.is_guess:
        warn(
            f"{source}: The id is {choice.column!r}: {choice.reason}. "
            f"To confirm this: {flag('items-id', choice.column)}"
        )
    return choice


def _matching(frame: pl.DataFrame, usual: list[str], filled: list[str], logged_ids: pl.Series) -> str | None:
    """Return the column that has most of the log's items. One with a usual name need only have half of them."""

    def share_in(name: str) -> float:
        return int(logged_ids.is_in(as_text(frame[name]).implode()).sum()) / max(len(logged_ids), 1)

    others = [name for name in filled if not frame[name].dtype.is_nested() and not ROW_NUMBERS.fullmatch(name)]
    others = [name for name in others if not has_name(name, "product") and not MEASURE.search(name.lower())]
    for names in (usual, others):
        shares = {name: share_in(name) for name in names}
        if shares and max(shares.values()) >= (MATCHES_LOG if names is usual else 0.8):
            return max(shares, key=lambda name: shares[name])
        if any(has_name(name, "product") and share_in(name) >= MATCHES_LOG for name in filled):
            return None  # the log names products, and the catalogue their variants
    return None


def _has_variants(products: pl.Series, ids: pl.Series) -> bool:
    pairs = pl.DataFrame({"product": as_text(products), "id": as_text(ids)}).drop_nulls().unique()
    return bool(pairs["product"].is_duplicated().any())


def _reads_as_titles(profile: Profile) -> bool:
    if profile.dtype != pl.String or profile.filled < 0.5 or profile.n_distinct < 0.5 * len(profile.values):
        return False
    if ATTRIBUTE.search(profile.name.lower()) or profile.is_date or profile.share_like(r"://|^/|@|^\S*\d\S*$") > 0.3:
        return False
    return profile.share_like(r"\p{L}{3}|\p{Han}") > 0.8 and (profile.examples.str.len_chars() <= 200).all()
