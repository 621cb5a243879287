"""Getting each model's lists: from recpfn's own, from the caller's object, or from a file of recommendations."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import polars as pl

from recpfn.arguments import Frame, PathLike
from recpfn.baselines import BASELINES
from recpfn.engine.answering import answer
from recpfn.engine.frames import lists_frame
from recpfn.engine.request import Request
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects, of_histories
from recpfn.errors import DataError, warn
from recpfn.evaluation.metrics import QUERY_AND_ITEM, RANK_IN_QUERY
from recpfn.evaluation.splits import Split
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.event_types import is_purchase
from recpfn.ingest.events import EventLog
from recpfn.ingest.ids import id_text
from recpfn.ingest.loading import load_table
from recpfn.ingest.numbers import parse_numbers
from recpfn.ingest.options import WEIGHTS
from recpfn.ingest.roles.lookup import require_column
from recpfn.ingest.schema import ITEM_TEXT, OTHER_PREFIX, TAGS_PREFIX, USER_ID
from recpfn.io.frames import is_frame
from recpfn.io.names import plain
from recpfn.io.tables import LoadedTable
from recpfn.model.scorer import EvidenceScorer
from recpfn.recommender import RecPFN


@runtime_checkable
class OutsideModel(Protocol):
    """A model of the caller's. It is given Polars frames, with ids as text and times in seconds."""

    def fit(self, events: pl.DataFrame, items: pl.DataFrame | None, /) -> Any: ...

    def recommend_next(self, histories: pl.DataFrame, /, *, k: int, exclude_seen: bool) -> Any:
        """Return any kind of frame with query_id, item_id, and a score or a rank."""


Contender: TypeAlias = PathLike | RecPFN | OutsideModel | Frame
Contenders: TypeAlias = Contender | Sequence[Contender] | Mapping[str, Contender]


@dataclass(frozen=True)
class Contest:
    """One split, with all that every model is given and asked."""

    split: Split
    catalogue: Catalogue | None
    embeddings: Any
    k: int
    exclude_seen: bool | list[str]
    seed: int
    users: Any = None
    target: Sequence[str] = ()
    memory_limit: Any = None
    fold: int | None = None  # from 1, in a backtest with several

    def fit(self, model: RecPFN) -> RecPFN:
        """Return a fitted copy of a model, so that the caller's keeps the log that it has."""
        context = self.split.context
        if self.target and model.model == "bestsellers":  # which are then counted in the target's events
            weights = pl.when(pl.col("event_type").is_in(self.target)).then(1).otherwise(WEIGHTS[0])
            frame = context.frame.with_columns(weight=weights.cast(pl.Float32))
            roles = {role: names for role, names in context.options.fitted.items() if role != "strength"}
            options = context.options.model_copy(update={"fitted": roles})  # or watch times would replace the weights
            context = replace(context, frame=frame, options=options)
        users = None if model.model in BASELINES else self.users
        return copy.copy(model).fit(
            context, self.catalogue, self.embeddings, users=users, memory_limit=self.memory_limit
        )

    @property
    def seen(self) -> pl.DataFrame:
        """The histories' events whose items are left out."""
        if isinstance(self.exclude_seen, list):
            is_seen = pl.col("event_type").is_in(self.exclude_seen).fill_null(any(map(is_purchase, self.exclude_seen)))
            return self.split.histories.filter(is_seen)
        return self.split.histories.filter(pl.lit(self.exclude_seen))

    def lists(self, model: Any, name: str, is_fitted: bool = False) -> pl.DataFrame:
        """Return a model's lists as query_id, item_id and rank."""
        if isinstance(model, RecPFN):
            return self._our_lists(model if is_fitted else self.fit(model))
        if isinstance(model, OutsideModel):
            return self._rank_outside_lists(
                self._outside_lists(model if is_fitted else self.fit_outside(model)), name, None
            )
        return self._rank_outside_lists(model, name, self.fold)

    def _our_lists(self, model: RecPFN) -> pl.DataFrame:
        snapshot = model.snapshot
        histories = self.split.histories
        if (users := snapshot.data.user_table) is not None:  # a query's id is its user's
            as_log_columns = users.rename(lambda name: "query_id" if name == USER_ID else f"{OTHER_PREFIX}{name} ")
            histories = histories.join(as_log_columns, "query_id", "left", maintain_order="left")
        target = list(self.target) if self.target and isinstance(snapshot.scorer, EvidenceScorer) else None
        request = Request(k=self.k, at=self.split.asked_at, exclude_seen=self.exclude_seen, target=target)
        return ask_for_lists(snapshot, request, of_histories(snapshot, histories))

    def fit_outside(self, model: OutsideModel) -> OutsideModel:
        """Fit a model of the caller's in place, and return it."""
        items = None
        if self.catalogue is not None:
            frame = self.catalogue.frame
            items = pl.DataFrame([column for column in frame if not column.name.startswith(TAGS_PREFIX)])
            items = items.rename({ITEM_TEXT: "item_text"}, strict=False)
        model.fit(self.split.context.frame, items)
        return model

    def _outside_lists(self, model: OutsideModel) -> Any:
        if self.exclude_seen is True:
            return model.recommend_next(self.split.histories, k=self.k, exclude_seen=True)
        most_seen = int(self.seen.group_by("query_id").len()["len"].to_numpy().max(initial=0))
        return model.recommend_next(self.split.histories, k=self.k + most_seen, exclude_seen=False)

    def _rank_outside_lists(self, found: Any, name: str, fold: int | None) -> pl.DataFrame:
        """Rank an outside model's lists: each item once, masked ones left out, and equal scores in random order."""
        table = load_table(found, f"{name} recommendations")
        frame = table.frame if fold is None else _rows_of_fold(table, fold)
        source = table.source
        measures = [column for wanted in ("score", "rank") for column in frame.columns if plain(column) == wanted]
        ids = {
            "query_id": id_text(frame[require_column(frame.columns, "query", None, source)], source),
            "item_id": id_text(frame[require_column(frame.columns, "item", None, source)], source),
        }
        if not measures:
            raise DataError(f"{source} needs a score or a rank column.")
        values = parse_numbers(frame[measures[0]], source)
        lists = pl.DataFrame(ids).with_columns(
            order=-values if plain(measures[0]) == "score" else values,
            lot=np.random.default_rng(self.seed).random(frame.height),
        )
        asked = self.split.targets["query_id"].unique()
        if n_lacking := int((~asked.is_in(lists["query_id"].implode())).sum()):
            warn(f"{name} has no list for {n_lacking:,} of the {len(asked):,} queries. Those count as misses.")
        lists = lists.join(self.seen, QUERY_AND_ITEM, "anti").filter(pl.col("query_id").is_in(asked.implode()))
        lists = lists.sort("order", "lot", nulls_last=True).unique(QUERY_AND_ITEM, keep="first", maintain_order=True)
        ranked = lists.select(*QUERY_AND_ITEM, rank=RANK_IN_QUERY)
        return ranked.filter(pl.col("rank") <= self.k)


