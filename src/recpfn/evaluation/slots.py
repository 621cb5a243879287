"""Judging each question and placement under its own rules, beside the simple rules that it would replace."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recpfn.data.inputs import PathLike
from recpfn.errors import DataError, DataWarning
from recpfn.evaluation.comparison import FIGURES
from recpfn.evaluation.folds import pooled
from recpfn.evaluation.metrics import intervals, per_query, users_of
from recpfn.evaluation.splits import Split
from recpfn.io.names import listing
from recpfn.ranking.options import ListOptions
from recpfn.ranking.placements import Placements, Slot, Visit
from recpfn.snapshot import Snapshot

RULES = {  # for each question
    "for_you": ("bestsellers", "together"),
    "again": ("repeat", "viewed"),
    "cart": ("together", "bestsellers"),
    "search": ("bestsellers",),
    "trending": ("bestsellers", "popular"),
    "next": ("markov", "bestsellers"),
    "similar": ("itemknn", "bestsellers"),
    "together": ("together", "bestsellers"),
    "audience": ("active",),
}
RESULTS = 100  # of a made-up search
CAMPAIGNS, MAILED = 20, 0.05  # items, and the share of users in each one's audience
KEYS = ["query_id", "item_id"]
Trial = tuple[pl.DataFrame, dict[str, pl.DataFrame]]  # the targets, and each model's lists


def slots_to_judge(
    placements: PathLike | Placements | None, questions: bool | str | Iterable[str], k: int, target: Any
) -> dict[str, Slot | None]:
    """None stands for the audience, which no slot can ask for."""
    named = (
        list(RULES) * questions
        if isinstance(questions, bool)
        else [questions]
        if isinstance(questions, str)
        else list(questions)
    )
    if unknown := [name for name in named if name not in RULES]:
        raise DataError(f"There is no question {listing(unknown)}. There are {listing(RULES)}.")
    slots = {name: None if name == "audience" else Slot(question=name, k=k, target=target) for name in named}  # type: ignore[arg-type]
    if placements is None:
        return slots
    return slots | (placements if isinstance(placements, Placements) else Placements.read(placements)).slots


def tried(snapshot: Snapshot, name: str, split: Split, slots: dict[str, Slot | None], seed: int) -> dict[str, Trial]:
    """Slots for which the split has no questions are left out."""
    found = {}
    for own, slot in slots.items():
        if slot is None:
            found[own] = _audience(snapshot, name, split)
            continue
        given, targets = _questions(split, slot.question, seed)
        if targets.height:
            arms = {f"arm {arm}": variant for arm, variant in slot.variants.items() if variant.show != "nothing"}
            rules = {rule: slot.model_copy(update={"show": rule}) for rule in RULES[slot.question]}
            models = {name if slot.show == "recpfn" else slot.show: slot} | rules | arms
            found[own] = targets, {key: _lists(snapshot, model, split, given, targets) for key, model in models.items()}
    return {own: trial for own, trial in found.items() if trial[0].height}


def slot_table(folds: list[dict[str, Trial]], slots: dict[str, Slot | None], seed: int) -> pl.DataFrame:
    """slot, question, queries, model, metric, value, low, high. The metrics are of each slot's whole list."""

    def rows() -> Iterator[tuple]:
        for name, slot in slots.items():
            if not (trials := [fold[name] for fold in folds if name in fold]):
                warnings.warn(f"The log gives no questions for {name}, so it is not judged.", DataWarning, 4)
                continue
            targets = pooled([own for own, _ in trials])
            for model in trials[0][1]:
                lists = pooled([own[model] for _, own in trials])
                scores = per_query(targets, lists, [slot.k if slot else int(lists["rank"].to_numpy().max(initial=1))])
                figures = intervals(scores.drop("query_id").to_numpy(), seed, users_of(scores["query_id"]))
                for metric, row in zip(("hr", "ndcg", "mrr"), figures, strict=True):
                    yield name, slot.question if slot else "audience", scores.height, model, metric, *row

    names = {"slot": pl.String, "question": pl.String, "queries": pl.Int64, "model": pl.String, "metric": pl.String}
    return pl.DataFrame(list(rows()), names | FIGURES, orient="row")


def _questions(split: Split, question: str, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What each query is told beside its history (an item, a cart or a search's results), and its targets."""
    targets, none = split.targets.sort(KEYS).sample(fraction=1, shuffle=True, seed=seed), split.targets.clear()
    if question == "again":
        return none, targets.join(split.histories, KEYS, "semi")
    if question in ("next", "similar"):
        last = split.histories.select(KEYS).unique("query_id", keep="last", maintain_order=True)
        return last, targets.join(last, KEYS, "anti")
    if question in ("cart", "together"):
        baskets, place = targets.filter(pl.len().over("query_id") > 1), pl.int_range(pl.len()).over("query_id")
        is_given = place < (1 if question == "together" else (pl.len().over("query_id") // 2).clip(1, 3))
        return baskets.filter(is_given), baskets.filter(~is_given)
    if question == "search":
        wanted, events = targets.unique("query_id", keep="first", maintain_order=True), split.context.frame["item_id"]
        drawn = events.gather(np.random.default_rng(seed).integers(len(events), size=RESULTS * wanted.height))
        others = wanted.select(pl.col("query_id").gather(np.arange(len(drawn)) // RESULTS), item_id=drawn)
        return pl.concat([wanted, others]), wanted
    return none, targets


def _lists(snapshot: Snapshot, slot: Slot, split: Split, given: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    options, asker = slot.options(Visit(found=[]), []), snapshot.showing(slot.show)
    given = given.join(targets, "query_id", "semi", maintain_order="left")
    if slot.question == "trending" and slot.show == "recpfn":
        one = pl.DataFrame(snapshot.columns(snapshot.trending(options, slot.among))).select("item_id", "rank")
        return targets.select("query_id").unique().join(one, how="cross")
    if slot.is_about_an_item:
        asked = snapshot.of_histories(given)
    else:
        asked = snapshot.of_histories(split.histories.join(targets, "query_id", "semi", maintain_order="left"))
        options = replace(options, at=split.asked_at, exclude_seen=slot.question != "trending" and options.exclude_seen)
    if slot.question == "search":
        allowed = given if slot.allow is None else given.filter(pl.col("item_id").is_in(list(map(str, slot.allow))))
        options = replace(options, rules=replace(options.rules, allow=allowed))
    elif slot.question == "cart":
        asked = snapshot.with_carts(asked, given, options)
    return asker.lists("query_id", asked, options).select(*KEYS, "rank")


def _audience(snapshot: Snapshot, name: str, split: Split) -> Trial:
    """With the roles reversed: each query is an item, and its targets are the known users who took it next."""
    events = split.context.frame
    taken = split.targets.select(query_id="item_id", item_id="query_id")
    taken = taken.filter(
        pl.col("item_id").is_in(events["user_id"].implode()), pl.col("query_id").is_in(events["item_id"].implode())
    )
    items = taken.group_by("query_id").len().sort("len", "query_id", descending=True).head(CAMPAIGNS).drop("len")
    size = int(np.clip(MAILED * events["user_id"].n_unique(), 1, 1000))
    found = snapshot.audience(snapshot.of_items(items["query_id"]), ListOptions(size, exclude_seen=False), None)
    active = events.group_by(item_id="user_id").len().sort("len", "item_id", descending=True).head(size)
    return taken.join(items, "query_id"), {
        name: found.select("rank", query_id="item_id", item_id="user_id"),
        "active": items.join(active.select("item_id", rank=pl.int_range(1, pl.len() + 1)), how="cross"),
    }
