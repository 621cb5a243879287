"""A page in the console: its lists without and with the trial rules, and what each of those rules does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from recpfn.engine.request import Exposure
from recpfn.engine.rules import parse_rules
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError
from recpfn.serving.http import answers, console
from recpfn.serving.http.messages import Trial, TrialRule
from recpfn.serving.http.naming import Reply
from recpfn.serving.http.trials import Effect, with_rules
from recpfn.serving.journal.pending import Person
from recpfn.site.pages import check_placements
from recpfn.site.placements import Placements, placements_text
from recpfn.site.slots import Slot

Lists = dict[str, list[Reply]]


@dataclass(frozen=True)
class TrialPage:
    """One request of the console, with what the service knows of its customer."""

    snapshot: Snapshot
    trial: Trial
    site: Placements  # that is in force
    text: str  # and its file's
    person: Person | None
    entered: Mapping[str, str]
    resting: Mapping[str, list[str]]
    exposure: Exposure | None
    pictures: str | None

    def describe(self, path: Path | None) -> Reply:
        """Return the page's slots, a note on each rule, and the file at `path` as it is now with the rules added."""
        rules = self.trial.rules
        edited = with_rules(self.text, rules)
        before = self._fill(self.site)
        after = None
        if rules:
            tried = Placements.of_text(edited.text, "With these rules")
            check_placements(self.snapshot, tried)
            after = self._fill(tried)
        slots = [
            {
                "name": name,
                "question": slot.question,
                "k": slot.k,
                "arm": self.site.arm_of(name, self._user, self.entered).arm,
                "needs": console.missing_key(slot, self.trial),
                "before": before.get(name, []),
                "after": None if after is None else after.get(name, []),
            }
            for name, slot in self._slots_of(self.site).items()
        ]
        notes = [
            {"is_new": effect.is_new, "notes": self._comment_on(place, effect, after or {})}
            for place, effect in enumerate(edited.effects)
        ]
        return {"slots": slots, "rules": notes, **_keep_rules(path, self.text, rules)}

    @cached_property
    def _user(self) -> str | None:
        return None if self.trial.user_id is None else str(self.trial.user_id)

    def _slots_of(self, site: Placements) -> dict[str, Slot]:
        lengths = self.trial.lengths
        slots = site.slots_of(self.trial.placement, self._user, self.entered)
        return {name: slot.replace(k=lengths[name]) if name in lengths else slot for name, slot in slots.items()}

    def _fill(self, site: Placements) -> Lists:
        known = self.person, self.resting, self.exposure, self.pictures
        return console.page(self.snapshot, self._slots_of(site), self.trial, *known)

    def _comment_on(self, place: int, effect: Effect, after: Lists) -> list[str]:
        """Say what a rule replaces, and if it does nothing."""
        rule = self.trial.rules[place]
        notes = [f"It replaces {old}." for old in effect.replaced]
        if fault := _find_missing_items(self.snapshot, rule):
            notes.append(fault)
        elif rule.slot in after and _ids_of(self._list_without(place)) == _ids_of(after[rule.slot]):
            notes.append("It changes nothing in this list.")
        return notes

    def _list_without(self, place: int) -> list[Reply]:
        """Return the list of a rule's slot under all the other rules."""
        others = list(self.trial.rules)
        rule = others.pop(place)
        site = Placements.of_text(with_rules(self.text, others).text, "With these rules")
        slots = {name: slot for name, slot in self._slots_of(site).items() if not console.missing_key(slot, self.trial)}
        return answers.place(self.snapshot, slots, self.trial, self.person, self.resting, self.exposure)[rule.slot]


def _keep_rules(path: Path | None, text_in_force: str, rules: Sequence[TrialRule]) -> Reply:
    """Add the rules to the file on disk, which may be newer than the one in force. No edit of it may be undone."""
    try:
        text = text_in_force if path is None else placements_text(path)
        if text != text_in_force:
            Placements.of_text(text, "The placements file")
        return {"file": with_rules(text, rules).text, "file_problem": None}
    except DataError as error:
        return {"file": None, "file_problem": f"The file has changed, and must be corrected first. {error}"}


def _find_missing_items(snapshot: Snapshot, rule: TrialRule) -> str | None:
    """Say so if a rule names an item, or has a filter, that the catalogue has nothing for."""
    value: Any = parse_rules({rule.rule: rule.value}).get(rule.rule) or ()
    if rule.rule in ("pin", "deny"):
        items = value if isinstance(value, list | Mapping) else [value]
        unknown = [str(item) for item in items if snapshot.item_ids.number(str(item)) < 0]
        return f"No item has the id {unknown[0]!r}, so it does nothing." if unknown else None
    if rule.rule in ("where", "boost", "promote"):
        filters = value if rule.rule == "where" else [part.where for part in value]
        if not all(snapshot.catalogue.match_filter(where, rule.rule)[1] for where in filters):
            return "No item has such a value."
    return None


def _ids_of(items: list[Reply]) -> list[str]:
    return [item["item_id"] for item in items]
