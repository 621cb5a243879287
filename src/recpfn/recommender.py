"""RecPFN, the public face: it checks arguments, maps ids, and delegates."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from recpfn._native.forks import refuse_if_forked
from recpfn._native.threads import Lock
from recpfn.data.catalogue import ItemsLike
from recpfn.data.events import EventLog
from recpfn.data.histories import Keyed, distinct_keys, renaming
from recpfn.data.inputs import (
    Context,
    EmbeddingsLike,
    EventTypes,
    Horizon,
    Id,
    Ids,
    ItemLists,
    Lists,
    Moment,
    Moments,
    OnUnknown,
    PathLike,
    Question,
    Relation,
    TableLike,
    Where,
)
from recpfn.errors import DataError
from recpfn.models.model import Model, ModelSettings
from recpfn.ranking.explanation import Explanation
from recpfn.ranking.options import ListOptions
from recpfn.ranking.placements import Placements, Visit
from recpfn.ranking.rules import RuleKeywords, Rules, report_unknown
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
            events: A path, a glob, a URL, a frame, or what `read_events` gave.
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
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        horizon: Horizon = "auto",
        after: ItemLists | None = None,
        target: EventTypes | None = None,
        context: Context | None = None,
        only_seen: bool = False,
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Lists for the log's users.

        Args:
            users: By default all. One who is not in the log gets what sells now.
            k: The length of each list.
            exclude_seen: Whether to leave out the history's items, or the event types whose items to leave out.
            on_unknown: What to do about unknown users and items: "warn", "ignore" or "raise".
            at: The time of asking: a moment, "now", or {user: moment}. By default the log's end.
            horizon: The next "step" of this visit, or the next "visit". "auto" is the step while a session is open.
            after: {user: items}, such as an open cart, that are not recorded yet. They are not offered.
            target: The event types to predict. By default all.
            context: Values of the users' columns, as {"device": "phone"}, or {user: such values}.
            only_seen: Offer the history's own items alone, as those that are due again. It overrides `exclude_seen`.
            **rules: `allow` and `deny` are a list of items, or {user: list}. `where` is {catalogue column: value,
                values or {operator: value}}, or a Polars expression on the columns, which are text. `exclude_same`
                is a column whose value no item may share with the history. `boost` is a list of (filter, factor).
                `diversity` lies between 0 and 1. `cap` is {column: the most of one kind}, and `pin` is {item: rank}.

        Returns:
            A frame of user_id, item_id, score, rank and source.

        Example:
            >>> rec.recommend(["17"], k=3, where={"in_stock": "yes"})["rank"].to_list()
            [1, 2, 3]
        """
        options = ListOptions(k, Rules(**rules), on_unknown, at, exclude_seen, only_seen, horizon, target, context)
        snapshot = self.snapshot
        asked = snapshot.of_users(users)
        report_unknown(
            asked.unknown,
            "users",
            "They get best-sellers." if after is None else "They have no history.",
            on_unknown,
            stacklevel=3,
        )
        return snapshot.lists("user_id", snapshot.with_carts(asked, after, options), options)

    def recommend_next(
        self,
        histories: ItemLists,
        *,
        k: int = 10,
        exclude_seen: bool | EventTypes = True,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        target: EventTypes | None = None,
        context: Context | None = None,
        only_seen: bool = False,
        **rules: Unpack[RuleKeywords],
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
        options = ListOptions(k, Rules(**rules), on_unknown, at, exclude_seen, only_seen, None, target, context)
        snapshot = self.snapshot
        return _answer(snapshot, "query_id", snapshot.of_histories(histories), options)

    def recommend_to_items(
        self,
        items: Ids,
        *,
        k: int = 10,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        relation: Relation = "next",
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Lists for product pages, each without its own item. The options are those of `recommend`.

        Args:
            items: The items to ask about.
            relation: What comes "next", "similar" items that could take its place, or those bought "together" with it.

        Returns:
            A frame of target_item_id, item_id, score, rank and source.

        Example:
            >>> rec.recommend_to_items(["CA1"], k=3).height
            3
        """
        options, snapshot = ListOptions(k, Rules(**rules), on_unknown, at, relation=relation), self.snapshot
        return _answer(snapshot, "target_item_id", snapshot.of_items(items), options)

    def recommend_users(
        self,
        items: Ids,
        *,
        k: int = 1000,
        exclude_seen: bool | EventTypes = True,
        target: EventTypes | None = None,
        among: Where | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moment | None = None,
    ) -> Lists:
        """Each item's audience: the users most likely to take it. The options are those of `recommend`.

        Args:
            items: The items of a campaign.
            k: The size of each audience.
            exclude_seen: Whether to leave out users who have had the item, or the event types that say so.
            among: A filter on the users' columns, written as `where` is.

        Returns:
            A frame of item_id, user_id, score and rank. A score is the chance of taking the item within an eighth of
            the log's span.

        Example:
            >>> rec.recommend_users(["CO1"], k=2)["rank"].to_list()
            [1, 2]
        """
        options, snapshot = ListOptions(k, at=at, exclude_seen=exclude_seen, target=target), self.snapshot
        targets = snapshot.of_items(items)
        report_unknown(targets.unknown, "items", "They get no audience.", on_unknown, stacklevel=3)
        return snapshot.returned(snapshot.audience(targets, options, among))

    def trending(
        self,
        k: int = 10,
        *,
        target: EventTypes | None = None,
        among: Where | None = None,
        on_unknown: OnUnknown = "warn",
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """The items with the most events of late, over a window that the log decides.

        Args:
            k: The length of the list.
            target: The event types that count. By default all.
            among: A filter on the users' columns, written as `where` is. Only their events count.
            on_unknown: What to do about unknown items in the rules.
            **rules: Those of `recommend`.

        Returns:
            A frame of item_id, score and rank. A score is a count of events, in which old ones have faded.

        Example:
            >>> rec.trending(3, where={"category": "coffee"}).columns
            ['item_id', 'score', 'rank']
        """
        snapshot = self.snapshot
        ranked = snapshot.trending(ListOptions(k, Rules(**rules), on_unknown, target=target), among)
        return snapshot.returned(pl.DataFrame(snapshot.columns(ranked)[: 4 if rules.get("pin") else 3]))

    def place(
        self,
        placements: PathLike | Placements,
        name: str,
        *,
        user: Id | None = None,
        item: Id | None = None,
        cart: Ids | None = None,
        found: Iterable[Id] | None = None,
        context: Context | None = None,
        at: Moment | None = None,
    ) -> Lists:
        """The list of one slot of a site, or those of a page's slots with no item twice.

        Args:
            placements: A TOML file of slots and pages, or what `Placements.read` gave.
            name: Of the slot or the page.
            user: The visitor. With none, or an unknown one, they are a stranger.
            item: The page's item, for the questions next, similar and together.
            cart: The open cart, for the question cart.
            found: A search's results, for the question search.
            context: As for `recommend`, and so is `at`.

        Returns:
            A frame of slot, item_id, score, rank and source.

        Example:
            >>> rec.place("placements.toml", "product", item="CO1")["slot"].unique(maintain_order=True).to_list()
            ['alternatives', 'add_ons']
        """
        snapshot, read = (
            self.snapshot,
            placements if isinstance(placements, Placements) else Placements.read(placements),
        )
        visit = Visit(None if item is None else [item], cart, None if found is None else list(found), context, at)
        asked = None if user is None else snapshot.of_users([user])
        lists = snapshot.place(read.slots_of(name, None if asked is None else asked.keys[0]), asked, visit)
        frames = (
            pl.DataFrame(snapshot.columns(own)).select(pl.lit(slot).alias("slot"), pl.all())
            for slot, own in lists.items()
        )
        return snapshot.returned(pl.concat(frames))

    def explain(
        self,
        history: ItemLists,
        item: Id,
        *,
        question: Question = "next",
        on_unknown: OnUnknown = "warn",
        plot: PathLike | None = None,
    ) -> Explanation:
        """The counts and real sequences that speak for an item.

        Args:
            history: One history, in any form that `recommend_next` takes.
            item: The suggestion to explain.
            question: What it answered, which words the `sentence`: next, similar, together, cart, again, trending,
                audience or search.
            on_unknown: What to do about unknown items of the history.
            plot: A .png, .svg or .pdf file for a map of them. It needs the extra `plot`.

        Returns:
            An explanation, which prints in plain words. Its `sentence` can be shown to the customer.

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
            asked.sequences.items, int(target.sequences.items[0]), question, None if plot is None else Path(plot)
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
        snapshot = self.snapshot
        return {"events": dict(snapshot.event_options), "items": dict(snapshot.fitted.origin.items)}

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
        only_new: bool = False,
        text_ids: bool = False,
    ) -> Self:
        """Add events, and add or change items and users' columns. What the network read from the log stays.

        Args:
            events: They are read and cleaned with the options that `fit`'s were. For a frame, an option whose column
                it lacks does not apply.
            items: The columns that it has replace those of its items.
            embeddings: Vectors for new or changed items.
            users: The columns that it has replace those of its users.
            only_new: Take only the events from the latest time that was read before, less those that are held.
            text_ids: Let an id that is no integer turn the log's integer ids into text. Otherwise it is refused.

        Returns:
            This recommender.

        Example:
            >>> rec.update("new.csv")
            RecPFN(model='evidence')
        """
        return self._change(lambda snapshot: snapshot.updated(events, items, embeddings, users, only_new, text_ids))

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

    def merge_users(self, users: Mapping[Any, Id], *, on_unknown: OnUnknown = "warn") -> Self:
        """Give each guest's history to an account, as after a login. The tables are built again.

        Args:
            users: {guest: account}. The account may be new. Its columns win over the guest's.
            on_unknown: What to do about guests who are not in the log.

        Returns:
            This recommender.

        Example:
            >>> len(rec.history("9")) + len(rec.history("17")) == len(rec.merge_users({"9": "17"}).history("17"))
            True
        """
        renamed = renaming(users)
        unknown = [guest for guest in renamed if not self.snapshot.has_user(guest)]
        report_unknown(unknown, "users", "They have no history to give.", on_unknown, stacklevel=3)
        return self._change(lambda snapshot: snapshot.with_users_merged(renamed))

    def remove_items(self, items: Ids, *, on_unknown: OnUnknown = "warn") -> Self:
        """Never offer these items again. Their events stay as evidence, and nothing is rebuilt.

        Args:
            items: For an item that may come back, use a column and `where` instead.
            on_unknown: What to do about those that are not known. They are removed all the same.

        Returns:
            This recommender.

        Example:
            >>> "BA3" in rec.remove_items(["BA3"]).recommend_next(["BA1", "BA2"])["item_id"]
            False
        """
        asked = self.snapshot.of_items(items)
        report_unknown(asked.unknown, "items", "They will not be offered if they come.", on_unknown, stacklevel=3)
        return self._change(lambda snapshot: snapshot.without_items(asked.keys))

    def save(self, folder: PathLike, *, discard_live: bool = False) -> None:
        """Write a self-contained folder. If the save fails, an earlier one there stays whole.

        Args:
            folder: A new or empty one, or one that holds an earlier save.
            discard_live: Save even over events and removals that a service has put there, and that this recommender
                lacks. Otherwise that is refused.

        Example:
            >>> rec.save("shop")
        """
        self.snapshot.save(Path(folder), discard_live)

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
