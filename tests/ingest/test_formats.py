import csv
import gzip
import io
import json
import tempfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recpfn import DataError, read_events, read_items
from recpfn.io import limits

ODD_IDS = ["007", "7", "NA", "1E5", "9223372036854775807", "9223372036854775806", "Tee-2", "é ü", "a,b;c", '5" nail']
HEADERS = [
    ("user_id", "item_id", "timestamp"),
    ("CustomerID", "StockCode", "InvoiceDate"),
    ("SESSION ID", "Asin", "Ts"),
]
PROOF = datetime(2024, 1, 31, 9, tzinfo=UTC)  # its day cannot be a month
TIMES = {
    "iso": lambda t: t.isoformat(),
    "offset": lambda t: t.astimezone(timezone(timedelta(hours=-5.5))).isoformat(),
    "day first": lambda t: f"{t:%d.%m.%Y %H:%M}",
    "month first": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}",
    "words": lambda t: f"{t:%a, %d %b %Y %H:%M:%S} GMT",
    "seconds": lambda t: str(int(t.timestamp())),
    "milliseconds": lambda t: str(int(t.timestamp()) * 10**3),
    "nanoseconds": lambda t: str(int(t.timestamp()) * 10**9),
}


def delimited(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **dialect).writerows(rows)
    return text.getvalue().encode()


def frame(rows):
    return pl.DataFrame(rows[1:], list(rows[0]), orient="row")


def workbook(rows):
    file = io.BytesIO()
    frame(rows).write_excel(file, position="B3")
    return file.getvalue()


def parquet(rows):
    file = io.BytesIO()
    frame(rows).write_parquet(file)
    return file.getvalue()


FILES = {
    "plain.csv": delimited,
    "semicolons.csv": lambda rows: b"\xef\xbb\xbf" + delimited(rows, ";", quoting=csv.QUOTE_ALL),
    "titled.csv": lambda rows: delimited([["Sales export"], [], *rows, ["", "", ""], []]),
    "bars.txt": lambda rows: delimited(rows, "|", lineterminator="\n"),
    "tabs.tsv": lambda rows: delimited(rows, "\t"),
    "packed.csv.gz": lambda rows: gzip.compress(delimited(rows)),
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, frame(rows).to_dicts())).encode(),
    "recbole.inter": lambda rows: "\n".join(map("\t".join, [[f"{n}:token" for n in rows[0]], *rows[1:]])).encode(),
    "ratings.dat": lambda rows: "\n".join(f"{u}::{i}::5::{t}" for u, i, t in rows[1:]).encode(),
    "book.xlsx": workbook,
    "table.parquet": parquet,
}
FRAMES = {"polars": frame, "pandas": lambda rows: frame(rows).to_pandas(), "arrow": lambda rows: frame(rows).to_arrow()}
EVENTS = st.lists(st.tuples(st.sampled_from(ODD_IDS), st.sampled_from(ODD_IDS), st.integers(0, 20)), max_size=20)


@pytest.mark.parametrize("form", [*FILES, *FRAMES])
@settings(max_examples=20)
@given(events=EVENTS, header=st.sampled_from(HEADERS), spelling=st.sampled_from(list(TIMES)))
def test_any_log_in_any_form_reads_back_the_same(form, events, header, spelling):
    events = [("1", "2", PROOF), *((user, item, PROOF + timedelta(hours=7 * step)) for user, item, step in events)]
    rows, expected = [header, *((user, item, TIMES[spelling](moment)) for user, item, moment in events)], {}
    for user, item, _ in sorted(events, key=lambda event: event[2]):
        expected.setdefault(user, []).append(item)
    with tempfile.TemporaryDirectory() as folder:
        if form in FILES:
            (Path(folder) / form).write_bytes(FILES[form](rows))
        log = read_events(Path(folder) / form if form in FILES else FRAMES[form](rows), no_user=[])
    assert log.sequences() == expected
    assert log.frame["timestamp"].to_list() == [moment.timestamp() for _, _, moment in events]


def test_a_glob_is_read_in_natural_order(tmp_path):
    (tmp_path / "day10.csv").write_text("Item ID,User ID\nb,1\n")
    (tmp_path / "day2.csv").write_text("user_id,item_id\n1,a\n")
    assert read_events(tmp_path / "day*.csv").sequences() == {"1": ["a", "b"]}


def test_another_encoding_is_named_and_never_guessed(tmp_path):
    (tmp_path / "log.csv").write_bytes("user,item\n1,café\n".encode("cp1252"))
    with pytest.raises(DataError, match="--encoding"):
        read_events(tmp_path / "log.csv")
    assert read_events(tmp_path / "log.csv", encoding="cp1252").sequences() == {"1": ["café"]}


