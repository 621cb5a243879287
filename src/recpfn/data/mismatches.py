"""Warnings for a catalogue or embeddings that cannot help with the log that they came with."""

import warnings

from recpfn.data.catalogue import ID, Catalogue
from recpfn.data.embeddings import Embeddings
from recpfn.data.events import EventLog
from recpfn.data.names import listing
from recpfn.errors import DataWarning


def warn_of_unusable_items(log: EventLog, catalogue: Catalogue | None, embeddings: Embeddings | None) -> None:
    described = {} if catalogue is None else {catalogue.source: catalogue.frame[ID]}
    for source, ids in (described | ({} if embeddings is None else {"The embeddings": embeddings.ids})).items():
        if not log.frame["item_id"].is_in(ids.implode()).any():
            samples = listing(ids.head(3)), listing(log.frame["item_id"].unique(maintain_order=True).head(3))
            warnings.warn("{}: none of the ids ({}) is in the log ({}).".format(source, *samples), DataWarning, 3)
    if catalogue is not None and embeddings is None and not catalogue.text_columns and catalogue.options.text is None:
        message = (
            f"{catalogue.source} has no title column among {listing(catalogue.frame.columns)}, so its text is not "
            "used. Name one with read_items(text=) (--items-text)."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
