"""A whole pretraining run: stages, early stopping, the log, checkpoints and resuming."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch

from recpfn.errors import DataError
from recpfn.io.files import atomic_path
from recpfn.model.config import EvidenceConfig
from recpfn.model.migration import shipped_pointwise_weights
from recpfn.paper.config import TransformerConfig
from recpfn.paper.network import Transformer
from recpfn.paper.pretraining.device.trainer import DeviceTrainer
from recpfn.paper.tied import build_for, can_grow, grow, tie, tie_matrices, to_stored_form
from recpfn.pretrain.processes import Processes, join_processes
from recpfn.pretrain.recipe import Recipe, Stage
from recpfn.pretrain.stage import StageTrainer
from recpfn.pretrain.state import Position, State, load_state, moments_of, recipe_to_continue, save_state
from recpfn.pretrain.task import Tensors
from recpfn.prior.bank import Bank
from recpfn.zoo.checkpoint import SHIPPED, Checkpoint, Network, build_network, save_checkpoint

RANDOM_WIDTH = 128  # of the vectors in the evidence network's worlds
STATE_FILE = "state.safetensors"

Trainer = StageTrainer | DeviceTrainer
OnEpoch = Callable[[dict[str, float]], None]


def build_bank(recipe: Recipe, device: str = "cpu") -> Bank:
    """Compose and encode the titles that the recipe's worlds draw their vectors from."""
    config = recipe.network
    settings = recipe.bank
    if not isinstance(config, TransformerConfig):
        return Bank(RANDOM_WIDTH)
    if not settings.titles:
        return Bank(config.embedding_width)
    bank = Bank.build(config.encoder, settings.titles, settings.random_share, settings.one_topic, device)
    if config.reduce:
        return bank.project(config.embedding_width)
    if bank.width != config.embedding_width:
        raise DataError(f"{config.encoder} gives vectors of width {bank.width}. Set embedding_width to that.")
    return bank


def pretrain(
    recipe: Recipe,
    folder: Path,
    *,
    device: str = "auto",
    on_epoch: OnEpoch | None = None,
    minutes: float = math.inf,
    bank: Bank | None = None,
) -> bool:
    """Run `recipe` in `folder`, or continue it there, and return whether it has ended.

    The folder is a usable checkpoint whenever the run has been saved. After `minutes`, the run finishes its epoch,
    saves itself and returns. `bank` replaces the one that the recipe would build.
    """
    deadline = time.monotonic() + 60 * minutes
    folder.mkdir(parents=True, exist_ok=True)
    recipe = recipe_to_continue(folder / STATE_FILE, recipe)
    with join_processes(device) as processes:
        return _Run(recipe, folder, processes, bank, on_epoch).train_until(deadline)


class _Run:
    """The state of a run while it trains."""

    def __init__(
        self, recipe: Recipe, folder: Path, processes: Processes, bank: Bank | None, on_epoch: OnEpoch | None
    ) -> None:
        self.recipe = recipe
        self.folder = folder
        self.processes = processes
        self.on_epoch = on_epoch
        state_path = folder / STATE_FILE
        self.resumed = load_state(state_path, recipe, processes.count) if state_path.exists() else None
        self.position = self.resumed.position if self.resumed else Position()
        self.best_weights = self.resumed.best_weights if self.resumed else {}
        self.bank = bank or build_bank(recipe, str(processes.device))
        self.network = _network_to_restore(recipe, self.resumed) if self.resumed else _starting_network(recipe)
        if not self.resumed and _leaves_pointwise_networks_untrained(recipe):
            _load_shipped_pointwise_networks(self.network)

    def train_until(self, deadline: float) -> bool:
        """Train the remaining stages, and return whether the last one ended before the deadline."""
        is_out_of_time = False
        for number in range(self.position.stage, len(self.recipe.stages)):
            if is_out_of_time:
                return False
            stage = self.recipe.stages[number]
            trainer = self._start_stage(number)
            while not self._has_ended(stage):
                if is_out_of_time:
                    return False
                record = self._train_epoch(trainer, stage)
                is_out_of_time = self.processes.any_says(time.monotonic() >= deadline)
                if self.processes.rank > 0:
                    continue
                if is_out_of_time or self._has_ended(stage) or self.position.epoch % stage.save_every == 0:
                    self._save(trainer)
                if self.on_epoch:
                    self.on_epoch(record)
            self.network.load_state_dict(self.best_weights)
        return True

    def _start_stage(self, number: int) -> Trainer:
        stage = self.recipe.stages[number]
        recipe = self.recipe.model_copy(update={"network": self.recipe.network_in(stage)})
        bank = self.bank
        if isinstance(self.network, Transformer) and isinstance(recipe.network, TransformerConfig):
            self.network = _reshape_for(stage, self.network, recipe.network.width)
            bank = bank.project(recipe.network.embedding_width)
        elif isinstance(recipe.network, EvidenceConfig) and self.network.config != recipe.network:
            self.network = _with_features_of(self.network, recipe.network)
        worlds_folder = self.folder / "worlds"
        trainer: Trainer
        if stage.on_device:
            assert isinstance(self.network, Transformer)
            trainer = DeviceTrainer(recipe, number, self.network, bank, self.processes, worlds_folder)
        else:
            trainer = StageTrainer(recipe, number, self.network, bank, self.processes, worlds_folder)

        if number > self.position.stage:
            self.position = Position(number, steps=self.position.steps, log=self.position.log)
        elif self.resumed:
            self.resumed.restore(self.network, trainer.optimiser)
            if self.processes.rank == 0:  # the run may have been killed between saving its state and its checkpoint
                self._write_checkpoint()
        return trainer

    def _train_epoch(self, trainer: Trainer, stage: Stage) -> dict[str, float]:
        position = self.position
        loss = trainer.train_epoch(position.epoch)
        position.epoch += 1
        position.steps += stage.steps
        record = {"stage": position.stage + 1, "epoch": position.epoch, "steps": position.steps, "loss": loss}
        record |= trainer.validate()
        position.log.append(record)
        score = record["mrr_ratio"] if "mrr_ratio" in record else 1 / record["validation_loss"]
        if stage.patience is None or score > position.best_score:
            position.best_score = score
            position.best_epoch = position.epoch
            self.best_weights = _copy_of_weights(self.network)
        return record

    def _has_ended(self, stage: Stage) -> bool:
        position = self.position
        if position.epoch >= stage.epochs:
            return True
        if stage.patience is not None and position.epoch >= position.best_epoch + stage.patience:
            return True
        return stage.advance_at is not None and position.epoch > 0 and position.log[-1]["mrr"] >= stage.advance_at

    def _save(self, trainer: Trainer) -> None:
        state = State(self.position, self.network.state_dict(), self.best_weights, moments_of(trainer.optimiser))
        save_state(self.folder / STATE_FILE, state, self.recipe, self.processes.count)
        self._write_checkpoint()

    def _write_checkpoint(self) -> None:
        """Write the log, and the best weights so far as a checkpoint."""
        current_weights = _copy_of_weights(self.network)
        self.network.load_state_dict(self.best_weights)
        record = {"recipe": self.recipe.model_dump(mode="json"), "seed": self.recipe.seed, "steps": self.position.steps}
        network = to_stored_form(self.network) if isinstance(self.network, Transformer) else self.network
        save_checkpoint(network, self.folder, record)
        self.network.load_state_dict(current_weights)
        with atomic_path(self.folder / "log.jsonl") as path:
            path.write_text("".join(json.dumps(row) + "\n" for row in self.position.log), encoding="utf-8")


