"""Warnings for a catalogue, embeddings or users that cannot help with the log that they came with."""

import warnings

from recpfn.data.catalogue import ID, Catalogue
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import Embeddings
from recpfn.data.events import EventLog
from recpfn.data.users import USER
from recpfn.errors import DataWarning
from recpfn.io.names import listing


def warn_of_unusable_items(log: EventLog, catalogue: Catalogue | None, embeddings: Embeddings | None) -> None:
    described = {} if catalogue is None else {catalogue.source: catalogue.frame[ID]}
    for source, ids in (described | ({} if embeddings is None else {"The embeddings": embeddings.ids})).items():
        if not log.frame["item_id"].is_in(ids.implode()).any():
            samples = listing(ids.head(3)), listing(log.frame["item_id"].unique(maintain_order=True).head(3))
            warnings.warn("{}: none of the ids ({}) is in the log ({}).".format(source, *samples), DataWarning, 4)
    if catalogue is not None and embeddings is None and not catalogue.text_columns and catalogue.options.text is None:
        message = (
            f"{catalogue.source} has no title column among {listing(catalogue.frame.columns)}, so its text is not "
            "used. Name one with read_items(text=) (--items-text)."
        )
        warnings.warn(message, DataWarning, stacklevel=4)


def warn_of_unusable_users(data: Dataset, are_read: bool) -> None:
    if data.user_table is None:
        return
    if not are_read:
        warnings.warn("This model cannot use the users' columns. The default one can.", DataWarning, stacklevel=4)
    elif (data.users.numbers(ids := data.user_table[USER]) < 0).all():
        message = (
            f"The users: none of the ids ({listing(ids.head(3))}) is in the log ({listing(data.users.text.head(3))})."
        )
        warnings.warn(message, DataWarning, stacklevel=4)
