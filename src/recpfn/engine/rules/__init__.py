"""A merchandiser's rules, which every list of items takes. Each file here that defines `RULE` is one.

The library, the command, the OpenAPI schema and the placements file all take the rules from here. The command imports
this package to print its help, so a rule imports NumPy and the like only inside its functions.
"""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from recpfn.engine.rules.rule import Rule

_MODULES = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
RULES: dict[str, Rule] = {module.RULE.name: module.RULE for module in _MODULES if hasattr(module, "RULE")}


def parse_rules(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check rules as a caller wrote them, and return those that ask for something, each in its one usual form."""
    parsed = {}
    for name, value in given.items():
        if name not in RULES:
            raise TypeError(f"There is no option or rule {name!r}. The rules are {', '.join(RULES)}.")
        if value is not None and (usual := RULES[name].parse(value)) is not None:
            parsed[name] = usual
    return parsed
