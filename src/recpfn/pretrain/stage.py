"""One stage of a run: its batches, its learning rate, an epoch of training, and validation."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from recpfn._native.devices import has_bfloat16
from recpfn.io.progress import progress
from recpfn.models.transformer.config import TransformerConfig
from recpfn.persistence.checkpoint import Network
from recpfn.pretrain.evidence_task import EvidenceTask
from recpfn.pretrain.muon import Muon
from recpfn.pretrain.processes import Processes
from recpfn.pretrain.recipe import Recipe, Stage
from recpfn.pretrain.task import Pool, Task, Tensors
from recpfn.pretrain.transformer_task import TransformerTask, joined
from recpfn.prior.bank import Bank

TRAINING_WORLDS, VALIDATION_WORLDS, BATCHES, VALIDATION_BATCHES, DROPOUT = range(1, 6)  # separate random streams


def learning_rate(stage: Stage, batches_done: int) -> float:
    """A linear warm-up, then a cosine decay to zero."""
    warmup, total = stage.warmup_epochs * stage.steps, stage.epochs * stage.steps
    if batches_done < warmup:
        return stage.learning_rate * min((batches_done + stage.accumulate) / warmup, 1)
    if not stage.decay:
        return stage.learning_rate
    return stage.learning_rate * (1 + math.cos(math.pi * (batches_done - warmup) / (total - warmup))) / 2


class StageTrainer:
    """Every batch is a function of the seed and its own number, so there is no random state to save."""

    def __init__(
        self, recipe: Recipe, number: int, network: Network, bank: Bank, processes: Processes, folder: Path
    ) -> None:
        self.stage = stage = recipe.stages[number]
        self.seed, self.number, self.processes = recipe.seed, number, processes
        self.network = network.to(processes.device)
        optimiser = Muon if stage.optimiser == "muon" else torch.optim.AdamW
        self.optimiser = optimiser(network.parameters(), weight_decay=stage.weight_decay)
        config = recipe.network
        is_transformer = isinstance(config, TransformerConfig)
        self.task: Task = (
            TransformerTask(config, stage, bank)
            if isinstance(config, TransformerConfig)
            else EvidenceTask(config, stage, bank)
        )
        self.mixed_precision = is_transformer and has_bfloat16(processes.device)
        # Stages that would prepare the same worlds share them.
        made_from = (
            recipe.seed,
            recipe.bank,
            config
            if isinstance(config, TransformerConfig)
            else (config.generation, config.features, config.query_features, config.retrievers),
            stage.prior,
            stage.examples,
            stage.supports,
            stage.selected,
            stage.worlds > 0 or stage.queries,
        )
        folder = folder / hashlib.sha256(repr(made_from).encode()).hexdigest()[:12]
        self.training_worlds = Pool(self.task.prepare, (self.seed, TRAINING_WORLDS), folder / "training")
        self.validation_worlds = Pool(self.task.prepare, (self.seed, VALIDATION_WORLDS), folder / "validation")

    def train_epoch(self, epoch: int) -> float:
        """The mean training loss."""
        stage, device = self.stage, self.processes.device
        steps = range(epoch * stage.steps, (epoch + 1) * stage.steps)
        total = torch.zeros((), device=device)
        self.network.train()
        shown = progress(steps, f"Stage {self.number + 1}, epoch {epoch + 1}") if self.processes.rank == 0 else steps
        for step, batch in zip(shown, self._prefetched(steps), strict=True):
            torch.manual_seed(int(self._rng(DROPOUT, step).integers(2**63)))
            with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed_precision):
                loss = self.task.loss(self.network, self._on_device(batch))
            (loss / stage.accumulate).backward()
            total += loss.detach()
            if (step + 1) % stage.accumulate == 0:
                self.processes.average_gradients(self.network)
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), stage.clip, error_if_nonfinite=True)
                self.optimiser.param_groups[0]["lr"] = learning_rate(stage, step + 1 - stage.accumulate)
                self.optimiser.step()
                self.optimiser.zero_grad()
        return float(self.processes.total(total)) / stage.steps / self.processes.count

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """On worlds that training never sees, the same ones each time."""
        self.network.eval()
        totals, count = torch.zeros(3, device=self.processes.device), self.stage.worlds_a_batch
        for n in range(self.processes.rank, self.stage.validation_steps, self.processes.count):
            rng = np.random.default_rng([self.seed, VALIDATION_BATCHES, n])
            worlds = [self.validation_worlds[n * count + own] for own in range(count)]
            batch = joined([self.task.batch(world, rng, validating=True) for world in worlds], self.stage.distractors)
            totals += torch.stack(self.task.measure(self.network, self._on_device(batch)))
        loss, mrr, baseline = (self.processes.total(totals) / self.stage.validation_steps).tolist()
        return {"validation_loss": loss, "mrr": mrr, "baseline_mrr": baseline, "mrr_ratio": mrr / max(baseline, 1e-6)}

    def _prefetched(self, steps: Sequence[int]) -> Iterator[Tensors]:
        """The next batch is made while this one trains."""
        with ThreadPoolExecutor(1) as worker:
            coming = worker.submit(self._batch, steps[0])
            for step in steps[1:]:
                ready, coming = coming, worker.submit(self._batch, step)
                yield ready.result()
            yield coming.result()

    def _batch(self, step: int) -> Tensors:
        rng, pooled = self._rng(BATCHES, step), self.stage.worlds
        worlds = (
            self.training_worlds[int(rng.integers(pooled))] if pooled else self.task.prepare(rng)
            for _ in range(self.stage.worlds_a_batch)
        )
        return joined([self.task.batch(world, rng, validating=False) for world in worlds], self.stage.distractors)

    def _rng(self, stream: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, self.number, self.processes.rank, step])

    def _on_device(self, batch: Tensors) -> Tensors:
        return {name: value.to(self.processes.device) for name, value in batch.items()}
