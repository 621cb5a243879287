"""Whatever the caller brings as one table, whose header is found by the names that logs and catalogues usually have."""

from dataclasses import replace
from typing import Any

from recpfn.data.names import ALL_USUAL
from recpfn.io.options import FileOptions
from recpfn.io.tables import Table, read_table


def load_table(data: Any, what: str, options: FileOptions | None = None) -> Table:
    options = options or FileOptions()
    return read_table(data, what, replace(options, named=(*ALL_USUAL, *options.named)))
