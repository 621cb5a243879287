"""A user's own prior: a function that a recipe names as "file.py:function" or "module:function"."""

import importlib
import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from recpfn.dataset.sequences import EVENT_COLUMNS, Sequences
from recpfn.errors import DataError
from recpfn.prior.bank import Bank
from recpfn.prior.world import World


class Prior(Protocol):
    def __call__(self, n_items: int, events: int, bank: Bank, rng: np.random.Generator, /) -> World:
        """Return a world of about so many items, and at most about so many events. Take all randomness from `rng`."""


def own_world(name: str, n_items: int, events: int, bank: Bank, rng: np.random.Generator) -> World:
    """Sample a world of a user's prior, and check it, since the kernels do not check bounds."""
    world = _import_prior(name)(n_items, events, bank, rng)
    if not isinstance(world, World) or not isinstance(world.log, Sequences):
        raise DataError(f"The prior {name} must return a World whose log is a Sequences.")
    given = world.log
    columns = {name: np.array(values, EVENT_COLUMNS[name].dtype) for name, values in given.columns.items()}
    log = replace(_with_kernel_dtypes(given), **columns)
    vectors = bank.draw(world.n_items, rng) if world.vectors is None else np.array(world.vectors, np.float32)
    if fault := _find_fault(log, world.n_items, vectors, bank.width):
        raise DataError(f"The prior {name} made a world {fault}.")
    item_columns = [_with_kernel_dtypes(column) for column in world.item_columns if column is not None]
    words = None if world.words is None else _with_kernel_dtypes(world.words)
    if not all(_lists_each_item(lists, world.n_items) for lists in [*item_columns, words] if lists is not None):
        raise DataError(
            f"The prior {name} made a world whose columns or words are not a list of numbers for each item."
        )
    segments = None if world.segments is None else np.array(world.segments, np.int64)
    if segments is not None and (segments.ndim != 2 or len(segments) != len(log)):
        raise DataError(f"The prior {name} made a world without a row of segments for each sequence.")
    return World(log, world.n_items, vectors, world.repeats, item_columns, segments, tuple(world.target), words)


def _with_kernel_dtypes(given: Sequences) -> Sequences:
    return Sequences(np.array(given.offsets, np.int64), np.array(given.items, np.int32))


def _lists_each_item(lists: Sequences, n_items: int) -> bool:
    return len(lists) == n_items and not _has_faulty_offsets(lists) and bool(lists.items.min(initial=0) >= 0)


def _has_faulty_offsets(lists: Sequences) -> bool:
    spans_all = lists.offsets[:1].tolist() == [0] and lists.offsets[-1] == len(lists.items)
    return not spans_all or bool((lists.lengths < 0).any())


def _find_fault(log: Sequences, n_items: int, vectors: np.ndarray, width: int) -> str | None:
    if _has_faulty_offsets(log):
        return "whose offsets do not rise from 0 to the number of events"
    if (log.lengths > 1).sum() < 10:
        return "with fewer than ten sequences of two events or more"
    if log.items.min() < 0 or log.items.max() >= n_items:
        return f"with items outside 0 to {n_items - 1}"
    if any(x.shape != log.items.shape or not np.isfinite(x).all() for x in log.columns.values()):
        return "without one finite time or weight for each event"
    if log.times is not None and (np.diff(log.times)[np.diff(log.owners) == 0] < 0).any():
        return "in which time runs backwards within a sequence"
    if vectors.shape != (n_items, width) or not np.isfinite(vectors).all():
        return f"whose vectors are not {n_items} finite rows of width {width}"
    return None


@cache
def _import_prior(name: str) -> Prior:
    source, _, function = name.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise DataError(f"There is no file {source}, for the prior {name}.")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except ModuleNotFoundError as error:
        raise DataError(f"The prior {name} cannot be imported: {error}") from error
    if not callable(names.get(function)):
        raise DataError(f"{source} has no function {function!r}.")
    return names[function]
