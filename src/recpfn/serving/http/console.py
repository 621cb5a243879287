"""What the merchandiser's console shows. Nothing here is recorded."""

import hashlib
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recpfn.engine.explaining.sentences import liked_items, shared_reasons
from recpfn.engine.request import Exposure
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import of_items
from recpfn.ingest.schema import ITEM_ID
from recpfn.serving.http import answers
from recpfn.serving.http.messages import Visitor
from recpfn.serving.http.naming import Reply, name_items
from recpfn.serving.journal.pending import NOBODY, Person
from recpfn.serving.journal.people import of_people
from recpfn.site.placements import Placements, default_placements_text
from recpfn.site.slots import Slot

LATEST = 12  # events of a customer
EXPLAINED = 24  # suggestions of a slot
OFFERED_VALUES = 200  # of a column
PLAIN_FILE = default_placements_text()
PLAIN_SITE = Placements.of_text(PLAIN_FILE, "The console")
RESERVED = {
    "pinned": "Pinned here.",
    "promoted": "Promoted.",
    "explored": "Explored, since it has seldom been shown.",
    "search": "Where the search put it.",
}


def overview(snapshot: Snapshot, site: Placements | None, text: str | None) -> Reply:
    """Describe the data, the site's pages, and the columns that rules can name."""
    data = snapshot.data
    site = site or PLAIN_SITE
    on_pages = {slot for slots in site.pages.values() for slot in slots}
    pages = {**site.pages, **{name: [name] for name in site.slots if name not in on_pages}}
    return {
        "users": len(data.users),
        "items": len(data.items),
        "latest_event": data.events.end if data.events.has_clock and not data.events.has_counters else None,
        "refreshed": snapshot.origin.saved_at or None,
        "file_digest": hashlib.sha256((text or "").encode()).hexdigest(),
        "slots": {name: slot.question for name, slot in site.slots.items()},
        "pages": list(pages),
        "item_pages": [page for page, names in pages.items() if any(site.slots[n].is_about_an_item for n in names)],
        "columns": [name for name in snapshot.catalogue.names if name != ITEM_ID],
    }


def common_values(snapshot: Snapshot, name: str) -> list[str]:
    """Return a column's values or tags, with those of most items first."""
    column = snapshot.catalogue.column(name)
    order = np.argsort(-column.index.rows_of_value.lengths, kind="stable")
    return column.value_names.gather(order[:OFFERED_VALUES]).to_list()


def customer(snapshot: Snapshot, person: Person) -> Reply:
    """Return a customer's number of events, and their latest items."""
    items = of_people(snapshot, [person]).sequences.items
    return {"events": len(items), "latest": name_items(snapshot, items[::-1][:LATEST])}


def with_history(person: Person | None, items: Sequence[str]) -> Person | None:
    """Return the customer as if they had just chosen these items too."""
    now = time.time()
    for place, item in enumerate(items):
        person = (person or NOBODY).with_event(0, {ITEM_ID: item, "timestamp": now - len(items) + place})
    return person


def page(
    snapshot: Snapshot,
    slots: Mapping[str, Slot],
    visitor: Visitor,
    person: Person | None,
    resting: Mapping[str, list[str]],
    exposure: Exposure | None,
    pictures: str | None,
) -> dict[str, list[Reply]]:
    """Fill a page as the site would, and add reasons. A slot whose item, cart or search is missing is left out."""
    possible = {name: slot for name, slot in slots.items() if missing_key(slot, visitor) is None}
    lists = answers.place(snapshot, possible, visitor, person, resting, exposure)
    for name, items in lists.items():
        _add_reasons(snapshot, slots[name], visitor, person, items[:EXPLAINED])
        if pictures is not None:
            _add_pictures(snapshot, pictures, items)
    return lists


def missing_key(slot: Slot, visitor: Visitor) -> str | None:
    """Return the key that a slot needs and that the visitor lacks, if any."""
    needed = "item_id" if slot.needs == "item" else slot.needs
    return needed if needed and getattr(visitor, needed) is None else None


def trends(snapshot: Snapshot, k: int, pictures: str | None) -> list[Reply]:
    """Return what trends, with reasons."""
    slots = {"trending": Slot(question="trending", k=k)}
    return page(snapshot, slots, Visitor(), None, {}, None, pictures)["trending"]


def _add_reasons(snapshot: Snapshot, slot: Slot, visitor: Visitor, person: Person | None, items: list[Reply]) -> None:
    if slot.is_about_an_item or slot.question == "cart":
        about: Any = [visitor.item_id] if slot.is_about_an_item else visitor.cart
        sequences = of_items(snapshot, about).sequences
    else:
        sequences = of_people(snapshot, [person or NOBODY]).sequences
    history = liked_items(snapshot, sequences)
    question: Any = "next" if slot.question in ("for_you", "groups") else slot.question
    for item in items:
        if item["source"] in RESERVED:
            item["sentence"] = RESERVED[item["source"]]
        elif slot.show == "bestsellers":
            item["sentence"] = "A best-seller, whoever is looking."
        else:
            number = int(snapshot.as_products(of_items(snapshot, [item["item_id"]]).sequences).items[0])
            item["sentence"] = shared_reasons(snapshot, history, number, question)[1]


def _add_pictures(snapshot: Snapshot, column: str, items: list[Reply]) -> None:
    numbers = [snapshot.data.items.number(item["item_id"]) for item in items]
    for item, urls in zip(items, snapshot.catalogue.text(column, numbers), strict=True):
        first_url = re.match(r"(https?://\S+?)(?:,? |$)", urls or "")
        item["picture"] = first_url and first_url[1]
