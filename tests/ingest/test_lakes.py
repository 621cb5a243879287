"""Delta and Iceberg tables, written by their own libraries, from which a user's rows have been deleted."""

import polars as pl
import pytest

from recpfn import DataError, read_events

LOG = pl.DataFrame({"user_id": ["ann", "ann", "gone"], "item_id": ["a", "b", "c"]})


def delta(folder):
    from deltalake import DeltaTable, write_deltalake

    write_deltalake(folder / "log", LOG.to_arrow())
    DeltaTable(folder / "log").delete("user_id = 'gone'")
    return folder / "log"


def iceberg(folder):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("shop", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.log", LOG.to_arrow().schema, location=(folder / "log").as_uri())
    table.append(LOG.to_arrow())
    table.delete("user_id = 'gone'")
    return folder / "log"


@pytest.mark.parametrize("write", [delta, iceberg])
def test_a_table_is_read_without_its_deleted_rows_and_its_files_are_refused(write, tmp_path):
    table = write(tmp_path)
    assert read_events(table).sequences() == {"ann": ["a", "b"]}
    for files in (table / "**" / "*.parquet", tmp_path / "**" / "*.parquet"):
        with pytest.raises(DataError, match="deleted rows"):
            read_events(files)


def test_a_glob_skips_the_unfinished_parts_of_spark(tmp_path):
    (tmp_path / "_temporary" / "0").mkdir(parents=True)
    LOG.write_parquet(tmp_path / "part-0.parquet")
    LOG.write_parquet(tmp_path / "_temporary" / "0" / "part-0.parquet")
    assert len(read_events(tmp_path / "**" / "*.parquet")) == 3
