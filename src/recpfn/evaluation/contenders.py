"""Getting each model's lists: from recpfn's own, from the caller's object, or from a file of recommendations."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import polars as pl

from recpfn.data.catalogue import LISTED, TEXT, Catalogue
from recpfn.data.cleaning import OTHER
from recpfn.data.ids import id_text
from recpfn.data.inputs import Frame, PathLike
from recpfn.data.names import require_column
from recpfn.data.numbers import parse_numbers
from recpfn.data.options import WEIGHTS
from recpfn.data.tables import load_table
from recpfn.data.users import USER
from recpfn.errors import DataError, DataWarning
from recpfn.evaluation.splits import Split
from recpfn.io.frames import is_frame
from recpfn.io.names import plain
from recpfn.models.baselines.scorers import BASELINES
from recpfn.ranking.options import ListOptions
from recpfn.recommender import RecPFN


@runtime_checkable
class OutsideModel(Protocol):
    """All frames are Polars, with ids as text and times in seconds. The answer may be any kind of frame."""

    def fit(self, events: pl.DataFrame, items: pl.DataFrame | None, /) -> Any: ...

    def recommend_next(self, histories: pl.DataFrame, /, *, k: int, exclude_seen: bool) -> Any:
        """query_id, item_id, and a score or a rank."""


Contender: TypeAlias = PathLike | RecPFN | OutsideModel | Frame
Contenders: TypeAlias = Contender | Sequence[Contender] | Mapping[str, Contender]


@dataclass(frozen=True)
class Contest:
    split: Split
    catalogue: Catalogue | None
    embeddings: Any
    k: int
    exclude_seen: bool | list[str]
    seed: int
    users: Any = None
    target: Sequence[str] = ()

    def fitted(self, model: RecPFN) -> RecPFN:
        """A copy, so that the caller's keeps the log that it has. Best-sellers are counted in the target's events."""
        context, users = self.split.context, None if model.model in BASELINES else self.users
        if self.target and model.model == "bestsellers":
            counts = pl.when(pl.col("event_type").is_in(self.target)).then(1).otherwise(WEIGHTS[0])
            context = replace(context, frame=context.frame.with_columns(weight=counts.cast(pl.Float32)))
        return copy.copy(model).fit(context, self.catalogue, self.embeddings, users=users)

    @property
    def seen(self) -> pl.DataFrame:
        """The histories' events whose items are left out."""
        histories, masked = self.split.histories, self.exclude_seen
        return histories.filter(pl.col("event_type").is_in(masked) if isinstance(masked, list) else pl.lit(masked))

    def lists(self, model: Any, name: str, is_fitted: bool = False) -> pl.DataFrame:
        """query_id, item_id, rank."""
        split = self.split
        if isinstance(model, RecPFN):
            snapshot = model.snapshot if is_fitted else self.fitted(model).snapshot
            histories, known = split.histories, snapshot.data.user_table
            if known is not None:  # a query's id is its user's
                histories = histories.join(
                    known.rename(lambda name: "query_id" if name == USER else f"{OTHER}{name} "),
                    "query_id",
                    "left",
                    maintain_order="left",
                )
            target = (self.target or None) if snapshot.fitted.scorer.reads_everything else None
            options = ListOptions(self.k, at=split.asked_at, exclude_seen=self.exclude_seen, target=target)
            found = snapshot.lists("query_id", snapshot.of_histories(histories), options)
            return found.select("query_id", "item_id", "rank")
        if isinstance(model, OutsideModel):
            items = (
                None
                if self.catalogue is None
                else self.catalogue.frame.select(pl.exclude(f"^{LISTED}.*$")).rename({TEXT: "item_text"}, strict=False)
            )
            model.fit(split.context.frame, items)
            room = (
                self.seen.group_by("query_id").len()["len"].to_numpy().max(initial=0)
                if self.exclude_seen is not True
                else 0
            )
            model = model.recommend_next(split.histories, k=self.k + int(room), exclude_seen=self.exclude_seen is True)
        return self._tidy(model, name)

    def _tidy(self, found: Any, name: str) -> pl.DataFrame:
        """Each item once, seen ones out if they are masked, and equal scores in random order."""
        table = load_table(found, f"{name} recommendations")
        frame, source = table.frame, table.source
        ids = {"query_id": require_column(frame.columns, "query", None, source)}
        ids["item_id"] = require_column(frame.columns, "item", None, source)
        measure = next((c for wanted in ("score", "rank") for c in frame.columns if plain(c) == wanted), None)
        if measure is None:
            raise DataError(f"{source} needs a score or a rank column.")
        lists = pl.DataFrame({role: id_text(frame[column], source) for role, column in ids.items()}).with_columns(
            order=parse_numbers(frame[measure], source) * (-1 if plain(measure) == "score" else 1),
            lot=np.random.default_rng(self.seed).random(frame.height),
        )
        asked = self.split.targets["query_id"].unique()
        if lacking := int((~asked.is_in(lists["query_id"].unique().to_list())).sum()):
            message = f"{name} has no list for {lacking:,} of the {len(asked):,} queries. Those count as misses."
            warnings.warn(message, DataWarning, stacklevel=4)
        lists = lists.join(self.seen, list(ids), "anti")
        lists = lists.filter(pl.col("query_id").is_in(asked.to_list())).sort("order", "lot", nulls_last=True)
        lists = lists.unique(list(ids), keep="first", maintain_order=True)
        ranked = lists.select(*ids, rank=pl.int_range(1, pl.len() + 1).over("query_id"))
        return ranked.filter(pl.col("rank") <= self.k)


def name_models(models: Any, seed: int) -> dict[str, Any]:
    """From {name: model}, or a list of models. A model's name or a checkpoint folder becomes a RecPFN."""
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, list | tuple) else [models]
        models = {_name_of(model): model for model in listed}
        if len(models) < len(listed):
            raise DataError("Two models would have the same name. Give them as {name: model}.")
    if not models:
        raise DataError("There are no models to evaluate.")
    return {str(name): _opened(model, seed) for name, model in models.items()}


def _name_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return Path(model).stem
    return Path(model.model).name if isinstance(model, RecPFN) else type(model).__name__


def _opened(model: Any, seed: int) -> Any:
    if isinstance(model, str | os.PathLike):
        return model if Path(model).suffix and not Path(model).is_dir() else RecPFN(model, seed=seed)
    if not isinstance(model, OutsideModel) and not is_frame(model):
        raise DataError(
            f"{model!r:.60} is not a model: it needs fit(events, items) and recommend_next(histories, ...)."
        )
    return model
