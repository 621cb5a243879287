"""What the types of the history's events say about the target, as the log shows it."""

from recpfn._native.kernels import f4, lesser, row_or_blank
from recpfn._native.simd import quick_log
from recpfn._native.structs import Struct
from recpfn.features.group import FeatureGroup
from recpfn.retrieval.types import FUNNEL, LEADS_TO, TYPED_ITEMS, has_types
from recpfn.tables.popularity import POPULARITY

PRIOR_EVENTS = 10  # that draw an item's share of targets towards the log's
LATEST = 20  # events of the history, of which the share of targets is taken


def describe(query: Struct, tables: Struct, out: Struct) -> None:
    funnel, summary, latest, targets = tables.funnel, out.query[0], lesser(len(query.types), LATEST), 0
    for age in range(latest):
        targets += funnel.is_target[query.types[-1 - age]]
    summary.has_types, summary.target_rarity = 1, -quick_log(funnel.share + 1e-4) / 3
    summary.last_worth, summary.last_is_target = (
        quick_log(funnel.worth[query.types[-1]]) / 2,
        funnel.is_target[query.types[-1]],
    )
    summary.own_target_share = targets / latest
    for n, item in enumerate(query.candidates):
        row, tally, lead = (
            out.candidates[n],
            tables.types_tallies[query.slots[item]],
            tables.leads_tallies[query.slots[item]],
        )
        sales, expected = (
            row_or_blank(funnel.sales, item),
            funnel.share * (tables.popularity.items[item].count + PRIOR_EVENTS),
        )
        row.target_popularity, row.target_lift = (
            sales,
            quick_log((sales + PRIOR_EVENTS * funnel.share + 1e-3) / (expected + 1e-3)),
        )
        row.leads[0], row.leads[1] = lead.recent, lead.by_worth
        if query.freshness[item] > 0:
            row.funnel_chance, row.funnel_state = (
                quick_log(f4(1) + f4(1000) * tally.chance) / f4(2),
                quick_log(tally.by_past) / f4(2),
            )
            row.events_worth, row.best_worth, row.since_target = tally.worth, tally.best_worth, tally.since_target
            row.times_target, row.target_recency = tally.targets, tally.target_recency
            row.target_again = f4(3) * row_or_blank(funnel.again, item) * (tally.targets > 0)


GROUP = FeatureGroup(
    "types",
    describe,
    counts={
        "target_popularity": 1,
        "leads": 2,
        "events_worth": 1,
        "best_worth": 1,
        "since_target": 1,
        "times_target": 1,
    },
    levels={
        "target_lift": 1,  # its share of target events, against the log's
        "funnel_chance": 1,  # that an item in its state is the next target
        "funnel_state": 1,  # the same, whatever its place
        "target_recency": 1,
        "target_again": 1,  # how readily it is a target twice for one user, if it has been one here
    },
    of_query=["has_types", "target_rarity", "last_worth", "last_is_target", "own_target_share"],
    tables=[FUNNEL, POPULARITY],
    retrievers=[TYPED_ITEMS, LEADS_TO],
    applies=has_types,
)
