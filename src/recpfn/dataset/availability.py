"""Which items a catalogue marks as out of stock or as not published.

The spellings are those of Shopify, WooCommerce, Magento and Google Merchant, and the everyday words of other languages.
An item counts as available unless a column says otherwise, so a blank cell and an unknown word withhold nothing.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from recpfn.dataset.attributes import ColumnFilters
from recpfn.ingest.schema import ITEM_ID
from recpfn.io.names import plain

# Column names and values, without case or punctuation.
IN_STOCK = re.compile(
    r"(is)?(instock|available|salable|saleable)|availableforsale|g?availability|(stock|inventory)status"
    "|verfügbar(keit)?|lieferbar|auflager|lagerstatus|enstock|disponib(le|ile|ilit[éeà]|ilidad|ilidade)|dispon[ií]vel"
    "|emestoque|opvoorraad|beschikbaar|leverbaar|dostępn(y|ość)|dostupnost|(i|på)lager|stokta|stokdurumu|tersedia"
    "|вналичии|наличие|наявність|是否有货|库存状态|在庫(状況|有無)"
)
OUT_OF_STOCK = re.compile(
    r"(is)?(outofstock|soldout)|ausverkauft|épuisé|agotado|esgotado|esaurito|uitverkocht|품절(여부)?"
)
PUBLISHED = re.compile(
    r"(is)?(published|active|enabled|visible)|publishedononlinestore"
    "|a[ck]tie?[vf]|activ[oa]|ativo|attivo|aktywny|aktivní|актив(ен|ность)|veröffentlicht|sichtbar|publié|pubblicato"
    "|publicado|gepubliceerd|opublikowany|опубликован|是否上架|上架|公開"
)
WITHDRAWN = re.compile(
    r"(is)?(discontinued|deleted|archived|draft|hidden|disabled)"
    "|ina[ck]ti[vf][eo]?|inativo|gesperrt|gelöscht|archiviert|archivé|descatalogado|pasif|廃番|단종"
)
STATUS = re.compile(
    r"(product|post|item|listing)?(status|state)|visibilityincatalog|catalogvisibility"
    "|artikelstatus|statut|estado|situação|stato|durum|статус|(商品)?状态|ステータス|(판매)?상태"
)
UNITS = re.compile(
    r"(variant)?(inventory|stock)(qty|quantity|level|count)?|(qty|quantity|units)(instock|onhand|available)|qty"
    "|(lager|verfügbarer)?bestand|lagermenge|stockdisponible|quantitéenstock|existencias?|inventario|(saldo)?estoque"
    "|giacenza|voorraad|stanmagazynowy|skladem|lager(saldo|beholdning)|varastosaldo|készlet|stoc|stok(miktar[ıi]|adedi)?"
    "|tồnkho|остат(ок|ки)|залишок|[库庫]存([数數]?量)?|在庫(数量?)?|재고(수?량)?"
)
SELLS_WITHOUT_STOCK = re.compile(
    r"(variant)?inventorypolicy|continuesellingwhenoutofstock|(allow)?backorders(allowed)?"
)
TRACKER = re.compile(r"(variant)?inventorytracker")  # blank where the units are not tracked
IS_TRACKED = re.compile("managestock")
MAGENTO_ONLINE = re.compile("productonline")  # 1 is enabled, and 2 or 0 is disabled
COUNTED_SHARE = 0.1  # of the items must get units before a column that had zeros throughout begins to count

YES = (
    *("1", "true", "yes", "y", "t", "ja", "j", "wahr", "oui", "vrai", "si", "sí", "sì", "sim", "tak", "ano", "evet"),
    *("да", "是", "はい", "예"),
)
NO = (
    *("0", "-1", "false", "no", "n", "f", "nein", "falsch", "non", "faux", "não", "nao", "falso", "nee", "nie", "ne"),
    *("nej", "nei", "hayır", "yok", "tidak", "нет", "ні", "否", "なし", "いいえ", "아니오"),
)
SOLD_OUT = (
    *("outofstock", "soldout", "unavailable", "notavailable", "discontinued", "ausverkauft", "nichtverfügbar"),
    *(
        "nichtlieferbar",
        "nichtauflager",
        "épuisé",
        "rupturedestock",
        "enrupture",
        "indisponible",
        "agotado",
        "sinstock",
    ),
    *("nodisponible", "esgotado", "indisponível", "esaurito", "nondisponibile", "uitverkocht", "nietopvoorraad"),
    *(
        "niedostępny",
        "vyprodáno",
        "tükendi",
        "stoktayok",
        "habis",
        "нетвналичии",
        "缺货",
        "售罄",
        "在庫切れ",
        "在庫なし",
    ),
    *("売り切れ", "품절"),
)
NOT_PUBLISHED = (
    *("draft", "archived", "unpublished", "unlisted", "private", "pending", "trash", "hidden", "inactive", "disabled"),
    *("deleted", "inaktiv", "entwurf", "archiviert", "gesperrt", "inactif", "brouillon", "archivé", "inactivo"),
    *("borrador", "inativo", "rascunho", "inattivo", "bozza", "inactief", "nieaktywny", "pasif", "неактивен"),
    *("черновик", "下架", "已下架", "非公開", "판매중지"),
)
SIGNS_OF_WITHDRAWAL = (  # columns, and their values that withdraw an item
    (PUBLISHED, NO + NOT_PUBLISHED),
    (WITHDRAWN, YES),
    (STATUS, NOT_PUBLISHED + SOLD_OUT),
    (MAGENTO_ONLINE, ("0", "2")),
)


class Restriction(NamedTuple):
    """One reason for which items cannot be bought."""

    reason: str
    columns: list[str]  # a filter that names any of these decides by itself
    is_unavailable: np.ndarray


def find_restrictions(filters: ColumnFilters, given: str | None, counted: Mapping[str, bool]) -> list[Restriction]:
    """Return what the catalogue says against buying its items.

    `given` names the one column that says so, and "" takes none. `counted` is what `find_counted_units` gives.
    """
    if given is not None:
        names = [name for name in filters.names if given and plain(name) == plain(given)]
        return [Restriction("not available", [name], _by_given_column(filters, name)) for name in names]
    found = [_stock(filters, counted), _publication(filters)]
    return [restriction for restriction in found if restriction and restriction.is_unavailable.any()]


def find_counted_units(filters: ColumnFilters, n_catalogued: int, earlier: Mapping[str, bool]) -> dict[str, bool]:
    """Tell for each column of units whether the shop counts them. One that does not has zeros throughout.

    What was found `earlier` stands, so that no change of one item's stock withholds or restocks the others.
    """
    counted = {}
    for units in _find_columns(filters.names, UNITS):
        if earlier.get(units):
            counted[units] = True
            continue
        n_filled = np.count_nonzero(_is_filled(filters, units))
        n_stocked = n_filled - np.count_nonzero(_is_at_most_zero(filters, units))
        if units in earlier:
            counted[units] = bool(n_stocked > max(COUNTED_SHARE * n_catalogued, 1))
        elif n_filled:
            counted[units] = bool(n_stocked > 0 or n_filled < n_catalogued / 2)
    return counted


def with_unstated_trackers(catalogue: pl.DataFrame, earlier: pl.DataFrame, change: pl.DataFrame) -> pl.DataFrame:
    """Return a changed catalogue with "yes" in the cells of a tracker column that no table has stated.

    A blank there means that the units are not tracked, which must not befall an item just because a column is new.
    """
    stated_columns = set(map(plain, change.columns))
    for tracker in _find_columns(tuple(catalogue.columns), TRACKER):
        is_stated = pl.lit(False)
        if tracker in earlier.columns:
            is_stated |= pl.col(ITEM_ID).is_in(earlier[ITEM_ID].implode())
        if plain(tracker) in stated_columns:
            is_stated |= pl.col(ITEM_ID).is_in(change[ITEM_ID].implode())
        catalogue = catalogue.with_columns(pl.when(is_stated).then(tracker).otherwise(pl.lit("yes")).alias(tracker))
    return catalogue


def _stock(filters: ColumnFilters, counted: Mapping[str, bool]) -> Restriction | None:
    """A column that says yes or no allows for back orders, so the units count only in rows where none does."""
    arrays = filters.arrays
    counts = _find_columns(filters.names, UNITS)
    marks = {name: _has(filters, name, *NO, *SOLD_OUT) for name in _find_columns(filters.names, IN_STOCK)}
    marks |= {name: _has(filters, name, *YES) for name in _find_columns(filters.names, OUT_OF_STOCK)}
    masks = list(marks.values())
    for units in counts:
        if counted.get(units):
            blanks = [arrays.complement(_is_filled(filters, name)) for name in marks]
            masks.append(arrays.all_of([_has_run_out(filters, units), *blanks]))
    return Restriction("out of stock", [*marks, *counts], arrays.any_of(masks)) if masks else None


def _publication(filters: ColumnFilters) -> Restriction | None:
    marks = {
        name: _has(filters, name, *values)
        for pattern, values in SIGNS_OF_WITHDRAWAL
        for name in _find_columns(filters.names, pattern)
    }
    return Restriction("not published", list(marks), filters.arrays.any_of(list(marks.values()))) if marks else None


def _by_given_column(filters: ColumnFilters, name: str) -> np.ndarray:
    if OUT_OF_STOCK.fullmatch(plain(name)) or WITHDRAWN.fullmatch(plain(name)):
        return _has(filters, name, *YES)
    says_no = _has(filters, name, *NO, *SOLD_OUT, *NOT_PUBLISHED)
    return filters.arrays.any_of([says_no, _is_at_most_zero(filters, name)])


def _has_run_out(filters: ColumnFilters, units: str) -> np.ndarray:
    """Mark the items with no units, if the shop tracks them and does not sell without."""
    arrays = filters.arrays
    masks = [_is_at_most_zero(filters, units)]
    for policy in _find_columns(filters.names, SELLS_WITHOUT_STOCK):
        masks.append(arrays.complement(_has(filters, policy, *YES, "continue", "notify", "2")))
    for tracker in _find_columns(filters.names, TRACKER):
        masks += [_is_filled(filters, tracker), arrays.complement(_has(filters, tracker, *NO))]
    masks += [arrays.complement(_has(filters, name, *NO)) for name in _find_columns(filters.names, IS_TRACKED)]
    return arrays.all_of(masks)


@lru_cache(1024)
def _find_columns(names: tuple[str, ...], pattern: re.Pattern[str]) -> list[str]:
    by_plain_name = {plain(name): name for name in names}
    return [name for plain_name, name in by_plain_name.items() if pattern.fullmatch(plain_name)]


def _has(filters: ColumnFilters, name: str, *values: str) -> np.ndarray:
    """Mark the cells that hold one of these values. A link such as schema.org/OutOfStock counts by its last part."""

    def test(column: pl.Series) -> pl.Series:
        distinct = column.drop_nulls().unique()
        spelt = distinct.str.to_lowercase().str.replace_all(r"^.*/|^'|\.0+$|[\s_]|\b-\b", "")
        return column.is_in(distinct.filter(spelt.is_in(values)).implode())

    return _mark(filters, name, values, test)


def _is_at_most_zero(filters: ColumnFilters, name: str) -> np.ndarray:
    def test(column: pl.Series) -> pl.Series:
        return column.str.strip_prefix("'").cast(pl.Float64, strict=False) <= 0

    return _mark(filters, name, "at most zero", test)


def _is_filled(filters: ColumnFilters, name: str) -> np.ndarray:
    return _mark(filters, name, "filled", lambda column: column.str.strip_chars() != "")


def _mark(filters: ColumnFilters, name: str, test_name: Hashable, test: Callable[[pl.Series], pl.Series]) -> np.ndarray:
    """Mark the cells of a column that pass a test."""
    return filters.evaluate(
        (name, test_name), [name], lambda rows: test(rows.column(name).text).fill_null(False).to_numpy(writable=True)
    )
