"""The record that every contender leaves, ours too. It needs the standard library alone."""

import json
import resource
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any


def peak_mib() -> float:
    if sys.platform == "linux":  # where getrusage would count the peak of the process that started this one
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def run_named(functions: dict[str, Any]) -> None:
    """Call the function that the command line names with the words after it, and print its result as JSON."""
    warnings.simplefilter("ignore")
    print(json.dumps(functions[sys.argv[1]](*sys.argv[2:])))


def write_result(folder: Path, name: str, seconds: float, details: dict[str, Any]) -> None:
    """Record a contender's processor time from the file to all its lists, without its tuning."""
    result = {"seconds": seconds, "peak_mib": peak_mib()} | details
    partial = folder / f"{name}.partial"
    partial.write_text(json.dumps(result), encoding="utf-8")
    partial.replace(folder / f"{name}.json")
