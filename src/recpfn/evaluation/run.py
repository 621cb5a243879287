"""evaluate: split a log, ask every model, and report."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from recpfn.arguments import EmbeddingsLike, EventTypes, Moment, PathLike, Size, TableLike
from recpfn.baselines import BASELINES
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.decisions import Decisions, decide_anew
from recpfn.errors import DataError
from recpfn.evaluation.comparison import compare, find_twins, measure
from recpfn.evaluation.contenders import Contenders, Contest, OutsideModel, default_models, name_models
from recpfn.evaluation.diagnostics import measure_context_curve, reliability_table
from recpfn.evaluation.folds import fold_table, pool_folds, splits_of
from recpfn.evaluation.large_logs import SampledLog, read_sampled
from recpfn.evaluation.metrics import NO_UPLIFT, per_query, users_of, with_revenue
from recpfn.evaluation.notes import sample_lists, write_notes
from recpfn.evaluation.products import by_product, counts_by_product, split_by_product
from recpfn.evaluation.repeats import compare_views, describe_views, opposite_contests, views_table
from recpfn.evaluation.report import Report
from recpfn.evaluation.slices import describe_targets, slice_table
from recpfn.evaluation.slot_tables import SlotTables, slot_tables
from recpfn.evaluation.slots import Trial, run_trials, slots_to_evaluate
from recpfn.evaluation.splits import Split
from recpfn.evaluation.verdict import write_decision, write_verdict
from recpfn.ingest.catalogue import Catalogue, ItemsLike
from recpfn.ingest.embeddings import read_embeddings
from recpfn.ingest.event_types import PURCHASE
from recpfn.ingest.events import EventLog, read_events
from recpfn.ingest.options import ItemOptions, ReadingOptions
from recpfn.ingest.schema import ITEM_ID
from recpfn.ingest.together import CatalogueReader
from recpfn.io import limits
from recpfn.io.names import listing, option
from recpfn.io.progress import progress
from recpfn.recommender import RecPFN
from recpfn.settings import Settings
from recpfn.site.placements import Placements

MOST_FOLDS = 50
MAIN_K = 10  # the length of list that the verdict rests on, if it is measured


class Sizes(Settings):
    k: Annotated[list[Annotated[int, Field(ge=1, le=limits.K)]], Field(min_length=1)]
    queries: PositiveInt
    seed: NonNegativeInt
    folds: Annotated[int, Field(ge=1, le=MOST_FOLDS)] | None


def evaluate(
    events: TableLike | EventLog | SampledLog,
    items: ItemsLike | None = None,
    *,
    split: str | None = None,
    models: Contenders | None = None,
    exclude_seen: bool | EventTypes | None = None,
    test: TableLike | EventLog | None = None,
    embeddings: EmbeddingsLike | None = None,
    users: TableLike | None = None,
    extra: Contenders | None = None,
    baskets: bool | None = None,
    cut: Moment = 0.9,
    k: int | tuple[int, ...] | list[int] = (5, 10, 20),
    queries: int = 10_000,
    seed: int = 0,
    context_curve: bool = False,
    folds: int | None = None,
    target: EventTypes | None = None,
    placements: PathLike | Placements | None = None,
    questions: bool | str | Iterable[str] = False,
    memory_limit: Size | None = None,
    read_options: Mapping[str, Any] | None = None,
) -> Report:
    """Score models on held-out events, over the whole catalogue.

    Args:
        events: The log, as for `RecPFN.fit`. So are `items`, `embeddings` and `users`.
        split: "last", "users" or "time". By default "last", or with `folds` "time".
        models: A list, or {name: model}, where a model is a name, a RecPFN, an object with `fit` and `recommend_next`,
            or a file of lists. By default the evidence network and the baselines.
        exclude_seen: Whether lists leave out the history's items, or the event types whose items they leave out. By
            default the log decides, as it does for `RecPFN.recommend`.
        test: A test log of your own, in place of a split.
        extra: More models, beside the default ones.
        baskets: Whether events that share a time are one target. By default for "time" alone.
        cut: For "time": a share of the events, or a moment.
        k: The lengths of list to measure.
        queries: The most to ask.
        seed: Of the split, and of the intervals.
        context_curve: Whether to measure the first model with a part of the users in the log as well, and whether its
            scores are calibrated.
        folds: For a backtest: the number of cuts in time, of which `cut` is the last.
        target: The event types to ask for. By default all.
        placements: A site's slots, each of which is evaluated for the first model under its own rules.
        questions: Those to evaluate with no rules, such as "together" or "audience", or True for all.
        memory_limit: As for `RecPFN.fit`. In a log that passes it, the questions come from a sample of the users.
        read_options: As for `RecPFN.fit`.

    Returns:
        A report, which prints as a decision, a table and a verdict.

    Examples:
        >>> evaluate("events.csv", models=["evidence", "popular"]).table["model"].unique().sort().to_list()
        ['evidence', 'popular']
    """
    lengths = k if isinstance(k, list | tuple) else [k]
    sizes = Sizes.parse({"k": lengths, "queries": queries, "seed": seed, "folds": folds}, "evaluate")
    ks = sorted(set(sizes.k))
    main_k = MAIN_K if MAIN_K in ks else ks[-1]

    reader = CatalogueReader.of(items)
    sampled = read_sampled(events, read_options or {}, reader.first, memory_limit)
    log = sampled.sample
    catalogue = reader.final(log.frame[ITEM_ID])
    types = [] if target is None else _event_types(log, target, "target")
    test_log = None if test is None else read_events(test)
    splits = splits_of(log, split, folds, test_log, cut, baskets=baskets, queries=queries, seed=seed, target=types)

    if models is None:
        models = ["evidence", *default_models(log, catalogue, embeddings, seed=seed)]
    named = name_models(models, seed) | ({} if extra is None else name_models(extra, seed))
    first = next(iter(named))
    slots = slots_to_evaluate(placements, questions, main_k, types or None)
    if slots and not isinstance(named[first], RecPFN):
        raise DataError("Placements and questions are evaluated for the first model, which must then be a RecPFN.")

    # The items with their titles and products, as the sample shows them.
    vectors = None if embeddings is None else read_embeddings(embeddings, catalogue)
    data = Dataset.of(
        splits[-1].context.frame,
        None if catalogue is None else catalogue.frame,
        vectors,
        product_column=None if catalogue is None else catalogue.product_column,
    )
    if catalogue is not None:  # today's stock says nothing of what could be bought then
        catalogue = replace(catalogue, options=catalogue.options.model_copy(update={"available": ""}))
    options = ReadingOptions(log.options, ItemOptions() if catalogue is None else catalogue.options)
    decisions = decide_anew(data, options)
    masked = _masked_types(log, exclude_seen, decisions)
    splits = [_with_products_alone(each, decisions, catalogue) for each in splits]
    contests = [
        Contest(sampled.add_other_users(each), catalogue, embeddings, ks[-1], masked, seed, users, types, memory_limit)
        for each in splits
    ]
    if len(contests) > 1:
        contests = [replace(contest, fold=fold) for fold, contest in enumerate(contests, 1)]

    results = Results({name: [] for name in named}, {}, dict.fromkeys(named, 0.0), [])
    opposites = opposite_contests(contests) if len(named) > 1 else []
    reliability = None
    for fold, name in progress([(fold, name) for fold in range(len(contests)) for name in named], "Evaluating"):
        contest, model = contests[fold], named[name]
        started = time.perf_counter()
        if is_askable := isinstance(model, RecPFN | OutsideModel):
            model = contest.fit(model) if isinstance(model, RecPFN) else contest.fit_outside(model)
        results.lists[name].append(by_product(contest.lists(model, name, is_fitted=True), data.descriptions))
        results.seconds[name] += time.perf_counter() - started
        if opposites and is_askable:
            found = opposites[fold].lists(model, name, is_fitted=True)
            results.opposite_lists.setdefault(name, []).append(by_product(found, data.descriptions))
        if name == first and slots:
            results.trials.append(run_trials(model.snapshot, name, contest.split, slots, seed))
        wants_reliability = (context_curve or folds) and contest is contests[-1] and not sampled.others
        if name == first and wants_reliability and isinstance(model, RecPFN):
            reliability = reliability_table(model, contest.split, log, types, seed)

    baselines = [name for name, model in named.items() if isinstance(model, RecPFN) and model.model in BASELINES]
    report = _report(contests, results, data, slot_tables(results.trials, slots, seed), baselines, ks, main_k)
    curve = None
    if context_curve:
        curve = measure_context_curve(contests[-1], named[first], results.lists[first][-1], data, main_k)
    return replace(report, context_curve=curve, reliability=reliability, source=log.report.source)


class Results(NamedTuple):
    """What the models answered, fold by fold."""

    lists: dict[str, list[pl.DataFrame]]
    opposite_lists: dict[str, list[pl.DataFrame]]  # with repeats masked if they are not above, and the other way round
    seconds: dict[str, float]
    trials: list[dict[str, Trial]]


def _report(
    contests: list[Contest],
    results: Results,
    data: Dataset,
    of_slots: SlotTables,
    baselines: list[str],
    ks: list[int],
    main_k: int,
) -> Report:
    seed = contests[-1].seed
    contests = [replace(contest, split=split_by_product(contest.split, data.descriptions)) for contest in contests]
    splits = [contest.split for contest in contests]
    item_events = [_item_events(split, data) for split in splits]
    by_fold = [
        with_revenue(describe_targets(contest.split, counts, contest.seen), contest.split.lines, contest.catalogue)
        for contest, counts in zip(contests, item_events, strict=True)
    ]
    targets = pool_folds(by_fold)
    lists = {name: pool_folds(folds) for name, folds in results.lists.items()}
    first = next(iter(lists))
    queries = targets["query_id"].unique().sort()
    scores = {name: per_query(targets, found, ks).drop("query_id") for name, found in lists.items()}
    folds = fold_table(by_fold, results.lists, ks)
    notes = write_notes(splits, targets, seed)
    if data.descriptions.product_column is not None:
        notes.append("Lists are matched by product, so any variant of the right product is a hit.")
    if "revenue" in targets.columns:
        notes.append(NO_UPLIFT)
    twins = find_twins(lists, baselines)
    distinct = {name: found for name, found in lists.items() if name not in twins}
    opposite = {name: pool_folds(folds) for name, folds in results.opposite_lists.items()}
    opposite_twins = find_twins(opposite, baselines) if opposite else {}
    distinct_opposite = {name: found for name, found in opposite.items() if name not in opposite_twins}
    views = compare_views(targets, distinct, distinct_opposite, main_k, seed)
    if views and (files := [name for name in lists if name not in opposite]):
        notes.append(
            f"A file of lists cannot be asked again, so only one of the two leads allows for {listing(files)}."
        )
    has_other_types = "event_type" in splits[-1].context.frame.columns and not contests[-1].target
    on_repeats = describe_views(views, first, targets, "events" if has_other_types else "purchases")
    titles = dict(zip(data.items.text, data.item_info.titles, strict=True))
    return Report(
        decision=write_decision(targets, distinct, of_slots, main_k, seed),
        verdict=" ".join(
            [write_verdict(targets, distinct, baselines, folds, main_k, seed, of_slots.slot_decisions), *on_repeats]
        ),
        table=pl.concat([measure(name, targets, found, item_events[-1], ks, seed) for name, found in lists.items()]),
        differences=compare(scores, baselines, f"ndcg@{main_k}", seed, users_of(queries)),
        slices=slice_table(targets, lists, main_k),
        context_curve=None,
        notes=notes,
        counts={
            "queries": len(queries),
            "possible_queries": sum(split.possible for split in splits),
            "targets": targets.height,
            "unknown_targets": int(targets["unknown"].sum()),
            "masked_targets": int((targets["masked"] & ~targets["unknown"]).sum()),
            "context_events": len(splits[-1].context),
            "seed": seed,
            "k": main_k,
        },
        seconds=results.seconds,
        samples=sample_lists(splits[-1], results.lists[first][-1], titles, main_k),
        folds=folds,
        cuts=[split.moment for split in splits if split.moment is not None],
        same_lists=twins,
        leads=views_table(views),
        **of_slots._asdict(),
    )


def _item_events(split: Split, data: Dataset) -> pl.DataFrame:
    """Return every item that models were told of, with its number of events in the context."""
    logged = split.context.frame.lazy().group_by(ITEM_ID).agg(events=pl.len()).collect(engine="streaming")
    listed = data.descriptions.ids.unique().to_frame(ITEM_ID)
    counts = logged.join(listed, ITEM_ID, "full", coalesce=True).fill_null(0)
    return counts_by_product(counts, data.descriptions)


def _masked_types(log: EventLog, given: bool | EventTypes | None, decisions: Decisions) -> bool | list[str]:
    """Return the `exclude_seen` that every model is asked with."""
    if isinstance(given, Iterable):
        return _event_types(log, given, "exclude_seen")
    if given is not None:
        return bool(given)
    if decisions.offers_repeats or not decisions.browsing_types:
        return not decisions.offers_repeats
    has_untyped = log.frame["event_type"].has_nulls()
    return [*decisions.taking_types, *[PURCHASE] * has_untyped] or False


def _with_products_alone(split: Split, decisions: Decisions, catalogue: Catalogue | None) -> Split:
    """Return a split without the targets that are never offered: fees, and ids that a complete catalogue lacks."""
    is_product = ~pl.col(ITEM_ID).is_in(decisions.fees)
    if catalogue is not None and decisions.is_catalogue_complete:
        is_product &= pl.col(ITEM_ID).is_in(catalogue.all_ids.implode())
    targets = split.targets.filter(is_product)
    histories = split.histories.join(targets, "query_id", "semi", maintain_order="left")
    return replace(split, targets=targets, histories=histories, lines=split.lines.filter(is_product))


def _event_types(log: EventLog, given: Any, name: str) -> list[str]:
    types = [str(each).strip().lower() for each in ([given] if isinstance(given, str) else given)]
    known = log.frame.get_column("event_type", default=pl.Series(dtype=pl.String)).drop_nulls().unique().sort()
    if unknown := [each for each in types if each not in known]:
        raise DataError(f"{option(name)} names {listing(unknown)}, but the log's event types are {listing(known)}.")
    return types
