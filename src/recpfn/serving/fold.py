"""Taking a journal into its folder: python -m recpfn.serving.fold FOLDER DEVICE [reread] < STORE.

The service runs it as a process of its own, which gives back all the memory that building tables takes. The store's
URL comes on stdin, as JSON, since other users can see a command's arguments.
"""

import json
import signal
import sys
from contextlib import closing
from pathlib import Path

from recpfn.errors import DataError
from recpfn.persistence.storage import locked
from recpfn.serving.journal import Journal, News
from recpfn.serving.pending import Pending
from recpfn.snapshot import Snapshot


def fold(folder: Path, device: str, reread: bool, store: str | None = None) -> None:
    """The folder records the last entry that it holds, so no stop at any point can make one count twice."""
    with locked(folder), closing(Journal(folder, store)) as journal:
        snapshot = Snapshot.load(folder, device)
        pending = Pending(position := snapshot.position_in(journal.name), snapshot.forgotten)
        check_belonging(folder, position, news := journal.after(position))
        if news.entries or reread:
            pending.take(news.entries)
            snapshot.with_journal(journal.name, pending.position, pending.changes(), reread).save(folder)


def check_belonging(folder: Path, position: int, news: News) -> None:
    if position < news.dropped:
        raise DataError(
            f"{folder} lacks events or removals that its journal has handed over, so it is another folder or an older "
            "copy. Put the right one back, or give this one a new journal."
        )
    if position > news.head:
        raise DataError(f"{folder} is ahead of its journal, which must be an older copy. Give it a new journal.")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the service, which waits for this
    try:
        fold(Path(sys.argv[1]), sys.argv[2], "reread" in sys.argv[3:], json.load(sys.stdin))
    except (DataError, OSError) as error:
        sys.exit(str(error))
