"""What a reader of the figures should know: how the questions were made, the traps in this log, and some samples."""

from typing import Any

import numpy as np
import polars as pl

from recpfn.evaluation.splits import Split

FEW_QUERIES = 1000
SAMPLES = 4
SAMPLE_LENGTH = 5
EVENTS_CHECKED_FOR_TIES = 1_000_000
MANY_TIES = 0.05  # the share of steps with a tied time, above which a note says so


def write_notes(splits: list[Split], targets: pl.DataFrame, seed: int) -> list[str]:
    """Return sentences on how the questions were made, and on what in this log could mislead."""
    split = splits[-1]
    possible = sum(each.possible for each in splits)
    asked = targets["query_id"].n_unique()
    events = split.context.frame
    total = targets.height
    sample = f", a sample of {possible:,} drawn with seed {seed}" if asked < possible else ""
    folds = f" in {len(splits)} folds. The last" if len(splits) > 1 else ""
    notes = [f"{asked:,} queries{sample}{folds}: {split.description}. Models read {events.height:,} events."]
    notes += split.notes
    repeats = (targets["seen"] & ~targets["unknown"]).sum()
    if unknown := targets["unknown"].sum():
        notes.append(f"{unknown:,} of {total:,} targets are items that no model was told of. They count as misses.")
    if masked := (targets["masked"] & ~targets["unknown"]).sum():
        outcome = "are masked as seen, so they count as misses; see --include-seen"
        notes.append(f"{masked:,} of {total:,} targets are repeats from the query's own history, and {outcome}.")
    elif repeats:
        notes.append(f"{repeats:,} of {total:,} targets are repeats from the query's own history, and may be found.")
    if "timestamp" in events.columns and split.asked_at is None:
        tied = (
            events.head(EVENTS_CHECKED_FOR_TIES).select((pl.col("timestamp").diff().over("user_id") == 0).mean()).item()
            or 0
        )
        if tied > MANY_TIES:
            notes.append(
                f"{tied:.0%} of steps share their time with the event before, and stand in file order, which models "
                "learn even if it is an artefact of the export. --baskets asks for whole baskets instead."
            )
    if asked < FEW_QUERIES:
        notes.append("With so few queries, go by the intervals.")
    return notes


def sample_lists(split: Split, lists: pl.DataFrame, titles: dict[str, str | None], k: int) -> list[dict[str, Any]]:
    """Return a few queries, chosen without regard to their result, and without their users' ids. Baskets are whole."""

    def titles_of(items: pl.Series) -> list[str]:
        return [titles.get(item) or item for item in items]

    asked = split.targets["query_id"].unique().sort()
    samples = []
    for query in asked.gather(np.random.default_rng(0).permutation(len(asked))[:SAMPLES]):
        history = split.histories.filter(query_id=query)
        answers = split.targets.filter(query_id=query)["item_id"]
        latest = pl.int_range(pl.len()) >= pl.len() - SAMPLE_LENGTH
        if split.asked_at is not None:
            latest |= pl.col("timestamp") == pl.col("timestamp").max()
        suggested = lists.filter(query_id=query).sort("rank")["item_id"].head(k)
        answers = answers.gather((~answers.is_in(suggested.implode())).arg_sort())  # the page may show only the first
        samples.append(
            {
                "history": titles_of(history.filter(latest)["item_id"]),
                "suggested": titles_of(suggested),
                "right": [item in answers for item in suggested],
                "chosen": titles_of(answers),
            }
        )
    return samples
