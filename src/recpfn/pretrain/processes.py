"""Sharing a run between the processes that torchrun starts. Without torchrun there is one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn

from recpfn._native.devices import choose_device


@dataclass(frozen=True)
class Processes:
    """This process's place among those of the run."""

    rank: int
    count: int
    device: torch.device

    def total(self, values: Tensor) -> Tensor:
        """Sum the values over all processes, in place."""
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def any_says(self, answer: bool) -> bool:
        """Return whether any process has this answer, so that all of them act alike."""
        return bool(self.total(torch.tensor(int(answer), device=self.device)))

    def wait_for_all(self) -> None:
        if self.count > 1:
            dist.barrier()

    def average_gradients(self, network: nn.Module) -> None:
        if self.count == 1:
            return
        weights = list(network.parameters())
        gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        mean = self.total(torch.cat([gradient.flatten() for gradient in gradients])) / self.count
        for weight, gradient in zip(weights, mean.split([weight.numel() for weight in weights]), strict=True):
            weight.grad = gradient.view_as(weight)


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    """Join the other processes of a torchrun launch, if there are any. On CUDA, each takes a GPU of its own."""
    device = choose_device(device_name)
    count = int(os.environ.get("WORLD_SIZE", "1"))
    if count == 1:
        yield Processes(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Processes(dist.get_rank(), count, device)
    finally:
        dist.destroy_process_group()
