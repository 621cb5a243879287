"""Orders that an export marks as cancelled, voided or failed. They are no purchases."""

import re

import polars as pl

from recpfn.ingest.roles.lookup import require_column
from recpfn.ingest.roles.vocabulary import split_name
from recpfn.io.names import plain
from recpfn.io.tables import as_text

# The names of columns, without case, accents or punctuation.
_ORDER = (
    "(orders?|financial|payment|transaction|invoice|line|lineitem|item|post|sales?|bestell|bestellung|zahlungs|auftrags"
    "|rechnungs|beleg|commande|paiement|facture|pedido|orden|pago|pagamento|venta|venda|factura|ordine|bestelling|betaal"
    "|zamowienia|platnosci|objednavky|ordre|tilauksen|rendeles|comanda|comenzii|siparis|odeme|pesanan|donhang|заказа"
    "|оплаты|замовлення|订单|訂單|交易|支付|注文|受注|取引|주문|결제)"
)
_STATE = (
    "(status|state|statut|etat|estado|estatus|situacao|stato|stan|stav|tila|allapota?|starea?|durumu?|trangthai|статус"
    "|состояние|状态|狀態|状態|状況|ステータス|상태)"
)
STATUS = re.compile(rf"{_ORDER}?{_STATE}(name)?|{_STATE}(de|del|dela|dell|do|da|du)?{_ORDER}")
# Any value in such a column marks a cancellation, unless it is one of `NOT_SET`.
CANCELLATION = re.compile(r"(is|order)?(cancell?ed|voided)(at|on|date)?|cancel(lation)?(date|reason)")
# In such a column only a yes, a date or a word of `UNPAID` does, since its word for no may be unknown.
CANCELLATION_FLAG = re.compile(
    rf"(is|ist)?{_ORDER}?(cancel|void|storno|storniert|annulee?|anulad[oa]|cancelad[oa]|annullat[oa]|geannuleerd"
    "|anulowan[eya]|stornovano|zruseno|makulerad|annulleret|kansellert|peruttu|anulata?|iptal|iptaledildi|batal"
    "|dibatalkan|dahuy|отменено?|скасовано|已取消|是否取消|取消|キャンセル|취소)(flag|kennzeichen|am|le|em|区分|フラク|여부)?"
    "|storno?datum|stornierungsdatum|datedannulation|fecha(de)?(anulacion|cancelacion)|data(de)?cancelamento"
    "|dataannullamento|dataanulowania|iptaltarihi|датаотмены|取消时间|キャンセル日時?|취소일시?"
)

# Their values.
UNPAID = (
    r"(?i)^(wc-|(order|payment|auftrag|bestellung|commande|pedido|ordine|zamówienie|sipariş|pesanan|заказ)[ _]"
    r"|订单|訂單|交易|注文|주문 ?|결제 ?)?"
    r"(cancel|void|fail|refunded|returned|declined|rejected|expired|fraud|trash|checkout-draft|unavailable"
    r"|storn|fehlgeschlagen|abgebrochen|abgelehnt|(rück)?erstattet|ann?ul|rembours|échou|refusé|reembolsad|estornad"
    r"|rechazad|recusad|fallid|rimborsat|fallit|geannuleerd|terugbetaald|mislukt|odrzucon|zrušen|makuler|avbruten"
    r"|kanseller|peru(ute)?ttu|törölve|sztornó|[iİ]ptal|(di)?batal|(đã )?h(ủy|uỷ)|отмен|аннулир|скасов|ακυρ"
    r"|已?取消|已?关闭|已?關閉|已退款|退款成功|キャンセル|返金済|취소|환불 ?완료|ملغ|ยกเลิก|בוטל)"
)
IN_PART = r"(?i)par[tczț]ial|partiel|teilweise|gedeeltelijk|częściow|частичн|部分|一部|부분"
NOT_SET = (
    r"(?i)^(0(\.0)?|false|no|[nf]|null|none|nan|nat|n/a|\\N|-|0000-00-00.*"
    r"|nein|falsch|non|faux|não|falso|nee|nie|ne|nej|hayır|нет|ложь|否)$"
)
SET = (
    r"(?i)^(-?1(\.0)?|[xytjs]|true|yes|ja|wahr|oui|vrai|s[iíì]|sim|verdadero|verdadeiro|vero|waar|tak|ano|kyllä|igen|da"
    r"|evet|ya|có|да|истина|так|是|はい|예)$|^(\d\d?[-/.]\d\d?[-/.])?20\d\d"
)


def find_status_columns(frame: pl.DataFrame, names: list[str], given: str | None, source: str) -> list[str]:
    """Return those of these columns that say what became of an order. `given` names one, and "" takes none."""
    if given is not None:
        return [require_column(frame.columns, "status", given, source)] if given else []
    flat = [name for name in names if not frame[name].dtype.is_nested()]
    patterns = (STATUS, CANCELLATION, CANCELLATION_FLAG)
    return [name for name in flat if any(_is_named(name, pattern) for pattern in patterns)]


def mark_cancelled(columns: list[pl.Series], orders: pl.Series | None) -> pl.Series:
    """Mark the lines that any of these columns calls cancelled. A blank one goes by the other lines of its order."""
    marks = []
    for column in columns:
        is_cancelled = _says_cancelled(column)
        if orders is not None and is_cancelled.has_nulls() and is_cancelled.any():
            lines = pl.DataFrame({"order": orders, "mark": is_cancelled})
            of_order = lines.select((pl.col("mark").all() & pl.col("mark").any()).over("order")).to_series()
            is_cancelled = is_cancelled.fill_null(of_order & orders.is_not_null())
        marks.append(is_cancelled.fill_null(False))
    return pl.select(pl.any_horizontal(marks)).to_series()


def _says_cancelled(column: pl.Series) -> pl.Series:
    """Tell for each cell whether it marks a cancellation. A blank cell gives null."""
    text = as_text(column)
    if _is_named(column.name, CANCELLATION):
        return ~text.str.contains(NOT_SET)
    is_unpaid = text.str.contains(UNPAID) & ~text.str.contains(IN_PART)
    return is_unpaid | text.str.contains(SET) if _is_named(column.name, CANCELLATION_FLAG) else is_unpaid


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    return pattern.fullmatch("".join(split_name(plain(name)))) is not None
