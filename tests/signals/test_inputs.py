"""The groups that read types, orders, visits and attributes, each against plain NumPy."""

from collections import Counter

import numpy as np
from plain import (
    ITEMS,
    LOG,
    OWNERS,
    POPULARITY,
    SEGMENTS,
    SEQUENCES,
    WEIGHTS,
    WORDS,
    N,
    check,
    ease,
    liked_matrix,
    pair_counts,
    squash,
    tables,
)

from recpfn.signals import repurchase, segments
from recpfn.signals.attributes import features as attributes
from recpfn.signals.demand import lately
from recpfn.signals.demand.current import DEMAND
from recpfn.signals.event_types import features as types
from recpfn.signals.orders import cart as orders
from recpfn.signals.segments import SEGMENTS as SEGMENT_TABLE

WANTED = (LOG.types == 3) & ~LOG.disliked


def visits_of(times, numbers):
    return np.cumsum(np.r_[1, (np.diff(times) > 1800) | ((numbers[:-1] != 0) & (np.diff(numbers) != 0))])


def states(items, kinds, times, wanted):
    """{item: (type, was a target, place, is of the last session)}, by each one's latest event."""
    latest = sorted({item: n for n, item in enumerate(items)}.values(), reverse=True)
    return {
        items[n]: (
            kinds[n],
            wanted[items == items[n]].any(),
            np.searchsorted([0, 1, 3, 7, 19], rank),
            times[-1] - times[n] <= 1800,
        )
        for rank, n in enumerate(latest)
    }


def test_types():
    cases, again = [], Counter()
    for own in SEQUENCES:
        for event in own[WANTED[own]]:
            before = own[LOG.times[own] < LOG.times[event]]
            found = states(LOG.items[before], LOG.types[before], LOG.times[before], WANTED[before])
            cases += [(*state, item == LOG.items[event]) for item, state in found.items()]
            again[LOG.items[event]] += (WANTED[own] & (own < event) & (LOG.items[own] == LOG.items[event])).any()
    cases, sales, leads = np.array(cases, int), np.bincount(LOG.items, WANTED, N), pair_counts(WANTED.astype(float))
    leads = leads[..., :3] @ [1, 0.5, 0.5] * 30 / (POPULARITY[:, None] + 2) / WANTED.mean() ** 0.5

    def rate(prior, *state, first=0):
        met = cases[(cases[:, first : first + len(state)] == state).all(1), -1]
        return (met.sum() + 20 * prior) / (len(met) + 20)

    overall = rate(0.01)
    worth = np.array([rate(overall, kind) / overall for kind in range(4)])

    def reference(query):
        is_target, probabilities, coarse = query.types == 3, np.zeros(N), np.ones(N)
        for item, state in states(query.items, query.types, query.times, is_target).items():
            by_past = rate(worth[state[0]] * overall, *state[:2])
            probabilities[item] = rate(min(by_past * rate(overall, *state[2:], first=2) / overall, 0.9), *state)
            coarse[item] = by_past / overall
        targets, own = np.bincount(query.items, is_target, N), query.items == ITEMS[:, None]
        since = own & (np.cumsum((own & is_target)[:, ::-1], 1)[:, ::-1] == 0)
        return {
            "target_popularity": sales,
            "leads": np.stack([query.views[2], worth[query.types] / (2 + query.ages)]) @ leads[query.items],
            "events_worth": own @ (worth[query.types] * (0.2 + 2 / np.sqrt(1 + query.ages))),
            "best_worth": (since * worth[query.types]).max(1),
            "since_target": since.sum(1),
            "times_target": targets,
            "target_lift": np.log((sales + 10 * WANTED.mean()) / WANTED.mean() / (POPULARITY + 10)),
            "funnel_chance": np.log1p(1000 * probabilities) / 2,
            "funnel_state": np.log(coarse) / 2,
            "target_recency": (own * is_target / np.sqrt(1 + query.ages)).max(1),
            "target_again": 3
            * (np.array([again[n] for n in ITEMS]) + 3 * again.total() / sales.sum())
            / (sales + 3)
            * (targets > 0),
            "has_types": 1,
            "target_rarity": -np.log(WANTED.mean()) / 3,
            "last_worth": np.log(worth[query.types[-1]]) / 2,
            "last_is_target": is_target[-1],
            "own_target_share": is_target.mean(),
        }

    check(types.GROUP, reference)


