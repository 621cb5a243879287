"""A merchandiser's rules, which every list of items takes: filters, rules on scores, and rules on places.

The library, the command, the OpenAPI schema and the placements file all take the rules from here. The command imports
this package to print its help, so a rule imports NumPy and the like only inside its functions.
"""

from collections.abc import Mapping
from typing import Any

from recpfn.engine.rules import filters, places, scores
from recpfn.engine.rules.rule import Rule

RULES: dict[str, Rule] = {rule.name: rule for rule in (*filters.RULES, *scores.RULES, *places.RULES)}


def parse_rules(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check rules as a caller wrote them, and return those that ask for something, each in its one usual form."""
    parsed = {}
    for name, value in given.items():
        if name not in RULES:
            raise TypeError(f"There is no option or rule {name!r}. The rules are {', '.join(RULES)}.")
        if value is not None and (usual := RULES[name].parse(value)) is not None:
            parsed[name] = usual
    return parsed
