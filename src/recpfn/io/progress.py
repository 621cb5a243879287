"""Progress bars for long work: on stderr, and only in a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Step = TypeVar("Step")


def progress(steps: Sequence[Step], description: str, *, at_least: int = 2) -> Iterable[Step]:
    """Return the steps, with a progress bar if there are enough of them and stderr is a terminal."""
    if len(steps) < at_least:
        return steps
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(steps, description, console=console, transient=True) if console.is_terminal else steps
