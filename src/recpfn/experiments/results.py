"""The results of all experiments, as text, JSON and HTML."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from recpfn.evaluation.report import as_columns, write_if_named
from recpfn.experiments.outcomes import HEADINGS, NO_EXPERIMENT, Outcome, describe_period, with_interval
from recpfn.io.files import read_manifest

FORMAT = "recpfn-experiment"
VERSION = 2


@dataclass(frozen=True, repr=False)
class Experiments:
    """Each experiment's outcome, and each slot's figures."""

    outcomes: list[Outcome]
    slots: list[dict[str, Any]] = field(default_factory=list)  # slot, shown, clicked, bought, revenue

    def __repr__(self) -> str:
        parts = list(map(_outcome_text, self.outcomes)) or [NO_EXPERIMENT]
        if self.slots:
            header = list(self.slots[0])
            rows = [[slot["slot"], *(f"{slot[name]:,}" for name in header[1:])] for slot in self.slots]
            parts.append("\n".join(as_columns(header, rows)))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return self.to_html(whole=False)

    @classmethod
    def from_json(cls, path: str | os.PathLike) -> Self:
        """Read what `to_json` wrote, in this or an earlier release."""
        document = read_manifest(Path(path), FORMAT, VERSION)
        return cls([Outcome(**outcome) for outcome in document["experiments"]], document.get("slots", []))

    def to_json(self, path: str | os.PathLike | None = None) -> str:
        """Return the results as JSON, and write them to `path` if there is one."""
        outcomes = list(map(vars, self.outcomes))
        document = {"format": FORMAT, "version": VERSION, "experiments": outcomes, "slots": self.slots}
        return write_if_named(json.dumps(document, indent=1) + "\n", path)

    def to_html(self, path: str | os.PathLike | None = None, *, whole: bool = True) -> str:
        """Return the results as one page, and write it to `path` if there is one."""
        from recpfn.experiments.page import render

        return write_if_named(render(self.outcomes, self.slots, whole), path)


def _outcome_text(outcome: Outcome) -> str:
    header = ["arm", "users", *(" ".join(HEADINGS[name]) for name in outcome.columns)]
    rows = [
        [arm["arm"], f"{arm['users']:,}", *(with_interval(arm[name], name) for name in outcome.columns)]
        for arm in outcome.arms
    ]
    period = [describe_period(outcome)] if outcome.covers else []
    return "\n".join([f"Experiment {outcome.name}", *period, *as_columns(header, rows), "", outcome.verdict])
