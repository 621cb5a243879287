"""The latest answers of /recommend. One is given again only while nothing that it rests on has changed."""

from collections import OrderedDict
from typing import Any

from recpfn.data.changes import Person
from recpfn.serving.messages import Question

ANSWERS = 4096  # of about 4 KiB each, for ten items
LONGEST_QUESTION, LONGEST_LIST = 2000, 30  # characters, and items


def key_of(question: Question) -> str | None:
    """None if it is too large to keep, or may depend on the clock."""
    text = question.model_dump_json(exclude_unset=True)
    return None if len(text) > LONGEST_QUESTION or question.k > LONGEST_LIST or "now" in text.lower() else text


class AnswerCache:
    """Of one snapshot, on the event loop's thread. Any change of tables, stock or prices makes a new snapshot."""

    def __init__(self) -> None:
        self._answers: OrderedDict[str, tuple[Person | None, dict[str, Any]]] = OrderedDict()

    def get(self, key: str, person: Person | None) -> dict[str, Any] | None:
        if (held := self._answers.get(key)) is None or held[0] != person:
            return None
        self._answers.move_to_end(key)
        return dict(held[1])

    def put(self, key: str, person: Person | None, answer: dict[str, Any]) -> None:
        self._answers[key] = person, dict(answer)
        if len(self._answers) > ANSWERS:
            self._answers.popitem(last=False)
