"""RecPFN, the public face: it checks arguments, maps ids, and delegates."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn.asking import Asking, OnUnknown, report_unknown
from recpfn.data.catalogue import read_items
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import read_embeddings
from recpfn.data.events import EventLog, read_events, read_possibly_empty
from recpfn.data.histories import Keyed, distinct_keys, read_keyed, read_users
from recpfn.data.ids import in_type
from recpfn.data.mismatches import warn_of_unusable_items
from recpfn.data.options import EventOptions, TableOptions
from recpfn.data.tables import is_path
from recpfn.errors import DataError
from recpfn.explanation import Explanation, explain
from recpfn.fitted import Fitted, Origin
from recpfn.plotting import plot_explanation
from recpfn.ranking.models import Model, ModelSettings
from recpfn.saved import read_saved, write_saved
from recpfn.sequences import Sequences, offsets_of

SOURCES = pl.Series(["fallback", "model"])


class RecPFN:
    """Recommends next items from an event log, with no training.

    `model` is "evidence", "transformer", a checkpoint folder, or a baseline: "embknn", "itemknn", "markov",
    "popular" or "repeat". `encoder` names the sentence-transformers model that reads titles. `calibrate` fits the
    evidence network's linear read-out to the log. `model_options` are the chosen model's own.
    """

    def __init__(
        self,
        model: str | os.PathLike = "evidence",
        *,
        encoder: str | os.PathLike | None = None,
        calibrate: bool = True,
        device: str = "auto",
        seed: int = 0,
        model_options: Mapping[str, Any] | None = None,
    ) -> None:
        names = {"model": str(model), "encoder": encoder and str(encoder)}
        options = {"calibrate": calibrate, "seed": seed, "model_options": model_options or {}}
        self._model = Model.open(ModelSettings.parse(names | options, "RecPFN"), device)
        self._fitted: Fitted | None = None

    def __repr__(self) -> str:
        return f"RecPFN(model={self.model!r})"

    @property
    def model(self) -> str:
        return self._model.settings.model

    def fit(self, events: Any, items: Any = None, embeddings: Any = None) -> Self:
        """Index a log, replacing an earlier one. `embeddings` take the place of the items' titles."""
        log, catalogue = read_events(events), None if items is None else read_items(items)
        given = None if embeddings is None else read_embeddings(embeddings, catalogue)
        data = Dataset.of(
            log.frame,
            None if catalogue is None else catalogue.frame,
            given,
            user_type=log.user_type,
            item_type=log.item_type,
            session_gap=log.options.session_gap,
        )
        if self._model.new_scorer().uses_vectors:
            warn_of_unusable_items(log, catalogue, given)
        origin = Origin(log.options, TableOptions() if catalogue is None else catalogue.options, log.from_pandas)
        del log  # its ids as text take more memory than all the tables
        self._fitted = Fitted.of(self._model, data, origin)
        return self

    def recommend(
        self,
        users: Any = None,
        *,
        k: int = 10,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Any = None,
    ) -> Any:
        """The next items of the log's users, or of those named: user_id, item_id, score, rank, source.

        `allow` and `deny` are a list of items, or {user: list}. `where` is {catalogue column: value or values}.
        `cap` is {catalogue column: most in a list}. `at` is the time of asking; by default, each history's end.
        """
        asking, data = Asking(k, exclude_seen, allow, deny, where, cap, on_unknown, at), self._state.data
        keys, typed, rows = read_users(data.users, users)
        unknown = [keys[int(n)] for n in np.flatnonzero(rows < 0)]
        report_unknown(unknown, "users", "They get best-sellers.", on_unknown, stacklevel=3)
        return self._answer("user_id", Keyed(keys, typed, data.histories_of(rows), []), asking)

    def recommend_next(
        self,
        histories: Any,
        *,
        k: int = 10,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Any = None,
    ) -> Any:
        """The next items of any histories: query_id, item_id, score, rank, source. The options are `recommend`'s.

        `histories` is one list of items, oldest first; {query id: list}; or a frame of query_id, item_id and, if
        known, timestamp.
        """
        asking = Asking(k, exclude_seen, allow, deny, where, cap, on_unknown, at)
        return self._answer("query_id", read_keyed(histories, self._state.data.items, "histories"), asking)

    def recommend_to_items(
        self,
        items: Any,
        *,
        k: int = 10,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Any = None,
    ) -> Any:
        """What follows each item, itself apart: target_item_id, item_id, score, rank, source."""
        asking, known = Asking(k, True, allow, deny, where, cap, on_unknown, at), self._state.data.items
        keys = distinct_keys(items, "the items")[0]
        numbers = known.numbers(keys)
        histories = Sequences(offsets_of(numbers >= 0), numbers[numbers >= 0])
        targets = Keyed(keys, in_type(keys, known.type_name), histories, keys.filter(numbers < 0).to_list())
        return self._answer("target_item_id", targets, asking)

    def explain(
        self, history: Any, item: Any, *, on_unknown: OnUnknown = "warn", plot: str | os.PathLike | None = None
    ) -> Explanation:
        """The counts and real sequences that speak for `item` after `history`. Print it for plain words.

        `plot` names a .png, .svg or .pdf file for a map of them. That needs the extra `plot`.
        """
        data = self._state.data
        asked, target = read_keyed(history, data.items, "histories"), read_keyed([item], data.items, "item")
        if len(asked.keys) != 1:
            raise DataError(f"explain takes one history, not {len(asked.keys)}.")
        report_unknown(target.unknown, "item", "", "raise")
        report_unknown(asked.unknown, "items", "They are left out of the history.", on_unknown, stacklevel=3)
        if plot is not None:
            plot_explanation(self._state, asked.sequences.items, int(target.sequences.items[0]), Path(plot))
        return explain(data, self._state.ranker.scorer, asked.sequences.items, int(target.sequences.items[0]))

    def history(self, user: Any) -> list[Any]:
        """A user's items, oldest first."""
        data, keys = self._state.data, distinct_keys([user], "the users")[0]
        rows = data.users.numbers(keys)
        report_unknown([keys[0]] if rows[0] < 0 else [], "user", "", "raise")
        return data.items.typed.gather(data.histories_of(rows).items).to_list()

    @property
    def users(self) -> pl.Series:
        """The log's users, sorted."""
        return self._state.data.users.typed.sort().alias("user_id")

    @property
    def titles(self) -> dict[Any, str]:
        """{item id: title}, for the items that have one."""
        data = self._state.data
        return {item: title for item, title in zip(data.items.typed, data.titles, strict=True) if title}

    @property
    def reading_options(self) -> dict[str, dict[str, Any]]:
        """Those that the "events" and the "items" were read with, and that `update` reads files with."""
        return {"events": dict(self._state.origin.events), "items": dict(self._state.origin.items)}

    def update(self, events: Any = None, items: Any = None, embeddings: Any = None) -> Self:
        """Add events, and add or change items. What the network read from the log stays until `refresh`.

        Files are read with the options that `fit`'s were read with; frames are taken as they are.
        """
        state, log, catalogue = self._state, events, None
        if events is not None and not isinstance(events, EventLog):
            log = read_possibly_empty(events, state.origin.events if is_path(events) else EventOptions())
        if items is not None:
            catalogue = read_items(items, **(dict(state.origin.items) if is_path(items) else {}))
        given = None if embeddings is None else read_embeddings(embeddings, catalogue)
        new_events, new_items = (None if part is None else part.frame for part in (log, catalogue))
        self._fitted = state.updated(state.data.extended(new_events, new_items, given))
        return self

    def refresh(self) -> Self:
        """Read the log anew. The result equals a fresh `fit` on all events so far."""
        self._fitted = self._state.refreshed()
        return self

    def remove_users(self, users: Any, *, on_unknown: OnUnknown = "warn") -> Self:
        """Forget users, and refresh. A folder saved earlier holds them until it is saved over."""
        state, keys = self._state, distinct_keys(users, "the users")[0]
        unknown = keys.filter(state.data.users.numbers(keys) < 0).to_list()
        report_unknown(unknown, "users", "There is nothing of theirs to remove.", on_unknown, stacklevel=3)
        self._fitted = state.refreshed(without_users=keys)
        return self

    def save(self, folder: str | os.PathLike) -> None:
        """Write a self-contained folder. If the save fails, an earlier one there stays whole."""
        write_saved(Path(folder), self._state)

    @classmethod
    def load(cls, folder: str | os.PathLike, *, device: str = "auto", verify: bool = False) -> Self:
        """Large files are mapped into memory. Only their size is checked, unless `verify` asks for checksums."""
        recommender = cls.__new__(cls)
        recommender._fitted = read_saved(Path(folder), device, verify)
        recommender._model = recommender._fitted.model
        return recommender

    @property
    def _state(self) -> Fitted:
        if self._fitted is None:
            raise DataError("This recommender has no log yet. Call fit(events) first.")
        return self._fitted

    def _answer(self, key: str, queries: Keyed, asking: Asking) -> Any:
        state = self._state
        report_unknown(queries.unknown, "items", "They are left out of their histories.", asking.on_unknown)
        ranked = state.ranker.rank(asking.request(state.data, queries.keys, queries.sequences))
        frame = pl.DataFrame(  # indexing is quicker than gather, which plans a query
            {
                key: queries.typed_keys[ranked.queries],
                "item_id": state.data.items.typed[ranked.items],
                "score": ranked.scores,
                "rank": ranked.ranks,
                "source": SOURCES[ranked.from_model.astype(np.uint32)],
            }
        )
        return frame.to_pandas() if state.origin.from_pandas or queries.from_pandas else frame