def test_orders():
    lines = liked_matrix(LOG.orders)[1:]
    times = LOG.times[np.unique(LOG.orders, return_index=True)[1][1:]]
    weights = 1 / np.sqrt(1 + lines.sum(1) / 4)
    late_weights = weights * 0.5 ** ((times[:, None] < times).mean(1) / 0.1)
    together, late = ((lines.T * own) @ lines * (1 - np.eye(N)) for own in (weights, late_weights))
    totals, late_totals, links, sizes = weights @ lines, late_weights @ lines, ease(lines), np.log1p(lines.sum(1))
    shares, cosines = 30 * together / (totals[:, None] + 1), 30 * together / np.sqrt(np.outer(totals + 1, totals + 1))
    lifts = np.log1p(together / (np.outer(totals + 1, totals + 1) / weights.sum() + 0.5))

    def reference(query):
        visits = visits_of(query.times, query.orders)
        cart = query.items[(query.orders == query.orders[-1]) & (visits == visits[-1])]
        return {
            "cart_share": shares[cart].mean(0),
            "late_cart_share": (30 * late / (late_totals[:, None] + 0.5))[cart].mean(0),
            "best_cart_share": shares[cart].max(0),
            "cart_cosine": cosines[cart].mean(0),
            "best_cart_cosine": cosines[cart].max(0),
            "orders": [totals, late_totals],
            "cart_lift": lifts[cart].mean(0),
            "cart_votes": (together[cart] > 0).mean(0),
            "order_size": (sizes @ lines + sizes.mean()) / (lines.sum(0) + 1) / 3,
            "by_cart_links": squash(150 * links[np.unique(cart)].sum(0)),
            "by_order_links": squash(40 * links[np.setdiff1d(query.items, cart)].sum(0)),
            "in_order_core": ITEMS < 15,
            "has_orders": 1,
            "cart_size": np.log(len(cart)) / 2,
            "is_only_cart": len(cart) == len(query.items),
        }

    check(orders.GROUP, reference)


def test_repurchase():
    users, returns, later_visits, gaps = np.zeros((4, N))
    for own in SEQUENCES:
        visits, times = visits_of(LOG.times[own], LOG.orders[own]), LOG.times[own]
        for item in set(LOG.items[own]):
            had = LOG.items[own] == item
            later = np.diff(visits[had]) > 0
            users[item], later_visits[item] = users[item] + 1, later_visits[item] + visits[-1] - visits[had][0]
            returns[item], gaps[item] = (
                returns[item] + later.sum(),
                gaps[item] + np.log1p(np.diff(times[had])[later]).sum(),
            )
    rate = (returns + 30 * returns.sum() / later_visits.sum()) / (later_visits + 30)
    gap = (gaps + 2 * gaps.sum() / returns.sum()) / (returns + 2)

    def bounded(ratio):
        return 2 * ratio / (2 + abs(ratio))

    def reference(query):
        visits, since = visits_of(query.times, query.orders), query.times[-1] - query.times
        ages, had = visits[-1] - visits, np.zeros((N, visits[-1]))
        had[query.items, ages] = 1
        count, oldest = had.sum(1), (had * np.arange(visits[-1])).max(1).astype(int)
        first = np.array([since[(query.items == n) & (ages == oldest[n])].min(initial=1e9) for n in ITEMS])
        unseen, own_gap = (
            np.log1p(query.at_latest(since) + query.wait),
            (first - query.at_latest(since)) / np.maximum(count - 1, 1),
        )
        due = np.stack([bounded(unseen - gap) * query.seen, bounded(unseen - np.log1p(own_gap)) * (count > 1)])
        pace = since[0] / max(visits[-1] - 1, 1)
        return {
            "first_buyers": users,
            "visits_with": count,
            "lately_had": [3 * had @ fading ** np.arange(visits[-1]) for fading in (0.9, 0.6)],
            "visits_since": query.at_latest(ages + 1),
            "return_rate": 100 * rate * query.seen,
            "visit_share": 2 * count / (visits[-1] + 1),
            "kept_share": 3 * (count - 1 + 4 * rate) / (oldest + 4) * query.seen,
            "due": due,
            "undue": abs(due),
            "visits": np.log(visits[-1]) / 2,
            "visit_size": np.log(len(visits) / visits[-1]) / 2,
            "return_share": 1 - query.seen.sum() / count.sum(),
            "lateness": bounded(np.log((1 + query.wait) / (1 + pace))) * (query.wait > 0 and visits[-1] > 1),
        }

    check(repurchase.GROUP, reference)


