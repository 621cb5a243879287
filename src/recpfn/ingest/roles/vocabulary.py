"""What a column's name means, in any of the languages of vocabulary.toml."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

SUBJECTS = ("person", "session", "device", "order", "item", "thing", "author", "shop", "line", "event")
MEASURES = ("time", "period", "amount", "price", "quantity")
PROPERTIES = (*MEASURES, "kind", "staff", "rating", "click", "flag", "unrelated", "joining", "later")
FORMS = ("email", "phone", "url", "login", "id", "title", "name", "text")
IMPLIED_SUBJECTS = {"card": "person", "barcode": "item"}  # of ids whose name has no other subject
LABELS = ("title", "name", "text")
UNKNOWN = "unknown"
NUMBERED = re.compile(r"column_\d+")  # as the columns of a file with no header are called
SHORTEST_STEM = 4  # letters of a word that may have an ending
LONGEST_ENDING = 2
LONGEST_WORD = 16
SHORT_IDS = ("id", "nr", "no", "cd")  # the only words of two letters that compounds are cut at
UNSPACED = "\u0e00"  # the scripts from Thai on have short words, and no spaces between them


class Meaning(NamedTuple):
    """`Customer city` has the subject person and the property kind. `Artikelnummer` is an item in the form id."""

    concepts: frozenset[str]
    subject: str
    property: str
    form: str
    qualifier: str  # what stands before the main subject, as `review` in `review_user_name` or `id_review_user`

    def is_key_of(self, *subjects: str) -> bool:
        """Tell whether the column is named as one of these itself, and not as something that is said of it."""
        return self.subject in subjects and not self.property


@lru_cache(maxsize=16384)
def meaning_of(name: str) -> Meaning:
    """Return the meaning of a name. Of a nested field's, the last two steps count."""
    steps = re.split(r"\b\.\b", re.sub(r"^data\.|_duplicated_\d+$|:(token|float)(_seq)?$", "", name))
    words = split_name(".".join(steps[-2:]))
    found: list[str] = []
    while words:
        is_phrase = "".join(words[:2]) in _concepts()  # as in "khách hàng" or "line item"
        found += " ".join(_concepts_in("".join(words[: 1 + is_phrase]))).split()  # a word may have two
        del words[: 1 + is_phrase]
    concepts = frozenset(found) - {"filler"} or frozenset({UNKNOWN})
    implied = [IMPLIED_SUBJECTS[concept] for concept in found if concept in IMPLIED_SUBJECTS]
    form = next((concept for concept in FORMS if concept in concepts), "id" if implied else "")
    subjects = [concept for concept in found if concept in SUBJECTS] or implied
    if form == "login" or (form == "email" and subjects in ([], ["order"]) and "staff" not in concepts):
        subjects.append("person")
    subject = subjects[-1] if subjects else ""
    first_property = next((concept for concept in PROPERTIES if concept in concepts and form != "email"), "")
    lead = "a form and " if found[:1] == [form] else ""  # languages that put the form first put the main subject next
    qualifier = next((lead + one for one in subjects if one != subject), "")
    return Meaning(concepts, subject, first_property, form, qualifier)


def means_nobody(value: str) -> bool:
    """Tell whether a value is a word for a customer who is not known, as `Guest` or `Laufkunde` is."""
    words = split_name(value)
    nobody = load_vocabulary()["nobody"]
    return any(word in nobody or (len(word) > 6 and word[:-2] in nobody) for word in (*words, "".join(words)))


def _concepts_in(word: str) -> list[str]:
    """Return the concepts of a word. If known words do not cover it, a long one at either end still counts."""
    known = _concepts()
    if word in known:
        return [known[word]]
    if pieces := _cut(word[: 3 * LONGEST_WORD]):
        return [known[piece] for piece in pieces]
    shortest = 2 if word >= UNSPACED else 5
    ends = [piece for n in range(shortest, LONGEST_WORD) for piece in (word[:n], word[-n:]) if piece in known]
    return [UNKNOWN, *(known[piece] for piece in ends), *(["id"] if word.endswith("id") else [])]


@lru_cache(maxsize=16384)
def _cut(word: str) -> tuple[str, ...] | None:
    """Cut a compound into known words, the longest first. Each may have an ending, as in Kunde-n-nummer."""
    if not word:
        return ()
    for length in range(min(len(word), LONGEST_WORD), 0, -1):
        piece = word[:length]
        if piece in _concepts() and (length > 2 or piece >= UNSPACED or piece in SHORT_IDS):
            longest_ending = LONGEST_ENDING if length >= SHORTEST_STEM else int(word[length:] == "s")
            for ending in range(longest_ending + 1):
                if (rest := _cut(word[length + ending :])) is not None:
                    return piece, *rest
    return None


def split_name(name: str) -> list[str]:
    """Return a name's words without case, accents or digits."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", re.sub("[#№]|[nN][º°]", " no ", name))
    letters = unicodedata.normalize("NFKD", spaced.casefold().translate(str.maketrans("łđıø", "ldio")))
    bare = "".join(letter for letter in letters if not unicodedata.category(letter).startswith("M"))
    return re.findall(r"[a-z]+|[^\W\d_a-z]+", unicodedata.normalize("NFC", bare))


@cache
def load_vocabulary() -> dict[str, set[str]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {concept: set(split_name(words)) for concept, words in table.items()}


@cache
def _concepts() -> dict[str, str]:
    """Return the concept of each word that a name may have."""
    return {word: concept for concept, words in load_vocabulary().items() if concept != "nobody" for word in words}
