"""Answers as frames, in the caller's ids."""

from functools import lru_cache

import numpy as np
import polars as pl

from recpfn.arguments import Lists
from recpfn.engine.questions.audience import Audiences
from recpfn.engine.questions.groups import Grouped
from recpfn.engine.questions.rerank import Reranked
from recpfn.engine.ranking.ranked import SOURCES, Ranked
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import ONLY_TYPED_KEY, Subjects
from recpfn.ingest.ids import in_type
from recpfn.io.frames import to_pandas

SOURCE_NAMES = pl.Series("source", SOURCES)
SHORT_LIST = 100


def pick(values: pl.Series, rows: np.ndarray, name: str) -> pl.Series:
    """Return the values at some rows, under a new name."""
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
    if len(subjects.keys) != 1 or len(ranked.items) > SHORT_LIST:
        return pl.DataFrame([pick(subjects.typed_keys, ranked.queries, key), *list_columns(snapshot, ranked)])
    # Making a frame takes as long as scoring one query, so a short list is written into a copy of a blank one.
    frame = _blank_list(key, tuple(ranked.ranks.tolist()), tuple(ranked.sources.tolist())).clone()
    if subjects.typed_keys is not ONLY_TYPED_KEY:
        frame.replace_column(0, subjects.typed_keys.new_from_index(0, len(ranked.items)).alias(key))
    frame.replace_column(1, pick(snapshot.data.items.typed, ranked.items, "item_id"))
    return frame.replace_column(2, pl.Series("score", ranked.scores))


@lru_cache(maxsize=256)
def _blank_list(key: str, ranks: tuple[int, ...], sources: tuple[int, ...]) -> pl.DataFrame:
    """Return the frame of a bare list of items, with zeros for the items and their scores."""
    zeros = pl.Series(np.zeros(len(ranks), np.int64))
    rank = pl.Series(ranks, dtype=pl.Int64)
    source = pick(SOURCE_NAMES, np.array(sources, np.int64), "source")
    return pl.DataFrame({key: zeros, "item_id": zeros, "score": zeros, "rank": rank, "source": source})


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
