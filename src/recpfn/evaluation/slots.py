"""Asking each question and placement under its own rules, beside every simple rule that could take its place."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recpfn.arguments import PathLike
from recpfn.engine.answering import answer
from recpfn.engine.changing import as_baseline
from recpfn.engine.frames import audiences_frame, lists_frame
from recpfn.engine.questions.audience import Audiences
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.request import Request
from recpfn.engine.resolving import excluded_types, with_carts
from recpfn.engine.rules import parse_rules
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import of_anonymous, of_histories, of_items
from recpfn.errors import DataError
from recpfn.evaluation.contenders import ask_for_lists
from recpfn.evaluation.metrics import QUERY_AND_ITEM, RANK_IN_QUERY
from recpfn.evaluation.products import by_product
from recpfn.evaluation.splits import Split
from recpfn.evaluation.wording import ARM, AS_IT_IS
from recpfn.io.names import listing
from recpfn.site.placements import Placements
from recpfn.site.slots import Slot

FOR_AN_ITEM = ("bestsellers", "popular", "together", "markov", "itemknn", "embknn")
FOR_A_USER = (*FOR_AN_ITEM, "repeat", "viewed")
RULES = {  # for each question
    "for_you": FOR_A_USER,
    "again": FOR_A_USER,
    "cart": FOR_A_USER,
    "search": FOR_A_USER,
    "trending": ("bestsellers", "popular"),
    "next": FOR_AN_ITEM,
    "similar": FOR_AN_ITEM,
    "together": FOR_AN_ITEM,
    "audience": ("active", "repeat"),
}
N_RESULTS = 100  # of a made-up search
LARGEST_CART = 3
N_CAMPAIGNS = 100  # items whose audience is evaluated
MAILED_SHARE = 0.05  # of the users are in each one's audience
LARGEST_AUDIENCE = 1000
STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)  # at which `maximise` is tried


class Trial(NamedTuple):
    """One slot's targets in one fold, with the lists that are scored against them."""

    targets: pl.DataFrame
    lists: dict[str, pl.DataFrame]  # the first model's, each simple rule's and each arm's
    rules: list[str]  # which of those are simple rules, or arms that show one
    by_strength: dict[float, pl.DataFrame]  # for a slot with `maximise`. These lists have the column worth


def slots_to_evaluate(
    placements: PathLike | Placements | None, questions: bool | str | Iterable[str], k: int, target: Any
) -> dict[str, Slot | None]:
    """Return a slot with no rules for each question, and the placements' slots. None stands for the audience."""
    if isinstance(questions, bool):
        questions = list(RULES) if questions else []
    named: list[Any] = [questions] if isinstance(questions, str) else list(questions)
    if unknown := [name for name in named if name not in RULES]:
        raise DataError(f"There is no question {listing(unknown)}. There are {listing(RULES)}.")
    slots = {name: None if name == "audience" else Slot(question=name, k=k, target=target) for name in named}
    if placements is None:
        return slots
    return slots | (placements if isinstance(placements, Placements) else Placements.read(placements)).slots


def run_trials(
    snapshot: Snapshot, name: str, split: Split, slots: dict[str, Slot | None], seed: int
) -> dict[str, Trial]:
    """Return each slot's trial. Those for which the split has no questions are left out."""
    trials = {
        slot_name: _audience_trial(snapshot, name, split) if slot is None else _trial(snapshot, name, split, slot, seed)
        for slot_name, slot in slots.items()
    }
    return {slot_name: trial for slot_name, trial in trials.items() if trial.targets.height}


def _trial(snapshot: Snapshot, name: str, split: Split, slot: Slot, seed: int) -> Trial:
    given, targets = _questions(split, slot.question, seed)
    if not targets.height:
        return Trial(targets, {}, [], {})
    given = given.join(targets, "query_id", "semi", maintain_order="left")

    def lists_of(asked: Slot, show: str) -> pl.DataFrame:
        answering = snapshot if show == "recpfn" else as_baseline(snapshot, show)
        return by_product(_lists(answering, asked, split, given, targets), snapshot.data.descriptions)

    ours = slot.replace(show="recpfn", arms={}, interleave=None)
    as_a_rule = ours.replace(show="bestsellers", exclude_seen=ours.request.exclude_seen)
    rules = _usable_rules(snapshot, ours)
    lists = {name: lists_of(ours, "recpfn")} | {rule: lists_of(as_a_rule, rule) for rule in rules}
    own = {f"{ARM}{arm}": variant for arm, variant in slot.variants.items()}
    if not own and slot.show != "recpfn":
        own = {AS_IT_IS: slot}
    lists |= {key: lists_of(each, each.show) for key, each in own.items() if each.show != "nothing"}
    rules += [key for key, each in own.items() if each.show not in ("recpfn", "nothing")]
    by_strength = {}
    if goal := ours.request.rules.get("maximise"):
        for strength in STRENGTHS:
            found = _lists(snapshot, ours.replace(maximise=(goal.column, strength)), split, given, targets)
            by_strength[strength] = by_product(_with_worth(found, snapshot, goal.column), snapshot.data.descriptions)
    return Trial(by_product(targets, snapshot.data.descriptions), lists, rules, by_strength)


def _usable_rules(snapshot: Snapshot, slot: Slot) -> list[str]:
    rules = list(RULES.get(slot.question, FOR_A_USER))
    if excluded_types(snapshot, slot.request, slot.is_about_an_item) is True:
        rules = [rule for rule in rules if rule not in ("repeat", "viewed")]
    has_vectors = snapshot.model_data.item_info.vectors is not None
    return [rule for rule in rules if has_vectors or rule != "embknn"]


