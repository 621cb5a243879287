"""From the service's messages to the engine's requests, and from its answers to replies, with no frame on the way."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.arguments import Where
from recpfn.dataset.sequences import Sequences
from recpfn.engine.answering import answer
from recpfn.engine.explaining.sentences import liked_items, shared_reasons
from recpfn.engine.explaining.shared import FEWEST_USERS
from recpfn.engine.keys import report_unknown
from recpfn.engine.questions.audience import Audiences
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.pairs import PairScores
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.request import Exposure, QuestionName, Request
from recpfn.engine.resolving import users_among, with_carts
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects, anonymous, of_anonymous, of_items, of_sequences, with_pairs
from recpfn.io import limits
from recpfn.model.scorer import EvidenceScorer
from recpfn.serving.http.messages import (
    Campaign,
    ForUser,
    Grouping,
    Pairs,
    Question,
    Search,
    Subject,
    Trend,
    Visitor,
    Why,
)
from recpfn.serving.http.naming import Reply, name_items, name_products, suggestions
from recpfn.serving.journal.answer_log import Paging
from recpfn.serving.journal.pending import Person
from recpfn.serving.journal.people import of_people
from recpfn.site.pages import Visit, fill_page
from recpfn.site.slots import Slot

MOST_ACTIVE = 20_000  # users with pending events who are scored for an audience


class Asked(NamedTuple):
    """A subject, with what is pending for its user if it names one."""

    subject: Subject
    person: Person | None = None


def paging_of(question: ForUser) -> Paging:
    rules = question.rules
    return Paging(rules.get("offset"), list_key(question, type(question).__name__) if rules.get("explore") else None)


def list_key(asked: ForUser | Visitor, name: str) -> str:
    """Return a digest that is the same for all pages of one list. `name` is of the placement or the question."""
    text = name + asked.model_dump_json(exclude={"offset", "at"})
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def recommend(
    snapshot: Snapshot, question: Question, batch: Sequence[Asked], exposure: Exposure | None = None
) -> list[Reply]:
    """Answer a batch, whose subjects are all of one kind and share the options of `question`."""
    subjects, unknown = _subjects(snapshot, batch)
    request = _request_for_user(question.relation, question, exposure)
    if question.history is not None or question.item_id is not None:
        request.refuse_options("A question with history or item_id", "horizon")
        request = request.replace(horizon=None)
    ranked = answer(snapshot, request, with_carts(snapshot, subjects, question.after, request))
    rows = suggestions(snapshot, ranked)
    starts = np.searchsorted(ranked.queries, np.arange(len(batch) + 1)).tolist()
    return [
        {"items": rows[start:end], "unknown": ids} for (start, end), ids in zip(pairwise(starts), unknown, strict=True)
    ]


def groups(snapshot: Snapshot, asked: Grouping, person: Person | None, exposure: Exposure | None) -> Reply:
    request = _request_for_user("groups", asked, exposure, by=asked.by, per_group=asked.per_group)
    subjects = _visitor_with_cart(snapshot, asked, person, request)
    grouped = answer(snapshot, request, subjects, Grouped)
    return {"items": suggestions(snapshot, grouped), "unknown": _unknown_user(snapshot, asked.user_id, person)}


def rerank(snapshot: Snapshot, asked: Search, person: Person | None, exposure: Exposure | None) -> Reply:
    request = _request_for_user("rerank", asked, exposure, found=asked.found, personal=asked.personal)
    subjects = _visitor_with_cart(snapshot, asked, person, request)
    reranked = answer(snapshot, request, subjects, Reranked)
    unknown = [*_unknown_user(snapshot, asked.user_id, person), *reranked.unknown]
    return {"items": suggestions(snapshot, reranked), "unknown": unknown}


def score(snapshot: Snapshot, asked: Pairs, people: Mapping[str, Person]) -> Reply:
    """Score pairs. `people` are their distinct users."""
    users = pl.Series([str(pair.user_id) for pair in asked.pairs])
    items = pl.Series([str(pair.item_id) for pair in asked.pairs])
    subjects = _by_user_id(snapshot, people)
    request = Request("pairs", horizon="auto", target=asked.target, at=asked.at, within=asked.within)
    scored = answer(snapshot, request, with_pairs(snapshot, subjects, users, items), PairScores)
    unknown = [found for user, person in people.items() for found in _unknown_user(snapshot, user, person)]
    unknown += items.filter(snapshot.item_ids.numbers(items) < 0).unique(maintain_order=True).to_list()
    return {"scores": scored.scores.tolist(), "unknown": unknown}


def trending(snapshot: Snapshot, asked: Trend) -> list[Reply]:
    request = Request("trending", asked.k, asked.rules, "ignore", target=asked.target, among=asked.among)
    return suggestions(snapshot, answer(snapshot, request, anonymous()))


def audience(snapshot: Snapshot, asked: Campaign, people: Mapping[str, Person]) -> list[Reply]:
    """Return an item's audience. `people` have changed since the tables were built, and count as they now are."""
    item = of_items(snapshot, [asked.item_id])
    report_unknown(item.unknown, "item", "", "raise")
    options = asked.model_dump(include={"exclude_seen", "target", "among", "at", "within"})
    leaving = {user for user, person in people.items() if user not in person.sources and not person.events}
    request = Request("audience", min(asked.k + len(leaving), limits.K), {"min_score": asked.min_score}, **options)
    active = _active_users(snapshot, people, asked.among)
    subjects = _by_user_id(snapshot, {user: people[user] for user in active}) if active else None
    found = answer(snapshot, request, item._replace(active_users=subjects), Audiences)
    known = snapshot.data.users.text
    users = [known[number] if number < len(known) else active[number - len(known)] for number in found.users.tolist()]
    staying = [(user, score) for user, score in zip(users, found.scores.tolist(), strict=True) if user not in leaving]
    return [{"user_id": user, "score": score, "rank": rank} for rank, (user, score) in enumerate(staying[: asked.k], 1)]


