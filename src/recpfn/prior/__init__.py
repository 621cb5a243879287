"""Synthetic worlds to pretrain on."""

from recpfn.dataset.sequences import Sequences
from recpfn.prior.bank import Bank
from recpfn.prior.world import World

__all__ = ["Bank", "Sequences", "World"]  # what a prior of one's own needs
