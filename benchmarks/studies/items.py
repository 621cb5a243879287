"""What the evidence network takes from titles and vectors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.logs import MULTILINGUAL
from benchmarks.studies.trial import Trial
from benchmarks.tables import Row
from recpfn.text.neural_encoder import MINILM

TITLED = ("amazon14_beauty", "amazon14_toys", "amazon18_scientific", "steam", "wikispeedia")


def cold(data: Path) -> Iterator[Row]:
    """HR@10. A tenth of the items lose all their events and keep their titles.

    Another tenth become the decoys: their events and the queries that ask for them are removed from the start, so
    their titles are like the others' and no one ever chooses them.
    """
    for name in TITLED:
        whole = Trial.of(data, name)
        assert whole.items is not None
        ids = whole.items["item_id"].sort().shuffle(0)
        decoy, removed = (pl.col("item_id").is_in(ids.gather_every(11, start).to_list()) for start in (0, 1))
        frames = {part: getattr(whole, part).filter(~decoy) for part in ("context", "histories", "targets", "items")}
        before = whole.but(**frames)
        after = before.but(
            **{part: frames[part].filter(~removed) for part in ("context", "histories")}, items=whole.items
        )
        others = before.but(targets=before.targets.filter(~removed))
        for model in ("evidence", "embknn"):
            lists = after.lists(after.fit(model))
            # The same log with none of the new titles, to tell their cost from that of the lost events.
            untitled = others.but(
                context=after.context, histories=after.histories, items=frames["items"].filter(~removed)
            )
            yield {
                "log": name,
                "model": model,
                "removed answers": after.but(targets=before.targets.filter(removed)).score_lists(lists).hr,
                "other answers": others.score_lists(lists).hr,
                "those without the new titles": untitled.score(model).hr,
                "those before the removal": others.score(model).hr,
            }


def titles(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10 with no titles, with the default encoder, and with MiniLM."""
    for name in ("amazon14_toys", "steam"):
        trial = Trial.of(data, name)
        yield {
            "log": name,
            "ids alone": trial.but(items=None).score()[:2],
            "lexical": trial.score()[:2],
            "MiniLM": trial.score(encoder=MINILM)[:2],
        }


def vectors(data: Path) -> Iterator[Row]:
    """HR@10 / NDCG@10 with ids alone, with random vectors, and with Chinese titles through a multilingual encoder."""
    for name in ("amazon14_beauty", "ml100k", "steam", "wikispeedia", "bili_movie"):
        trial = Trial.of(data, name)
        ids = trial.context["item_id"].unique().sort()
        random = dict(zip(ids, np.random.default_rng(0).standard_normal((len(ids), 384)), strict=True))
        yield {
            "log": name,
            "ids alone": trial.but(items=None).score()[:2],
            "random vectors": trial.but(items=None, embeddings=random).score()[:2],
            "multilingual titles": trial.score(encoder=MULTILINGUAL)[:2] if name == "bili_movie" else None,
        }
