"""The groups that compare vectors, each against plain NumPy."""

import numpy as np
from plain import (
    FLOW,
    LOG,
    OWNERS,
    PAIRS,
    POPULARITY,
    USERS,
    WEIGHTS,
    N,
    check,
    ease,
    evidence,
    gather,
    liked_matrix,
    nearness,
    profiles,
    squash,
    tables,
    unit,
    view_vectors,
)

from recpfn.signals import consensus, dislikes, strengths
from recpfn.signals.factors import features as factors
from recpfn.signals.factors import table as sketches
from recpfn.signals.factors.features import LOW_RANK
from recpfn.signals.text import features as text
from recpfn.signals.text.table import TEXT


def vectors():
    flow = tables()[sketches.FLOW]
    return map(profiles, (tables()[sketches.TASTE].vectors, flow.sources, flow.sinks, tables()[TEXT].vectors))


def test_factors():
    taste, sources, sinks, _ = vectors()

    def reference(query):
        tastes, flows = view_vectors(query, taste), view_vectors(query, sources)
        return {
            "via_factors": nearness(query, tables()[LOW_RANK].neighbours),
            "by_taste": 2 * tastes @ taste.T,
            "by_flow": 2 * flows @ sinks.T,
            "by_broad_taste": 3 * tastes[[2, 4], :16] @ taste[:, :16].T,
            "by_broad_flow": 3 * flows[[2, 4], :16] @ sinks[:, :16].T,
            "by_same_way_in": 2 * view_vectors(query, sinks)[[0, 2]] @ sinks.T,
            "closest_taste": 2 * (taste[query.items[-5:]] @ taste.T).max(0),
            "taste_coherence": tastes[0] @ tastes[1],
            "taste_focus": tastes[2] @ tastes[4],
        }

    check(factors.GROUP, reference)


def test_text():
    *_, titles = vectors()
    leads, cosines, near = np.sqrt(PAIRS[..., :3] @ [1.5, 1, 0.5]), titles @ titles.T, tables()[TEXT].neighbours[:N]
    after, before = (
        x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 0.01) for x in (leads @ titles, leads.T @ titles)
    )
    crowding = np.where(near[:, 9] >= 0, cosines[np.arange(N), near[:, 9]], 0)

    def reference(query):
        views, afters, kin = view_vectors(query, titles), view_vectors(query, after)[[0, 2]], near[query.last, :10]
        return {
            "via_text": nearness(query, near),
            "after_like_text": 30 * cosines[query.last, kin[kin >= 0]] @ FLOW[kin[kin >= 0]],
            "kin_popularity": np.expm1((np.log1p(POPULARITY)[near[:, :5]] * (near[:, :5] >= 0)).mean(1)),
            "by_text": 3 * views @ titles.T,
            "by_text_after": 3 * afters @ titles.T,
            "by_text_before": np.vstack([3 * views[[0, 2]], 2 * afters]) @ before.T,
            "closest_text": 3 * cosines[query.items[-5:]].max(0),
            "crowding": 2 * crowding,
            "has_text": np.ones(N),
            "last_crowding": 2 * crowding[query.last],
            "text_coherence": 2 * views[0] @ views[1],
            "last_has_text": 1,
        }

    check(text.GROUP, reference)


def test_consensus():
    taste, _, sinks, titles = vectors()

    def reference(query):
        assert gather(query).items[0, N - 1] >= 0  # so every item is a rival
        weights = np.sqrt(evidence(query)[0]["retrieval_score"][:, 0]) / (POPULARITY + 1) ** 0.125
        return {
            "via_rivals": 300 * weights @ FLOW / weights.sum(),
            "rivals_votes": 20 * weights @ (FLOW > 0) / weights.sum(),
            "by_rivals": [scale * x @ unit(weights @ x) for scale, x in ((2, taste), (2, sinks), (3, titles))],
            "rivals_agreement": np.linalg.norm(weights @ taste) / weights.sum(),
        }

    check(consensus.GROUP, reference)


def test_dislikes():
    taste, *_, titles = vectors()
    usual = (LOG.disliked.sum() + 1) / (len(OWNERS) + 2)
    by_item, by_user = (
        (np.bincount(keys, LOG.disliked, size) + 8 * usual) / (np.bincount(keys, None, size) + 8)
        for keys, size in ((LOG.items, N), (OWNERS, USERS))
    )
    surprises = np.zeros((USERS, N))
    np.add.at(surprises, (OWNERS, LOG.items), by_item[LOG.items] + by_user[OWNERS] - usual - LOG.disliked)
    opinions = np.linalg.svd(surprises, full_matrices=False)[2][
        : N - 1
    ].T  # with all axes, each item has one of its own

    def reference(query):
        share = (query.disliked.sum() + 2 * usual) / (len(query.items) + 2)
        sides = np.stack([~query.disliked, query.disliked]) / np.sqrt(1 + query.ages / 4)
        return {
            "dislike_odds": np.log(by_item / (1 - by_item)) - np.log(usual / (1 - usual)),
            "by_opinion": opinions @ unit((share - query.disliked) @ opinions[query.items]),
            "by_liked_taste": 2 * unit(sides @ taste[query.items]) @ taste.T,
            "by_liked_text": 3 * unit(sides @ titles[query.items]) @ titles.T,
            "has_dislikes": 1,
            "disliked_share": 2 * share,
            "last_disliked": query.disliked[-1],
        }

    check(dislikes.GROUP, reference)


def test_strengths():
    taste, *_, titles = vectors()
    links, shares = ease(liked_matrix(OWNERS)), WEIGHTS**2
    user_means = (np.bincount(OWNERS, shares) + 5 * shares.mean()) / (LOG.lengths + 5)
    deviations = shares - user_means[OWNERS]
    biases = np.bincount(LOG.items, deviations, N) / (np.bincount(LOG.items, minlength=N) + 5)
    residuals = np.zeros((USERS, N))
    np.add.at(residuals, (OWNERS, LOG.items), deviations - biases[LOG.items])
    sketch = np.linalg.svd(residuals, full_matrices=False)[2][: N - 1].T

    def reference(query):
        mean = ((query.weights**2).sum() + 5 * shares.mean()) / (len(query.items) + 5)
        own = query.weights**2 - mean
        views, latest = np.stack([0.8**query.ages * own, own]), list(query.latest.values())
        return {
            "strength_bias": 6 * biases,
            "own_strength": 2 * query.at_latest(own),
            "by_strength_sketch": sketch @ unit(own @ sketch[query.items]),
            "by_strong_text": 3 * titles @ unit(own @ titles[query.items]),
            "by_strong_taste": 2 * unit(views @ taste[query.items]) @ taste.T,
            "by_strong_links": squash(200 * views[:, latest] @ links[query.items[latest]]),
            "has_strengths": 1,
            "mean_strength": mean,
            "last_strength": 2 * own[-1],
        }

    check(strengths.GROUP, reference)
