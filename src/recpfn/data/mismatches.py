"""Warnings for a catalogue, embeddings or users that cannot help with the log that they came with."""

import warnings

from recpfn.data.catalogue import ID, Catalogue
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import Embeddings
from recpfn.data.events import EventLog
from recpfn.data.users import USER
from recpfn.errors import DataWarning
from recpfn.io.names import listing

UNDESCRIBED = 0.05  # of the log's items, which fees and delisted products explain


def warn_of_unusable_items(log: EventLog, catalogue: Catalogue | None, embeddings: Embeddings | None) -> None:
    described = {} if catalogue is None else {catalogue.source: catalogue.frame[ID]}
    for source, ids in (described | ({} if embeddings is None else {"The embeddings": embeddings.ids})).items():
        logged = log.frame["item_id"].unique(maintain_order=True)
        lacking = logged.filter(~logged.is_in(ids.implode()))
        if len(lacking) == len(logged):
            message = f"{source}: none of the ids ({listing(ids.head(3))}) is in the log ({listing(logged.head(3))})."
        elif len(lacking) > UNDESCRIBED * len(logged):
            message = (
                f"{source}: only {1 - len(lacking) / len(logged):.0%} of the log's items are there. It lacks "
                f"{listing(lacking.head(3))}, and has ids such as {ids[0]!r}. Do both use the same kind of id?"
            )
        else:
            continue
        warnings.warn(message, DataWarning, stacklevel=4)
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
