"""The journal of acknowledged changes: where it is stored, how workers follow it, and how it enters the folder."""

from recpfn.serving.journal.entries import Entry
from recpfn.serving.journal.entries import Operation as Change
from recpfn.serving.journal.journal import Journal
from recpfn.serving.journal.stores import NAME

__all__ = ["NAME", "Change", "Entry", "Journal"]
