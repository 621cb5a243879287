"""evaluate: split a log, ask every model, and report."""

import time
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from recpfn.data.catalogue import ID, Catalogue, ItemsLike, read_items
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import read_embeddings
from recpfn.data.events import EventLog, read_events
from recpfn.data.inputs import EmbeddingsLike, Moment, TableLike
from recpfn.evaluation.comparison import compare, measure
from recpfn.evaluation.contenders import Contenders, Contest, name_models
from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.notes import notes_on, sample_lists
from recpfn.evaluation.report import Report
from recpfn.evaluation.slices import describe_targets, slice_table
from recpfn.evaluation.splits import make_split
from recpfn.io import limits
from recpfn.io.progress import progress
from recpfn.models.baselines.scorers import BASELINES
from recpfn.recommender import RecPFN
from recpfn.settings import Settings

CONTEXT_SHARES = (0.01, 0.1, 0.5)


class Sizes(Settings):
    k: Annotated[list[Annotated[int, Field(ge=1, le=limits.K)]], Field(min_length=1)]
    queries: PositiveInt
    seed: NonNegativeInt


def evaluate(
    events: TableLike | EventLog,
    items: ItemsLike | None = None,
    *,
    split: str = "last",
    models: Contenders | None = None,
    exclude_seen: bool = True,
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
) -> Report:
    """Score models on held-out events, over the whole catalogue.

    Args:
        events: The log, as for `RecPFN.fit`. So are `items`, `embeddings` and `users`.
        split: "last", "users" or "time".
        models: A list, or {name: model}, where a model is a name, a RecPFN, an object with `fit` and `recommend_next`,
            or a file of lists. By default the evidence network and the baselines.
        exclude_seen: Whether lists leave out the history's items.
        test: A test log of your own, in place of a split.
        extra: More models, beside the default ones.
        baskets: Whether events that share a time are one target. By default for "time" alone.
        cut: For "time": a share of the events, or a moment.
        k: The lengths of list to measure.
        queries: The most to ask.
        seed: Of the split, and of the intervals.
        context_curve: Whether to measure the first model with a part of the users in the log as well.

    Returns:
        A report, which prints as a table with a verdict.

    Example:
        >>> evaluate("events.csv", models=["evidence", "popular"]).table["model"].unique().sort().to_list()
        ['evidence', 'popular']
    """
    sizes = Sizes.parse({"k": k if isinstance(k, list | tuple) else [k], "queries": queries, "seed": seed}, "evaluate")
    ks = sorted(set(sizes.k))
    main_k = 10 if 10 in ks else ks[-1]
    log, catalogue = read_events(events), None if items is None else read_items(items)
    given = None if embeddings is None else read_embeddings(embeddings, catalogue)
    held = None if test is None else read_events(test)
    divided = make_split(log, split, test=held, baskets=baskets, cut=cut, queries=queries, seed=seed)
    data = Dataset.of(divided.context.frame, None if catalogue is None else catalogue.frame, given)

    models = ["evidence", *usable_baselines(log, catalogue, embeddings)] if models is None else models
    named = name_models(models, seed) | ({} if extra is None else name_models(extra, seed))
    contest, lists, seconds = Contest(divided, catalogue, embeddings, ks[-1], exclude_seen, seed, users), {}, {}
    for name in progress(list(named), "Evaluating"):
        started = time.perf_counter()
        lists[name] = contest.lists(named[name], name)
        seconds[name] = time.perf_counter() - started

    targets, first = describe_targets(divided, data.items.text.to_list()), next(iter(named))
    scores = {name: per_query(targets, found, ks).drop("query_id") for name, found in lists.items()}
    baselines = [name for name, model in named.items() if isinstance(model, RecPFN) and model.model in BASELINES]
    differences, verdict = compare(scores, baselines, f"ndcg@{main_k}", seed)
    curve = _context_curve(contest, named[first], lists[first], main_k) if context_curve else None
    return Report(
        verdict=verdict,
        table=pl.concat([measure(name, scores[name], lists[name], data, ks, seed) for name in named]),
        differences=differences,
        slices=slice_table(targets, lists, main_k),
        context_curve=curve,
        notes=notes_on(divided, targets, exclude_seen, seed),
        counts={
            "queries": scores[first].height,
            "possible_queries": divided.possible,
            "targets": targets.height,
            "unknown_targets": int(targets["unknown"].sum()),
            "masked_targets": int((targets["seen"] & ~targets["unknown"]).sum()) if exclude_seen else 0,
            "context_events": len(divided.context),
            "seed": seed,
            "k": main_k,
        },
        seconds=seconds,
        samples=sample_lists(divided, lists[first], dict(zip(data.attributes[ID], data.titles, strict=True))),
    )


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