def ask_for_lists(snapshot: Snapshot, request: Request, subjects: Subjects) -> pl.DataFrame:
    """Return the engine's answer as query_id, item_id and rank."""
    lists = lists_frame(snapshot, "query_id", subjects, answer(snapshot, request, subjects))
    return lists.select(*QUERY_AND_ITEM, "rank")


def name_models(models: Any, seed: int) -> dict[str, Any]:
    """Return {name: model} from that or from a list of models. A model's name or a checkpoint becomes a RecPFN."""
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, list | tuple) else [models]
        models = {_name_of(model): model for model in listed}
        if len(models) < len(listed):
            raise DataError("Two models would have the same name. Give them as {name: model}.")
    if not models:
        raise DataError("There are no models to evaluate.")
    return {str(name): _open_model(model, seed) for name, model in models.items()}


def default_models(log: EventLog, catalogue: Catalogue | None, embeddings: Any, **options: Any) -> list[RecPFN]:
    """Return the baselines that this log allows. Unless an encoder is named, none of them downloads a model."""
    options.setdefault("encoder", "lexical")
    has_titles = "title" in log.frame.columns or (catalogue is not None and bool(catalogue.titles))
    has_vectors = has_titles or embeddings is not None
    return [RecPFN(name, **options) for name, baseline in BASELINES.items() if has_vectors or not baseline.uses_vectors]


def _rows_of_fold(table: LoadedTable, fold: int) -> pl.DataFrame:
    column = next((column for column in table.frame if plain(column.name) == "fold"), None)
    if column is None:
        raise DataError(
            f"{table.source} is one set of lists, and each fold needs its own. Give it a column named fold, which "
            "counts from 1, or give a model that can be fitted."
        )
    return table.frame.filter(parse_numbers(column, table.source) == fold)


def _name_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return Path(model).stem
    return Path(model.model).name if isinstance(model, RecPFN) else type(model).__name__


def _open_model(model: Any, seed: int) -> Any:
    if isinstance(model, str | os.PathLike):
        is_file_of_lists = Path(model).suffix and not Path(model).is_dir()
        return model if is_file_of_lists else RecPFN(model, seed=seed)
    if not isinstance(model, OutsideModel) and not is_frame(model):
        raise DataError(
            f"{model!r:.60} is not a model: it needs fit(events, items) and recommend_next(histories, ...)."
        )
    return model
