"""The races, and the files that every contender of one is given."""

import json
from pathlib import Path

import polars as pl

from benchmarks.logs import ORDERS, load_log, masks_seen, with_order_ids
from recpfn import read_events
from recpfn.evaluation.splits import Split, make_split
from recpfn.ingest.events import EventLog, in_time_order

RACES = {  # each log's split
    "amazon18_scientific": "last",
    "ml100k": "last",
    "wikispeedia": "last",
    "yoochoose": "last",
    "amazon18_movies": "users",
    "steam": "time",
    "online_retail": "time",
    "groceries": "time",
    "mtg_decks": "time",
}
BASELINES = ("itemknn", "markov", "popular", "repeat")
TRANSFORMERS = ("sasrec", "esasrec")
QUICK_RIVALS = ("als", "bm25")
RIVALS = (*QUICK_RIVALS, "ease", *TRANSFORMERS, "boosted")
VALIDATION_QUERIES = 3000
VALIDATION_BASKETS = 1000
USER = pl.col("user_id")


def lay_out(data: Path, name: str, folder: Path) -> None:
    """Write a race's files. course.json comes last, so a folder that has it is whole."""
    events, items = load_log(data, name)
    log = read_events(with_order_ids(events) if name in ORDERS else events)
    kind = RACES[name]
    split = make_split(log, kind)
    split.write(folder)
    split.targets.write_parquet(folder / "targets.parquet")
    if items is not None:
        items.write_parquet(folder / "items.parquet")
    for part, frame in _validation_split(log, split, kind).items():
        frame.write_parquet(folder / f"{part}.parquet")
    course = {"split": kind, "exclude_seen": masks_seen(name, kind), "asked_at": split.asked_at}
    (folder / "course.json").write_text(json.dumps(course), encoding="utf-8")


def _validation_split(log: EventLog, split: Split, kind: str) -> dict[str, pl.DataFrame]:
    """Return what rivals train on, and the histories and answers that they tune on. No test target is among them."""
    training = split.context.frame
    if kind == "last":  # the answer is the event before the test's, which is not in the context either
        events = split.histories.rename({"query_id": "user_id"})
    elif kind == "users":  # the paper's spare tenth of the users
        used = [*training["user_id"].unique(), *split.targets["query_id"]]
        events = in_time_order(log.frame).filter(~USER.is_in(used))
    else:  # the answers are some users' last baskets before the cut
        events = training
    step = pl.col("timestamp") if kind == "time" else pl.int_range(pl.len())
    events = events.with_columns(is_answer=(step == step.max()).over(USER))
    events = events.filter(~pl.col("is_answer").all().over(USER))
    users = events["user_id"].unique().sort().shuffle(0)
    n_queries = min(len(users) // 5, VALIDATION_BASKETS) if kind == "time" else VALIDATION_QUERIES
    events = events.filter(USER.is_in(users.head(n_queries).to_list()))
    answers = events.filter("is_answer")
    if kind == "time":
        training = training.join(answers, ["user_id", "timestamp"], "anti", maintain_order="left")
    return {
        "training": training,
        "validation": events.filter(~pl.col("is_answer")).select("item_id", query_id=USER),
        "answers": answers.select("item_id", query_id=USER),
    }
