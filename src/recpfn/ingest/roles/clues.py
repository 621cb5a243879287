"""What a column's name, its values and the other columns say of it, whatever role it is weighed for."""

import re

import numpy as np

from recpfn.ingest.roles.model import INTERCEPT, Clues, band
from recpfn.ingest.roles.names import candidates, has_name, place_of
from recpfn.ingest.roles.profiles import CODES, COMPACT_DATE, Profile
from recpfn.ingest.roles.vocabulary import LABELS, NUMBERED, UNKNOWN, meaning_of

INITIALS = {"u": "person", "c": "person", "p": "item", "i": "item", "o": "order", "t": "order"}  # as in U17 or P-204
EMAILS = "e-mail addresses"
ID_FORMS = ("a code", "an address or a login", "a name", "no id")  # from the best for an id
NO_IDS = ("URLs", "prose", "IP addresses")  # kinds that serve as ids only where nothing else does
RELATIONS = {(True, True): "says the same as", (True, False): "determines", (False, True): "groups"}


def name_clues(name: str, role: str, columns: list[str]) -> Clues:
    """Return what a name says. `role` is the one whose usual names count, and `columns` are the table's."""
    if NUMBERED.fullmatch(name):
        return {"it has no name": 1}
    concepts, subject, said, form, qualifier = meaning_of(name)
    is_prefixed = all(UNKNOWN in meaning_of(other).concepts for other in columns)  # as in ss_item and ss_customer
    has_unknown = UNKNOWN in concepts and not is_prefixed
    if said:
        clues: Clues = {f"its name says {said}": 1, "its name says a property, as an id": form == "id"}
        clues["its name says a property of a person"] = subject == "person"
    elif subject:
        clues = {f"its name says {subject}": 1, f"its name has the form: {subject} {form or 'alone'}": 1}
        clues[f"its name says a subject and more, as {'an id' if form == 'id' else 'no id'}"] = has_unknown
        clues[f"its name says {qualifier} first"] = clues[f"its name says {qualifier} {subject}"] = bool(qualifier)
    else:
        clues = {f"its name says {'some ' if has_unknown else 'only '}{form or 'unknown word'}": 1}
    if (place := place_of(name, role)) is not None:
        clues["its name is the most usual one here"] = next(candidates(columns, role)) == [name]
        clues["it is named as a work that has variants or copies"] = role == "item" and has_name(name, "work")
        clues["its usual name is a second choice" if place[0] else f"its usual name has the rank {place[2] + 1}"] = 1
    return clues


def describe_naming(profile: Profile) -> str:
    """Return what a column is named as. It is a condition of the other clues: few values tell less against a SKU."""
    subject = "visit" if profile.is_visit else _subject(profile)
    named = subject if subject in ("person", "item", "visit") and not profile.meaning.property else "something else"
    return f"it is named as {named}" if subject or profile.meaning.property else "its name says nothing"


def value_clues(profile: Profile) -> Clues:
    """Return what kind of values a column holds, and how they repeat."""
    rows = np.arange(len(profile.codes))
    clues: Clues = {
        INTERCEPT: 1,
        f"it holds {profile.kind}": 1,
        f"it has {band(profile.n_distinct, 2, 3, 5, 8, 15, 30, 100, 1000)} values": 1,
        f"a value has {band(profile.n_filled / max(profile.n_distinct, 1), 1.001, 1.2, 2, 5, 20)} rows": 1,
        f"it fills {band(profile.filled, 0.3, 0.65, 0.98)} of the rows": 1,
        "one value has most rows": profile.counts.max(initial=0) > profile.n_filled / 2,
        "it stays the same from row to row": profile.agreement(rows[:-1], rows[1:]),
    }
    if profile.kind == "codes":
        prefix = re.split(r"[\W\d_]", profile.examples[0])[0].casefold()
        subject = INITIALS.get(prefix) or meaning_of(prefix).subject
        clues[f"its codes start with a word for: {subject}"] = bool(subject) * profile.share_like(f"(?i){prefix}.*")
    if (numbers := profile.whole_numbers) is not None:
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        low, middle, high = values[0], values[np.searchsorted(counts.cumsum(), counts.sum() / 2)], values[-1]
        clues |= {
            f"its largest number is {band(high, 6, 13, 101, 1e4, 1e8)}": 1,
            "it holds round numbers": profile.n_distinct > 3 and profile.share_like(r".*[1-9]0+(\.0)?|.*5") > 0.8,
            "it holds times as numbers": profile.is_epoch or profile.share_like(COMPACT_DATE) > 0.9,
            "it counts up from row to row": (np.diff(numbers) == 1).sum() / len(rows),
            "each number from 1 on is rarer than the one before": low in (0, 1) and all(np.diff(counts[:5]) < 0),
            "its numbers leave no gaps": profile.n_distinct == high - low + 1,
            "its numbers thin out upwards, as counts do": middle - low < (high - low) / 5,
            "it counts 1, 2, 3 and starts again": profile.counts_lines,
        }
    return clues


