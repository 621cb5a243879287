"""Taking a journal into its folder: python -m recpfn.serving.fold FOLDER DEVICE [reread] < ITEMS.

The service runs it as a process of its own, which gives back all the memory that building tables takes. ITEMS is
a JSON list of the items to remove.
"""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.persistence.storage import locked
from recpfn.serving.journal import Journal
from recpfn.snapshot import Snapshot

COLUMNS = {"number": pl.Int64, "user_id": pl.String, "item_id": pl.String, "timestamp": pl.Float64}


def fold(folder: Path, device: str, reread: bool, delisted: Sequence[str] = ()) -> None:
    """The folder records the last entry that it holds, so no stop at any point can make one count twice."""
    with locked(folder), closing(Journal(folder)) as journal:
        snapshot = Snapshot.load(folder, device)
        if delisted:
            snapshot = snapshot.without_items(pl.Series(delisted))
        entries = journal.after(position := snapshot.position_in(journal.name))
        rows, removes = pl.DataFrame(entries, COLUMNS, orient="row").drop("number"), pl.col("item_id").is_null()
        # A removal has taken the user's earlier events out of the journal, so removals go first.
        changes = rows.filter(~removes), rows.filter(removes)["user_id"]
        snapshot.with_journal(journal.name, entries[-1].number if entries else position, *changes, reread).save(folder)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, which waits for this
    try:
        fold(Path(sys.argv[1]), sys.argv[2], "reread" in sys.argv[3:], json.load(sys.stdin))
    except (DataError, OSError) as error:
        sys.exit(str(error))
