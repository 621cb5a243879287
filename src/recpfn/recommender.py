"""RecPFN, the public face: it checks arguments, maps ids, and delegates."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from recpfn._native.forks import refuse_if_forked
from recpfn._native.threads import Lock
from recpfn.data.catalogue import ItemsLike
from recpfn.data.events import EventLog
from recpfn.data.histories import Keyed, distinct_keys
from recpfn.data.inputs import (
    Context,
    EmbeddingsLike,
    EventTypes,
    Horizon,
    Id,
    Ids,
    ItemLists,
    Lists,
    Moments,
    OnUnknown,
    PathLike,
    TableLike,
    Where,
)
from recpfn.errors import DataError
from recpfn.models.model import Model, ModelSettings
from recpfn.ranking.explanation import Explanation
from recpfn.ranking.options import ListOptions, report_unknown
from recpfn.snapshot import Snapshot


class RecPFN:
    """Recommends from an event log, with no training.

    Threads may share one. A question reads one snapshot from start to end, writers take turns, and a call that fails
    changes nothing.

    Args:
        model: "evidence", "transformer", a checkpoint folder, or a baseline: "embknn", "itemknn", "markov", "popular"
            or "repeat".
        encoder: What reads titles: "lexical", or a sentence-transformers model or folder. By default the model's own.
        calibrate: Whether to fit the evidence network's linear read-out to the log until it settles.
        device: Where the transformer and a neural encoder run.
        seed: Of every random choice.
        model_options: The chosen model's own.

    Example:
        >>> rec = RecPFN().fit("events.csv", "items.csv")
        >>> rec.recommend_next(["BA1", "BA2"], k=1)["item_id"].item()
        'BA3'
    """

    def __init__(
        self,
        model: PathLike = "evidence",
        *,
        encoder: PathLike | None = None,
        calibrate: bool = True,
        device: str = "auto",
        seed: int = 0,
        model_options: Mapping[str, object] | None = None,
    ) -> None:
        names = {"model": str(model), "encoder": encoder and str(encoder)}
        options = {"calibrate": calibrate, "seed": seed, "model_options": model_options or {}}
        self._model = Model.open(ModelSettings.parse(names | options, "RecPFN"), device)
        self._snapshot: Snapshot | None = None
        self._writing = Lock()

    def __repr__(self) -> str:
        return f"RecPFN(model={self.model!r})"

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _writing=Lock())
        return twin

    def __deepcopy__(self, _: dict[int, object]) -> Self:
        return self.__copy__()  # a snapshot never changes

    @property
    def model(self) -> str:
        """The model's name, or its checkpoint's folder."""
        return self._model.settings.model

    def fit(
        self,
        events: TableLike | EventLog,
        items: ItemsLike | None = None,
        embeddings: EmbeddingsLike | None = None,
        *,
        users: TableLike | None = None,
    ) -> Self:
        """Index a log, replacing an earlier one.

        Args:
            events: A path, a glob, a frame, or what `read_events` gave.
            items: The catalogue. Its titles and its other columns are evidence, and filters use them.
            embeddings: Your own item vectors, which take the place of the titles.
            users: A table with a row for each user, whose columns are evidence.

        Returns:
            This recommender.

        Example:
            >>> RecPFN().fit("events.csv", "items.csv").titles["CO3"]
            'Moka pot'
        """
        refuse_if_forked()
        with self._writing:
            self._snapshot = Snapshot.fit(self._model, events, items, embeddings, users)
        return self

    def recommend(
        self,
        users: Ids | None = None,
        *,
        k: int = 10,
        exclude_seen: bool | EventTypes = True,
        allow: ItemLists | None = None,
        deny: ItemLists | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        horizon: Horizon = "auto",
        target: EventTypes | None = None,
        context: Context | None = None,
    ) -> Lists:
        """Lists for the log's users.

        Args:
            users: By default all. One who is not in the log gets what sells now.
            k: The length of each list.
            exclude_seen: Whether to leave out the history's items, or the event types whose items to leave out.
            allow: The only items to offer: a list, or {user: list}.
            deny: Items never to offer, in the same forms.
            where: {catalogue column: value or values}, or a Polars expression on the columns, which are text.
            cap: {catalogue column: the most of one kind in a list}.
            on_unknown: What to do about unknown users and items: "warn", "ignore" or "raise".
            at: The time of asking: a moment, "now", or {user: moment}. By default the log's end.
            horizon: The next "step" of this visit, or the next "visit". "auto" is the step while a session is open.
            target: The event types to predict. By default all.
            context: Values of the users' columns, as {"device": "phone"}, or {user: such values}.

        Returns:
            A frame of user_id, item_id, score, rank and source.

        Example:
            >>> rec.recommend(["17"], k=3, where={"in_stock": "yes"})["rank"].to_list()
            [1, 2, 3]
        """
        options = ListOptions(k, exclude_seen, allow, deny, where, cap, on_unknown, at, horizon, target, context)
        snapshot = self.snapshot
        asked = snapshot.of_users(users)
        report_unknown(asked.unknown, "users", "They get best-sellers.", on_unknown, stacklevel=3)
        return snapshot.lists("user_id", asked, options)

    def recommend_next(
        self,
        histories: ItemLists,
        *,
        k: int = 10,
        exclude_seen: bool | EventTypes = True,
        allow: ItemLists | None = None,
        deny: ItemLists | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        target: EventTypes | None = None,
        context: Context | None = None,
    ) -> Lists:
        """The next step of any histories. The options are those of `recommend`.

        Args:
            histories: One list of items, oldest first; {query id: list}; or a frame of query_id, item_id and any other
                columns of a log, such as timestamp, event_type and order_id.
            at: By default each history's end.

        Returns:
            A frame of query_id, item_id, score, rank and source.

        Example:
            >>> rec.recommend_next({"a": ["CO1", "CO2"], "b": ["GA1"]}, k=1)["query_id"].to_list()
            ['a', 'b']
        """
        options = ListOptions(k, exclude_seen, allow, deny, where, cap, on_unknown, at, None, target, context)
        snapshot = self.snapshot
        return _answer(snapshot, "query_id", snapshot.of_histories(histories), options)

    def recommend_to_items(
        self,
        items: Ids,
        *,
        k: int = 10,
        allow: ItemLists | None = None,
        deny: ItemLists | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
    ) -> Lists:
        """What follows each item, itself apart. The options are those of `recommend`.

        Args:
            items: The items to ask about.

        Returns:
            A frame of target_item_id, item_id, score, rank and source.

        Example:
            >>> rec.recommend_to_items(["CA1"], k=3).height
            3
        """
        options, snapshot = ListOptions(k, True, allow, deny, where, cap, on_unknown, at), self.snapshot
        return _answer(snapshot, "target_item_id", snapshot.of_items(items), options)

    def explain(
        self, history: ItemLists, item: Id, *, on_unknown: OnUnknown = "warn", plot: PathLike | None = None
    ) -> Explanation:
        """The counts and real sequences that speak for an item.

        Args:
            history: One history, in any form that `recommend_next` takes.
            item: The suggestion to explain.
            on_unknown: What to do about unknown items of the history.
            plot: A .png, .svg or .pdf file for a map of them. It needs the extra `plot`.

        Returns:
            An explanation, which prints in plain words.

        Example:
            >>> print(rec.explain(["BA1", "BA2"], "BA3"))  # doctest: +ELLIPSIS
            Why ...
        """
        snapshot = self.snapshot
        asked, target = snapshot.of_histories(history), snapshot.of_items([item])
        if len(asked.keys) != 1:
            raise DataError(f"explain takes one history, not {len(asked.keys)}.")
        report_unknown(target.unknown, "item", "", "raise")
        report_unknown(asked.unknown, "items", "They are left out of the history.", on_unknown, stacklevel=3)
        return snapshot.explain(
            asked.sequences.items, int(target.sequences.items[0]), None if plot is None else Path(plot)
        )

    def history(self, user: Id) -> list[str | int]:
        """A user's items, oldest first.

        Args:
            user: One of the log's. Any other is a `DataError`.

        Example:
            >>> len(rec.history("17")) > 1
            True
        """
        snapshot = self.snapshot
        asked = snapshot.of_users([user])
        report_unknown(asked.unknown, "user", "", "raise")
        return snapshot.data.items.typed.gather(asked.sequences.items).to_list()

    @property
    def users(self) -> pl.Series:
        """The log's users, sorted."""
        return self.snapshot.data.users.typed.sort().alias("user_id")

    @property
    def titles(self) -> dict[str | int, str]:
        """{item id: title}, for the items that have one."""
        data = self.snapshot.data
        return {item: title for item, title in zip(data.items.typed, data.titles, strict=True) if title}

    @property
    def reading_options(self) -> dict[str, dict[str, Any]]:
        """Those that the "events" and the "items" were read with, and that `update` reads files with."""
        origin = self.snapshot.fitted.origin
        return {"events": dict(origin.events), "items": dict(origin.items)}

    @property
    def snapshot(self) -> Snapshot:
        """The present state, which no later call changes."""
        refuse_if_forked()
        if (snapshot := self._snapshot) is None:
            raise DataError("This recommender has no log yet. Call fit(events) first.")
        return snapshot

    def update(
        self,
        events: TableLike | EventLog | None = None,
        items: ItemsLike | None = None,
        embeddings: EmbeddingsLike | None = None,
        *,
        users: TableLike | None = None,
    ) -> Self:
        """Add events, and add or change items and users' columns. What the network read from the log stays.

        Args:
            events: Files are read with the options that `fit`'s were read with. Frames are not cleaned by them, but
                their event types, orders and dislikes mean the same.
            items: The columns that it has replace those of its items.
            embeddings: Vectors for new or changed items.
            users: The columns that it has replace those of its users.

        Returns:
            This recommender.

        Example:
            >>> rec.update("new.csv")
            RecPFN(model='evidence')
        """
        return self._change(lambda snapshot: snapshot.updated(events, items, embeddings, users))

    def refresh(self, *, model: PathLike | None = None) -> Self:
        """Read the log anew. The result equals a fresh `fit` on all events so far.

        Args:
            model: Move to this model, as "evidence" for this release's network. An encoder that was named stays, and
                so do the model's options, if the new one is of the same kind.

        Returns:
            This recommender.

        Example:
            >>> rec.refresh(model="evidence")
            RecPFN(model='evidence')
        """
        return self._change(lambda snapshot: snapshot.refreshed(model=None if model is None else str(model)))

    def remove_users(self, users: Ids, *, on_unknown: OnUnknown = "warn") -> Self:
        """Forget users, and refresh. A folder saved earlier holds them until it is saved over.

        Args:
            users: Their events and their columns go.
            on_unknown: What to do about those who are not in the log.

        Returns:
            This recommender.

        Example:
            >>> "17" in rec.remove_users(["17"]).users
            False
        """
        known, keys = self.snapshot.data.users, distinct_keys(users, "the users")[0]
        unknown = [keys[int(n)] for n in np.flatnonzero(known.numbers(keys) < 0)]
        report_unknown(unknown, "users", "There is nothing of theirs to remove.", on_unknown, stacklevel=3)
        return self._change(lambda snapshot: snapshot.refreshed(without_users=keys))

    def save(self, folder: PathLike) -> None:
        """Write a self-contained folder. If the save fails, an earlier one there stays whole.

        Args:
            folder: A new or empty one, or one that holds an earlier save.

        Example:
            >>> rec.save("shop")
        """
        self.snapshot.save(Path(folder))

    @classmethod
    def load(cls, folder: PathLike, *, device: str = "auto", verify: bool = False) -> Self:
        """Open a folder that this or any earlier release saved. Large files are mapped into memory.

        Args:
            folder: What `save` wrote.
            device: As for the constructor.
            verify: Whether to check large files by their checksums, and not only by their size.

        Returns:
            The recommender.

        Example:
            >>> rec.save("shop")
            >>> RecPFN.load("shop")
            RecPFN(model='evidence')
        """
        refuse_if_forked()
        recommender, snapshot = cls.__new__(cls), Snapshot.load(Path(folder), device, verify)
        recommender._model, recommender._snapshot, recommender._writing = snapshot.fitted.model, snapshot, Lock()
        return recommender

    def _change(self, change: Callable[[Snapshot], Snapshot]) -> Self:
        refuse_if_forked()
        with self._writing:
            self._snapshot = snapshot = change(self.snapshot)
            self._model = snapshot.fitted.model
        return self


def _answer(snapshot: Snapshot, key: str, asked: Keyed, options: ListOptions) -> Lists:
    report_unknown(asked.unknown, "items", "They are left out of their histories.", options.on_unknown)
    return snapshot.lists(key, asked, options)
