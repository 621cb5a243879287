"""What a shop's data scientist would train in a week: boosted trees on counts, recencies and EASE.

There is one model for the next order and one for the next window. Trends and product pages are simple rules.
Nothing was tuned. It answers the calls that the slots and the races make of RecPFN.
"""

from typing import Self

import lightgbm
import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.slots.shops import DAY, WINDOW

TRAINING_CUTS = 6
ROUNDS = 250
TREES = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.7,
    "num_threads": 2,
    "seed": 0,
    "verbose": -1,
}
EASE_REGULARISATION = 300
EXTRA_CANDIDATES = 100  # from EASE, and as many again from the week's best-sellers
ORDER_NEGATIVES = 0.25  # the share of the wrong candidates that is trained on
WINDOW_NEGATIVES = 0.012  # and of the wrong pairs of a user and an item

AGE = pl.col("age")  # of an event, in days
TIME = pl.col("timestamp")


def faded_count(half_life_days: float) -> pl.Expr:
    return (0.5 ** (AGE / half_life_days)).sum()


def ease_weights(interactions: np.ndarray) -> np.ndarray:
    """Return the item-to-item weights of EASE (Steck, 2019)."""
    matrix = sparse.csr_array(interactions)
    ridge = EASE_REGULARISATION * np.eye(matrix.shape[1], dtype=np.float32)
    inverse = np.linalg.inv((matrix.T @ matrix).toarray() + ridge)
    weights = -inverse / np.diag(inverse)
    np.fill_diagonal(weights, 0)
    return weights


