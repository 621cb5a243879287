"""What is known of users: a table of their own, and columns of the log such as device or region."""

import polars as pl

from recpfn.arguments import TableLike
from recpfn.errors import DataError
from recpfn.ingest.ids import id_text
from recpfn.ingest.loading import load_table
from recpfn.ingest.roles.lookup import require_column
from recpfn.ingest.roles.names import has_name
from recpfn.ingest.schema import USER_ID
from recpfn.io.names import plain
from recpfn.io.tables import as_text


def read_user_table(users: TableLike, named: str | None) -> pl.DataFrame:
    """Return a row for each user, all as text. The id column has a usual name, or `named`, which is the log's."""
    table = load_table(users, "users")
    names = table.frame.columns
    has_usual = any(has_name(name, "user") for name in names)
    wanted = [plain(named or "")] if has_usual else [plain(named or ""), "id"]
    key = require_column(names, "user", next((name for name in names if plain(name) in wanted), None), table.source)
    columns = [as_text(table.frame[name]) for name in names if name not in (key, USER_ID)]
    frame = pl.DataFrame([id_text(table.frame[key], table.source).alias(USER_ID), *columns]).drop_nulls(USER_ID)
    if frame.width == 1:
        raise DataError(f"{table.source} has no column beside {key!r}, so it says nothing of the users.")
    return frame.unique(USER_ID, keep="last", maintain_order=True)
