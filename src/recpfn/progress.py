"""Progress bars for long work: on stderr, and only in a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Step = TypeVar("Step")


def progress(steps: Sequence[Step], description: str, *, at_least: int = 2) -> Iterable[Step]:
    console = Console(stderr=True)
    if len(steps) < at_least or not console.is_terminal:
        return steps
    return track(steps, description, console=console, transient=True)