class Features:
    """What is known of each user, item and pair from the events before `cut`."""

    def __init__(self, log: pl.DataFrame, cut: float, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.log = log.filter(cut > TIME).with_columns(
            age=(cut - TIME) / DAY, orders_ago=TIME.rank("dense", descending=True).over("user")
        )
        orders_ago = pl.col("orders_ago")
        recent_taste = self._for_pairs(faded_count(60))
        self.pairs = {
            "count": self._for_pairs(pl.len()),
            "faded in 14 days": self._for_pairs(faded_count(14)),
            "faded in 60 days": recent_taste,
            "affinity": np.log1p(recent_taste) @ ease_weights(np.log1p(self._for_pairs(faded_count(120)))),
            "faded by orders": self._for_pairs((0.8**orders_ago).sum()),
            "last age": self._for_pairs(AGE.min(), np.nan),
            "first age": self._for_pairs(AGE.max(), np.nan),
            "orders ago": self._for_pairs(orders_ago.min(), np.nan),
        }
        self.users = self._for_each(
            "user",
            {
                "orders": TIME.n_unique(),
                "last age": AGE.min(),
                "first age": AGE.max(),
                "order size": pl.len() / TIME.n_unique(),
                "variety": pl.col("item").n_unique() / pl.len(),
                **{f"orders in {days} days": TIME.filter(days > AGE).n_unique() for days in (14, 45, 120)},
            },
        )
        spans = 3, 7, 14, 28, 90, 9999
        self.items = self._for_each(
            "item",
            {
                **{f"share in {days} days": (days > AGE).sum() / (self.log["age"] < days).sum() for days in spans},
                "last age": AGE.min(),
                "first age": AGE.max(),
                "buyers a sale": pl.col("user").n_unique() / pl.len(),
            },
        )

    def rows(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return a row of features for each pair of a user and an item."""
        pair = {name: matrix[users, items] for name, matrix in self.pairs.items()}
        user = {name: values[users] for name, values in self.users.items()}
        item = {name: values[items] for name, values in self.items.items()}
        with np.errstate(divide="ignore", invalid="ignore"):
            usual_gap = (pair["first age"] - pair["last age"]) / (pair["count"] - 1)
            overdue = pair["last age"] / usual_gap
        share_of_orders = pair["count"] / user["orders"]
        trend = item["share in 7 days"] / (item["share in 90 days"] + 1e-6)
        return np.column_stack([*pair.values(), *user.values(), *item.values(), overdue, share_of_orders, trend])

    def candidates(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of each user with their own items, EASE's best others, and the week's best-sellers."""
        is_candidate = self.pairs["count"][users] > 0
        worst_last = np.where(is_candidate, np.inf, -self.pairs["affinity"][users])
        best_others = np.argpartition(worst_last, EXTRA_CANDIDATES)[:, :EXTRA_CANDIDATES]
        np.put_along_axis(is_candidate, best_others, True, 1)
        best_sellers = np.argsort(-np.nan_to_num(self.items["share in 7 days"]))[:EXTRA_CANDIDATES]
        is_candidate[:, best_sellers] = True
        rows, items = np.nonzero(is_candidate)
        return users[rows], items

    def _for_pairs(self, value: pl.Expr, missing: float = 0) -> np.ndarray:
        cells = self.log.group_by("user", "item").agg(value=value)
        matrix = np.full(self.shape, missing, np.float32)
        matrix[cells["user"], cells["item"]] = cells["value"]
        return matrix

    def _for_each(self, key: str, values: dict[str, pl.Expr]) -> dict[str, np.ndarray]:
        found = self.log.group_by(key).agg(**values)
        table = np.full((self.shape[0 if key == "user" else 1], len(values)), np.nan, np.float32)
        table[found[key]] = found.drop(key).to_numpy()
        return dict(zip(values, table.T, strict=True))


class BoostedTrees:
    def fit(self, events: pl.DataFrame) -> Self:
        self.user_ids = events["user_id"].unique().sort()
        self.item_ids = events["item_id"].unique().sort()
        self.log = events.with_columns(
            user=pl.col("user_id").rank("dense") - 1, item=pl.col("item_id").rank("dense") - 1
        )
        self.shape = len(self.user_ids), len(self.item_ids)
        self.end = (events.select(TIME.max()).item() // DAY + 1) * DAY
        cuts = [self._sample_examples(self.end - n * WINDOW) for n in range(1, TRAINING_CUTS + 1)]
        self.trees = {}
        for question in ("order", "window"):
            rows, labels = (np.concatenate(parts) for parts in zip(*(cut[question] for cut in cuts), strict=True))
            self.trees[question] = lightgbm.train(TREES, lightgbm.Dataset(rows, labels), ROUNDS)
        self.features = Features(self.log, self.end, self.shape)
        return self

    def recommend(self, users: list[str], k: int, exclude_seen: bool = True, only_seen: bool = False) -> pl.DataFrame:
        found = self._score("order", *self.features.candidates(_numbers_of(users, self.user_ids)))
        if only_seen or exclude_seen:
            found = found.filter(seen=only_seen)
        return _keep_best(found, "user_id", k)

    def recommend_users(self, items: list[str], k: int, exclude_seen: bool) -> pl.DataFrame:
        every_user, each_item = np.meshgrid(np.arange(self.shape[0]), _numbers_of(items, self.item_ids))
        found = self._score("window", every_user.ravel(), each_item.ravel())
        return _keep_best(found.filter(seen=False) if exclude_seen else found, "item_id", k)

    def trending(self, k: int) -> pl.DataFrame:
        """Rank by sales that fade with a half-life of a week."""
        sales = self.log.with_columns(age=(self.end - TIME) / DAY).group_by("item_id").agg(score=faded_count(7))
        return sales.top_k(k, by="score")

    def recommend_to_items(self, items: list[str], k: int, relation: str) -> pl.DataFrame:
        """`together` is a cosine over recent orders that leans to best-sellers. `similar` is a cosine over buyers."""
        rows = self.log["order_id" if relation == "together" else "user"].rank("dense") - 1
        weights = 0.5 ** ((self.end - self.log["timestamp"].to_numpy()) / (120 * DAY))
        matrix = sparse.csr_array((weights.astype(np.float32), (rows.to_numpy(), self.log["item"].to_numpy())))
        if relation == "similar":
            matrix = (matrix > 0).astype(np.float32)
            matrix = sparse.diags_array(matrix.sum(1) ** -0.5) @ matrix
        shared = (matrix.T @ matrix).toarray()
        smoothed_popularity = np.diag(shared) + np.diag(shared).mean() / 10
        scores = shared / smoothed_popularity ** (0.25 if relation == "together" else 0.75)
        np.fill_diagonal(scores, -1)
        best = np.argsort(-scores[_numbers_of(items, self.item_ids)], 1)[:, :k]
        ranks = np.tile(np.arange(k) + 1, len(items))
        return pl.DataFrame({"given": np.repeat(items, k), "item_id": self.item_ids[best.ravel()], "rank": ranks})

    def _sample_examples(self, cut: float) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return, for each question, the features and labels of all right answers and a sample of the wrong ones."""
        rng = np.random.default_rng(0)
        known = Features(self.log, cut, self.shape)
        later = self.log.filter(TIME.is_between(cut, cut + WINDOW, closed="left")).join(known.log, "user", "semi")
        is_in_window = self._as_matrix(later)
        is_in_next_order = self._as_matrix(later.filter(TIME.min().over("user") == TIME))

        users, items = known.candidates(later["user"].unique().sort().to_numpy())
        is_kept = is_in_next_order[users, items] | (rng.random(len(users)) < ORDER_NEGATIVES)
        users = users[is_kept]
        items = items[is_kept]
        order_examples = known.rows(users, items), is_in_next_order[users, items]

        counts = known.pairs["count"]
        is_known = (counts.sum(1) > 0)[:, None] & (counts.sum(0) > 0)
        users, items = np.nonzero(is_known & (is_in_window | (rng.random(self.shape, np.float32) < WINDOW_NEGATIVES)))
        return {"order": order_examples, "window": (known.rows(users, items), is_in_window[users, items])}

    def _as_matrix(self, events: pl.DataFrame) -> np.ndarray:
        has_event = np.zeros(self.shape, bool)
        has_event[events["user"], events["item"]] = True
        return has_event

    def _score(self, question: str, users: np.ndarray, items: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "user_id": self.user_ids[users],
                "item_id": self.item_ids[items],
                "score": self.trees[question].predict(self.features.rows(users, items)),
                "seen": self.features.pairs["count"][users, items] > 0,
            }
        )


def _numbers_of(ids: list[str], sorted_ids: pl.Series) -> np.ndarray:
    return sorted_ids.search_sorted(pl.Series(ids)).to_numpy()


def _keep_best(scored: pl.DataFrame, key: str, k: int) -> pl.DataFrame:
    rank = pl.col("score").rank("ordinal", descending=True).over(key)
    return scored.with_columns(rank=rank).filter(pl.col("rank") <= k)