def test_lately_is_for_the_logs_end_alone():
    ticks = (LOG.times[:, None] > LOG.times).sum(1)
    weights = WEIGHTS * 0.5 ** ((ticks.max() - ticks) / 2000)
    sales, demand = np.bincount(LOG.items, weights, N), tables()[DEMAND].scores
    shares = pair_counts(weights)[..., :3] * 30 / (sales[:, None, None] + 2)
    own = [np.sort(LOG.times[LOG.items == item]) for item in ITEMS[:-1]]
    arrivals = np.array([times[len(times) // 10] for times in own])

    def reference(query):
        found = {
            "demand": 3000 * demand / demand.sum(),
            "late_sales": sales,
            "late_near": query.views[2][-5:] @ (shares[query.items[-5:]] @ [1, 0.5, 0.5]),
            "late_next": 3 * shares[query.last, :, 0],
            "hours_old": np.append(np.log1p((LOG.times.max() - arrivals) / 3600) / 4, 0),
            "is_news": np.append(arrivals > query.times[-1], 0),
            "is_latest": 1,
            "has_times": 1,
            "last_late_sales": np.log1p(sales[query.last]) / 3,
        }
        return {name: value * (query.tick == len(ticks)) for name, value in found.items()}

    check(lately.GROUP, reference)


def test_attributes():
    has = np.array([np.isin(np.arange(11), words) for words in WORDS], float)
    weights = has * np.log((N + 1) / (has.sum(0) + 0.5))
    later = np.flatnonzero((np.diff(OWNERS, prepend=-1) == 0) & (np.diff(LOG.items, prepend=-1) != 0) & ~LOG.disliked)
    a, b = np.unique([LOG.items[later - 1], LOG.items[later]], axis=1)
    left, kept, base_rate = has[a].sum(0), (has[a] * has[b]).sum(0), (has[b].sum(0) + 1) / (len(b) + 1)
    usual = max((kept - left * base_rate).sum(), 0) / (left.sum() + 1)
    lifts = np.log((kept + 10 * (base_rate + usual / 2)) / (left + 10) / base_rate)
    logs = np.log1p(POPULARITY)
    kind = (logs @ has - logs[:, None] + logs.sum() / (N + 1)) / has.sum(0) - logs.sum() / (N + 1)

    def reference(query):
        shares, met = query.views @ has[query.items] / query.views.sum(1, keepdims=True), has[query.items].max(0)
        return {
            "shared_values": shares * lifts.clip(0) @ has.T,
            "unkept_values": has @ (shares[0] * (-lifts).clip(0)),
            "rare_values": 3 / (1 + query.ages[-4:]) @ has[query.items[-4:]] / np.sqrt(has.sum(0)) @ has.T,
            "matched_values": shares @ weights.T / weights.sum(1),
            "rarest_shared": [0.3 * (has * own * lifts).max(1) for own in (shares[0], met)],
            "kind_popularity": (weights * kind).sum(1) / weights.sum(1),
            "has_values": np.ones(N),
            "has_attributes": 1,
        }

    check(attributes.GROUP, reference)


def test_segments():
    chosen, added = liked_matrix(OWNERS), tables()[SEGMENT_TABLE].smoothing[1]
    own = chosen[SEGMENTS[:, 0] == 2].sum(0)
    lifts = np.log((own + added) / (own.sum() / chosen.sum() * chosen.sum(0) + added))
    check(segments.GROUP, lambda _: {"segment_lift": lifts, "best_segment_lift": lifts.clip(0), "has_segment": 1})
