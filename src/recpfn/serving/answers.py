"""From the service's questions to its answers, with no frames on the way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from recpfn.data.histories import Keyed
from recpfn.ranking.options import ListOptions
from recpfn.ranking.shared import FEWEST_USERS
from recpfn.serving.journal import Entry
from recpfn.serving.messages import Question, Subject
from recpfn.snapshot import Snapshot


class Asked(NamedTuple):
    subject: Subject
    pending: tuple[Entry, ...] = ()  # the user's entries that the tables do not hold


def recommend(snapshot: Snapshot, question: Question, batch: Sequence[Asked]) -> list[dict[str, Any]]:
    """The batch is all of users, or has none, and shares the `question`'s options."""
    (asked, unknown), given = _queries(snapshot, batch), question.model_dump(exclude={"user_id", "history", "item_id"})
    given["exclude_seen"] = question.exclude_seen if question.item_id is None else True
    given["horizon"] = None if question.user_id is None else question.horizon
    ranked = snapshot.rank(asked, ListOptions(**given, on_unknown="ignore"))
    answers: list[dict[str, Any]] = [{"items": [], "unknown": ids} for ids in unknown]
    for (query, rank, score, from_model), item in zip(
        zip(*(column.tolist() for column in (*ranked[:2], *ranked[3:])), strict=True),
        snapshot.named(ranked.items),
        strict=True,
    ):
        item["score"], item["rank"], item["source"] = score, rank, "model" if from_model else "fallback"
        answers[query]["items"].append(item)
    return answers


def explain(snapshot: Snapshot, asked: Asked, suggestion: str) -> dict[str, Any]:
    item, shared = snapshot.shared_reasons(_queries(snapshot, [asked])[0], suggestion)
    links = zip(snapshot.named([link.item for link in shared.links]), shared.links, strict=True)
    return snapshot.named([item])[0] | {
        "users": shared.users if shared.users >= FEWEST_USERS else None,
        "links": [name | link._asdict() for name, link in links],
        "patterns": [{"items": snapshot.named(items), "users": users} for items, users in shared.patterns],
    }


def warm_up(snapshot: Snapshot) -> None:
    """So that no request waits for a kernel to load or for titles to be joined."""
    question, item = Question.model_construct(user_id="anyone"), snapshot.search("", 1)[0]["item_id"]
    recommend(snapshot, question, [Asked(question, (Entry(0, "", item, 0),))])


def _queries(snapshot: Snapshot, batch: Sequence[Asked]) -> tuple[Keyed, list[list[str]]]:
    """And for each, the ids that are not known."""
    if batch[0].subject.user_id is None:
        given: list[Any] = [[s.item_id] if s.history is None else s.history for s, _ in batch]
        return snapshot.of_clean_histories(given)
    users = [None if pending and pending[0].item is None else str(s.user_id) for s, pending in batch]
    events = [[(entry.item, entry.time) for entry in pending if entry.item is not None] for _, pending in batch]
    known = [user is not None and snapshot.has_user(user) for user in users]
    unknown = [
        [] if is_known or own else [str(s.user_id)] for is_known, own, (s, _) in zip(known, events, batch, strict=True)
    ]
    return snapshot.of_clean_users(users, events), unknown
