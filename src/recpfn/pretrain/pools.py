"""Pools of prepared worlds, kept on disk between epochs, stages and runs."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from recpfn.io.files import atomic_path
from recpfn.paper.config import TransformerConfig
from recpfn.pretrain.recipe import Recipe, Stage
from recpfn.pretrain.schedule import Stream
from recpfn.pretrain.task import Task, Tensors
from recpfn.prior.bank import Bank

WORLDS_PER_PROCESS = 64  # fewer than this do not repay the start of a process


class Pool:
    """World n is a function of the seed and n alone, so the files here are only a cache."""

    def __init__(self, prepare: Callable[[np.random.Generator], Tensors], seed: tuple[int, ...], folder: Path) -> None:
        self.prepare = prepare
        self.seed = seed
        self.folder = folder

    def __getitem__(self, n: int) -> Tensors:
        if not self._path(n).exists():
            self._write(n)
        return load_file(self._path(n))

    def fill(self, numbers: Iterable[int]) -> None:
        """Prepare those of the worlds that are missing, on all cores."""
        missing = [n for n in numbers if not self._path(n).exists()]
        n_processes = min(torch.get_num_threads(), len(missing) // WORLDS_PER_PROCESS)
        if n_processes < 2:
            for n in missing:
                self._write(n)
            return
        self._write(missing.pop())  # this compiles the prior's kernels once, for all the processes
        with ProcessPoolExecutor(n_processes, get_context("spawn"), _use_one_thread) as executor:
            list(executor.map(self._write, missing, chunksize=16))

    def _path(self, n: int) -> Path:
        return self.folder / f"{n:05}.safetensors"

    def _write(self, n: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        world = self.prepare(np.random.default_rng([*self.seed, n]))
        with atomic_path(self._path(n)) as temporary:
            save_file({name: value.contiguous() for name, value in world.items()}, temporary)


def _use_one_thread() -> None:
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(1)
    threadpool_limits(1)


def stage_task(recipe: Recipe, stage: Stage, bank: Bank) -> Task:
    """Return what prepares this stage's worlds on the host."""
    if isinstance(recipe.network, TransformerConfig):
        from recpfn.paper.pretraining.task import TransformerTask

        return TransformerTask(recipe.network, stage, bank)
    if stage.networks == "pointwise":
        from recpfn.model.pretraining.pointwise_task import PointwiseTask

        return PointwiseTask(recipe.network, stage, bank)
    from recpfn.model.pretraining.next_event_task import EvidenceTask

    return EvidenceTask(recipe.network, stage, bank)


def stage_pools(recipe: Recipe, stage: Stage, bank: Bank, folder: Path) -> tuple[Pool, Pool]:
    """Return a stage's training pool and validation pool. Stages that would prepare the same worlds share them."""
    network = recipe.network
    inputs: object = network
    if not isinstance(network, TransformerConfig):
        inputs = network.features, network.query_features, network.retrievers
    n_examples = stage.examples if stage.worlds else stage.queries
    examples: object = n_examples, stage.supports, stage.selected, stage.selection, stage.any_position
    if not isinstance(network, TransformerConfig) and stage.networks == "pointwise":
        inputs = [(part.features, part.query_features, part.retrievers) for part in network.pointwise.values()]
        examples = stage.examples
    made_from = recipe.seed, recipe.bank, inputs, stage.prior, examples
    folder = folder / hashlib.sha256(repr(made_from).encode()).hexdigest()[:12]
    prepare = stage_task(recipe, stage, bank).prepare
    training = Pool(prepare, (recipe.seed, Stream.TRAINING_WORLDS), folder / "training")
    validation = Pool(prepare, (recipe.seed, Stream.VALIDATION_WORLDS), folder / "validation")
    return training, validation