def test_the_refusal_of_russian_text_favours_no_encoding(tmp_path):
    messages = set()
    for text, encoding in (("чай", "cp1251"), ("thé", "cp1252")):
        (path := tmp_path / "log.csv").write_bytes(f"user,item\n1,{text}\n".encode(encoding))
        with pytest.raises(DataError, match=r"does not guess.*cp1251 \(Cyrillic\), cp1252") as refusal:
            read_events(path)
        messages.add(str(refusal.value).partition("recpfn does")[2])
        assert read_events(path, encoding=encoding).sequences() == {"1": [text]}
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Nummer,Bezeichnung,,Farbe,Preis", "A{0},Tasse {0},{0},rot,2.5"),  # one column has no name
        ("Nummer,Bezeichnung,sales_180d", "A{0},Tasse {0},10{0}.5"),  # a name with as many digits as a code has
    ],
)
def test_an_odd_header_is_still_the_header(header, row, tmp_path):
    (path := tmp_path / "items.csv").write_text("\n".join([header, *map(row.format, range(8))]))
    assert read_items(path, text="Bezeichnung").titles == {f"A{n}": f"Tasse {n}" for n in range(8)}


def test_a_row_with_a_stray_separator_is_not_taken_for_the_header(tmp_path):
    rows = [f"A{n},Tasse{', gross' * (n == 5)},rot" for n in range(8)]
    (path := tmp_path / "items.csv").write_text("\n".join(["Nummer,Bezeichnung,Farbe", *rows]))
    with pytest.raises(DataError, match="line 7: 4 cells under 3 column names"):
        read_items(path)


def test_baskets_need_no_header_though_the_first_is_short_and_rare(tmp_path):
    goods = ["milk", "bread", "tea", "rice", "oil", "salt", "jam"]
    baskets = [["figs", "soup", "leeks", "cream"], *((goods * 2)[n % 7 :][: 1 + n % 6] for n in range(30))]
    (path := tmp_path / "baskets.csv").write_text("\n".join(map(",".join, baskets)))
    assert list(read_events(path, user="", basket_start="column_1").sequences().values()) == baskets


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", b"", "no events"),
        ("log.csv", b"user,item\n", "no events"),
        ("log.csv", b"user,thing\n1,a\n", "no item column among 'user', 'thing'.*--item"),
        ("log.csv", b"user_id,customer_id,item\n1,2,a\n", "'user_id' or 'customer_id'"),
        ("log.csv", b"user,item,date\n1,a,03/04/2024\n", "ambiguous.*03/04/2024.*--day-first"),
        ("log.csv", b"user,item,date\n1,a,13/04/2024\n1,a,04/13/2024\n", "day first in '13/04/2024'"),
        ("log.csv", b"user,item,date\n1,a,2024-01-05\n1,b,pending\n", "'date' holds 'pending'"),
        ("log.csv", b"user,item,date\n1,a,2024-02-30\n", "2024-02-30"),
        ("log.csv", b"user,item\n1,a\n2,b,c\n", "line 3"),
        ("log.csv", b"user,item\n1,1.23457E+18\n", "spreadsheet has rounded"),
        ("log.jsonl", b'{"user": 1, "item": 2}\n[3]\n', "line 2"),
        ("log.csv.gz", gzip.compress(b"user,item\n1,a\n")[:-6], "cannot be read"),
        ("log.parquet", b"user,item\n", "cannot be read"),
        ("log.xlsx", b"user,item\n", "cannot be read"),
        ("log.csv", b"user,item\n1," + b"a" * 2 * limits.LINE_BYTES, "line past the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message) as refusal:
        read_events(tmp_path / name)
    assert name in str(refusal.value)


@pytest.mark.parametrize("read", [read_events, read_items])
def test_an_empty_file_is_called_empty(tmp_path, read):
    (tmp_path / "export.csv").touch()
    with pytest.raises(DataError, match=r"export\.csv is empty"):
        read(tmp_path / "export.csv")


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_FROM_BYTES", 1000)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"user,item\n" + b"1,a\n" * 1_000_000))
    with pytest.raises(DataError, match="unpacks to more"):
        read_events(tmp_path / "log.csv.gz")


def test_movielens_and_recbole_catalogues(tmp_path):
    (tmp_path / "movies.dat").write_text('1::"Heat", Part 2 (1995)::Action|Crime\n')
    (tmp_path / "films.item").write_text('item_id:token\tmovie_title:token_seq\n1\t"Heat", Part 2 (1995)\n')
    for name in ("movies.dat", "films.item"):
        assert read_items(tmp_path / name).titles == {"1": '"Heat", Part 2 (1995)'}


def test_a_time_column_with_one_value_is_still_the_time():
    log = read_events(pl.DataFrame({"SESSION ID": ["1", "a"], "Asin": ["2", "b"], "Ts": PROOF.isoformat()}))
    assert log.frame["timestamp"].to_list() == [PROOF.timestamp()] * 2
