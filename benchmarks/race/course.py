"""The eight races, and the files that every contender of one is given."""

import json
from pathlib import Path

import polars as pl

from benchmarks.logs import load_log, masks_seen
from recpfn.data.events import EventLog, in_time_order, read_events
from recpfn.evaluation.splits import Split, make_split

RACES = {
    "amazon18_scientific": "last",
    "ml100k": "last",
    "wikispeedia": "last",
    "yoochoose": "last",
    "amazon18_movies": "users",
    "steam": "time",
    "online_retail": "time",
    "groceries": "time",
}
OURS = ("uncalibrated", "evidence")  # in this order, so that the timed one finds the kernels compiled
BASELINES = ("embknn", "itemknn", "markov", "popular", "repeat")
PEERS = ("ease", "sasrec")
VALIDATION_QUERIES = 3000
USER = pl.col("user_id")


def lay_out(data: Path, name: str, folder: Path) -> None:
    """course.json comes last, so a folder that has it is whole."""
    events, items = load_log(data, name)
    log, kind = read_events(events), RACES[name]
    split = make_split(log, kind)
    split.write(folder)
    split.targets.write_parquet(folder / "targets.parquet")
    if items is not None:
        items.write_parquet(folder / "items.parquet")
    for part, frame in zip(("training", "validation", "answers"), _validation(log, split, kind), strict=True):
        frame.write_parquet(folder / f"{part}.parquet")
    course = {"split": kind, "exclude_seen": masks_seen(name, kind), "asked_at": split.asked_at}
    (folder / "course.json").write_text(json.dumps(course), encoding="utf-8")


def _validation(log: EventLog, split: Split, kind: str) -> tuple[pl.DataFrame, ...]:
    """What peers train on, and the histories and answers that they tune on. No test target is among them."""
    context = split.context.frame
    if kind == "last":  # the event before the test's, which is not in the context either
        events = split.histories.rename({"query_id": "user_id"})
    elif kind == "users":  # the paper's spare tenth
        used = [*context["user_id"].unique(), *split.targets["query_id"]]
        events = in_time_order(log.frame).filter(~USER.is_in(used))
    else:
        events = context
    step = pl.col("timestamp") if kind == "time" else pl.int_range(pl.len())
    events = events.with_columns(answer=(step == step.max()).over(USER)).filter(~pl.col("answer").all().over(USER))
    users = events["user_id"].unique().sort().shuffle(0)
    chosen = users.head(min(len(users) // 5, 1000) if kind == "time" else VALIDATION_QUERIES).to_list()
    events = events.filter(USER.is_in(chosen))
    answers = events.filter("answer")
    if kind == "time":  # the answers are some users' last baskets before the cut
        context = context.join(answers, ["user_id", "timestamp"], "anti", maintain_order="left")
    return context, *(part.select("item_id", query_id=USER) for part in (events.filter(~pl.col("answer")), answers))
