"""A run's state on disk: one file, replaced atomically, from which the run continues exactly."""

import json
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from recpfn.errors import DataError, DataWarning
from recpfn.io.files import atomic_path
from recpfn.pretrain.recipe import Recipe
from recpfn.pretrain.task import Tensors

VERSION = 2
DEPARTURES: Any = {
    "network": {"activation", "scale_tokens"},
    "bank": {"random_share"},
    "stages": {"__all__": {"prior": {"repeats"}}},
}


@dataclass
class Position:
    stage: int = 0
    epoch: int = 0  # epochs finished in this stage
    best_score: float = -1.0
    best_epoch: int = 0
    steps: int = 0  # batches in all stages, for one process
    log: list[dict[str, float]] = field(default_factory=list)


@dataclass
class State:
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
    return {f"{n}.{name}": value for n, held in optimiser.state_dict()["state"].items() for name, value in held.items()}


def save_state(path: Path, state: State, recipe: Recipe, processes: int) -> None:
    groups = {"weights": state.weights, "best_weights": state.best_weights, "moments": state.moments}
    tensors = {f"{group}/{name}": value.cpu().clone() for group, held in groups.items() for name, value in held.items()}
    record = {"version": VERSION, "run": _run(recipe, processes), "position": asdict(state.position)}
    with atomic_path(path) as temporary:
        save_file(tensors, temporary, {"recpfn": json.dumps(record)})


def load_state(path: Path, recipe: Recipe, processes: int) -> State:
    groups: dict[str, Tensors] = {"weights": {}, "best_weights": {}, "moments": {}}
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["recpfn"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, name = key.split("/")
                groups[group][name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise DataError(f"{path} is damaged: {error}") from error
    if record["version"] > VERSION:
        raise DataError(f"{path} was written by a newer recpfn. Upgrade to continue this run.")
    stored = record["run"]
    if _run(Recipe.parse(stored["recipe"], str(path)), stored["processes"]) != _run(recipe, processes):
        raise DataError(f"{path.parent} holds a run with another recipe or number of processes. Choose a new folder.")
    return State(Position(**record["position"]), **groups)


def recipe_to_continue(path: Path, asked: Recipe) -> Recipe:
    """When a run of version 1 began, "evidence" stood for what is now "evidence-1", and "paper" had four departures."""
    with suppress(SafetensorError, FileNotFoundError), safe_open(path, "pt") as file:
        if (record := json.loads(file.metadata()["recpfn"]))["version"] == 1:
            began = Recipe.parse(record["run"]["recipe"], str(path))
            is_renamed = began.network.kind == "evidence" and getattr(asked.network, "generation", 1) > 1
            if is_renamed or (
                began != asked and began.model_dump(exclude=DEPARTURES) == asked.model_dump(exclude=DEPARTURES)
            ):
                warnings.warn(f"{path.parent} goes on with the recipe that it began with.", DataWarning, stacklevel=3)
                return began
    return asked


def _run(recipe: Recipe, processes: int) -> dict[str, Any]:
    return {"recipe": recipe.model_dump(mode="json"), "processes": processes}
