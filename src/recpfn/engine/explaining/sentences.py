"""A reason in one sentence, for a shop to show its customer. It rests only on what five users or more share."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from recpfn.arguments import ExplainedQuestion
from recpfn.dataset.feedback import liked_events
from recpfn.dataset.sequences import Sequences
from recpfn.engine.explaining.shared import FEWEST_USERS, Shared, find_shared
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.io.names import listing

FOLLOWED = {
    "together": "Often bought together with {}.",
    "cart": "Often bought together with {}, which is in your cart.",
    "similar": "People who looked at {} also considered this.",
    "search": "It matches your search, and people who chose {} often chose it too.",
    "audience": "You chose {}, and people who did often went on to this.",
}
RESEMBLES = {
    "similar": "Similar to {}.",
    "together": "From the same range as {}.",
    "search": "It matches your search, and is similar to {}.",
}


def sentence(
    question: ExplainedQuestion, history: np.ndarray, item: int, shared: Shared, name_of: Callable[[int], str]
) -> str:
    """Word the strongest reason for an item, to suit the question that it answered."""
    if question not in get_args(ExplainedQuestion):
        raise DataError(f"question must be one of {listing(get_args(ExplainedQuestion))}, not {question!r}.")
    is_popular = shared.users >= FEWEST_USERS
    if question == "trending":
        return "Popular right now." if is_popular else "Chosen lately."
    if times := int((history == item).sum()):
        had = "You chose this " + {1: "before", 2: "twice before"}.get(times, f"{times} times before")
        return had + (", and it may be time again." if question == "again" else ".")

    near = next((link for link in shared.links if link.soon_after or link.both), None)
    alike = max((link for link in shared.links if link.is_alike), key=lambda link: link.likeness or 0, default=None)
    if alike and (question == "similar" or not near):
        return RESEMBLES.get(question, "Similar to {}, which you chose.").format(name_of(alike.item))
    if near and not near.soon_after:
        return f"Popular with people who also chose {name_of(near.item)}."
    if near:
        return FOLLOWED.get(question, "People who chose {} often went on to this.").format(name_of(near.item))
    if question == "search":
        return "It matches your search."
    return "Popular with other customers." if is_popular else "Something you may not have seen."


def liked_items(snapshot: Snapshot, history: Sequences) -> np.ndarray:
    """Return the items of a history that a reason may name: none that was disliked, returned or abandoned."""
    return liked_events(snapshot.as_products(history)).items


def shared_reasons(
    snapshot: Snapshot, history: np.ndarray, item: int, question: ExplainedQuestion
) -> tuple[Shared, str]:
    """Return what speaks for an item as far as anyone may be shown, and the same in a sentence.

    The items are numbered as the scorer knows them, so they are products if the catalogue has variants.
    """
    data = snapshot.model_data
    shared = find_shared(data.events.settled, data.item_info.vectors, history, item)

    def name_of(number: int) -> str:
        title = data.item_info.titles[number] if snapshot.products else snapshot.catalogue.titles([int(number)])[0]
        return title or data.items.text[number]

    return shared, sentence(question, history, item, shared, name_of)
