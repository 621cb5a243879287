"""What a reader of the figures should know: how the questions were made, the traps in this log, and some samples."""

from typing import Any

import numpy as np
import polars as pl

from recpfn.evaluation.splits import Split

FEW_QUERIES, SAMPLES, SAMPLE_LENGTH = 1000, 6, 5


def notes_on(split: Split, targets: pl.DataFrame, exclude_seen: bool, seed: int) -> list[str]:
    asked, events, total = targets["query_id"].n_unique(), split.context.frame, targets.height
    sample = f", a sample of {split.possible:,} drawn with seed {seed}" if asked < split.possible else ""
    notes = [f"{asked:,} queries{sample}: {split.description}. Models read {events.height:,} events."]
    unknown, repeats = targets["unknown"].sum(), (targets["seen"] & ~targets["unknown"]).sum()
    if unknown:
        notes.append(f"{unknown:,} of {total:,} targets are items that no model was told of. They count as misses.")
    if repeats:
        outcome = "are masked as seen, so they count as misses; see --include-seen" if exclude_seen else "may be found"
        notes.append(f"{repeats:,} of {total:,} targets are repeats from the query's own history, and {outcome}.")
    if "timestamp" in events.columns and split.asked_at is None:
        tied = events.select((pl.col("timestamp").diff().over("user_id") == 0).mean()).item() or 0
        if tied > 0.05:
            notes.append(
                f"{tied:.0%} of steps share their time with the event before, and stand in file order, which models "
                "learn even if it is an artefact of the export. --baskets asks for whole baskets instead."
            )
    if asked < FEW_QUERIES:
        notes.append("With so few queries, go by the intervals.")
    return notes


def sample_lists(split: Split, lists: pl.DataFrame, titles: dict[str, str | None]) -> list[dict[str, Any]]:
    """A few queries, chosen without regard to their result, and without their users' ids."""

    def named(items: pl.Series) -> list[str]:
        return [titles.get(item) or item for item in items]

    asked, samples = split.targets["query_id"].unique().sort(), []
    for query in asked.gather(np.random.default_rng(0).permutation(len(asked))[:SAMPLES]):
        history, answers = (part.filter(query_id=query)["item_id"] for part in (split.histories, split.targets))
        suggested = lists.filter(query_id=query).sort("rank")["item_id"].head(SAMPLE_LENGTH)
        samples.append(
            {
                "history": named(history.tail(SAMPLE_LENGTH)),
                "suggested": named(suggested),
                "right": [item in answers for item in suggested],
                "chosen": named(answers.head(SAMPLE_LENGTH)),
            }
        )
    return samples
