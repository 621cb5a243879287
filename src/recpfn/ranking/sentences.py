"""A reason in one sentence, for a shop to show its customer. It rests only on what five users or more share."""

from collections.abc import Callable
from typing import get_args

import numpy as np

from recpfn.data.inputs import Question
from recpfn.errors import DataError
from recpfn.io.names import listing
from recpfn.ranking.shared import FEWEST_USERS, Shared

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


def sentence(question: Question, history: np.ndarray, item: int, shared: Shared, name_of: Callable[[int], str]) -> str:
    if question not in get_args(Question):
        raise DataError(f"question must be one of {listing(get_args(Question))}, not {question!r}.")
    is_popular, times = shared.users >= FEWEST_USERS, int((history == item).sum())
    if question == "trending":
        return "Popular right now." if is_popular else "Chosen lately."
    if times:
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
