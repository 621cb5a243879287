"""Synthetic worlds to pretrain on."""

from recpfn.prior.bank import Bank
from recpfn.prior.world import World
from recpfn.sequences import Sequences

__all__ = ["Bank", "Sequences", "World"]  # what a prior of one's own needs