def place(
    snapshot: Snapshot,
    slots: Mapping[str, Slot],
    visitor: Visitor,
    person: Person | None,
    resting: Mapping[str, list[str]] | None = None,
    exposure: Exposure | None = None,
    is_public: bool = False,
) -> dict[str, list[Reply]]:
    """Return each slot's suggestions."""
    item = None if visitor.item_id is None else [visitor.item_id]
    visit = Visit(
        item,
        visitor.cart,
        visitor.found,
        visitor.context,
        visitor.at,
        visitor.where,
        visitor.offset,
        exposure,
        is_public,
    )
    page = fill_page(snapshot, slots, _visitor(snapshot, visitor.user_id, person), visit, resting)
    return {name: suggestions(snapshot, placed, slots[name].columns) for name, placed in page.items()}


def explain(snapshot: Snapshot, asked: Asked, why: Why) -> Reply:
    suggestion = of_items(snapshot, [why.suggestion])
    report_unknown(suggestion.unknown, "item", "", "raise")
    item = int(snapshot.as_products(suggestion.sequences).items[0])
    history = liked_items(snapshot, _subjects(snapshot, [asked])[0].sequences)
    shared, sentence = shared_reasons(snapshot, history, item, why.question)
    links = zip(name_products(snapshot, [link.item for link in shared.links]), shared.links, strict=True)
    return name_items(snapshot, suggestion.sequences.items)[0] | {
        "sentence": sentence,
        "users": shared.users if shared.users >= FEWEST_USERS else None,
        "links": [name | link._asdict() for name, link in links],
        "patterns": [{"items": name_products(snapshot, items), "users": users} for items, users in shared.patterns],
    }


def _request_for_user(question: QuestionName, asked: ForUser, exposure: Exposure | None, **more: Any) -> Request:
    return Request(
        question,
        k=asked.k,
        rules=asked.rules,
        on_unknown="ignore",
        at=asked.at,
        exclude_seen=asked.exclude_seen,
        only_seen=asked.only_seen,
        horizon=asked.horizon,
        target=asked.target,
        context=asked.context,
        within=asked.within,
        exposure=exposure,
        **more,
    )


def _subjects(snapshot: Snapshot, batch: Sequence[Asked]) -> tuple[Subjects, list[list[str]]]:
    """Return the batch's subjects, and for each the ids that are not known."""
    first, first_person = batch[0]
    if first.history is None and first.item_id is None:
        users = [str(subject.user_id) for subject, _ in batch]
        people = [person for _, person in batch if person is not None]
        unknown = [_unknown_user(snapshot, user, person) for user, person in zip(users, people, strict=True)]
        return of_people(snapshot, people, users), unknown
    histories: list[Any] = [[subject.item_id] if subject.history is None else subject.history for subject, _ in batch]
    number_of = snapshot.item_ids.number
    found = Sequences.from_lists([number_of(item) for item in items] for items in histories)
    unknown = [[item for item in dict.fromkeys(items) if number_of(item) < 0] for items in histories]
    unknown[0] += _unknown_user(snapshot, first.user_id, first_person)  # a personal product page is never batched
    visitor = _visitor(snapshot, first.user_id, first_person)
    names = [" ".join(items) for items in histories]
    are_pages = first.item_id is not None
    return of_sequences(found.keep(found.items >= 0), visitor=visitor, are_pages=are_pages, names=names), unknown


def _visitor(snapshot: Snapshot, user: object, person: Person | None) -> Subjects | None:
    return None if person is None else of_people(snapshot, [person], None if user is None else [str(user)])


def _visitor_with_cart(
    snapshot: Snapshot, asked: Grouping | Search, person: Person | None, request: Request
) -> Subjects:
    visitor = _visitor(snapshot, asked.user_id, person) or of_anonymous(snapshot)
    return with_carts(snapshot, visitor, asked.after, request)


def _by_user_id(snapshot: Snapshot, people: Mapping[str, Person]) -> Subjects:
    """Return these users as subjects whose keys are their ids."""
    keys = pl.Series(list(people))
    return of_people(snapshot, list(people.values()))._replace(keys=keys, typed_keys=keys)


def _unknown_user(snapshot: Snapshot, user: object, person: Person | None) -> list[str]:
    if person is None or person.events or any(source in snapshot.data.users for source in person.sources):
        return []
    return [str(user)]


def _active_users(snapshot: Snapshot, people: Mapping[str, Person], among: Where | None) -> list[str]:
    """Return the users with pending events. Under a filter, only those count whom the tables know to meet it."""
    if not isinstance(snapshot.scorer, EvidenceScorer):
        return []
    users = [user for user, person in people.items() if person.events][-MOST_ACTIVE:]
    is_among = users_among(snapshot.data, among)
    if is_among is None:
        return users
    return [user for user in users if (number := snapshot.data.users.number(user)) >= 0 and is_among[number]]
