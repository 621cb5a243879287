"""The record that every contender leaves, ours too. It needs the standard library alone."""

import json
import resource
import sys
from pathlib import Path
from typing import Any


def write_result(folder: Path, name: str, first_seconds: float, speed: float, details: dict[str, Any]) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    result = {"first_seconds": first_seconds, "queries_per_second": speed, "peak_mib": peak} | details
    partial = folder / f"{name}.partial"
    partial.write_text(json.dumps(result), encoding="utf-8")
    partial.replace(folder / f"{name}.json")