def relation_clues(profile: Profile, ids: list[Profile], profiles: list[Profile]) -> Clues:
    """Return what determines what. `ids` are those of the columns that could hold ids."""
    others = [other for other in profiles if other is not profile]
    dates = [other for other in others if other.is_time and other.n_distinct > 1]
    visits = [one for one in others if one in ids and (one.is_visit or (dates and all(map(one.determines, dates))))]
    in_visit = max((profile.agreement(*other.pairs) for other in visits + dates), default=0)
    is_per_visit = any(_relation(profile, one) in ("says the same as", "is as unique as") for one in visits + dates)
    groups_visits = any(_relation(profile, other) == "groups" for other in visits)
    has_lasting_kin = any(_is_kin(profile, one) and one.n_distinct < profile.n_distinct for one in ids)
    clues: Clues = {
        f"it is new with each visit, and its name says {_subject(profile) or 'nothing'}": is_per_visit,
        "it is new with each visit, and an id that is named alike lasts": is_per_visit and has_lasting_kin,
        "it stays the same within a visit": in_visit,
        "each value has one time": bool(dates) and all(map(profile.determines, dates)),
        "each value has several visits": groups_visits,
        f"each of its {band(profile.n_distinct, 5, 12, 31)} values has several visits": groups_visits,
        f"it is number {min(ids.index(profile) + 1, 4)} of those that could be ids": 1,
    }
    for other in others:
        relation = _relation(profile, other)
        clues[f"it {relation} a column of {_nature(other)}"] = relation in RELATIONS.values()
        if other in ids:
            clues |= _rival_clues(profile, other, relation, ids.index(other) < ids.index(profile))
    return clues


def stands_for(profile: Profile, other: Profile) -> bool:
    """Tell whether a column names the same users or items as another, and is no worse an id.

    A code may tell apart the namesakes that a name would merge. Two ids must match one to one, and the first needs a
    name that says what it is an id of, since it could otherwise be a phone number.
    """
    lead = ID_FORMS.index(_form(other)) - ID_FORMS.index(_form(profile))
    if lead < 0 or profile.filled < other.filled or _relation(profile, other) != "says the same as":
        return False
    n_pairs = np.unique([profile.codes, other.codes], axis=1).shape[1]
    return lead > 0 or (bool(_subject(profile)) and n_pairs == len(set(profile.codes)) == len(set(other.codes)))


def _rival_clues(profile: Profile, other: Profile, relation: str, stands_before: bool) -> Clues:
    """Return how a column compares with another that may name the same users or items, as a title does beside an id."""
    is_kin = _is_kin(profile, other)
    ratio = max(other.n_distinct, 1) / max(profile.n_distinct, 1)
    if not is_kin and relation != "says the same as":
        factor = band(max(ratio, 1 / ratio), 1.3, 3, 10, 30)
        return {f"it {relation} {_form(other)} by a factor of {factor}": relation in ("groups", "determines")}
    rival = f"it {relation} a column{' of its subject' * is_kin}"
    lead = ID_FORMS.index(_form(profile)) - ID_FORMS.index(_form(other))
    standing = "a better id" if lead > 0 else "a worse id" if lead < 0 else "earlier" if stands_before else "later"
    fullness = other.filled / max(profile.filled, 0.01)
    is_sparser = fullness < 0.9
    is_as_full = 0.9 <= fullness < 1.5
    return {
        f"{rival} that is {standing}": is_as_full,
        f"a rival is {standing}": is_as_full,
        f"it is {_form(profile)}, and {'an earlier' if stands_before else 'a later'} rival {_form(other)}": is_as_full,
        f"a rival is {band(fullness, 1.5)} times as full": fullness > 1.1,
        f"{rival} that is sparser": is_sparser,
        f"{rival} that has {'fewer' if ratio < 1 else 'more'} values": not 0.8 < ratio < 1.25 and not is_sparser,
    }


def _is_kin(one: Profile, other: Profile) -> bool:
    return _subject(one) == _subject(other) != "" and not (one.meaning.property or other.meaning.property)


def _relation(one: Profile, other: Profile) -> str:
    if one.is_unique and other.is_unique:
        return "is as unique as"
    return RELATIONS.get((one.determines(other), other.determines(one)), "is unrelated to")


def _form(profile: Profile) -> str:
    """Return which of `ID_FORMS` a column has."""
    if profile.meaning.form in ("phone", "url") or profile.kind in NO_IDS or profile.meaning.property:
        return "no id"
    if profile.kind == EMAILS or profile.meaning.form == "login":
        return "an address or a login"
    is_code = profile.meaning.form == "id" or (profile.kind in CODES and profile.meaning.form not in LABELS)
    return "a code" if is_code else "a name"


def _subject(profile: Profile) -> str:
    return "person" if profile.kind == EMAILS else profile.meaning.subject.replace("thing", "item")


def _nature(profile: Profile) -> str:
    """Return roughly what a column is, by its name or else by its values."""
    if profile.meaning.is_key_of("person", "order", "session", "item", "thing"):
        return "visits" if profile.is_visit else f"{_subject(profile)}s"
    if profile.meaning.property == "price" or profile.kind in ("amounts", "dates", EMAILS):
        return "prices" if profile.meaning.property == "price" else profile.kind
    return "properties" if profile.meaning.property else "codes" if profile.kind in CODES else "words"
