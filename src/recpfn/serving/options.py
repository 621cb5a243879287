"""How a folder is served."""

from dataclasses import dataclass, field
from pathlib import Path

from recpfn.serving.board import Board


@dataclass(frozen=True)
class ServiceOptions:
    folder: Path
    refresh_seconds: float = 300
    device: str = "auto"
    placements: Path | None = None
    store: str | None = field(default=None, repr=False)  # a PostgreSQL URL
    keep_answers: float | None = None  # seconds. With none, answers are not logged
    pictures: str | None = None  # the catalogue's column of picture URLs, for the console
    board: Board = field(default_factory=Board)
