"""A run's state on disk: one file, replaced atomically, from which the run continues exactly."""

import json
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from recpfn.errors import DataError, DataWarning
from recpfn.io.files import atomic_path
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.pretrain.recipe import Recipe, load_recipe
from recpfn.pretrain.task import Tensors

VERSION = 3  # a version 3 recipe may have keys that version 2 lacks, and nothing else differs

# The keys in which earlier releases of the recipe `paper` differ from today's.
PAPER_CHANGES: Any = {
    "network": {"activation", "scale_tokens"},
    "bank": {"random_share", "titles"},
    "stages": {"__all__": {"prior": {"repeats"}, "on_device": True, "compile": True, "save_every": True}},
}


@dataclass
class Position:
    """How far a run has come."""

    stage: int = 0
    epoch: int = 0  # epochs finished in this stage
    best_score: float = -1.0
    best_epoch: int = 0
    steps: int = 0  # batches in all stages, for one process
    log: list[dict[str, float]] = field(default_factory=list)


@dataclass
class State:
    """All that is needed to continue a run."""

    position: Position
    weights: Tensors
    best_weights: Tensors
    moments: Tensors  # the optimiser's, as "parameter number.name"

    def restore(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        network.load_state_dict(self.weights)
        moments: dict[int, Tensors] = {}
        for key, value in self.moments.items():
            number, name = key.split(".")
            moments.setdefault(int(number), {})[name] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def moments_of(optimiser: torch.optim.Optimizer) -> Tensors:
    """Flatten the optimiser's state into named tensors."""
    state = optimiser.state_dict()["state"]
    return {f"{number}.{name}": value for number, moments in state.items() for name, value in moments.items()}


def save_state(path: Path, state: State, recipe: Recipe, processes: int) -> None:
    groups = {"weights": state.weights, "best_weights": state.best_weights, "moments": state.moments}
    tensors = {f"{group}/{name}": value.cpu().clone() for group in groups for name, value in groups[group].items()}
    run = {"recipe": recipe.model_dump(mode="json"), "processes": processes}
    record = {"version": VERSION, "run": run, "position": asdict(state.position)}
    with atomic_path(path) as temporary:
        save_file(tensors, temporary, {"recpfn": json.dumps(record)})


def load_state(path: Path, recipe: Recipe, processes: int) -> State:
    """Read a run's state, and check that it began with this recipe and this number of processes."""
    record = _read_record(path)
    began = Recipe.parse(record["run"]["recipe"], str(path))
    if began != recipe or record["run"]["processes"] != processes:
        raise DataError(f"{path.parent} holds a run with another recipe or number of processes. Choose a new folder.")
    groups: dict[str, Tensors] = {"weights": {}, "best_weights": {}, "moments": {}}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/")
            groups[group][name] = file.get_tensor(key).clone()
    return State(Position(**record["position"]), **groups)


def recipe_to_continue(path: Path, asked: Recipe) -> Recipe:
    """Return the recipe that an older run began with, if `asked` is today's form of it. Otherwise return `asked`."""
    if not path.exists():
        return asked
    record = _read_record(path)
    began = Recipe.parse(record["run"]["recipe"], str(path))
    if record["version"] == VERSION or began == asked or not _is_earlier_form(began, asked):
        return asked
    warnings.warn(f"{path.parent} goes on with the recipe that it began with.", DataWarning, stacklevel=3)
    return began


def _is_earlier_form(began: Recipe, asked: Recipe) -> bool:
    """Tell whether the two differ as a shipped recipe has changed. Either may extend the shipped one."""
    if began.model_dump(exclude=PAPER_CHANGES) == asked.model_dump(exclude=PAPER_CHANGES):
        return True
    if isinstance(began.network, EvidenceConfig) and isinstance(asked.network, EvidenceConfig):
        return began.network.generation < asked.network.generation
    learned = load_recipe("transformer-learned")
    return asked.network == learned.network and began.network == load_recipe("transformer-learned-1").network


def _read_record(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["recpfn"])
    except SafetensorError as error:
        raise DataError(f"{path} is damaged: {error}") from error
    if record["version"] > VERSION:
        raise DataError(f"{path} was written by a newer recpfn. Upgrade to continue this run.")
    return record
