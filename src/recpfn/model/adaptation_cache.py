"""The networks' adaptations to one log: an array for each kind of question, made when it is first asked."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from recpfn._native.memos import Lock, Memo
from recpfn._native.threads import at_most_threads, fixed_rounding
from recpfn.dataset.sequences import offsets_of
from recpfn.scorer import Learned
from recpfn.signals.core.query import HISTORY
from recpfn.signals.core.table import Tables

Value = TypeVar("Value")
TARGET_MARK = "@"
MOST_EVENTS = 16_000_000  # that examples are held out of. A larger log gives a sample of its users


def name_for(question: str, target: tuple[int, ...]) -> str:
    """Return the name under which a saved folder holds the adaptation for a question and its event types."""
    return question + TARGET_MARK + ",".join(map(str, target)) if target else question


def target_in(name: str) -> tuple[int, ...]:
    """Return the event types that `name_for` put into a name."""
    return tuple(int(number) for number in name.partition(TARGET_MARK)[2].split(",") if number)


class AdaptationCache:
    """Holds the arrays by name. Threads take turns to adapt, since each turn needs a second set of tables."""

    def __init__(self, tables: Tables, learned: Learned) -> None:
        self.arrays = dict(learned)
        self.partitioning = tables.partitioning
        self._lock = Lock()
        self._tables = tables
        self._examples = Memo()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_examples": Memo()}

    def get_or_compute(self, name: str, adapt: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the array of this name, which `adapt` makes if there is none yet."""
        if name not in self.arrays:
            with self._lock, fixed_rounding, at_most_threads(self.partitioning.most_threads):
                if name not in self.arrays:
                    self.arrays[name] = adapt().astype(np.float32)
        return self.arrays[name]

    def examples(self, key: Hashable, label: Callable[[], Value]) -> Value:
        """Return examples, or what labels them. The latest are kept, since several questions may share them."""
        if key not in self._examples:
            self.drop_examples()  # first, so that two sets are never in memory at once
        return self._examples.get_or_compute(key, label)

    def drop_examples(self) -> None:
        self._examples = Memo()

    def tables(self, target: tuple[int, ...]) -> Tables:
        """Return the tables of the log that examples are held out of."""
        return self._sample.for_target(target)

    @cached_property
    def _sample(self) -> Tables:
        tables = self._tables
        log = tables.log
        if len(log.items) <= MOST_EVENTS:
            return tables
        # Users are numbered in a shuffle, so the first ones are a fair sample. A robot gives only its latest events.
        lengths = np.minimum(log.lengths, 10 * HISTORY)
        lengths[lengths.cumsum() > MOST_EVENTS] = 0
        ranges = tables.partitioning.ranges(offsets_of(lengths))
        ends = log.offsets[1:]
        parts = (log.spans(ends[users] - lengths[users], ends[users]) for users in ranges)
        return tables.on(tables.partitioning.join_sequences(parts))
