"""The evidence network's inference: read the log's ways from its own held-out events, then weigh each candidate."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field

from recpfn.context.candidates import Eligible
from recpfn.context.evidence import CANDIDATES, HEAD, gather_evidence
from recpfn.context.examples import ABSENT, Examples, label_examples
from recpfn.context.holdout import hold_out_last, hold_out_latest
from recpfn.context.layout import CANDIDATE_GROUPS
from recpfn.context.profiles import prepare_text
from recpfn.context.tables import build_tables
from recpfn.networks.calibration import calibrate
from recpfn.networks.evidence import EvidenceNetwork, Reading
from recpfn.ranking.novelty import Novelty
from recpfn.ranking.scorer import Learned, Queries, Scored
from recpfn.sequences import Sequences
from recpfn.settings import Settings

Group = Literal[
    "pairs", "supports", "paths", "factors", "links", "text", "popularity", "promise", "repeats", "time", "order"
]
GATHERED, WEIGHED = 256, 32  # queries at a time: enough to share between threads, and few enough to stay in cache
LONG_HISTORY = 20  # a history of this many events points at more items, so it gets twice the candidates


class EvidenceOptions(Settings):
    candidates: Annotated[int, Field(ge=HEAD, le=5000)] = CANDIDATES
    examples: Annotated[int, Field(ge=0, le=100_000)] = 12_000  # the most events held out for reading the log
    novelty: Annotated[float, Field(ge=0, le=1)] = 0.06  # the least chance of a new item; see novelty.py
    without: tuple[Group, ...] = ()  # groups of evidence to hide, for ablations


class EvidenceScorer:
    """There is a reading for each kind of question: seen items masked or not; the next step, or a later visit."""

    uses_vectors = True

    def __init__(
        self, network: EvidenceNetwork, options: EvidenceOptions, device: torch.device, seed: int, calibrated: bool
    ) -> None:
        self.network, self.options, self.device = network.to(device), options, device
        self.seed, self.calibrated = seed, calibrated
        self.hidden = np.flatnonzero(np.isin(CANDIDATE_GROUPS, options.without))

    def fit(self, log: Sequences, n_items: int, vectors: np.ndarray | None, learned: Learned | None = None) -> None:
        self.log, self.n_items, self.text = log, n_items, prepare_text(vectors)
        self.readings: dict[tuple[bool, bool], Reading] = {}
        for key in itertools.product((False, True), (False, True)):
            if learned and (name := _name(*key)) in learned:
                mood, readout = np.split(learned[name], [self.network.config.mood])
                self.readings[key] = Reading(*(torch.tensor(part, device=self.device) for part in (mood, readout)))
        self.reading(ahead=False, exclude_seen=True)
        self.tables = build_tables(log, n_items, self.text)
        self.novelty = Novelty(self.tables, 0 if "text" in self.options.without else self.options.novelty)

    @torch.no_grad()
    def score(self, queries: Queries) -> Scored:
        histories = queries.histories
        counts = self.options.candidates * (1 + (histories.lengths >= LONG_HISTORY))
        items = np.full((len(histories), counts.max(initial=0)), -1, np.int32)
        scores = np.empty(items.shape, np.float32)
        later = np.zeros(len(histories), bool) if queries.asked_at is None else histories.waits(queries.asked_at) > 0
        for ahead, count in itertools.product(np.unique(later).tolist(), np.unique(counts).tolist()):
            places = np.flatnonzero((later == ahead) & (counts == count))
            reading = self.reading(ahead, queries.exclude_seen)
            for start in range(0, len(places), GATHERED):
                rows = places[start : start + GATHERED]
                asked_at = None if queries.asked_at is None else queries.asked_at[rows]
                items[rows, :count], scores[rows, :count] = self._weigh(
                    histories.take(rows), queries.eligible.take(rows), asked_at, count, reading
                )
        found = items >= 0
        return Scored.of(found.sum(1), items[found], scores[found])

    def learned(self, complete: bool = False) -> Learned:
        if complete and self.log.times is not None:
            self.reading(ahead=True, exclude_seen=True)
        return {_name(*key): torch.cat(reading).cpu().numpy() for key, reading in self.readings.items()}

    @torch.no_grad()
    def reading(self, ahead: bool, exclude_seen: bool) -> Reading:
        if (ahead, exclude_seen) not in self.readings:
            for masked, examples in zip((False, True), self.examples(ahead), strict=True):
                reading = self.network.read(examples)
                self.readings[ahead, masked] = (
                    calibrate(self.network, examples, reading) if self.calibrated else reading
                )
        return self.readings[ahead, exclude_seen]

    def examples(self, ahead: bool) -> Iterator[Examples]:
        """The log's labelled examples: first with seen items among the candidates, then with them masked."""
        hold_out = hold_out_latest if ahead else hold_out_last
        held = hold_out(self.log, self.options.examples, np.random.default_rng(self.seed))
        tables = build_tables(held.rest, self.n_items, self.text)
        for masked in (False, True):
            parts = [
                label_examples(tables, *held.questions(slice(start, start + 4 * GATHERED)), masked).without_cold()
                for start in range(0, max(len(held.positions), 1), 4 * GATHERED)
            ]
            examples = Examples.join(parts)
            examples.candidates[..., self.hidden] = 0
            yield Examples(*(part.to(self.device) for part in examples))

    def _weigh(
        self, histories: Sequences, eligible: Eligible, asked_at: np.ndarray | None, count: int, reading: Reading
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates, and the chance of each being next if one of them is."""
        found = gather_evidence(self.tables, histories, eligible, asked_at=asked_at, count=count)
        found.candidates[..., self.hidden] = 0
        offsets = np.where(found.items >= 0, 0, ABSENT).astype(np.float32)
        parts = (torch.from_numpy(x).to(self.device).split(WEIGHED) for x in (found.candidates, found.queries, offsets))
        logits = torch.cat([self.network(*part, reading) for part in zip(*parts, strict=True)])
        least = self.novelty.least_chances(histories.tails(1).items, found.items)
        return found.items, np.maximum(logits.softmax(1).cpu().numpy(), least)


def _name(ahead: bool, exclude_seen: bool) -> str:
    return f"{'visit' if ahead else 'step'}.{'unseen' if exclude_seen else 'any'}"
