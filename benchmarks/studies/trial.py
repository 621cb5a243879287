"""One log, split as `evaluate` splits it, on which any variation of a model or its input can be scored."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from benchmarks.logs import load_log, masks_seen, with_ties_shuffled
from recpfn import RecPFN, read_events
from recpfn.evaluation.metrics import per_query
from recpfn.evaluation.splits import make_split


class Score(NamedTuple):
    hr: float
    ndcg: float
    mrr: float


@dataclass(frozen=True)
class Trial:
    context: pl.DataFrame
    histories: pl.DataFrame
    targets: pl.DataFrame
    items: pl.DataFrame | None
    exclude_seen: bool
    embeddings: Any = None

    @classmethod
    def of(cls, data: Path, name: str, kind: str = "last", shuffle_ties: bool = False) -> Self:
        events, items = load_log(data, name)
        split = make_split(read_events(with_ties_shuffled(events) if shuffle_ties else events), kind)
        items = None if items is None else items.cast({"item_id": pl.String})
        return cls(split.context.frame, split.histories, split.targets, items, masks_seen(name, kind))

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_share_of_users(self, share: float) -> Self:
        """The questions and the catalogue stay the same."""
        if share == 1:
            return self
        users = self.context["user_id"].unique().sort().shuffle(0)
        context = self.context.filter(pl.col("user_id").is_in(users.head(round(share * len(users))).to_list()))
        items = self.context.select(pl.col("item_id").unique(), text=None) if self.items is None else self.items
        return self.but(context=context, items=items)

    def fit(self, model: str = "evidence", **options: Any) -> RecPFN:
        return RecPFN(model, **options).fit(self.context, self.items, self.embeddings)

    def lists(self, fitted: RecPFN, k: int = 10) -> pl.DataFrame:
        return fitted.recommend_next(self.histories, k=k, exclude_seen=self.exclude_seen, on_unknown="ignore")

    def score_lists(self, lists: pl.DataFrame, k: int = 10) -> Score:
        return Score(*per_query(self.targets, lists, [k]).drop("query_id").mean().row(0))

    def score(self, model: str = "evidence", **options: Any) -> Score:
        return self.score_lists(self.lists(self.fit(model, **options)))
