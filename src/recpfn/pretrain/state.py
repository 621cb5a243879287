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
from recpfn.model.migration import migrate_config, migrate_weights
from recpfn.paper.config import TransformerConfig
from recpfn.paper.tied import FIRST_MIX
from recpfn.pretrain.recipe import Recipe
from recpfn.pretrain.task import Tensors

VERSION = 5


@dataclass
class Position:
    """How far a run has come."""

    stage: int = 0
    epoch: int = 0  # epochs finished in this stage
    best_score: float = -1.0
    best_epoch: int = 0
    steps: int = 0  # batches in all stages, for one process
    log: list[dict[str, float]] = field(default_factory=list)
    first_version: int = VERSION  # of this format, when the run began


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
    state = State(Position(**record["position"]), **groups)
    if _is_earlier_evidence_run(record):
        return _migrate_evidence_state(state)
    if record.get("began_as_circuit") and FIRST_MIX in state.weights:
        assert isinstance(recipe.network, TransformerConfig)
        slot = recipe.network.spare_width
        return State(state.position, _from_circuit(state.weights, slot), _from_circuit(state.best_weights, slot), {})
    return state


def recipe_to_continue(path: Path, asked: Recipe) -> Recipe:
    """Return `asked`, unless the run began in an earlier version, whose recipes were others. It then keeps its own."""
    if not path.exists():
        return asked
    record = _read_record(path)
    began = Recipe.parse(record["run"]["recipe"], str(path))
    if record["position"]["first_version"] == VERSION or began == asked:
        return asked
    warnings.warn(f"{path.parent} goes on with the recipe that it began with.", DataWarning, stacklevel=3)
    return began


def _read_record(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()["recpfn"])
    except SafetensorError as error:
        raise DataError(f"{path} is damaged: {error}") from error
    if record["version"] > VERSION:
        raise DataError(f"{path} was written by a newer recpfn. Upgrade to continue this run.")
    record["position"].setdefault("first_version", record["version"])
    recipe = record["run"]["recipe"]
    if recipe.pop("start", "random") == "copying":  # before version 5, a run could begin with hand-built weights
        record["began_as_circuit"] = True
        recipe["weights"] = str(path.parent)  # it goes on from its own
    if _is_earlier_evidence_run(record):
        recipe["network"] = migrate_config(recipe["network"])
        recipe["weights"] = None  # the state holds them, and the checkpoint that it began with may be shipped no more
    return record


def _is_earlier_evidence_run(record: dict[str, Any]) -> bool:
    return record["version"] < 4 and record["run"]["recipe"]["network"].get("kind") == "evidence"


def _migrate_evidence_state(state: State) -> State:
    """Move the weights into today's network. The optimiser starts anew if the next-event network changes its shape."""

    def migrate(tensors: Tensors) -> Tensors:
        arrays = migrate_weights({name: value.numpy() for name, value in tensors.items()})
        return {name: torch.from_numpy(value) for name, value in arrays.items()}

    weights = migrate(state.weights)
    moments = state.moments if state.weights.keys() <= weights.keys() else {}
    return State(state.position, weights, migrate(state.best_weights), moments)


def _from_circuit(stored: Tensors, slot: int) -> Tensors:
    """Return a hand-built network's weights as those of a tied one, whose gains and biases are free.

    It kept one number for each slot of a vector. That filled the slot of a gain, and alternated in sign in the others.
    Its feed-forward layers had no biases.
    """
    signs = torch.tensor([1.0, -1.0]).repeat(slot)[:slot]
    weights = {}
    for stored_name, value in stored.items():
        name = stored_name.replace("parametrizations.", "").removesuffix(".original")
        pattern = torch.ones(slot) if name.endswith(".weight") else signs
        weights[name] = torch.kron(value, pattern) if value.ndim == 1 else value
        if name.endswith((".expand.mix", ".contract.mix")):
            weights[name.removesuffix("mix") + "bias"] = torch.zeros(len(value) * slot)
    return weights
