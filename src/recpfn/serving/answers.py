"""From the service's questions to its answers, with no frames on the way."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recpfn.data.changes import Person
from recpfn.data.histories import Keyed
from recpfn.ranking.fill import SOURCES, Ranked
from recpfn.ranking.options import ListOptions
from recpfn.ranking.placements import Slot, Visit
from recpfn.ranking.rules import Rules, report_unknown
from recpfn.ranking.shared import FEWEST_USERS
from recpfn.serving.messages import Campaign, Question, Subject, Trend, Visitor, Why
from recpfn.snapshot import Snapshot


class Asked(NamedTuple):
    subject: Subject
    person: Person | None = None  # if it is a user


def recommend(snapshot: Snapshot, q: Question, batch: Sequence[Asked]) -> list[dict[str, Any]]:
    """The batch is all of users, or has none, and shares the options of `q`."""
    (asked, unknown), horizon = _queries(snapshot, batch), None if q.user_id is None else q.horizon
    seen = (q.exclude_seen, q.only_seen) if q.item_id is None else (True, False)
    options = ListOptions(q.k, Rules(**q.rules), "ignore", q.at, *seen, horizon, q.target, q.context, q.relation)
    ranked = snapshot.rank(snapshot.with_carts(asked, q.after, options), options)
    answers: list[dict[str, Any]] = [{"items": [], "unknown": ids} for ids in unknown]
    for query, item in zip(ranked.queries.tolist(), _suggestions(snapshot, ranked), strict=True):
        answers[query]["items"].append(item)
    return answers


def trending(snapshot: Snapshot, asked: Trend) -> list[dict[str, Any]]:
    options = ListOptions(asked.k, Rules(**asked.rules), "ignore", target=asked.target)
    return _suggestions(snapshot, snapshot.trending(options, asked.among))


def audience(snapshot: Snapshot, asked: Campaign, leaving: set[str]) -> list[dict[str, Any]]:
    """Without the users who were removed since the tables were built."""
    targets = snapshot.of_items([asked.item_id])
    report_unknown(targets.unknown, "item", "", "raise")
    options = ListOptions(asked.k, at=asked.at, exclude_seen=asked.exclude_seen, target=asked.target)
    found = snapshot.audience(targets, options, asked.among).select("user_id", "score").iter_rows()
    staying = [(str(user), score) for user, score in found if str(user) not in leaving]
    return [{"user_id": user, "score": score, "rank": rank} for rank, (user, score) in enumerate(staying, 1)]


def place(
    snapshot: Snapshot,
    slots: Mapping[str, Slot],
    visitor: Visitor,
    person: Person | None,
    rested: Mapping[str, list[str]] | None = None,
) -> dict[str, Any]:
    found: Any = visitor.found
    visit = Visit(visitor.item_id, visitor.cart, found, visitor.context, visitor.at)
    lists = snapshot.place(slots, None if person is None else snapshot.of_people([person]), visit, rested)
    return {"slots": {slot: _suggestions(snapshot, ranked) for slot, ranked in lists.items()}}


def explain(snapshot: Snapshot, asked: Asked, why: Why) -> dict[str, Any]:
    target = snapshot.of_items([why.suggestion])
    report_unknown(target.unknown, "item", "", "raise")
    item = int(target.sequences.items[0])
    shared, sentence = snapshot.shared_reasons(_queries(snapshot, [asked])[0].sequences.items, item, why.question)
    links = zip(snapshot.named([link.item for link in shared.links]), shared.links, strict=True)
    return snapshot.named([item])[0] | {
        "sentence": sentence,
        "users": shared.users if shared.users >= FEWEST_USERS else None,
        "links": [name | link._asdict() for name, link in links],
        "patterns": [{"items": snapshot.named(items), "users": users} for items, users in shared.patterns],
    }


def _suggestions(snapshot: Snapshot, ranked: Ranked) -> list[dict[str, Any]]:
    items = snapshot.named(ranked.items)
    for item, rank, score, source in zip(
        items, *(x.tolist() for x in (ranked.ranks, ranked.scores, ranked.sources)), strict=True
    ):
        item["score"], item["rank"], item["source"] = score, rank, SOURCES[source]
    return items


def warm_up(snapshot: Snapshot) -> None:
    """So that no request waits for a kernel to load or for titles to be joined."""
    question, item = Question.model_construct(user_id="anyone"), snapshot.search("", 1)[0]["item_id"]
    recommend(snapshot, question, [Asked(question, Person((), ((0, {"item_id": item, "timestamp": 0}),)))])


def _queries(snapshot: Snapshot, batch: Sequence[Asked]) -> tuple[Keyed, list[list[str]]]:
    """And for each, the ids that are not known."""
    if batch[0].subject.user_id is None:
        given: list[Any] = [[s.item_id] if s.history is None else s.history for s, _ in batch]
        return snapshot.of_clean_histories(given)
    people = [person for _, person in batch if person is not None]
    known = [bool(person.events) or any(map(snapshot.has_user, person.sources)) for person in people]
    unknown = [[] if is_known else [str(own.subject.user_id)] for is_known, own in zip(known, batch, strict=True)]
    return snapshot.of_people(people), unknown
