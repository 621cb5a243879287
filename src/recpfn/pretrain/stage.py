"""One stage of a run whose batches are made on the host: an epoch of training, and validation."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from recpfn._native.devices import has_bfloat16
from recpfn.io.progress import progress
from recpfn.model.config import EvidenceConfig
from recpfn.paper.config import TransformerConfig
from recpfn.paper.pretraining.task import join_batches
from recpfn.pretrain.muon import Muon
from recpfn.pretrain.pools import stage_pools, stage_task
from recpfn.pretrain.processes import Processes
from recpfn.pretrain.recipe import Recipe, Stage
from recpfn.pretrain.schedule import Stream, learning_rate
from recpfn.pretrain.task import Tensors
from recpfn.prior.bank import Bank
from recpfn.zoo.checkpoint import Network


class StageTrainer:
    """Trains and validates either network.

    Every batch is a function of the seed and its own number, so there is no random state to save.
    """

    def __init__(
        self, recipe: Recipe, number: int, network: Network, bank: Bank, processes: Processes, folder: Path
    ) -> None:
        self.stage = recipe.stages[number]
        self.seed = recipe.seed
        self.number = number
        self.processes = processes
        self.network = network.to(processes.device)
        optimiser_class = Muon if self.stage.optimiser == "muon" else torch.optim.AdamW
        self.optimiser = optimiser_class(network.parameters(), weight_decay=self.stage.weight_decay)
        self.task = stage_task(recipe, self.stage, bank)
        self.mixed_precision = isinstance(recipe.network, TransformerConfig) and has_bfloat16(processes.device)
        self.training_worlds, self.validation_worlds = stage_pools(recipe, self.stage, bank, folder)
        self._trained = _trained_entries(network, self.stage)

    def train_epoch(self, epoch: int) -> float:
        """Train for one epoch, and return its mean loss."""
        stage = self.stage
        device = self.processes.device
        steps: Sequence[int] = range(epoch * stage.steps, (epoch + 1) * stage.steps)
        shown = progress(steps, f"Stage {self.number + 1}, epoch {epoch + 1}") if self.processes.rank == 0 else steps
        total = torch.zeros((), device=device)
        self.network.train()
        for step, batch in zip(shown, self._prefetch(steps), strict=True):
            torch.manual_seed(int(self._rng(Stream.DROPOUT, step).integers(2**63)))
            with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed_precision):
                loss = self.task.loss(self.network, self._on_device(batch))
            (loss / stage.accumulate).backward()
            total += loss.detach()
            if (step + 1) % stage.accumulate == 0:
                self._update_weights(learning_rate(stage, step + 1 - stage.accumulate))
        return float(self.processes.total(total)) / stage.steps / self.processes.count

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Measure the network on worlds that training never sees, and on the same ones each time."""
        self.network.eval()
        totals = torch.zeros(3, device=self.processes.device)
        size = self.stage.worlds_a_batch
        for step in range(self.processes.rank, self.stage.validation_steps, self.processes.count):
            rng = np.random.default_rng([self.seed, Stream.VALIDATION_BATCHES, step])
            worlds = [self.validation_worlds[n] for n in range(step * size, (step + 1) * size)]
            parts = [self.task.batch(world, rng, validating=True) for world in worlds]
            batch = join_batches(parts, self.stage.distractors)
            totals += torch.stack(self.task.measure(self.network, self._on_device(batch)))
        means = self.processes.total(totals) / self.stage.validation_steps
        return self.task.record(*means.tolist())

    def _update_weights(self, rate: float) -> None:
        self.processes.average_gradients(self.network)
        if self._trained is not None:
            self._keep_gradients(self._trained)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.stage.clip, error_if_nonfinite=True)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _keep_gradients(self, masks: Tensors) -> None:
        for name, parameter in self.network.named_parameters():
            if name not in masks:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad *= masks[name].to(parameter.device)

    def _prefetch(self, steps: Sequence[int]) -> Iterator[Tensors]:
        """Yield each step's batch, while another thread makes the next one."""
        with ThreadPoolExecutor(1) as worker:
            coming = worker.submit(self._batch, steps[0])
            for step in steps[1:]:
                ready = coming
                coming = worker.submit(self._batch, step)
                yield ready.result()
            yield coming.result()

    def _batch(self, step: int) -> Tensors:
        rng = self._rng(Stream.BATCHES, step)
        parts = []
        for _ in range(self.stage.worlds_a_batch):
            if self.stage.worlds:
                world = self.training_worlds[int(rng.integers(self.stage.worlds))]
            else:
                world = self.task.prepare(rng)
            parts.append(self.task.batch(world, rng, validating=False))
        return join_batches(parts, self.stage.distractors)

    def _rng(self, stream: Stream, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, self.number, self.processes.rank, step])

    def _on_device(self, batch: Tensors) -> Tensors:
        return {name: value.to(self.processes.device) for name, value in batch.items()}


def _trained_entries(network: Network, stage: Stage) -> Tensors | None:
    """Return masks of the weights that a stage trains, or None if it trains all."""
    if not stage.adds or not isinstance(network.config, EvidenceConfig):
        return None
    from recpfn.model.pretraining.inputs import masks_of_groups

    return {name: torch.from_numpy(mask) for name, mask in masks_of_groups(network.config, stage.adds).items()}
