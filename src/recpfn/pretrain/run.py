"""A whole pretraining run: stages, early stopping, the log, checkpoints and resuming."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from recpfn.data.vectors import whiten
from recpfn.errors import DataError
from recpfn.io.files import atomic_path
from recpfn.models.transformer.config import TransformerConfig
from recpfn.models.transformer.network import Transformer
from recpfn.persistence.checkpoint import Checkpoint, Network, build_network, save_checkpoint
from recpfn.pretrain.processes import join_processes
from recpfn.pretrain.recipe import Recipe, Stage
from recpfn.pretrain.stage import StageTrainer
from recpfn.pretrain.state import Position, State, load_state, moments_of, recipe_to_continue, save_state
from recpfn.pretrain.tied import tied_copying_circuit, untie
from recpfn.prior.bank import Bank

RANDOM_WIDTH = 128  # of the vectors in the evidence network's worlds


def build_bank(recipe: Recipe, device: str = "cpu") -> Bank:
    config, settings = recipe.network, recipe.bank
    if not isinstance(config, TransformerConfig):
        return Bank(RANDOM_WIDTH)
    if not settings.titles:
        return Bank(config.embedding_width)
    bank = Bank.build(config.encoder, settings.titles, settings.random_share, settings.one_topic, device)
    if config.reduce and bank.vectors is not None:
        vectors = whiten(bank.vectors.reshape(-1, bank.width), config.embedding_width, power=0)
        return replace(bank, width=config.embedding_width, vectors=vectors.reshape(*bank.vectors.shape[:2], -1))
    if bank.width != config.embedding_width:
        raise DataError(f"{config.encoder} gives vectors of width {bank.width}. Set embedding_width to that.")
    return bank


def pretrain(
    recipe: Recipe, folder: Path, *, device: str = "auto", on_epoch: Callable[[dict[str, float]], None] | None = None
) -> None:
    """Run `recipe` in `folder`, or continue it there. After each epoch the folder is a usable checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    state_path = folder / "state.safetensors"
    recipe = recipe_to_continue(state_path, recipe)
    with join_processes(device) as processes:
        resumed = load_state(state_path, recipe, processes.count) if state_path.exists() else None
        position, best = (resumed.position, resumed.best_weights) if resumed else (Position(), {})
        bank, network = build_bank(recipe, str(processes.device)), _starting_network(recipe)
        tied = recipe.start == "copying"
        for number in range(position.stage, len(recipe.stages)):
            stage = recipe.stages[number]
            if tied and not stage.tied:
                network, tied = _dense(network, tied), False
            trainer = StageTrainer(recipe, number, network, bank, processes, folder / "worlds")
            if number > position.stage:
                position = Position(number, steps=position.steps, log=position.log)
            elif resumed:
                resumed.restore(network, trainer.optimiser)
                if processes.rank == 0:  # the last run may have been killed between its state and its checkpoint
                    _publish(folder, network, tied, best, recipe, position)
            patience = stage.patience or stage.epochs
            while position.epoch < min(stage.epochs, position.best_epoch + patience) and not _has_passed(
                stage, position
            ):
                loss = trainer.train_epoch(position.epoch)
                position.epoch, position.steps = position.epoch + 1, position.steps + stage.steps
                record = {
                    "stage": number + 1,
                    "epoch": position.epoch,
                    "steps": position.steps,
                    "loss": loss,
                } | trainer.validate()
                position.log.append(record)
                if stage.patience is None or record["mrr_ratio"] > position.best_score:
                    position.best_score, position.best_epoch = record["mrr_ratio"], position.epoch
                    best = {name: value.clone() for name, value in network.state_dict().items()}
                if processes.rank == 0:
                    state = State(position, network.state_dict(), best, moments_of(trainer.optimiser))
                    save_state(state_path, state, recipe, processes.count)
                    _publish(folder, network, tied, best, recipe, position)
                    if on_epoch:
                        on_epoch(record)
            network.load_state_dict(best)


def _has_passed(stage: Stage, position: Position) -> bool:
    return stage.advance_at is not None and position.epoch > 0 and position.log[-1]["mrr"] >= stage.advance_at


def _starting_network(recipe: Recipe) -> Network:
    torch.manual_seed(recipe.seed)
    if isinstance(recipe.network, TransformerConfig) and recipe.start == "copying":
        return tied_copying_circuit(recipe.network)
    if recipe.weights is None:
        return build_network(recipe.network)
    if (checkpoint := Checkpoint.read(Path(recipe.weights))).config != recipe.network:
        raise DataError(f"{recipe.weights} holds another network than the recipe's.")
    return checkpoint.network().requires_grad_(True)


def _dense(network: Network, tied: bool) -> Network:
    return untie(network) if tied and isinstance(network, Transformer) else network


def _publish(folder: Path, network: Network, tied: bool, best: dict, recipe: Recipe, position: Position) -> None:
    """Write the log, and the best weights so far as a checkpoint."""
    current = {name: value.clone() for name, value in network.state_dict().items()}
    network.load_state_dict(best)
    record = {"recipe": recipe.model_dump(mode="json"), "seed": recipe.seed, "steps": position.steps}
    save_checkpoint(_dense(network, tied), folder, record)
    network.load_state_dict(current)
    with atomic_path(folder / "log.jsonl") as path:
        path.write_text("".join(json.dumps(row) + "\n" for row in position.log), encoding="utf-8")
