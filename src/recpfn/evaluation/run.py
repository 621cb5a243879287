"""evaluate: split a log, ask every model, and report."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from recpfn.data.catalogue import ID, Catalogue, ItemsLike, read_items
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import read_embeddings
from recpfn.data.events import EventLog, read_events
from recpfn.data.inputs import EmbeddingsLike, EventTypes, Moment, PathLike, TableLike
from recpfn.errors import DataError
from recpfn.evaluation.comparison import compare, measure
from recpfn.evaluation.contenders import Contenders, Contest, OutsideModel, name_models
from recpfn.evaluation.folds import fold_table, pooled, rolling_splits
from recpfn.evaluation.metrics import per_query, users_of
from recpfn.evaluation.notes import notes_on, sample_lists
from recpfn.evaluation.report import Report
from recpfn.evaluation.revenue import NO_UPLIFT, with_revenue
from recpfn.evaluation.slices import describe_targets, slice_table
from recpfn.evaluation.slots import slot_table, slots_to_judge, tried
from recpfn.evaluation.splits import make_split
from recpfn.evaluation.verdict import verdict_on
from recpfn.io import limits
from recpfn.io.names import listing, option
from recpfn.io.progress import progress
from recpfn.models.baselines.scorers import BASELINES
from recpfn.ranking.placements import Placements
from recpfn.recommender import RecPFN
from recpfn.settings import Settings

CONTEXT_SHARES = (0.01, 0.1, 0.5)
MOST_FOLDS = 50


class Sizes(Settings):
    k: Annotated[list[Annotated[int, Field(ge=1, le=limits.K)]], Field(min_length=1)]
    queries: PositiveInt
    seed: NonNegativeInt
    folds: Annotated[int, Field(ge=1, le=MOST_FOLDS)] | None


def evaluate(
    events: TableLike | EventLog,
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
) -> Report:
    """Score models on held-out events, over the whole catalogue.

    Args:
        events: The log, as for `RecPFN.fit`. So are `items`, `embeddings` and `users`.
        split: "last", "users" or "time". By default "last", or with `folds` "time".
        models: A list, or {name: model}, where a model is a name, a RecPFN, an object with `fit` and `recommend_next`,
            or a file of lists. By default the evidence network and the baselines.
        exclude_seen: Whether lists leave out the history's items, or the event types whose items they leave out. By
            default all, or with a `target` those of its types.
        test: A test log of your own, in place of a split.
        extra: More models, beside the default ones.
        baskets: Whether events that share a time are one target. By default for "time" alone.
        cut: For "time": a share of the events, or a moment.
        k: The lengths of list to measure.
        queries: The most to ask.
        seed: Of the split, and of the intervals.
        context_curve: Whether to measure the first model with a part of the users in the log as well.
        folds: For a backtest: the number of cuts in time, of which `cut` is the last.
        target: The event types to ask for. By default all.
        placements: A site's slots, each of which is judged for the first model under its own rules.
        questions: Those to judge with no rules, such as "together" or "audience", or True for all.

    Returns:
        A report, which prints as a table with a verdict.

    Example:
        >>> evaluate("events.csv", models=["evidence", "popular"]).table["model"].unique().sort().to_list()
        ['evidence', 'popular']
    """
    lengths = k if isinstance(k, list | tuple) else [k]
    sizes = Sizes.parse({"k": lengths, "queries": queries, "seed": seed, "folds": folds}, "evaluate")
    ks = sorted(set(sizes.k))
    main_k = 10 if 10 in ks else ks[-1]
    log, catalogue = read_events(events), None if items is None else read_items(items)
    given = None if embeddings is None else read_embeddings(embeddings, catalogue)
    kinds = [] if target is None else _types(log, target, "target")
    masked = (kinds or True) if exclude_seen is None else exclude_seen
    masked = _types(log, masked, "exclude_seen") if isinstance(masked, Iterable) else bool(masked)
    asking: dict[str, Any] = {"baskets": baskets, "queries": queries, "seed": seed, "target": kinds}
    if folds is None:
        splits = [make_split(log, split or "last", test=None if test is None else read_events(test), cut=cut, **asking)]
    elif split in (None, "time") and test is None:
        splits = rolling_splits(log, folds, cut, **asking)
    else:
        raise DataError(f"{option('folds')} cuts the log in time, so it takes no other split and no test log.")

    models = ["evidence", *usable_baselines(log, catalogue, embeddings)] if models is None else models
    named = name_models(models, seed) | ({} if extra is None else name_models(extra, seed))
    first, slots = next(iter(named)), slots_to_judge(placements, questions, main_k, kinds or None)
    if len(splits) > 1 and (ready := [name for name, own in named.items() if not isinstance(own, OutsideModel)]):
        raise DataError(
            f"{ready[0]} is one set of lists, and each fold needs its own. Give a model that can be fitted."
        )
    if slots and not isinstance(named[first], RecPFN):
        raise DataError("Placements and questions are judged for the first model, which must then be a RecPFN.")

    contests = [Contest(own, catalogue, embeddings, ks[-1], masked, seed, users, kinds) for own in splits]
    found, seconds, trials = {name: list[pl.DataFrame]() for name in named}, dict.fromkeys(named, 0.0), []
    for contest, name in progress([(contest, name) for contest in contests for name in named], "Evaluating"):
        started, model = time.perf_counter(), named[name]
        model = contest.fitted(model) if isinstance(model, RecPFN) else model
        found[name].append(contest.lists(model, name, is_fitted=True))
        seconds[name] += time.perf_counter() - started
        if slots and name == first:
            trials.append(tried(model.snapshot, name, contest.split, slots, seed))

    last = splits[-1]
    data = Dataset.of(last.context.frame, None if catalogue is None else catalogue.frame, given)
    listed = [*(() if catalogue is None else catalogue.frame[ID]), *(() if given is None else given.ids)]
    each = [with_revenue(describe_targets(own.split, listed, own.seen), own.split.lines, catalogue) for own in contests]
    targets, lists = pooled(each), {name: pooled(own) for name, own in found.items()}
    scores = {name: per_query(targets, own, ks) for name, own in lists.items()}
    askers, scores = scores[first]["query_id"], {name: own.drop("query_id") for name, own in scores.items()}
    baselines = [name for name, model in named.items() if isinstance(model, RecPFN) and model.model in BASELINES]
    by_fold = fold_table(each, found, ks)
    return Report(
        verdict=verdict_on(targets, lists, baselines, by_fold, main_k, seed),
        table=pl.concat([measure(name, targets, lists[name], data, ks, seed) for name in named]),
        differences=compare(scores, baselines, f"ndcg@{main_k}", seed, users_of(askers)),
        slices=slice_table(targets, lists, main_k),
        context_curve=_context_curve(contests[-1], named[first], found[first][-1], main_k) if context_curve else None,
        notes=notes_on(splits, targets, seed) + [NO_UPLIFT] * ("revenue" in targets.columns),
        counts={
            "queries": len(askers),
            "possible_queries": sum(own.possible for own in splits),
            "targets": targets.height,
            "unknown_targets": int(targets["unknown"].sum()),
            "masked_targets": int((targets["masked"] & ~targets["unknown"]).sum()),
            "context_events": len(last.context),
            "seed": seed,
            "k": main_k,
        },
        seconds=seconds,
        samples=sample_lists(last, found[first][-1], dict(zip(data.attributes[ID], data.titles, strict=True)), main_k),
        folds=by_fold,
        cuts=[own.moment for own in splits if own.moment is not None],
        placements=slot_table(trials, slots, seed) if slots else None,
    )


def _types(log: EventLog, given: Any, name: str) -> list[str]:
    kinds = [str(kind).strip().lower() for kind in ([given] if isinstance(given, str) else given)]
    known = log.frame.get_column("event_type", default=pl.Series(dtype=pl.String)).drop_nulls().unique().sort()
    if unknown := [kind for kind in kinds if kind not in known]:
        raise DataError(f"{option(name)} names {listing(unknown)}, but the log's event types are {listing(known)}.")
    return kinds


def usable_baselines(log: EventLog, catalogue: Catalogue | None, embeddings: Any) -> list[str]:
    has_vectors = embeddings is not None or "title" in log.frame.columns or (catalogue is not None and catalogue.titles)
    return [name for name, baseline in BASELINES.items() if has_vectors or not baseline.uses_vectors]


def _context_curve(contest: Contest, model: Any, with_all: pl.DataFrame, k: int) -> pl.DataFrame:
    """The same questions, with fewer users in the log. Every item stays in the catalogue."""
    split, rows = contest.split, []
    events = split.context.frame
    users = events["user_id"].unique().sort()
    users = users.gather(np.random.default_rng(contest.seed).permutation(len(users)))
    data = Dataset.of(events, None if contest.catalogue is None else contest.catalogue.frame)
    if contest.embeddings is None:
        contest = replace(contest, catalogue=read_items(pl.DataFrame({ID: data.items.text, "title": data.titles})))
    for share in CONTEXT_SHARES if isinstance(model, RecPFN) else ():
        kept = users.head(max(round(share * len(users)), 1)).to_list()
        context = replace(split.context, frame=events.filter(pl.col("user_id").is_in(kept)))
        rows.append((share, len(kept), replace(contest, split=replace(split, context=context)).lists(model, "")))
    return pl.concat(
        per_query(split.targets, lists, [k]).select(pl.exclude("query_id").mean(), share=share, users=count)
        for share, count, lists in [*rows, (1.0, len(users), with_all)]
    )
