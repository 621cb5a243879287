"""What the merchandiser's console shows. Nothing here is recorded."""

from typing import Any

import numpy as np
import polars as pl

from recpfn.data.catalogue import ID, LISTED, TEXT
from recpfn.data.changes import Person
from recpfn.data.inputs import Question
from recpfn.errors import DataError
from recpfn.ranking.placements import Boost, Placements, Slot
from recpfn.serving import answers
from recpfn.serving.messages import Preview
from recpfn.snapshot import Snapshot

LATEST, EXPLAINED = 12, 12  # events of a customer, and suggestions of a slot
QUESTIONS = ("for_you", "again", "similar", "together", "cart")
PLAIN_SITE = Placements.parse({"slots": {name: {"question": name, "k": 6} for name in QUESTIONS}}, "The console")


def overview(snapshot: Snapshot, site: Placements | None) -> dict[str, Any]:
    data, slots = snapshot.data, (site or PLAIN_SITE).slots
    return {
        "users": snapshot.counts[0],
        "items": snapshot.counts[1],
        "latest_event": float(data.end) if data.has_clock and not data.has_counters else None,
        "refreshed": snapshot.saved_at or None,
        "slots": {name: slot.question for name, slot in slots.items() if slot.question != "search"},
        "columns": [name for name in data.catalogue.columns if name not in (ID, TEXT) and not name.startswith(LISTED)],
    }


def customer(snapshot: Snapshot, person: Person) -> dict[str, Any]:
    items = snapshot.of_people([person]).sequences.items
    return {"events": len(items), "latest": snapshot.named(items[::-1][:LATEST])}


def preview(
    snapshot: Snapshot, site: Placements | None, asked: Preview, person: Person | None, pictures: str | None
) -> list[dict[str, Any]]:
    """A slot alone, under one more rule, with reasons. With no slot named, what trends."""
    site, user = site or PLAIN_SITE, None if asked.user_id is None else str(asked.user_id)
    if asked.slot is not None and asked.slot not in site.slots:
        raise DataError(f"There is no slot {asked.slot!r}.")
    slot = Slot(question="trending", k=6) if asked.slot is None else site.slots_of(asked.slot, user)[asked.slot]
    boost = [*slot.boost, *(Boost(where=where, factor=factor) for where, factor in asked.boost or ())]
    slot = slot.model_copy(update={"where": (slot.where or {}) | (asked.where or {}) or None, "boost": boost})
    items = answers.place(snapshot, {"": slot}, asked, person)["slots"][""]
    history = np.empty(0, np.int32) if person is None else snapshot.of_people([person]).sequences.items
    if slot.is_about_an_item or slot.question == "cart":
        history = snapshot.of_items(asked.item_id if slot.is_about_an_item else asked.cart).sequences.items  # type: ignore[arg-type]
    question: Question = "next" if slot.question == "for_you" else slot.question
    for item in items[:EXPLAINED]:
        number = snapshot.data.items.number(item["item_id"])
        item["sentence"] = (
            "Pinned here." if item["source"] == "pinned" else snapshot.shared_reasons(history, number, question)[1]
        )
    if pictures is not None:
        urls = snapshot.data.item_attributes.column(pictures).text.str.extract(r"^(https?://\S+?)(?:,? |$)")
        for item, url in zip(
            items,
            urls.gather(snapshot.data.items.numbers(pl.Series([i["item_id"] for i in items], dtype=pl.String))),
            strict=True,
        ):
            item["picture"] = url
    return items
