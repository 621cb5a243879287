"""What titles cost: encoding them, their neighbours, and the transformer that reads them."""

from collections.abc import Iterator
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch

from benchmarks.logs import LAST_LOGS, load_log
from benchmarks.paper.lab import WITH_TEXT
from benchmarks.peers.record import seconds_of
from benchmarks.speed.bench import Bench
from benchmarks.studies.trial import Trial
from benchmarks.tables import Row
from recpfn._native.threads import blocks_of
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import PlainSide, Source
from recpfn.engine.subjects import of_histories
from recpfn.paper.config import WINDOW
from recpfn.paper.scorer import TransformerScorer
from recpfn.signals.core.table import Tables
from recpfn.signals.text.table import TEXT
from recpfn.signals.vectors.profiles import SCALE
from recpfn.text.encoder import DEFAULT_ENCODER, MINILM_REVISION, encode
from recpfn.text.neural_encoder import load_encoder


def encoder(bench: Bench) -> Iterator[Row]:
    """Titles a second, and NDCG@10 with their vectors: bfloat16, as recpfn encodes where it can / float32."""
    quick, exact = (load_encoder(DEFAULT_ENCODER, "cpu", exact, MINILM_REVISION) for exact in (False, True))
    for name in ("amazon18_scientific", "steam", "wikispeedia"):
        trial = Trial.of(bench.data, name)
        rates = []
        scores = []
        assert trial.items is not None
        titles = trial.items["text"].fill_null("").to_list()
        for model in (quick, exact):
            started = perf_counter()
            vectors = model.encode(titles, batch_size=64)
            rates.append(len(titles) / (perf_counter() - started))
            scores.append(trial.but(embeddings=vectors).score().ndcg)
        yield {"log": name, "titles a second": rates, "ratio": rates[0] / rates[1], "NDCG@10": scores}


def neighbours(bench: Bench) -> Iterator[Row]:
    """The share of the true nearest titles that the index finds, for 1,000 items. One just as near counts."""
    catalogues = {"the Amazon logs together": [name for name in WITH_TEXT + LAST_LOGS[:2] if "amazon" in name]}
    for name, logs in (catalogues | {"groceries": ["groceries"]}).items():
        items: list[Any] = [load_log(bench.data, log)[1] for log in logs]
        vectors = encode([title for part in items for title in part["text"].drop_nulls()])
        started = perf_counter()
        text = Tables(Source(Sequences.from_lists([]), len(vectors), PlainSide(vectors)))[TEXT]
        row: Row = {"log": name, "titles": f"{len(vectors):,}", "seconds": perf_counter() - started}
        rows = np.random.default_rng(0).permutation(len(vectors))[:1000]
        cosines = (text.vectors[rows] * SCALE) @ (text.vectors * SCALE).T
        found = np.take_along_axis(cosines, text.neighbours[rows], 1)
        true = -np.sort(-cosines, 1)
        for k in (10, 48):  # the item itself stands first among the true ones
            hits = (found[:, :k] >= true[:, k, None] - 1e-5) & (text.neighbours[rows, :k] >= 0)
            row[f"recall@{k}"] = f"{hits.mean():.2f}"
        yield row


@torch.no_grad()
def transformer(bench: Bench) -> Iterator[Row]:
    """Milliseconds a query: in a batch, through `recommend_next` and through the plain forward pass; and alone."""
    for name in ("amazon18_scientific", "wikispeedia"):
        trial = Trial.of(bench.data, name, "users")
        fitted = trial.fit("transformer", device="cpu")
        count = trial.targets.height
        batch = seconds_of(trial.lists, fitted) / count
        scorer = fitted.snapshot.scorer
        assert isinstance(scorer, TransformerScorer)
        asked = of_histories(fitted.snapshot, trial.histories).sequences.tails(WINDOW)
        asked = asked.take(np.flatnonzero(asked.lengths)[:256])
        started = perf_counter()
        for part in map(asked.take, blocks_of(len(asked), 16)):
            supports = scorer.supports_of(part)
            arrays = part.to_matrix(part.lengths.max()), supports[..., : (supports >= 0).sum(2).max(initial=1)]
            scorer.network.predict(scorer.table, *map(torch.from_numpy, arrays))
        plain = (perf_counter() - started) / len(asked)
        fresh = trial.fit("transformer", device="cpu")
        alone = median(seconds_of(fresh.recommend_next, fresh.history(user)) for user in fresh.users.head(50))
        yield {"log": name, "in a batch": 1000 * batch, "plain forward pass": 1000 * plain, "alone": 1000 * alone}
