"""A linear model from clues to the probabilities of a decision's alternatives: a conditional logit.

`python -m benchmarks.exports.fit` fits the weights on generated exports. Run it after any change to a clue.
"""

import json
from bisect import bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

WEIGHTS = Path(__file__).with_name("weights.json")
SURE = 0.9  # the probability from which a reading is taken
PLAUSIBLE = 0.02  # under which one is not even offered
NEGLIGIBLE = 0.002  # under which one is not compared with the likeliest
BEYOND_DOUBT = 0.99  # from which a decision needs no flag, and no rival's probability
INTERCEPT = "it is a column"  # a clue that always holds, and so explains nothing
CONDITION = ", if "  # stands between a clue and a condition, under which it has a further weight

Clues = dict[str, float]  # what is so, in words, and how far, mostly from 0 to 1. A topic may lead, as in "user: "


class Alternative(NamedTuple):
    value: Any
    clues: Clues
    shared: Sequence[Clues] = ()  # further clues that other alternatives have too, such as those of its user column
    probability: float = 1.0
    rivals: Sequence["Alternative"] = ()  # all that were weighed with it, the most probable first


class RoleChoice(NamedTuple):
    """A role's column, why it was chosen, and which came second."""

    column: str
    reason: str = "it was named, or has the usual name"
    runner_up: str | None = None


def certain(value: Any) -> list[Alternative]:
    return [Alternative(value, {})]


def weigh(decision: str, alternatives: Sequence[Alternative]) -> list[Alternative]:
    """Return the alternatives with their probabilities, the most probable first."""
    weights = load_weights()[decision]
    parts = {id(clues): clues for one in alternatives for clues in (one.clues, *one.shared)}
    sums = {key: sum(weights.get(clue, 0) * size for clue, size in clues.items()) for key, clues in parts.items()}
    scores = [sum(sums[id(clues)] for clues in (one.clues, *one.shared)) for one in alternatives]
    probabilities = np.exp(scores - np.logaddexp.reduce(scores)).tolist()
    weighed = [one._replace(probability=own) for one, own in zip(alternatives, probabilities, strict=True)]
    weighed.sort(key=lambda one: -one.probability)
    return [one._replace(rivals=weighed) for one in weighed]


def pool(weighed: list[Alternative], is_same: Callable[[Any, Any], bool]) -> list[Alternative]:
    """Add to the likeliest alternative the probability of each other one whose value gives the same histories."""
    best, *others = weighed
    is_open = best.probability < BEYOND_DOUBT
    rest = [one for one in others if not (is_open and one.probability > NEGLIGIBLE and is_same(best.value, one.value))]
    return [best._replace(probability=1 - sum(one.probability for one in rest)), *rest]


def explain(decision: str, chosen: Alternative, role: str = "") -> RoleChoice:
    """Tell the strongest clues for an alternative, and its runner-up. With `role`, that part of its value is meant."""

    def column_of(alternative: Alternative) -> str:
        value = getattr(alternative.value, role) if role else alternative.value
        return " + ".join(value) if isinstance(value, tuple) else value or ""

    other = next((one for one in chosen.rivals if column_of(one) not in (column_of(chosen), "")), None)
    weights = load_weights()[decision]
    topic = f"{role}: " if role else ""
    support: Clues = defaultdict(float)
    for clue, size in ChainMap(chosen.clues, *chosen.shared).items():
        support[clue.partition(CONDITION)[0]] += weights.get(clue, 0) * size * clue.startswith(topic)
    support.pop(topic + INTERCEPT, None)
    strongest = [clue for clue in sorted(support, key=lambda clue: -support[clue])[:3] if support[clue] > 0]
    if other is None or not strongest:
        return RoleChoice(column_of(chosen), "no other column fits") if strongest else RoleChoice(column_of(chosen))
    reason = ", ".join(clue.removeprefix(topic) for clue in strongest)
    return RoleChoice(column_of(chosen), reason, f"{column_of(other)} ({other.probability:.1%})")


def qualify(clues: Clues, conditions: Sequence[str] = (), topic: str = "") -> Clues:
    """Return the clues that hold, each by itself and again with each condition. A topic stands before them all."""
    endings = ["", *(CONDITION + condition for condition in conditions)]
    return {f"{topic}{clue}{ending}": float(size) for clue, size in clues.items() if size for ending in endings}


def band(number: float, *edges: float) -> str:
    """Name the band that a number lies in. Each band is a clue of its own, so a linear model can follow a curve."""
    place = bisect_right(edges, number)
    if place in (0, len(edges)):
        return f"under {edges[0]:g}" if place == 0 else f"{edges[-1]:g} or more"
    return f"{edges[place - 1]:g} to {edges[place]:g}"


@cache
def load_weights() -> dict[str, Clues]:
    return json.loads(WEIGHTS.read_text("utf-8"))
