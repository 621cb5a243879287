"""Answers as frames, in the caller's ids."""

import numpy as np
import polars as pl

from recpfn.arguments import Lists
from recpfn.engine.questions.audience import Audiences
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.ranking.ranked import SOURCES, Ranked
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import Subjects
from recpfn.ingest.ids import in_type
from recpfn.io.frames import to_pandas

SOURCE_NAMES = pl.Series("source", SOURCES)


def pick(values: pl.Series, rows: np.ndarray, name: str) -> pl.Series:
    """Return some values. For a few, going through a list is quicker than any of Polars' own ways."""
    if len(rows) <= 16:
        return pl.Series(name, [values[row] for row in rows.tolist()], values.dtype)
    return values[pl.Series(rows.astype(np.uint32))].alias(name)


def list_columns(snapshot: Snapshot, ranked: Ranked) -> list[pl.Series]:
    """Return the columns item_id, score, rank and source."""
    return [
        pick(snapshot.data.items.typed, ranked.items, "item_id"),
        pl.Series("score", ranked.scores),
        pl.Series("rank", ranked.ranks),
        pick(SOURCE_NAMES, ranked.sources, "source"),
    ]


def lists_frame(snapshot: Snapshot, key: str, subjects: Subjects, ranked: Ranked) -> pl.DataFrame:
    return pl.DataFrame([pick(subjects.typed_keys, ranked.queries, key), *list_columns(snapshot, ranked)])


def groups_frame(snapshot: Snapshot, subjects: Subjects, grouped: Grouped) -> pl.DataFrame:
    frame = lists_frame(snapshot, "user_id", subjects, grouped.ranked).drop("source")
    return frame.insert_column(1, grouped.groups.alias("group")).insert_column(
        2, pl.Series("group_rank", grouped.group_ranks)
    )


def reranked_ids(snapshot: Snapshot, reranked: Reranked) -> pl.Series:
    """Return each row's item id as text."""
    items = reranked.ranked.items
    ids = snapshot.data.items.text.gather(np.maximum(items, 0)).alias("item_id")
    return ids.scatter(np.flatnonzero(items < 0), reranked.unknown) if len(reranked.unknown) else ids


def reranked_frame(snapshot: Snapshot, reranked: Reranked) -> pl.DataFrame:
    _, *others = list_columns(snapshot, reranked.ranked._replace(items=np.maximum(reranked.ranked.items, 0)))
    return pl.DataFrame([in_type(reranked_ids(snapshot, reranked), snapshot.data.items.type_name), *others])


def audiences_frame(snapshot: Snapshot, items: Subjects, audiences: Audiences) -> pl.DataFrame:
    known_keys = items.keys.gather(audiences.queries)
    return pl.DataFrame(
        [
            in_type(known_keys, snapshot.data.items.type_name).alias("item_id"),
            pick(snapshot.data.users.typed, audiences.users, "user_id"),
            pl.Series("score", audiences.scores),
            pl.Series("rank", audiences.ranks),
        ]
    )


def as_given(snapshot: Snapshot, frame: pl.DataFrame, to_caller_of_pandas: bool = False) -> Lists:
    """Return a frame as pandas if the log or the question came as pandas."""
    return to_pandas(frame) if snapshot.origin.from_pandas or to_caller_of_pandas else frame
