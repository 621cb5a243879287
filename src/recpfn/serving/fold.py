"""Taking a journal into its folder: python -m recpfn.serving.fold FOLDER DEVICE [reread].

The service runs it as a process of its own, which gives back all the memory that building tables takes.
"""

import signal
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import polars as pl

from recpfn.errors import DataError
from recpfn.saved import read_saved, write_saved
from recpfn.serving.journal import Journal
from recpfn.storage import locked

COLUMNS = {"number": pl.Int64, "user_id": pl.String, "item_id": pl.String, "timestamp": pl.Float64}


def fold(folder: Path, device: str, reread: bool) -> None:
    """The folder records the last entry that it holds, so no stop at any point can make one count twice."""
    with locked(folder), closing(Journal(folder)) as journal:
        fitted = read_saved(folder, device)
        entries = journal.after(fitted.origin.journal.get(journal.name, 0))
        events, removes = pl.DataFrame(entries, COLUMNS, orient="row"), pl.col("item_id").is_null()
        # A removal has taken the user's earlier events out of the journal, so removals go first.
        if (fitted.data.users.numbers(leaving := events.filter(removes)["user_id"]) >= 0).any():
            fitted = fitted.refreshed(without_users=leaving)
        events = events.filter(~removes).drop([] if fitted.data.has_clock else ["timestamp"])
        data = fitted.data.extended(events, None, None)
        fitted = replace(fitted, data=data).refreshed() if reread else fitted.updated(data)
        position = {journal.name: entries[-1].number} if entries else fitted.origin.journal
        write_saved(folder, replace(fitted, origin=replace(fitted.origin, journal=position)))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, which waits for this
    try:
        fold(Path(sys.argv[1]), sys.argv[2], reread="reread" in sys.argv[3:])
    except (DataError, OSError) as error:
        sys.exit(str(error))
