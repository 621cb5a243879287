"""Snapshot: one fitted state, which never changes. It is the one interface beside RecPFN, and the service's.

It takes questions in the caller's ids, and gives new snapshots for changes.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn.data.catalogue import ItemsLike, read_items
from recpfn.data.changes import Changes, Person, applied, histories_of, segments_of, with_items
from recpfn.data.dataset import Dataset, folded
from recpfn.data.embeddings import read_embeddings
from recpfn.data.events import EventLog, read_events
from recpfn.data.future import dated_plausibly, latest_plausible
from recpfn.data.histories import Keyed, Reading, distinct_keys, is_per_query, read_keyed, read_users
from recpfn.data.ids import in_type
from recpfn.data.inputs import EmbeddingsLike, Ids, ItemLists, Lists, Question, TableLike, Where
from recpfn.data.later import from_time, read_later, refuse_text_ids, warn_of_other_times
from recpfn.data.mismatches import warn_of_unusable_items, warn_of_unusable_users
from recpfn.data.options import EventOptions, TableOptions
from recpfn.data.retention import unheld, with_events
from recpfn.data.sequences import Sequences, offsets_of
from recpfn.data.users import read_user_table, segment_codes
from recpfn.errors import DataError
from recpfn.io.frames import to_pandas
from recpfn.io.names import option
from recpfn.io.tables import is_path
from recpfn.models.fitted import Fitted, Origin
from recpfn.models.model import Model
from recpfn.persistence.saved import read_saved, write_saved
from recpfn.persistence.served import digest_of
from recpfn.ranking import fill, questions
from recpfn.ranking.explanation import Explanation, explain
from recpfn.ranking.fill import Ranked
from recpfn.ranking.options import ListOptions
from recpfn.ranking.placements import Placements, Slot, Visit
from recpfn.ranking.plotting import plot_explanation
from recpfn.ranking.rules import report_unknown
from recpfn.ranking.sentences import sentence
from recpfn.ranking.shared import Shared, find_shared

GROWTH = 0.1  # of the log, from which a service's refresh reads it anew
SOURCES = pl.Series("source", fill.SOURCES)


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
        origin = replace(origin, read_until=float(data.end) if data.has_clock else None)
        if log.bots is not None:
            data = with_events(data, log.frame.clear(), log.bots, log.options)
        del log  # its ids as text take more memory than all the tables
        return cls(Fitted.of(model, data, origin))

    @classmethod
    def load(cls, folder: Path, device: str = "auto", verify: bool = False, mapped: bool = False) -> Self:
        return cls(read_saved(folder, device, verify, mapped))

    def save(self, folder: Path, discard_live: bool = False) -> None:
        write_saved(folder, self.fitted, discard_live)

    @property
    def saved_at(self) -> float:
        return self.fitted.origin.saved_at

    @property
    def forgotten(self) -> Mapping[str, float]:
        return self.fitted.origin.forgotten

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

    def with_journal(self, journal: str, position: int, changes: Changes, reread: bool) -> Self:
        """The log is read anew if it has grown, and if users have left it."""
        origin, people = self.fitted.origin, changes.people
        unread = origin.unread + sum(len(person.events) for person in people.values())
        data, kept = (
            applied(self.data, changes, origin.events, origin.items),
            {s for p in people.values() for s in p.sources},
        )
        origin = replace(origin, journal=origin.journal | {journal: position}, unread=unread, forgotten={})
        fitted = replace(self.fitted, origin=origin)
        has_grown = unread > GROWTH * len(self.data.settled_histories.items)
        if reread or has_grown or any(self.has_user(user) for user in people if user not in kept):
            return type(self)(fitted.refreshed(data=data))
        return type(self)(fitted.updated(data))

    def with_stock(self, items: Mapping[str, Mapping[str, Any]], delisted: pl.Series) -> Self:
        """For filters and names alone, so nothing is rebuilt. Items that are not known wait for `with_journal`."""
        known = {item: columns for item, columns in items.items() if self.has_item(item)}
        return type(self)(replace(self.fitted, data=with_items(self.data, known, delisted, self.fitted.origin.items)))

    def with_users_merged(self, renamed: Mapping[str, str]) -> Self:
        return type(self)(self.fitted.updated(self.data.settled(renamed=renamed)))

    def showing(self, show: str) -> Self:
        """What answers for an arm of an experiment."""
        return self if show in ("recpfn", "nothing") else type(self)(self.fitted.as_baseline(show))

    @property
    def data(self) -> Dataset:
        return self.fitted.data

    @property
    def event_options(self) -> EventOptions:
        """What later events are read with."""
        options = self.fitted.origin.events
        return options.model_copy(update={"counters": True}) if self.data.has_counters else options

    def read_later(self, events: TableLike, options: EventOptions | None = None, only_new: bool = False) -> EventLog:
        """With `only_new`, a database need not send the rows that were read before."""
        options = options or self.event_options
        column = options.time[0] if options.time else next(iter(options.preferred[2:]), "")
        return read_later(events, options, (column, self._read_until) if only_new else None)

    @property
    def _read_until(self) -> float:
        if not self.data.has_clock:
            raise DataError(f"{option('only_new')} needs a log with a time column.")
        return self.data.end if self.fitted.origin.read_until is None else self.fitted.origin.read_until

    def updated(
        self,
        events: TableLike | EventLog | None = None,
        items: ItemsLike | None = None,
        embeddings: EmbeddingsLike | None = None,
        users: TableLike | None = None,
        only_new: bool = False,
        text_ids: bool = False,
    ) -> Self:
        origin, catalogue, data = self.fitted.origin, None, self.data
        if events is not None:
            log = events if isinstance(events, EventLog) else self.read_later(events, only_new=only_new)
            log = from_time(log, self._read_until) if only_new else log
            warn_of_other_times(log, data)
            frame = dated_plausibly(log.frame, data.settled_histories.times)
            frame = unheld(data, frame, counted=True) if only_new and len(log) else frame
            for kind, known in {} if text_ids else {"user": data.users, "item": data.items}.items():
                refuse_text_ids(known, frame[f"{kind}_id"], kind)
            data = with_events(data, frame, log.bots, log.options if log.options.drop_duplicates else origin.events)
            origin = replace(origin, unread=origin.unread + frame.height)
            if frame.height and data.has_clock:
                origin = replace(origin, read_until=max(self._read_until, frame["timestamp"].to_numpy().max().item()))
        if items is not None:
            options: Any = dict(origin.items) if is_path(items) else {}
            catalogue = read_items(items, **options)
            if not text_ids:
                refuse_text_ids(data.items, catalogue.frame["item_id"], "item")
        data = data.extended(
            None,
            None if catalogue is None else catalogue.frame,
            None if embeddings is None else read_embeddings(embeddings, catalogue),
            None if users is None else read_user_table(users, origin.events.user),
        )
        return type(self)(replace(self.fitted.updated(data), origin=origin))

    def refreshed(self, without_users: pl.Series | None = None, model: str | None = None) -> Self:
        fitted, now = self.fitted, time.time()
        if without_users is not None:
            forgotten = fitted.origin.forgotten | {digest_of(user): now for user in without_users}
            fitted = replace(fitted, origin=replace(fitted.origin, forgotten=forgotten))
        return type(self)(fitted.refreshed(without_users, None if model is None else fitted.model.moved_to(model)))

    def without_items(self, ids: pl.Series) -> Self:
        return type(self)(replace(self.fitted, data=self.data.without_items(ids)))

    def of_users(self, users: Ids | None) -> Keyed:
        """`unknown` names those who are not in the log."""
        keys, typed, rows = read_users(self.data.users, users)
        unknown = [keys[int(n)] for n in np.flatnonzero(rows < 0)]
        return Keyed(keys, typed, self.data.histories_of(rows), unknown, segments=self.data.segments_of(rows, keys))

    def of_histories(self, histories: ItemLists) -> Keyed:
        data = self.data
        asked = read_keyed(histories, data.items, "histories", Reading(data.event_types, self.event_options))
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
        number, keys = self.data.items.number, _numbered(len(histories))
        found = Sequences.from_lists([[number(item) for item in items] for items in histories])
        unknown = [[item for item in dict.fromkeys(items) if number(item) < 0] for items in histories]
        return Keyed(keys, keys, found.keep(found.items >= 0), []), unknown

    def of_people(self, people: Sequence[Person]) -> Keyed:
        """Likewise for users, with what has come since the tables were built."""
        keys = _numbered(len(people))
        return Keyed(keys, keys, histories_of(self.data, people), [], segments=segments_of(self.data, people))

    def has_item(self, item: str) -> bool:
        return self.data.items.number(item) >= 0

    def has_user(self, user: str) -> bool:
        return self.data.users.number(user) >= 0

    def named(self, items: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
        rows = np.asarray(items, np.uint32)
        pairs = zip(_pick(self.data.items.text, rows).to_list(), _pick(self.data.titles, rows).to_list(), strict=True)
        return [{"item_id": item, "title": title} for item, title in pairs]

    def search(self, words: str, limit: int) -> list[dict[str, Any]]:
        """The items whose title or id holds every word, best-sellers first."""
        order = self.fitted.ranker().order.best_sellers
        for word in folded(pl.Series([words]))[0].split():
            order = order[self.data.search_text.gather(order).str.contains(word, literal=True).to_numpy()]
        return self.named(order[:limit])

    def shared_reasons(self, history: np.ndarray, item: int, question: Question) -> tuple[Shared, str]:
        """What speaks for the item as far as anyone may be shown, and the same in a sentence."""
        data = self.data
        shared = find_shared(data.settled_histories, data.vectors, history, item)
        return shared, sentence(question, history, item, shared, lambda n: data.titles[n] or data.items.text[n])

    def with_carts(self, users: Keyed, after: ItemLists | None, options: ListOptions) -> Keyed:
        """One plain list is every user's."""
        if after is None:
            return users
        carts = self.of_histories(after)
        report_unknown(carts.unknown, "items in after", "They are left out.", options.on_unknown, stacklevel=4)
        if not is_per_query(after):
            carts = carts._replace(keys=users.keys, sequences=carts.sequences.take(np.zeros(len(users.keys), int)))
        return questions.with_carts(self.fitted, users, carts, options)

    def rank(self, asked: Keyed, options: ListOptions) -> Ranked:
        return questions.rank(self.fitted, asked, options)

    def trending(self, options: ListOptions, among: Where | None) -> Ranked:
        return questions.trending(self.fitted, options, among)

    def audience(self, targets: Keyed, options: ListOptions, among: Where | None) -> pl.DataFrame:
        """item_id, user_id, score, rank."""
        items, parts = self.data.items.typed, [(0, np.empty(0, int), np.empty(0))]
        parts += [
            (item, *questions.audience(self.fitted, item, options, among)) for item in targets.sequences.items.tolist()
        ]
        return pl.concat(
            pl.DataFrame(
                {
                    "item_id": _pick(items, np.full(len(users), item)),
                    "user_id": _pick(self.data.users.typed, users),
                    "score": scores,
                    "rank": 1 + np.arange(len(users)),
                }
            )
            for item, users, scores in parts
        )

    def place(
        self, slots: Mapping[str, Slot], user: Keyed | None, visit: Visit, rested: Mapping[str, list[str]] | None = None
    ) -> dict[str, Ranked]:
        """The lists of a page's slots, with no item twice."""
        found, shown = {}, list[str]()
        for own, slot in slots.items():
            needs = "item" if slot.is_about_an_item else {"cart": "cart", "search": "found"}.get(slot.question)
            if needs and getattr(visit, needs) is None:
                raise DataError(f"The slot {own} asks {slot.question!r}, so it needs {option(needs)}.")
            options, asked = slot.options(visit, shown + (rested or {}).get(own, [])), self.showing(slot.show)
            if slot.show == "nothing":
                found[own] = Ranked(*(np.empty(0, kind) for kind in fill.KINDS))
            elif slot.question == "trending" and slot.show == "recpfn":
                found[own] = self.trending(options, slot.among)
            elif visit.item is not None and slot.is_about_an_item:
                found[own] = asked.rank(self.of_items(visit.item), options)
            else:
                cart = visit.cart if slot.question == "cart" else None
                found[own] = asked.rank(self.with_carts(user or self._nobody(), cart, options), options)
            shown += _pick(self.data.items.text, found[own].items).to_list()
        return found

    def check(self, placements: Placements) -> None:
        """Refuses rules that name what the catalogue or the log lacks."""
        for name, slot in placements.slots.items():
            try:
                for own in (slot, *slot.variants.values()):
                    self.place({name: own}, None, Visit(self.data.items.text[0], [], []))
            except DataError as error:
                raise DataError(f"The slot {name}: {error}") from error

    def columns(self, ranked: Ranked) -> list[pl.Series]:
        """item_id, score, rank, source."""
        return [
            _pick(self.data.items.typed, ranked.items).alias("item_id"),
            pl.Series("score", ranked.scores),
            pl.Series("rank", ranked.ranks),
            _pick(SOURCES, ranked.sources),
        ]

    def lists(self, key: str, asked: Keyed, options: ListOptions) -> Lists:
        ranked = self.rank(asked, options)
        frame = pl.DataFrame([_pick(asked.typed_keys, ranked.queries).alias(key), *self.columns(ranked)])
        return self.returned(frame, asked.from_pandas)

    def returned(self, frame: pl.DataFrame, to_caller_of_pandas: bool = False) -> Lists:
        return to_pandas(frame) if self.fitted.origin.from_pandas or to_caller_of_pandas else frame

    def explain(self, history: np.ndarray, item: int, question: Question, plot: Path | None = None) -> Explanation:
        if plot is not None:
            plot_explanation(self.fitted, history, item, plot)
        found = explain(self.data, self.fitted.scorer, history, item)
        return replace(found, sentence=self.shared_reasons(history, item, question)[1])

    def _nobody(self) -> Keyed:
        return questions.NOBODY._replace(sequences=self.data.histories_of(np.array([-1])))


@lru_cache(64)
def _numbered(count: int) -> pl.Series:
    return pl.Series(list(map(str, range(count))), dtype=pl.String)


def _pick(values: pl.Series, rows: np.ndarray) -> pl.Series:
    """Quicker than gather, which plans a query, and than indexing by an array, which is checked twice."""
    return values[pl.Series(rows.astype(np.uint32))]
