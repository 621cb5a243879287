"""Item titles composed from the templates and word lists in titles.toml."""

import math
import random
import re
import tomllib
from importlib.resources import files
from typing import Any


def compose_titles(total: int, seed: int = 0) -> dict[str, list[str]]:
    """Return about `total` titles: the same number for each topic, with no title twice in one."""
    lists = tomllib.loads(files(__package__).joinpath("titles.toml").read_text(encoding="utf-8"))
    shared = lists.pop("shared")
    count = math.ceil(total / len(lists))
    return {topic: _compose(shared | words, count, random.Random(f"{seed} {topic}")) for topic, words in lists.items()}


def _compose(lists: dict[str, Any], count: int, rng: random.Random) -> list[str]:
    words = {name: entries.split(", ") for name, entries in lists.items() if name != "templates"}

    def fill(slot: re.Match[str]) -> str:
        if slot[1] == "name":  # a made-up brand or place
            return "".join(rng.choices(words["syllable"], k=rng.randint(2, 3))).capitalize()
        return str(rng.randint(2, 99)) if slot[1] == "number" else rng.choice(words[slot[1]])

    titles: dict[str, None] = {}
    while len(titles) < count:
        titles[re.sub(r"\{(\w+)\}", fill, rng.choice(lists["templates"]))] = None
    return list(titles)
