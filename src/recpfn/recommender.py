"""RecPFN, the library's public face. Each method builds a request or a change, and hands it to the engine."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, Unpack

import polars as pl

from recpfn._native.forks import refuse_if_forked
from recpfn._native.memos import Lock
from recpfn.arguments import (
    Context,
    EmbeddingsLike,
    Engine,
    EventTypes,
    ExplainedQuestion,
    Horizon,
    Id,
    Ids,
    ItemLists,
    Lists,
    Moment,
    Moments,
    OnUnknown,
    PathLike,
    Period,
    Relation,
    Results,
    RuleKeywords,
    Size,
    TableLike,
    UserKeywords,
    Where,
)
from recpfn.dataset.changes import Change, check_id_types
from recpfn.dataset.describing import describe_decisions
from recpfn.dataset.tombstones import Tombstone
from recpfn.engine import frames
from recpfn.engine.answering import answer
from recpfn.engine.changing import apply_change, record_departures, refit, removals_of
from recpfn.engine.explaining.explanation import Explanation, explain
from recpfn.engine.inputs import FitInputs, advance_watermark, expect_first_log, read_change, read_later_events
from recpfn.engine.keys import distinct_keys, read_merges, report_unknown
from recpfn.engine.origin import Removals
from recpfn.engine.questions.audience import Audiences
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.pairs import PairScores
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.request import Request, question_of, request_of
from recpfn.engine.resolving import with_carts
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import (
    Subjects,
    anonymous,
    of_anonymous,
    of_histories,
    of_items,
    of_users,
    read_pairs,
    with_pairs,
)
from recpfn.errors import DataError
from recpfn.fitting import fit_snapshot, load_snapshot
from recpfn.ingest.catalogue import ItemsLike
from recpfn.ingest.events import EventLog
from recpfn.ingest.together import CatalogueReader
from recpfn.io import limits
from recpfn.persistence.writing import write_saved
from recpfn.site.pages import Visit, placement_frame
from recpfn.site.placements import Placements
from recpfn.zoo.model import Model, ModelSettings


class RecPFN:
    """Recommends from an event log, with no training.

    Threads may share one. A question reads one snapshot from start to end, writers take turns, and a call that fails
    changes nothing.

    Args:
        model: "evidence", "transformer", a checkpoint folder, or a baseline: "embknn", "itemknn", "markov",
            "popular", "bestsellers", "repeat", "viewed" or "together".
        encoder: What turns titles into vectors: "lexical", or a sentence-transformers model or folder. By default it
            is the model's own.
        calibrate: Whether to fit the next-event network's linear read-out to the log by a few Newton steps.
        device: Where the transformer and a neural encoder run.
        seed: Of every random choice.
        model_options: The chosen model's own options.

    Examples:
        >>> rec = RecPFN().fit("events.csv", "items.csv")
        >>> sorted(rec.recommend_next(["BA1", "BA2"], k=3)["item_id"])
        ['BA3', 'BA4', 'BA5']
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
        settings = {
            "model": str(model),
            "encoder": encoder and str(encoder),
            "calibrate": calibrate,
            "seed": seed,
            "model_options": model_options or {},
        }
        self._model = Model.open(ModelSettings.parse(settings, "RecPFN"), device)
        self._snapshot: Snapshot | None = None
        self.inherited_removals = Removals()  # which the first fit applies, as if this recommender had made them
        self._writing = Lock()

    def __repr__(self) -> str:
        return f"RecPFN(model={self.model!r})"

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _writing=Lock())
        return twin

    def __deepcopy__(self, _: dict[int, object]) -> Self:
        return self.__copy__()  # a snapshot never changes

    def fit(
        self,
        events: TableLike | EventLog | None,
        items: ItemsLike | CatalogueReader | None = None,
        embeddings: EmbeddingsLike | None = None,
        *,
        users: TableLike | None = None,
        memory_limit: Size | None = None,
        engine: Engine = "local",
        read_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Index a log, in place of any earlier one. Users and items that were removed from that stay removed.

        Args:
            events: A path, a glob, a URL, a frame, or what `read_events` gave. None is a site with no events yet.
            items: The catalogue. Its titles and its other columns are evidence, and filters use them.
            embeddings: Your own item vectors, which take the place of the titles.
            users: A table with a row for each user, whose columns are evidence.
            memory_limit: The most memory to use, as "4GiB". The log is then read and indexed in parts, on disk. A log
                that would not fit in memory takes that path by itself.
            engine: "ray" runs the parts on Ray Data.
            read_options: The options of `read_events`, for a log that is too large to be read by that function.

        Returns:
            This recommender.

        Examples:
            >>> RecPFN().fit("events.csv", "items.csv").titles["CO3"]
            'Moka pot'
        """
        refuse_if_forked()
        with self._writing:
            removals = self.inherited_removals if self._snapshot is None else removals_of(self._snapshot)
            inputs = FitInputs(events, items, embeddings, users, read_options or {}, removals)
            self._snapshot = fit_snapshot(self._model, inputs, memory_limit, engine)
        return self

    # Questions

    def recommend(
        self,
        users: Ids | None = None,
        *,
        k: int = 10,
        exclude_seen: bool | EventTypes | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        horizon: Horizon = "auto",
        after: ItemLists | None = None,
        target: EventTypes | None = None,
        context: Context | None = None,
        only_seen: bool = False,
        within: Period | None = None,
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Return a list of items for each of the log's users.

        Args:
            users: By default all. One who is not in the log gets what newcomers choose now.
            k: The length of each list.
            exclude_seen: Whether to leave out the history's items, or the event types whose items to leave out.
                By default the log decides: see `decisions`. An item that was only viewed or put in the cart stays.
            on_unknown: What to do about unknown users and items: "warn", "ignore" or "raise".
            at: The time of asking: a moment, "now", or {user: moment}. By default it is the log's end.
            horizon: The next "step" of this visit, or the next "visit". "auto" is the step while a session is open.
            after: {user: items}, such as an open cart, that are not recorded yet. They are not offered.
            target: The event types to predict. By default all count.
            context: Values of the users' columns, as {"device": "phone"}, or {user: such values}.
            only_seen: Offer only the history's own items, as those that are due again. It overrides `exclude_seen`.
            within: A length of time, as "14d". A score is then the probability of taking the item in that time.
            **rules: `allow`, `deny`, `where`, `where_any`, `exclude_same`, `like_item`, `boost`, `maximise`,
                `min_score`, `diversity`, `promote`, `explore`, `pin`, `cap` and `offset`. See the manual's rules.

        Returns:
            A frame of user_id, item_id, score, rank and source.

        Examples:
            >>> rec.recommend(["17"], k=3)["rank"].to_list()
            [1, 2, 3]
        """
        request = Request(
            k=k,
            rules=rules,
            on_unknown=on_unknown,
            at=at,
            exclude_seen=exclude_seen,
            only_seen=only_seen,
            horizon=horizon,
            target=target,
            context=context,
            within=within,
        )
        snapshot = self.snapshot
        subjects = of_users(snapshot, users)
        outcome = "They get best-sellers." if after is None else "They have no history."
        report_unknown(subjects.unknown, "users", outcome, on_unknown)
        return _lists(snapshot, request, with_carts(snapshot, subjects, after, request), "user_id")

    def recommend_next(
        self,
        histories: ItemLists,
        *,
        k: int = 10,
        exclude_seen: bool | EventTypes | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        target: EventTypes | None = None,
        context: Context | None = None,
        only_seen: bool = False,
        within: Period | None = None,
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Return the likeliest next items after any histories. The other options are those of `recommend`.

        Args:
            histories: One list of items, oldest first; {query id: list}; or a frame of query_id, item_id and any other
                columns of a log, such as timestamp, event_type and order_id.
            at: By default it is each history's end.

        Returns:
            A frame of query_id, item_id, score, rank and source.

        Examples:
            >>> rec.recommend_next({"a": ["CO1", "CO2"], "b": ["GA1"]}, k=1)["query_id"].to_list()
            ['a', 'b']
        """
        request = Request(
            k=k,
            rules=rules,
            on_unknown=on_unknown,
            at=at,
            exclude_seen=exclude_seen,
            only_seen=only_seen,
            target=target,
            context=context,
            within=within,
        )
        snapshot = self.snapshot
        subjects = of_histories(snapshot, histories)
        report_unknown(subjects.unknown, "items", "They are left out of their histories.", on_unknown)
        return _lists(snapshot, request, subjects, "query_id")

    def recommend_to_items(
        self,
        items: Ids,
        *,
        k: int = 10,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        relation: Relation = "next",
        user: Id | None = None,
        target: EventTypes | None = None,
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Return a list for each item's page, without that item. The other options are those of `recommend`.

        Args:
            items: The items to ask about.
            relation: What comes "next", "similar" items that could take its place, or those bought "together" with it.
            user: The visitor, to whose taste the order then leans.

        Returns:
            A frame of target_item_id, item_id, score, rank and source.

        Examples:
            >>> rec.recommend_to_items(["CA1"], k=3, relation="similar", user="17").height
            3
        """
        request = Request(question_of(relation), k, rules, on_unknown, at, target=target)
        snapshot = self.snapshot
        subjects = of_items(snapshot, items)
        report_unknown(subjects.unknown, "items", "They are left out of their histories.", on_unknown)
        if user is not None:
            visitor = of_users(snapshot, [user])
            report_unknown(visitor.unknown, "users", "They get the same lists as anyone.", on_unknown)
            subjects = subjects._replace(visitor=visitor)
        return _lists(snapshot, request, subjects, "target_item_id")

    def recommend_groups(
        self,
        users: Ids | None = None,
        by: str = "category",
        *,
        k: int = 3,
        per_group: int = 5,
        **options: Unpack[UserKeywords],
    ) -> Lists:
        """Return each user's best categories or brands, each with its best items, and no item twice.

        Args:
            users: By default all.
            by: A column of the catalogue. With "history", each row is "because you viewed" one of the latest items.
            k: The number of groups.
            per_group: The number of items in each.
            **options: The options and the rules of `recommend`. The rules hold within each group.

        Returns:
            A frame of user_id, group, group_rank, item_id, score and rank. The rank counts within the group.

        Examples:
            >>> rec.recommend_groups(["17"], by="category", k=2, per_group=2)["group_rank"].to_list()
            [1, 1, 2, 2]
        """
        after = options.pop("after", None)
        request = request_of("groups", {"horizon": "auto", **options}, k=k, by=by, per_group=per_group)
        snapshot = self.snapshot
        subjects = of_users(snapshot, users)
        report_unknown(subjects.unknown, "users", "They get best-sellers.", request.on_unknown)
        subjects = with_carts(snapshot, subjects, after, request)
        grouped = answer(snapshot, request, subjects, Grouped)
        return frames.as_given(snapshot, frames.groups_frame(snapshot, subjects, grouped))

    def rerank(
        self,
        user: Id | None,
        results: Results,
        *,
        personal: float = 0.5,
        k: int | None = None,
        **options: Unpack[UserKeywords],
    ) -> Lists:
        """Return a search's results in an order between the search engine's and this user's.

        An anonymous visitor gets the engine's order, and an id that is not known keeps its place.

        Args:
            user: The visitor, or None for an anonymous one.
            results: The engine's items, best first, or {item: its score}.
            personal: From 0, which keeps the engine's order, to 1, which gives ours.
            k: The length of the list. By default it has all the results.
            **options: The options and the rules of `recommend`. Seen items stay, unless `exclude_seen` says otherwise.

        Returns:
            A frame of item_id, score, rank and source. The score is our model's, or 0 where it had no say.

        Examples:
            >>> rec.rerank("17", ["TE2", "new", "CO1"], personal=0)["item_id"].to_list()
            ['TE2', 'new', 'CO1']
        """
        after = options.pop("after", None)
        keywords = {"horizon": "auto", "exclude_seen": False, "on_unknown": "ignore", **options}
        request = request_of("rerank", keywords, k=limits.K if k is None else k, found=results, personal=personal)
        snapshot = self.snapshot
        subjects = of_anonymous(snapshot) if user is None else of_users(snapshot, [user])
        report_unknown(subjects.unknown, "users", "They get the search's own order.", request.on_unknown)
        reranked = answer(snapshot, request, with_carts(snapshot, subjects, after, request), Reranked)
        return frames.as_given(snapshot, frames.reranked_frame(snapshot, reranked))

    def score(
        self,
        pairs: TableLike,
        *,
        on_unknown: OnUnknown = "warn",
        at: Moments | None = None,
        horizon: Horizon = "auto",
        target: EventTypes | None = None,
        context: Context | None = None,
        within: Period | None = None,
    ) -> Lists:
        """Return the score that each item has for its user in `recommend`, whose options these are.

        No row is left out, and no rule applies. An unknown user gets a cold user's scores. An item that is unknown,
        or that the user dislikes, gets 0.

        Args:
            pairs: A frame or a file with a user and an item column.

        Returns:
            The same rows in the same order, with the column score.

        Examples:
            >>> import polars as pl
            >>> rec.score(pl.DataFrame({"user_id": [17, 17], "item_id": ["GA2", "CO1"]}))["score"].arg_max()
            0
        """
        options = {"on_unknown": on_unknown, "at": at, "horizon": horizon, "target": target}
        request = request_of("pairs", options, context=context, within=within)
        snapshot = self.snapshot
        table, users, items = read_pairs(pairs)
        subjects = with_pairs(snapshot, of_users(snapshot, users), users, items)
        report_unknown(subjects.unknown, "users", "They get a cold user's scores.", on_unknown)
        unknown_items = items.filter(snapshot.item_ids.numbers(items) < 0).unique(maintain_order=True)
        report_unknown(unknown_items.to_list(), "items", "They get the score 0.", on_unknown)
        scored = table.frame.with_columns(score=answer(snapshot, request, subjects, PairScores).scores)
        return frames.as_given(snapshot, scored, table.from_pandas)

    def recommend_users(
        self,
        items: Ids,
        *,
        k: int = 1000,
        exclude_seen: bool | EventTypes | None = None,
        target: EventTypes | None = None,
        among: Where | None = None,
        on_unknown: OnUnknown = "warn",
        at: Moment | None = None,
        within: Period | None = None,
        min_score: float | None = None,
    ) -> Lists:
        """Return each item's audience: the users most likely to take it. The other options are those of `recommend`.

        Args:
            items: The items of a campaign. Many in one call cost little more than one.
            k: The size of each audience.
            exclude_seen: Whether to leave out users who have had the item, or the event types that say so.
                By default the log decides.
            among: A filter on the users' columns, written as `where` is.
            within: A length of time, as "14d". By default it is about an eighth of the log's span.
            min_score: The probability under which a user is left out.

        Returns:
            A frame of item_id, user_id, score and rank. A score is the probability of taking the item within that
            time, and is the same that `recommend` gives to the pair.

        Examples:
            >>> rec.recommend_users(["CO1"], k=2, within="14d")["rank"].to_list()
            [1, 2]
        """
        request = Request(
            "audience",
            k,
            rules={"min_score": min_score},
            at=at,
            exclude_seen=exclude_seen,
            target=target,
            within=within,
            among=among,
        )
        snapshot = self.snapshot
        subjects = of_items(snapshot, items)
        report_unknown(subjects.unknown, "items", "They get no audience.", on_unknown)
        audiences = answer(snapshot, request, subjects, Audiences)
        return frames.as_given(snapshot, frames.audiences_frame(snapshot, subjects, audiences))

    def trending(
        self,
        k: int = 10,
        *,
        target: EventTypes | None = None,
        among: Where | None = None,
        on_unknown: OnUnknown = "warn",
        **rules: Unpack[RuleKeywords],
    ) -> Lists:
        """Return the items that will have the most events in the coming period, whose length the log decides.

        Args:
            k: The length of the list.
            target: The event types that count. By default all do.
            among: A filter on the users' columns, written as `where` is. Only those users' events count.
            on_unknown: What to do about unknown items in the rules.
            **rules: Those of `recommend`.

        Returns:
            A frame of item_id, score and rank, and of source if a rule reserves places. A score is the expected number
            of events.

        Examples:
            >>> rec.trending(3, where={"category": "coffee"}).columns
            ['item_id', 'score', 'rank']
        """
        request = Request("trending", k, rules, on_unknown, target=target, among=among)
        snapshot = self.snapshot
        frame = pl.DataFrame(frames.list_columns(snapshot, answer(snapshot, request, anonymous())))
        reserves_places = request.rules.keys() & {"pin", "promote", "explore"}
        return frames.as_given(snapshot, frame if reserves_places else frame.drop("source"))

    def place(
        self,
        placements: PathLike | Placements,
        name: str,
        *,
        user: Id | None = None,
        item: Id | None = None,
        cart: Ids | None = None,
        found: Results | None = None,
        context: Context | None = None,
        at: Moment | None = None,
        where: Where | None = None,
        offset: int | None = None,
    ) -> Lists:
        """Return the list of one slot of a site, or those of a page's slots with no item twice.

        Args:
            placements: A TOML file of slots and pages, or what `Placements.read` gave.
            name: Of the slot or the page.
            user: The visitor. With none, or an unknown one, they are a cold user.
            item: The page's item, for the questions next, similar and together.
            cart: The open cart, for the question cart.
            found: A search's results, for the question search. They are a list, or {item: score}.
            context: As for `recommend`.
            at: As for `recommend`.
            where: A filter that must hold beside each slot's own, such as a category page's category.
            offset: The number of places to skip, for a later page of a list.

        Returns:
            A frame of slot, item_id, score, rank and source, of group and group_rank if a slot has groups, and of the
            slots' `columns`.

        Examples:
            >>> rec.place("placements.toml", "product", item="CO1")["slot"].unique(maintain_order=True).to_list()
            ['alternatives', 'add_ons']
        """
        snapshot = self.snapshot
        site = placements if isinstance(placements, Placements) else Placements.read(placements)
        if found is not None and not isinstance(found, Mapping):
            found = list(found)
        visit = Visit(None if item is None else [item], cart, found, context, at, where, offset)
        return frames.as_given(snapshot, placement_frame(snapshot, site, name, user, visit))

    def explain(
        self,
        history: ItemLists,
        item: Id,
        *,
        question: ExplainedQuestion = "next",
        on_unknown: OnUnknown = "warn",
        plot: PathLike | None = None,
    ) -> Explanation:
        """Return the counts and the real sequences that speak for an item.

        Args:
            history: One history, in any form that `recommend_next` takes.
            item: The suggestion to explain.
            question: What it answered, which decides the words of the `sentence`: next, similar, together, cart, again,
                trending, audience or search.
            on_unknown: What to do about unknown items of the history.
            plot: A .png, .svg or .pdf file for a map of them. It needs the extra `plot`.

        Returns:
            An explanation, which prints in plain words. Its `sentence` can be shown to the customer.

        Examples:
            >>> print(rec.explain(["BA1", "BA2"], "BA3"))  # doctest: +ELLIPSIS
            Why ...
        """
        return explain(self.snapshot, history, item, question, on_unknown, plot)

    # What the recommender holds

    def history(self, user: Id) -> list[str | int]:
        """Return a user's items, oldest first.

        Args:
            user: One of the log's users. Any other gives a `DataError`.

        Examples:
            >>> len(rec.history("17")) > 1
            True
        """
        snapshot = self.snapshot
        subjects = of_users(snapshot, [user])
        report_unknown(subjects.unknown, "user", "", "raise")
        return snapshot.data.items.typed.gather(subjects.sequences.items).to_list()

    @property
    def model(self) -> str:
        """The model's name, or its checkpoint's folder."""
        return self._model.settings.model

    @property
    def users(self) -> pl.Series:
        """The log's users, sorted."""
        return self.snapshot.data.users.typed.drop_nulls().sort().alias("user_id")

    @property
    def titles(self) -> dict[str | int, str]:
        """{item id: title}, for the items that have one."""
        data = self.snapshot.data
        return {item: title for item, title in zip(data.items.typed, data.item_info.titles, strict=True) if title}

    @property
    def reading_options(self) -> dict[str, dict[str, Any]]:
        """The options that the "events" and the "items" were read with, and that `update` reads files with."""
        snapshot = self.snapshot
        return {"events": dict(snapshot.event_options), "items": dict(snapshot.origin.items)}

    @property
    def decisions(self) -> list[str]:
        """What calls with no options do with this log, in sentences that name the option which overrules each."""
        snapshot = self.snapshot
        return describe_decisions(snapshot.data, snapshot.origin.decisions, snapshot.origin.reading_options)

    @property
    def snapshot(self) -> Snapshot:
        """The present state, which no later call changes."""
        refuse_if_forked()
        if (snapshot := self._snapshot) is None:
            raise DataError("This recommender has no log yet. Call fit(events) first.")
        return snapshot

    # Changes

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
        """Add events, and add or change items and users' columns. The networks' adaptation to the log stays.

        Args:
            events: They are read and cleaned with the options that `fit`'s were. For a frame, an option whose column
                it lacks does not apply. Those that are held already count once, and removed users' stay out.
            items: The columns that it has replace those of its items.
            embeddings: Vectors for new or changed items.
            users: The columns that it has replace those of its users.
            only_new: Skip the events from over two days before the latest that were read, which spares work.
            text_ids: Let an id that is no integer turn the log's integer ids into text. Otherwise it is refused.

        Returns:
            This recommender.

        Examples:
            >>> rec.update("new.csv")
            RecPFN(model='evidence')
        """

        def update(snapshot: Snapshot) -> Snapshot:
            new_events = events
            if events is not None and not len(snapshot.data.events):
                new_events = events if isinstance(events, EventLog) else read_later_events(snapshot, events)
                snapshot = expect_first_log(snapshot, new_events)
            change = read_change(snapshot, new_events, items, embeddings, users, only_new)
            if not text_ids:
                check_id_types(snapshot.data, change)
            return apply_change(advance_watermark(snapshot, change), change)

        return self._replace_snapshot(update)

    def refresh(self, *, model: PathLike | None = None) -> Self:
        """Build all tables again, and adapt to the log anew. The result equals a fresh `fit` on all events so far.

        Args:
            model: Move to this model, as "evidence" for this release's networks. An encoder that was named stays, and
                so do the model's options if the new one is of the same kind.

        Returns:
            This recommender.

        Examples:
            >>> rec.refresh(model="evidence")
            RecPFN(model='evidence')
        """
        return self._replace_snapshot(
            lambda snapshot: refit(snapshot, None if model is None else snapshot.model.with_name(str(model)))
        )

    def remove_users(self, users: Ids, *, on_unknown: OnUnknown = "warn") -> Self:
        """Forget users for good: their events up to now stay out of later updates and fits. Save to tell the folder.

        Up to two million events, this also refreshes. In a larger log their events are taken out of the tables, and
        the first update or save a week later refreshes.

        Args:
            users: Their events and their columns go.
            on_unknown: What to do about those who are not in the log.

        Returns:
            This recommender.

        Examples:
            >>> "17" in rec.remove_users(["17"]).users
            False
        """
        keys, _ = distinct_keys(users, "the users")
        unknown = keys.filter(self.snapshot.data.users.numbers(keys) < 0).to_list()
        report_unknown(unknown, "users", "There is nothing of theirs to remove.", on_unknown)

        def remove(snapshot: Snapshot) -> Snapshot:
            snapshot = record_departures(snapshot, [(user, Tombstone(time.time())) for user in keys])
            return apply_change(snapshot, Change(removed_users=keys.to_list()))

        return self._replace_snapshot(remove)

    def merge_users(self, users: Mapping[Any, Id], *, on_unknown: OnUnknown = "warn") -> Self:
        """Give each guest's history to an account, as after a login. The tables are built again.

        Args:
            users: {guest: account}. The account may be new. Its columns win over the guest's.
            on_unknown: What to do about guests who are not in the log.

        Returns:
            This recommender.

        Examples:
            >>> len(rec.history("9")) + len(rec.history("17")) == len(rec.merge_users({"9": "17"}).history("17"))
            True
        """
        merges = read_merges(users)
        unknown = [guest for guest in merges if guest not in self.snapshot.data.users]
        report_unknown(unknown, "users", "They have no history to give.", on_unknown)

        def merge(snapshot: Snapshot) -> Snapshot:
            departures = [(guest, Tombstone(time.time(), account=account)) for guest, account in merges.items()]
            return apply_change(record_departures(snapshot, departures), Change(merged_users=merges))

        return self._replace_snapshot(merge)

    def remove_items(self, items: Ids, *, on_unknown: OnUnknown = "warn") -> Self:
        """Never offer these items again. Their events stay as evidence, and nothing is rebuilt.

        Args:
            items: A product's id removes all its variants. For an item that may come back, use a column and `where`.
            on_unknown: What to do about those that are not known. They are removed all the same.

        Returns:
            This recommender.

        Examples:
            >>> "BA3" in rec.remove_items(["BA3"]).recommend_next(["BA1", "BA2"])["item_id"]
            False
        """
        subjects = of_items(self.snapshot, items)
        report_unknown(subjects.unknown, "items", "They will not be offered if they come.", on_unknown)
        change = Change(removed_items=subjects.keys.to_list())
        return self._replace_snapshot(lambda snapshot: apply_change(snapshot, change))

    # Saving

    def save(self, folder: PathLike, *, discard_live: bool = False) -> None:
        """Write a self-contained folder that only its owner may read. If that fails, an earlier save stays whole.

        Users and items that were removed from the earlier save are removed from this recommender too.

        Args:
            folder: A new or empty one, or one that holds an earlier save.
            discard_live: Save even over changes that this recommender lacks: a service's, or any that were saved there
                since it read the folder. Otherwise that is refused.

        Examples:
            >>> rec.save("shop")
        """
        self._replace_snapshot(lambda snapshot: write_saved(Path(folder), snapshot, discard_live))

    @classmethod
    def load(
        cls, folder: PathLike, *, device: str = "auto", verify: bool = False, memory_limit: Size | None = None
    ) -> Self:
        """Open a folder that this or any earlier release saved. Large files are mapped into memory.

        Args:
            folder: What `save` wrote.
            device: As for the constructor.
            verify: Whether to check large files again, though they were found whole in the last day and are unchanged.
            memory_limit: The most memory that later changes may use. By default it is the fit's.

        Returns:
            The recommender.

        Examples:
            >>> rec.save("shop")
            >>> RecPFN.load("shop")
            RecPFN(model='evidence')
        """
        refuse_if_forked()
        return cls.of_snapshot(load_snapshot(Path(folder), device, verify, memory_limit))

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot) -> Self:
        """Return a recommender whose present state is this one.

        Args:
            snapshot: Another recommender's `snapshot`.

        Examples:
            >>> RecPFN.of_snapshot(rec.snapshot).titles["CO3"]
            'Moka pot'
        """
        recommender = cls.__new__(cls)
        recommender._model = snapshot.model
        recommender._snapshot = snapshot
        recommender._writing = Lock()
        return recommender

    def _replace_snapshot(self, change: Callable[[Snapshot], Snapshot]) -> Self:
        refuse_if_forked()
        with self._writing:
            self._snapshot = change(self.snapshot)
            self._model = self._snapshot.model
        return self


def _lists(snapshot: Snapshot, request: Request, subjects: Subjects, key: str) -> Lists:
    frame = frames.lists_frame(snapshot, key, subjects, answer(snapshot, request, subjects))
    return frames.as_given(snapshot, frame, subjects.from_pandas)
