"""Snapshot: one fitted state, which never changes. It is the one interface beside RecPFN, and the service's.

It takes questions in the caller's ids, and gives new snapshots for changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn.data.arrivals import merged
from recpfn.data.catalogue import ItemsLike, read_items
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import read_embeddings
from recpfn.data.events import EventLog, read_events, read_later
from recpfn.data.future import dated_plausibly, latest_plausible
from recpfn.data.histories import Keyed, Reading, distinct_keys, read_keyed, read_users
from recpfn.data.ids import in_type
from recpfn.data.inputs import EmbeddingsLike, Ids, ItemLists, Lists, TableLike
from recpfn.data.mismatches import warn_of_unusable_items, warn_of_unusable_users
from recpfn.data.options import TableOptions
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.users import read_user_table, segment_codes
from recpfn.errors import DataError
from recpfn.io.tables import is_path, to_pandas
from recpfn.models.fitted import Fitted, Origin
from recpfn.models.model import Model
from recpfn.persistence.saved import read_saved, write_saved
from recpfn.ranking.explanation import Explanation, explain
from recpfn.ranking.options import ListOptions
from recpfn.ranking.plotting import plot_explanation
from recpfn.ranking.shared import Shared, find_shared
from recpfn.ranking.top import Ranked

SOURCES = pl.Series(["fallback", "model"])


@dataclass(frozen=True)
class Snapshot:
    fitted: Fitted

    @classmethod
    def fit(
        cls,
        model: Model,
        events: TableLike | EventLog,
        items: ItemsLike | None,
        embeddings: EmbeddingsLike | None,
        users: TableLike | None,
    ) -> Self:
        log, catalogue = read_events(events), None if items is None else read_items(items)
        given = None if embeddings is None else read_embeddings(embeddings, catalogue)
        data = Dataset.of(
            dated_plausibly(log.frame),
            None if catalogue is None else catalogue.frame,
            given,
            user_table=None if users is None else read_user_table(users, log.options.user),
            user_type=log.user_type,
            item_type=log.item_type,
            session_gap=log.options.session_gap,
        )
        if (scorer := model.new_scorer()).uses_vectors:
            warn_of_unusable_items(log, catalogue, given)
        warn_of_unusable_users(data, scorer.reads_everything)
        origin = Origin(log.options, TableOptions() if catalogue is None else catalogue.options, log.from_pandas)
        del log  # its ids as text take more memory than all the tables
        return cls(Fitted.of(model, data, origin))

    @classmethod
    def load(cls, folder: Path, device: str = "auto", verify: bool = False) -> Self:
        return cls(read_saved(folder, device, verify))

    def save(self, folder: Path) -> None:
        write_saved(folder, self.fitted)

    @property
    def counts(self) -> tuple[int, int]:
        """Of users and of items."""
        return len(self.data.users), len(self.data.items)

    @property
    def latest_plausible(self) -> float:
        """The time past which an event counts as having happened now."""
        times = self.data.settled_histories.times
        return np.inf if times is None else latest_plausible(times)

    def position_in(self, journal: str) -> int:
        """The last entry of a service's journal that it holds."""
        return self.fitted.origin.journal.get(journal, 0)

    def with_journal(self, journal: str, position: int, events: pl.DataFrame, leaving: pl.Series, reread: bool) -> Self:
        """The `leaving` users go first. `events` have clean ids, and times in seconds."""
        fitted = self.fitted
        if (self.data.users.numbers(leaving) >= 0).any():
            fitted = fitted.refreshed(without_users=leaving)
        data = fitted.data.extended(events if self.data.has_clock else events.drop("timestamp"))
        fitted = replace(fitted, data=data).refreshed() if reread else fitted.updated(data)
        return type(self)(replace(fitted, origin=replace(fitted.origin, journal={journal: position})))

    @property
    def data(self) -> Dataset:
        return self.fitted.data

    def updated(
        self,
        events: TableLike | EventLog | None = None,
        items: ItemsLike | None = None,
        embeddings: EmbeddingsLike | None = None,
        users: TableLike | None = None,
    ) -> Self:
        origin, catalogue = self.fitted.origin, None
        log = events if events is None or isinstance(events, EventLog) else read_later(events, origin.events)
        if items is not None:
            options: Any = dict(origin.items) if is_path(items) else {}
            catalogue = read_items(items, **options)
        data = self.data.extended(
            None if log is None else dated_plausibly(log.frame, self.data.settled_histories.times),
            None if catalogue is None else catalogue.frame,
            None if embeddings is None else read_embeddings(embeddings, catalogue),
            None if users is None else read_user_table(users, origin.events.user),
        )
        return type(self)(self.fitted.updated(data))

    def refreshed(self, without_users: pl.Series | None = None, model: str | None = None) -> Self:
        return type(self)(
            self.fitted.refreshed(without_users, None if model is None else self.fitted.model.moved_to(model))
        )

    def of_users(self, users: Ids | None) -> Keyed:
        """`unknown` names those who are not in the log."""
        keys, typed, rows = read_users(self.data.users, users)
        unknown = [keys[int(n)] for n in np.flatnonzero(rows < 0)]
        return Keyed(keys, typed, self.data.histories_of(rows), unknown, segments=self.data.segments_of(rows, keys))

    def of_histories(self, histories: ItemLists) -> Keyed:
        data = self.data
        asked = read_keyed(histories, data.items, "histories", Reading(data.event_types, self.fitted.origin.events))
        if asked.latest is None or not data.segment_columns:
            return asked
        return asked._replace(segments=segment_codes(data.segment_columns, asked.latest, count=len(asked.keys)))

    def of_items(self, items: Ids) -> Keyed:
        known, keys = self.data.items, distinct_keys(items, "the items")[0]
        numbers = known.numbers(keys)
        histories = Sequences(offsets_of(numbers >= 0), numbers[numbers >= 0])
        return Keyed(keys, in_type(keys, known.type_name), histories, keys.filter(numbers < 0).to_list())

    def of_clean_histories(self, histories: Sequence[Sequence[str]]) -> tuple[Keyed, list[list[str]]]:
        """For ids that need no cleaning, with no frame on the way. Also gives each history's unknown items."""
        number, keys = self.data.items.number, pl.Series(np.arange(len(histories)))
        found = Sequences.from_lists([[number(item) for item in items] for items in histories])
        unknown = [[item for item in dict.fromkeys(items) if number(item) < 0] for items in histories]
        return Keyed(keys, keys, found.keep(found.items >= 0), []), unknown

    def of_clean_users(self, users: Sequence[str | None], later: Sequence[Sequence[tuple[str, float | None]]]) -> Keyed:
        """Likewise. Each user's history gains the `later` items, at their times."""
        data, rows = self.data, np.array([self.data.users.number(user) for user in users])
        histories, keys = data.histories_of(rows), pl.Series(np.arange(len(users)))
        if any(later):
            new = Sequences.from_lists([[data.items.number(item) for item, _ in own] for own in later])
            if data.has_clock:
                new = replace(new, times=np.array([time for own in later for _, time in own], float))
            histories = merged(histories, new.keep(new.items >= 0))
        return Keyed(keys, keys, histories, [], segments=data.segments_of(rows, users))

    def has_user(self, user: str) -> bool:
        return self.data.users.number(user) >= 0

    def named(self, items: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        rows = np.asarray(items, np.uint32)
        pairs = zip(self.data.items.text[rows].to_list(), self.data.titles[rows].to_list(), strict=True)
        return [{"item_id": item, "title": title} for item, title in pairs]

    def search(self, words: str, limit: int) -> list[dict[str, Any]]:
        """The items whose title or id holds every word, best-sellers first."""
        order = self.fitted.ranker().best_sellers
        for word in words.lower().split():
            order = order[self.data.search_text.gather(order).str.contains(word, literal=True).to_numpy()]
        return self.named(order[:limit])

    def shared_reasons(self, asked: Keyed, suggestion: str) -> tuple[int, Shared]:
        """The suggestion's number, and what speaks for it as far as anyone may be shown."""
        if (item := self.data.items.number(suggestion)) < 0:
            raise DataError(f"Unknown item: {suggestion!r}.")
        return item, find_shared(self.data.settled_histories, self.data.vectors, asked.sequences.items, item)

    def rank(self, asked: Keyed, options: ListOptions) -> Ranked:
        request = options.request(self.data, asked, self.fitted.scorer.reads_everything)
        return self.fitted.ranker(request.target).rank(request)

    def lists(self, key: str, asked: Keyed, options: ListOptions) -> Lists:
        ranked = self.rank(asked, options)
        columns = {
            key: _pick(asked.typed_keys, ranked.queries),
            "item_id": _pick(self.data.items.typed, ranked.items),
            "score": pl.Series(ranked.scores),
            "rank": pl.Series(ranked.ranks),
            "source": _pick(SOURCES, ranked.from_model),
        }
        frame = pl.DataFrame([column.alias(name) for name, column in columns.items()])
        return to_pandas(frame) if self.fitted.origin.from_pandas or asked.from_pandas else frame

    def explain(self, history: np.ndarray, item: int, plot: Path | None = None) -> Explanation:
        if plot is not None:
            plot_explanation(self.fitted, history, item, plot)
        return explain(self.data, self.fitted.scorer, history, item)


def _pick(values: pl.Series, rows: np.ndarray) -> pl.Series:
    """Quicker than gather, which plans a query, and than indexing by an array, which is checked twice."""
    return values[pl.Series(rows.astype(np.uint32))]