def _with_worth(lists: pl.DataFrame, snapshot: Snapshot, column: str) -> pl.DataFrame:
    values = np.nan_to_num(snapshot.data.item_info.filters.column(column).numbers)
    return lists.with_columns(worth=values[snapshot.data.items.numbers(lists["item_id"])])


def _questions(split: Split, question: str, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return what each query is told beside its history (an item, a cart or a search's results), and its targets."""
    targets = split.targets.sort(QUERY_AND_ITEM).sample(fraction=1, shuffle=True, seed=seed)
    nothing = targets.clear()
    if question == "again":
        return nothing, targets.join(split.histories, QUERY_AND_ITEM, "semi")
    if question in ("next", "similar"):
        last_items = split.histories.select(QUERY_AND_ITEM).unique("query_id", keep="last", maintain_order=True)
        return last_items, targets.join(last_items, QUERY_AND_ITEM, "anti")
    if question in ("cart", "together"):
        basket_size = pl.len().over("query_id")
        n_given = 1 if question == "together" else (basket_size // 2).clip(1, LARGEST_CART)
        is_given = pl.int_range(pl.len()).over("query_id") < n_given
        baskets = targets.filter(basket_size > 1)
        return baskets.filter(is_given), baskets.filter(~is_given)
    if question == "search":
        wanted = targets.unique("query_id", keep="first", maintain_order=True)
        logged = split.context.frame["item_id"]
        drawn = logged.gather(np.random.default_rng(seed).integers(len(logged), size=N_RESULTS * wanted.height))
        others = wanted.select(pl.col("query_id").gather(np.arange(len(drawn)) // N_RESULTS), item_id=drawn)
        return pl.concat([wanted, others]), wanted
    return nothing, targets


def _lists(snapshot: Snapshot, slot: Slot, split: Split, given: pl.DataFrame, targets: pl.DataFrame) -> pl.DataFrame:
    """Return query_id, item_id and rank."""
    request = slot.request
    if slot.question == "trending":
        one_list = ask_for_lists(snapshot, request, of_anonymous(snapshot))
        return targets.select("query_id").unique().join(one_list.select("item_id", "rank"), how="cross")
    if slot.is_about_an_item:
        subjects = of_histories(snapshot, given)._replace(are_pages=True)
    else:
        subjects = of_histories(snapshot, split.histories.join(targets, "query_id", "semi", maintain_order="left"))
        request = request.replace(at=split.asked_at, horizon=None)
    if slot.question == "groups":
        lists = lists_frame(snapshot, "query_id", subjects, answer(snapshot, request, subjects, Grouped).ranked)
        return lists.select(*QUERY_AND_ITEM, rank=RANK_IN_QUERY)
    if slot.question == "search":  # a made-up search has no order of its own to blend with
        if (allowed := slot.rules.get("allow")) is not None:
            given = given.filter(pl.col("item_id").is_in(list(map(str, allowed))))
        request = request.replace(question="next", rules={**request.rules, **parse_rules({"allow": given})})
    if slot.question == "cart":
        subjects = with_carts(snapshot, subjects, given, request)
    return ask_for_lists(snapshot, request, subjects)


def _audience_trial(snapshot: Snapshot, name: str, split: Split) -> Trial:
    """Evaluate audiences with the roles reversed: each query is an item, and its targets are the users who took it."""
    data = snapshot.data
    taken = split.targets.select(query_id="item_id", item_id="query_id")
    taken = taken.filter((data.users.numbers(taken["item_id"]) >= 0) & (data.items.numbers(taken["query_id"]) >= 0))
    items = taken.group_by("query_id").len().sort("len", "query_id", descending=True).head(N_CAMPAIGNS).drop("len")
    size = int(np.clip(MAILED_SHARE * len(data.users), 1, LARGEST_AUDIENCE))
    subjects = of_items(snapshot, items["query_id"])
    request = Request("audience", size, exclude_seen=False)
    ours = audiences_frame(snapshot, subjects, answer(snapshot, request, subjects, Audiences))

    activity = pl.DataFrame({"item_id": data.users.text, "n_events": data.events.histories.lengths})
    most_active = items.join(activity.sort("n_events", "item_id", descending=True).head(size), how="cross")
    pairs = (
        split.context.frame.lazy().select(query_id="item_id", item_id="user_id").join(items.lazy(), "query_id", "semi")
    )
    past_buyers = pairs.group_by(QUERY_AND_ITEM).agg(n_bought=pl.len()).collect().join(activity, "item_id")
    buyers_first = pl.concat([past_buyers, most_active], how="diagonal").unique(QUERY_AND_ITEM, keep="first")

    def rank_by(candidates: pl.DataFrame, *by: str) -> pl.DataFrame:
        ordered = candidates.sort(*by, "item_id", descending=True, nulls_last=True)
        lists = ordered.select(*QUERY_AND_ITEM, rank=RANK_IN_QUERY)
        return lists.filter(pl.col("rank") <= size)

    lists = {
        name: ours.select("rank", query_id="item_id", item_id="user_id"),
        "active": rank_by(most_active, "n_events"),
        "repeat": rank_by(buyers_first, "n_bought", "n_events"),
    }
    return Trial(taken.join(items, "query_id"), lists, list(RULES["audience"]), {})
