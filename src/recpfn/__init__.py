"""Next-item recommendation with no training: a pretrained network reads your event log as context."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recpfn import _moved
from recpfn.errors import DataError, DataWarning

if TYPE_CHECKING:
    from recpfn.data.catalogue import read_items
    from recpfn.data.events import read_events
    from recpfn.evaluation.run import evaluate
    from recpfn.io.output import write_lists
    from recpfn.ranking.placements import Placements
    from recpfn.recommender import RecPFN

__version__ = "0.2.0"
__all__ = ["DataError", "DataWarning", "Placements", "RecPFN", "evaluate", "read_events", "read_items", "write_lists"]
_HOMES = {
    "Placements": "ranking.placements",
    "RecPFN": "recommender",
    "evaluate": "evaluation.run",
    "read_events": "data.events",
    "read_items": "data.catalogue",
    "write_lists": "io.output",
}
_moved.install()


def __getattr__(name: str) -> Any:
    """PyTorch and Polars are imported only when needed, which keeps `recpfn --help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'recpfn' has no attribute {name!r}")
    return getattr(import_module(f"recpfn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
