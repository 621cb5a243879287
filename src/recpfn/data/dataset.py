"""A log and its catalogue, with ids turned into integers.

Once settled, it depends on their content alone, not on how it arrived.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from recpfn._native.threads import Recent
from recpfn.data.arrivals import Arrivals, event_columns, merged, with_types_of
from recpfn.data.attributes import Attributes
from recpfn.data.catalogue import ID, TEXT, merge_catalogues
from recpfn.data.cleaning import OTHER
from recpfn.data.details import details_of, rows_or_nulls, stacked
from recpfn.data.embeddings import Embeddings, joined
from recpfn.data.events import check_clocks
from recpfn.data.item_columns import item_columns, title_words
from recpfn.data.numbering import IdMap
from recpfn.data.sequences import Sequences
from recpfn.data.users import USER, segment_codes, segment_columns

MENTIONS = {"user_id": pl.String, "item_id": pl.String, "title": pl.String}


@dataclass(frozen=True)
class Dataset:
    users: IdMap
    items: IdMap
    settled_histories: Sequences  # one for each user who was there then
    settled_popularity: np.ndarray
    recent: Arrivals | None = None  # the events since
    mentions: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=MENTIONS))  # the log's own titles
    catalogue: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={ID: pl.String}))
    embeddings: Embeddings | None = None
    encoded: bool = False  # whether the embeddings were made from the titles, not given
    user_type: str = "String"
    item_type: str = "String"
    session_gap: float | None = None
    details: pl.DataFrame | None = None  # types, orders, values and other columns: a row for each settled event
    recent_details: pl.DataFrame | None = None  # and for each recent one
    event_types: tuple[str, ...] = ()  # type n + 1 is event_types[n]
    user_table: pl.DataFrame | None = None
    segment_columns: dict[str, bool] = field(default_factory=dict)
    removed: pl.DataFrame | None = None  # the ids of items that are never offered
    set_aside: pl.DataFrame | None = None  # some events of each user who has too many; see retention.py

    @classmethod
    def of(
        cls,
        events: pl.DataFrame,
        catalogue: pl.DataFrame | None = None,
        embeddings: Embeddings | None = None,
        *,
        user_table: pl.DataFrame | None = None,
        encoded: bool = False,
        user_type: str = "String",
        item_type: str = "String",
        session_gap: float | None = None,
    ) -> Self:
        """`events` are as an EventLog's frame."""
        described = _described(catalogue, None if encoded else embeddings)
        users = IdMap.of(events["user_id"], user_type)
        items = IdMap.of(pl.concat([events["item_id"].unique(), described]), item_type)
        numbers = users.numbers(events["user_id"]), items.numbers(events["item_id"])
        types = with_types_of(events)
        histories, order = Arrivals.from_frame(events, *numbers, types).sorted(len(users))
        data = cls(users, items, histories, histories.popularity(len(items)), mentions=_mentions(events))
        data = replace(data, user_type=user_type, item_type=item_type, session_gap=session_gap, user_table=user_table)
        data = data._with_details(details_of(events), order, types)
        return replace(data.extended(None, catalogue, embeddings), encoded=encoded)

    @property
    def has_clock(self) -> bool:
        return self.settled_histories.times is not None

    @cached_property
    def has_counters(self) -> bool:
        """Whether its times are mere numbers, which are too small to be dates."""
        times = self.settled_histories.times
        return times is not None and bool(np.median(times[:: len(times) // 1000 + 1]) < 1e8)

    @cached_property
    def end(self) -> float:
        """The time of the latest event."""
        recent = () if self.recent is None else self.recent.columns["times"]
        return max(self.settled_histories.column("times").max(), np.max(recent, initial=-np.inf))

    @cached_property
    def histories(self) -> Sequences:
        """One sequence for each user."""
        return self.settled_histories if self.recent is None else self._arrivals().sequences(len(self.users))

    def histories_of(self, users: np.ndarray) -> Sequences:
        """A user of -1 has an empty one."""
        return merged(*self._parts_of(users)) if self.recent is not None else self.histories.take_or_empty(users)

    @cached_property
    def log(self) -> Sequences:
        """One sequence for each session."""
        return self.histories.sessions(self.session_gap)

    @property
    def as_settled(self) -> Self:
        """Without what has come since: tables are built on this, and then patched."""
        if self.recent is None and not self.items.added:
            return self
        return replace(self, users=self.users.settled, items=self.items.settled, recent=None, recent_details=None)

    @property
    def item_columns(self) -> list[Sequences]:
        return item_columns(self.attributes) if self.catalogue.width > 1 else []

    @property
    def words(self) -> Sequences | None:
        return title_words(self.titles) if TEXT in self.catalogue.columns or self.mentions.height else None

    @cached_property
    def segments(self) -> np.ndarray | None:
        """For each sequence of `log`."""
        if (codes := self.segments_of(np.arange(len(self.users)))) is None:
            return None
        return codes[np.searchsorted(self.histories.offsets, self.log.offsets[:-1], side="right") - 1]

    def segments_of(self, users: np.ndarray, ids: pl.Series | Sequence[str | None] | None = None) -> np.ndarray | None:
        """From each user's row of the users' table, and their latest event. `ids` name those whose number is -1."""
        if not self.segment_columns:
            return None
        return segment_codes(self.segment_columns, *self._user_frames(users, ids), count=len(users))

    def _user_frames(
        self, users: np.ndarray, ids: pl.Series | Sequence[str | None] | None
    ) -> list[pl.DataFrame | None]:
        given = settled = recent = None
        if self.user_table is not None:
            keys = (self.users.text.gather(users) if ids is None else pl.Series(ids, dtype=pl.String)).to_frame(USER)
            given = keys.join(self.user_table, USER, "left", maintain_order="left")
        if self.details is not None:
            known = np.where(users < len(self.settled_histories), users, -1)
            settled = rows_or_nulls(
                self.details, np.where(known >= 0, self.settled_histories.offsets[known + 1] - 1, -1)
            )
        if self.recent is not None and self.recent_details is not None:
            latest = np.full(len(self.users) + 1, -1)
            latest[self.recent.owners] = np.arange(len(self.recent.owners))
            recent = rows_or_nulls(self.recent_details, latest[users])
        return [given, settled, recent]

    @property
    def popularity(self) -> np.ndarray:
        if self.recent is None:
            return self.settled_popularity
        counts = np.bincount(self.recent.items, self.recent.columns.get("weights"), len(self.items)).astype(np.float32)
        counts[: len(self.settled_popularity)] += self.settled_popularity
        return counts

    def changes(self, reach: int) -> tuple[Sequences, Sequences]:
        """The stretches of the log that recent events have changed, from `reach` steps before: as were, and as are."""
        before, new = self._parts_of(self._recent_by_user[0])
        unmoved = before.lengths
        if before.times is not None and new.times is not None:
            unmoved = before.keep(before.times <= new.times[new.offsets[:-1]][before.owners]).lengths
        was, now = (
            whole.spans(whole.offsets[:-1] + np.maximum(unmoved - reach, 0), whole.offsets[1:])
            for whole in (before, merged(before, new))
        )
        return was.sessions(self.session_gap), now.sessions(self.session_gap)

    @cached_property
    def attributes(self) -> pl.DataFrame:
        """The catalogue with a row for each item number."""
        return self.items.text.to_frame(ID).join(self.catalogue, ID, "left", maintain_order="left")

    @cached_property
    def item_attributes(self) -> Attributes:
        return Attributes(self.attributes, "The catalogue")

    @cached_property
    def user_attributes(self) -> Attributes:
        """A row for each user number: their row of the users' table, and the log's columns at their latest event."""
        users = self.users.text.to_frame(USER)
        for frame in self._user_frames(np.arange(len(self.users)), None):
            for column in () if frame is None else frame:
                if (name := column.name.removeprefix(OTHER)) != column.name or column.dtype == pl.String:
                    users = users.with_columns(column.fill_null(users.get_column(name, default=column)).alias(name))
        return Attributes(users.drop("event_type", "order_id", strict=False), "The table of users")

    @cached_property
    def offered(self) -> np.ndarray | None:
        """For each item, whether it has not been removed. None if none has."""
        return (
            None
            if self.removed is None
            else (~self.items.text.is_in(self.removed[ID].implode())).to_numpy(writable=True)
        )

    @cached_property
    def derived(self) -> Recent:
        """What rules have been worked out to."""
        return Recent()

    def without_items(self, ids: pl.Series) -> Self:
        earlier = [] if self.removed is None else [self.removed[ID]]
        return replace(self, removed=pl.concat([*earlier, ids]).unique().sort().to_frame(ID))

    @cached_property
    def titles(self) -> pl.Series:
        """For each item number: the catalogue's text, or else the log's commonest."""
        titles = self.attributes.get_column(TEXT, default=pl.repeat(None, len(self.items), dtype=pl.String, eager=True))
        if self.mentions.is_empty():
            return titles
        counted = self.mentions.group_by("item_id", "title").len().sort("len", "title")
        logged = dict(counted.select("item_id", "title").iter_rows())
        return titles.fill_null(pl.Series([logged.get(item) for item in self.items.text], dtype=pl.String))

    @cached_property
    def search_text(self) -> pl.Series:
        return folded(self.titles.fill_null("") + " " + self.items.text)

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """For each item number; zeros where it has none."""
        if self.embeddings is None:
            return None
        vectors = np.zeros((len(self.items), self.embeddings.vectors.shape[1]), self.embeddings.vectors.dtype)
        vectors[self.items.numbers(self.embeddings.ids)] = self.embeddings.vectors
        return vectors if vectors.any() else None

    def has_vectors_of(self, other: Self) -> bool:
        ours, theirs = self.embeddings, other.embeddings
        if ours is theirs or ours is None or theirs is None:
            return ours is theirs
        return ours.ids.equals(theirs.ids) and np.array_equal(ours.vectors, theirs.vectors)

    def extended(
        self,
        events: pl.DataFrame | None,
        catalogue: pl.DataFrame | None = None,
        given: Embeddings | None = None,
        user_table: pl.DataFrame | None = None,
    ) -> Self:
        """All numbers stay as they are, so the cost does not grow with the log."""
        result = replace(self, items=self.items.extended(_described(catalogue, given)))
        if events is not None and events.height:
            check_clocks(self.has_clock, "timestamp" in events.columns)
            users, items = self.users.extended(events["user_id"]), result.items.extended(events["item_id"])
            types = with_types_of(events, self.event_types)
            new = Arrivals.from_frame(events, users.numbers(events["user_id"]), items.numbers(events["item_id"]), types)
            details = stacked(
                (self.recent_details, 0 if self.recent is None else len(self.recent.items)),
                (details_of(events), events.height),
            )
            recent, mentions = new if self.recent is None else self.recent.then(new), _mentions(events)
            mentions = pl.concat([self.mentions, mentions], how="diagonal") if mentions.height else self.mentions
            result = replace(result, users=users, items=items, recent=recent, mentions=mentions)
            result = replace(result, recent_details=details, event_types=types)
        if user_table is not None:
            known = user_table if self.user_table is None else merge_catalogues(self.user_table, user_table, USER)
            result = replace(result, user_table=known)
        if catalogue is not None:
            result = replace(result, catalogue=merge_catalogues(self.catalogue, catalogue))
        return (
            result
            if given is None
            else replace(result, embeddings=joined(self.embeddings, given, self.encoded), encoded=False)
        )

    def settled(
        self, without_users: pl.Series | None = None, start: float = -np.inf, renamed: Mapping[str, str] | None = None
    ) -> Self:
        """Numbered as if all had come at once. Events before `start` go, and `renamed` users join others."""
        if self.recent is None and not self.items.added and without_users is None and start == -np.inf and not renamed:
            return (
                replace(self, segment_columns=segment_columns(self.user_table, self.details, self.histories))
                if self.user_table is not None
                else self
            )
        events, mentions, table, settled = (
            self._arrivals(),
            self.mentions,
            self.user_table,
            len(self.settled_histories.items),
        )
        names, aside = self.users.text, self.set_aside
        details = stacked((self.details, settled), (self.recent_details, len(events.items) - settled))
        if without_users is not None:
            stay, leaving = (
                ~np.isin(events.owners, self.users.numbers(without_users)),
                pl.col(USER).is_in(without_users.to_list()),
            )
            events, details = events.take(stay), None if details is None else details.filter(stay)
            mentions, table = mentions.filter(~leaving), None if table is None else table.filter(~leaving)
            aside = None if aside is None else aside.filter(~leaving)
        if start > -np.inf:
            stay = events.columns["times"] >= start
            events, details = events.take(stay), None if details is None else details.filter(stay)
            if "timestamp" in mentions.columns:
                mentions = mentions.filter(pl.col("timestamp").fill_null(start) >= start)
        if renamed:
            names, new_name = names.replace(renamed), pl.col(USER).replace(renamed)
            mentions, aside = mentions.with_columns(new_name), None if aside is None else aside.with_columns(new_name)
            if table is not None:  # the account's own values win
                table = table.sort(pl.col(USER).is_in(list(renamed)), maintain_order=True).with_columns(new_name)
                table = table.group_by(USER, maintain_order=True).agg(pl.all().drop_nulls().first())
        described = _described(self.catalogue, None if self.encoded else self.embeddings)
        users = IdMap.of(names.filter(np.bincount(events.owners, None, len(self.users)) > 0), self.user_type)
        logged = self.items.text.filter(np.bincount(events.items, None, len(self.items)) > 0)
        items = IdMap.of(pl.concat([logged, described]), self.item_type)
        numbers = users.numbers(names)[events.owners], items.numbers(self.items.text)[events.items]
        types = with_types_of(details)
        columns = events.columns | ({} if details is None else event_columns(details, types))
        histories, order = Arrivals(*numbers, columns).sorted(len(users))
        result = replace(self, users=users, items=items, recent=None, mentions=mentions, user_table=table)
        result = replace(result, set_aside=aside)
        result = replace(result, settled_histories=histories, settled_popularity=histories.popularity(len(items)))
        return result._with_details(details, order, types)

    def with_titles_encoded(
        self, encode: Callable[[list[str]], np.ndarray], earlier: Self | None, each_alone: bool
    ) -> Self:
        """Given embeddings take the titles' place.

        If `each_alone`, a title's vector does not depend on the others, and those that `earlier` holds are kept.
        """
        if self.embeddings is not None and not self.encoded:
            return self
        if earlier is not None and self.catalogue is earlier.catalogue and self.mentions is earlier.mentions:
            return self
        titled = pl.DataFrame({"id": self.items.text, "title": self.titles}).drop_nulls().sort("id")
        known: dict[str, np.ndarray] = {}
        if (
            earlier is not None
            and earlier.encoded
            and earlier.vectors is not None
            and (each_alone or _titles(earlier) == set(titled["title"]))
        ):
            known = dict(zip(earlier.titles, earlier.vectors, strict=True))
        if new := [title for title in titled["title"].unique(maintain_order=True) if title not in known]:
            known |= zip(new, encode(new), strict=True)
        if titled.is_empty():
            return replace(self, embeddings=None, encoded=False)
        embeddings = Embeddings(titled["id"], np.stack([known[title] for title in titled["title"]]))
        return replace(self, embeddings=embeddings, encoded=True)

    def _with_details(self, details: pl.DataFrame | None, order: np.ndarray, types: tuple[str, ...]) -> Self:
        details = None if details is None else details[order]
        columns = segment_columns(self.user_table, details, self.settled_histories)
        return replace(self, details=details, recent_details=None, event_types=types, segment_columns=columns)

    def _arrivals(self) -> Arrivals:
        settled = Arrivals.from_sequences(self.settled_histories)
        return settled if self.recent is None else settled.then(self.recent)

    @cached_property
    def _recent_by_user(self) -> tuple[np.ndarray, Sequences]:
        assert self.recent is not None
        users, places = np.unique(self.recent.owners, return_inverse=True)
        return users, self.recent._replace(owners=places.astype(np.int32)).sequences(len(users))

    def _parts_of(self, users: np.ndarray) -> tuple[Sequences, Sequences]:
        """The settled events of each, and the recent ones."""
        changed, recent = self._recent_by_user
        places = np.minimum(np.searchsorted(changed, users), len(changed) - 1)
        settled = self.settled_histories.take_or_empty(np.where(users < len(self.settled_histories), users, -1))
        return settled, recent.take_or_empty(np.where(changed[places] == users, places, -1))


def folded(text: pl.Series) -> pl.Series:
    """In lower case, and without accents."""
    return text.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "").str.to_lowercase()


def _described(catalogue: pl.DataFrame | None, given: Embeddings | None) -> pl.Series:
    none = pl.Series(dtype=pl.String)
    return pl.concat([none if catalogue is None else catalogue[ID], none if given is None else given.ids])


def _titles(data: Dataset) -> set[str]:
    return set(data.titles.drop_nulls())


def _mentions(events: pl.DataFrame) -> pl.DataFrame:
    if "title" not in events.columns:
        return pl.DataFrame(schema=MENTIONS)
    return events.select(*MENTIONS, pl.col("^timestamp$")).drop_nulls()
