import polars as pl
import pytest

from recpfn.io.output import write_table

FRAME = pl.DataFrame({"item_id": ["-5", "=1+1", "007"], "title": ["=SUM(A1)", "@home, -20%", "Mug"]})


def test_formulas_stay_text_in_a_spreadsheet_and_unchanged_elsewhere(tmp_path):
    for suffix in ("csv", "parquet", "jsonl"):
        write_table(FRAME, tmp_path / f"out.{suffix}")
    expected = ["item_id,title", "-5,'=SUM(A1)", "'=1+1,\"'@home, -20%\"", "007,Mug"]
    assert (tmp_path / "out.csv").read_text().splitlines() == expected
    assert pl.read_parquet(tmp_path / "out.parquet").equals(FRAME) and pl.read_ndjson(tmp_path / "out.jsonl").equals(
        FRAME
    )


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(pl.exceptions.ComputeError):
        write_table(pl.DataFrame({"nested": [[1]]}), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