def _starting_network(recipe: Recipe) -> Network:
    torch.manual_seed(recipe.seed)
    first = recipe.stages[0]
    config = recipe.network_in(first)
    if recipe.weights is None:
        if isinstance(config, TransformerConfig) and first.slots:  # tied weights are those of so narrow a network
            config = config.at_width(first.slots)
        return build_network(config)
    network = Checkpoint.read(SHIPPED.get(recipe.weights, Path(recipe.weights))).network().requires_grad_(True)
    if network.config == config:
        return network
    if isinstance(network.config, EvidenceConfig) and isinstance(config, EvidenceConfig):
        added = [group for stage in recipe.stages for group in stage.adds]
        if _in_sorted_order(network.config.without_groups(added)) == _in_sorted_order(config.without_groups(added)):
            return network
    if isinstance(network, Transformer) and isinstance(config, TransformerConfig) and can_grow(network.config, config):
        return network
    raise DataError(f"{recipe.weights} holds another network than the recipe's, and not just a narrower one.")


def _in_sorted_order(config: EvidenceConfig) -> EvidenceConfig:
    """Return a config that equals all those which list the same inputs in any order."""
    names = ("features", "query_features", "retrievers")
    return config.model_copy(update={name: tuple(sorted(getattr(config, name))) for name in names})


def _network_to_restore(recipe: Recipe, state: State) -> Network:
    """Return a network that the state's stage reshapes to fit its weights. The starting checkpoint may be gone."""
    stage = recipe.stages[state.position.stage]
    config = recipe.network_in(stage)
    if not isinstance(config, TransformerConfig) or not stage.tied:
        return build_network(config)
    return build_for(config, state.weights)


def _reshape_for(stage: Stage, network: Transformer, width: int) -> Transformer:
    """Grow the network to the stage's width, and tie or free its weights as the stage asks."""
    if stage.tied and network.config.width == width:
        return network
    grown = grow(network, width)
    if stage.tied:
        return tie_matrices(grown, slots=network.config.width)
    return tie(grown, stage.slots) if stage.slots else grown


def _with_features_of(network: Network, config: EvidenceConfig) -> Network:
    """Return the network with the features of this config, and zero weights for those that are new to it."""
    from recpfn.model.pretraining.inputs import with_other_inputs

    assert isinstance(network.config, EvidenceConfig)
    weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    return Checkpoint(config, with_other_inputs(weights, network.config, config), {}).network().requires_grad_(True)


def _leaves_pointwise_networks_untrained(recipe: Recipe) -> bool:
    starts_at_random = isinstance(recipe.network, EvidenceConfig) and recipe.weights is None
    return starts_at_random and all(stage.networks != "pointwise" for stage in recipe.stages)


def _load_shipped_pointwise_networks(network: Network) -> None:
    """Give the networks that a recipe does not train their shipped weights, so that its checkpoint is whole."""
    shipped = Checkpoint.read(SHIPPED["evidence"]).config
    assert isinstance(network.config, EvidenceConfig) and isinstance(shipped, EvidenceConfig)
    if network.config.pointwise != shipped.pointwise:
        raise DataError('The recipe changes a pointwise network, so it needs a stage with networks = "pointwise".')
    weights = {name: torch.from_numpy(value) for name, value in shipped_pointwise_weights().items()}
    network.load_state_dict(weights, strict=False)


def _copy_of_weights(network: Network) -> Tensors:
    return {name: value.clone() for name, value in network.state_dict().items()}
