"""The questions that are more than one ranking of histories: carts, trends, audiences, relations and pages."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from recpfn.data.arrivals import merged
from recpfn.data.histories import ONLY_KEY, Keyed
from recpfn.data.inputs import Where
from recpfn.data.sequences import Sequences
from recpfn.errors import DataError, DataWarning
from recpfn.models.fitted import Fitted
from recpfn.models.scorer import Indexed
from recpfn.ranking.audience import activity_of, chance_within_period, likely_users
from recpfn.ranking.fill import MODEL, PINNED, Ranked
from recpfn.ranking.options import NEW_NETWORK, ListOptions, type_numbers
from recpfn.ranking.rules import Rules, own_lists
from recpfn.ranking.trending import demand_among, trend_ranker
from recpfn.tables.text import has_text

NOBODY = Keyed(*ONLY_KEY, Sequences.from_lists([[]]), [])


def rank(fitted: Fitted, asked: Keyed, options: ListOptions) -> Ranked:
    options = options if options.relation == "next" else _as_the_log_allows(fitted, options)
    request = options.request(fitted.data, asked, fitted.scorer.reads_everything)
    return fitted.ranker(request.target).rank(request)


def with_carts(fitted: Fitted, users: Keyed, after: Keyed, options: ListOptions) -> Keyed:
    """Events with no time of their own happen at the time of asking, or else at the log's end."""
    data, histories = fitted.data, users.sequences
    carts = own_lists(after, users.keys, "after")[0]
    if data.has_clock and carts.times is None:
        now = options.times(data, users.keys)
        if now is None:  # a second on, so that the cart stands after a last order of that very moment
            now = np.full(len(carts), data.end + 1.0)
            np.maximum.at(now, histories.owners, histories.column("times"))
        carts = replace(carts, times=now[carts.owners])
    later = replace(carts, orders=None, times=carts.times if data.has_clock else None)
    return users._replace(sequences=merged(histories, later), carts=carts)


def trending(fitted: Fitted, options: ListOptions, among: Where | None) -> Ranked:
    data, scorer = fitted.data, fitted.scorer
    target, users = type_numbers(data, options.target, "target"), _users_among(fitted, among)

    def make() -> tuple:
        is_held = users is None and scorer.reads_everything and isinstance(scorer, Indexed)
        demand = fitted.ranker(target).popularity if is_held else demand_among(data, users, target)
        return trend_ranker(demand, fitted.vectors_of), users

    ranker = fitted.trends.made((target, id(users)), make)[0]
    ranked = ranker.rank(replace(options, target=None).request(data, NOBODY, reads_everything=True))
    kept = (ranker.popularity[ranked.items] > 0) | (ranked.sources == PINNED)
    return Ranked(*(column[kept] for column in ranked))._replace(ranks=1 + np.arange(kept.sum()))


def audience(fitted: Fitted, item: int, options: ListOptions, among: Where | None) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest users, and each one's chance of taking the item in the coming period."""
    data, scorer = fitted.data, fitted.scorer
    if not scorer.reads_everything or not isinstance(scorer, Indexed):
        raise DataError(
            f"This model cannot find an audience, since its scores do not compare across users. {NEW_NETWORK}"
        )
    target, may_repeat = type_numbers(data, options.target, "target"), options.exclude_seen is not True
    activity = data.derived.made(("activity", target), lambda: activity_of(data, target))
    users = likely_users(data, scorer.tables, activity, item, options.k, _users_among(fitted, among), may_repeat)
    keys = data.users.text.gather(users)
    asked = Keyed(keys, keys, data.histories_of(users), [], segments=data.segments_of(users))
    ranked = rank(fitted, asked, replace(options, k=1, horizon="auto", rules=Rules(allow=[data.items.text[item]])))
    users = users[ranked.queries[ranked.sources == MODEL]]
    chances = chance_within_period(ranked.scores[ranked.sources == MODEL], activity.expected[users])
    best = np.argsort(-chances, kind="stable")[: options.k]
    return users[best], chances[best]


def _users_among(fitted: Fitted, among: Where | None) -> np.ndarray | None:
    if among is None or (isinstance(among, Mapping) and not among):
        return None
    users, has_any = fitted.data.user_attributes.matching(among, "among")
    if not has_any:
        warnings.warn(f"No user matches the filter of among: {among!s:.200}", DataWarning, stacklevel=5)
    return users


def _as_the_log_allows(fitted: Fitted, options: ListOptions) -> ListOptions:
    """Where the model or the log lacks what a relation needs, that is said once."""
    data, scorer, relation = fitted.data, fitted.scorer, options.relation

    def settle() -> tuple:
        events, lack, own, types = data.details, None, relation, None
        if not isinstance(scorer, Indexed):
            lack, own = (
                f"This model cannot tell {relation} items from the next ones, and gives those. {NEW_NETWORK}",
                "next",
            )
        elif relation == "similar" and not has_text(scorer.tables):
            lack = "There are no titles or attributes, so similar items are found by behaviour alone."
        elif relation == "together" and not scorer.reads_everything:
            lack = f"This model cannot read orders, so it gives what is chosen next more than by chance. {NEW_NETWORK}"
        elif relation == "together" and (events is None or "order_id" not in events.columns):
            lack = "The log has no orders (order=, --order), so these are the items chosen next more than by chance."
        elif relation == "together" and events is not None and len(data.event_types) > 1:
            ordered = events.filter(pl.col("order_id").is_not_null())["event_type"].drop_nulls().unique()
            types = [kind for kind in data.event_types if kind in ordered] or None
        if lack:
            warnings.warn(lack, DataWarning, stacklevel=8)
        return own, None if types is None or len(types) == len(data.event_types) else types

    own, types = fitted.said.made(relation, settle)
    return replace(options, relation=own, target=options.target or types)
