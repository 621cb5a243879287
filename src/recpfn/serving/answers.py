"""From the service's questions to its answers, with no frames on the way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.asking import Asking
from recpfn.data.arrivals import merged
from recpfn.errors import DataError
from recpfn.fitted import Fitted
from recpfn.ranking.shared import FEWEST_USERS, find_shared
from recpfn.sequences import Sequences
from recpfn.serving.journal import Entry
from recpfn.serving.messages import Question, Subject


class Asked(NamedTuple):
    subject: Subject
    pending: tuple[Entry, ...] = ()  # the user's entries that the tables do not hold


def recommend(fitted: Fitted, options: Question, batch: Sequence[Asked]) -> list[dict[str, Any]]:
    """The batch is all of users, or has none, and shares the `options`."""
    data, (histories, unknown) = fitted.data, _histories(fitted, batch)
    exclude_seen = options.exclude_seen or options.item_id is not None
    asking = Asking(
        options.k, exclude_seen, options.allow, options.deny, options.where, options.cap, "ignore", options.at
    )
    ranked = fitted.ranker.rank(asking.request(data, pl.Series(np.arange(len(batch))), histories))
    answers: list[dict[str, Any]] = [{"items": [], "unknown": ids} for ids in unknown]
    for (query, rank, score, from_model), item in zip(
        zip(*(column.tolist() for column in (*ranked[:2], *ranked[3:])), strict=True),
        named(fitted, ranked.items),
        strict=True,
    ):
        item["score"], item["rank"], item["source"] = score, rank, "model" if from_model else "fallback"
        answers[query]["items"].append(item)
    return answers


def explain(fitted: Fitted, asked: Asked, suggestion: str) -> dict[str, Any]:
    data, item = fitted.data, fitted.data.items.number(suggestion)
    if item < 0:
        raise DataError(f"Unknown item: {suggestion!r}.")
    shared = find_shared(data.settled_histories, data.vectors, _histories(fitted, [asked])[0].items, item)
    links = zip(named(fitted, [link.item for link in shared.links]), shared.links, strict=True)
    return named(fitted, [item])[0] | {
        "users": shared.users if shared.users >= FEWEST_USERS else None,
        "links": [name | link._asdict() for name, link in links],
        "patterns": [{"items": named(fitted, items), "users": users} for items, users in shared.patterns],
    }


def search(fitted: Fitted, words: str, limit: int) -> list[dict[str, Any]]:
    """The items whose title or id holds every word, best-sellers first."""
    data, order = fitted.data, fitted.ranker.best_sellers
    for word in words.lower().split():
        order = order[data.search_text.gather(order).str.contains(word, literal=True).to_numpy()]
    return named(fitted, order[:limit])


def named(fitted: Fitted, items: Any) -> list[dict[str, Any]]:
    data, rows = fitted.data, np.asarray(items, np.uint32)
    pairs = zip(data.items.text[rows].to_list(), data.titles[rows].to_list(), strict=True)
    return [{"item_id": item, "title": title} for item, title in pairs]


def warm_up(fitted: Fitted) -> None:
    """So that no request waits for a kernel to load or for titles to be joined."""
    question = Question.model_construct(user_id=fitted.data.users.ordered[0])
    recommend(fitted, question, [Asked(question, (Entry(0, "", fitted.data.items.ordered[0], 0),))])


def _histories(fitted: Fitted, batch: Sequence[Asked]) -> tuple[Sequences, list[list[str]]]:
    """And for each, the ids that are not known."""
    data = fitted.data
    if batch[0].subject.user_id is None:
        given: list[Any] = [[s.item_id] if s.history is None else s.history for s, _ in batch]
        histories = Sequences.from_lists([[data.items.number(item) for item in items] for items in given])
        unknown = [[item for item in dict.fromkeys(items) if data.items.number(item) < 0] for items in given]
        return histories.keep(histories.items >= 0), unknown
    users = [-1 if pending and pending[0].item is None else data.users.number(str(s.user_id)) for s, pending in batch]
    events = [[entry for entry in pending if entry.item is not None] for _, pending in batch]
    unknown = [[] if n >= 0 or own else [str(s.user_id)] for n, own, (s, _) in zip(users, events, batch, strict=True)]
    histories = data.histories_of(np.array(users))
    if any(events):
        new = Sequences.from_lists([[data.items.number(entry.item) for entry in own] for own in events])
        if data.has_clock:
            new = replace(new, times=np.array([entry.time for own in events for entry in own], float))
        histories = merged(histories, new.keep(new.items >= 0))
    return histories, unknown
