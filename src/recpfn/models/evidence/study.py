"""From held-out events to labelled examples, on a second set of tables that lacks them. Pretraining does the same."""

from dataclasses import replace

import numpy as np

from recpfn.data.sequences import Sequences
from recpfn.features.gathering import Gatherer, Questions
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.examples import FIRST_CANDIDATES, LONG_HISTORY, Labelled, label_examples
from recpfn.models.evidence.holdout import HeldOut
from recpfn.retrieval.eligible import Eligible
from recpfn.tables.popularity import popularity_of
from recpfn.tables.table import Tables
from recpfn.tables.text import TEXT, has_text

MOST_HIDDEN = 0.1  # of the items lose their events, to stand for new ones
BARE = 12  # one in so many examples of the latest step loses its times, as a plain list of items has none
FEWEST_NEW = 0.005  # of the catalogue, under which it is not worth the loss


def items_to_hide(tables: Tables, rng: np.random.Generator) -> np.ndarray:
    """As many as are new. Those that are new stay beside them and are never the answer, as dead stock would not be."""
    described = tables[TEXT].vectors[:-1].any(1) if has_text(tables) else np.zeros(tables.n_items, bool)
    cold = popularity_of(tables) == 0
    share = (described & cold).mean()
    return described & ~cold & (rng.random(len(cold)) < min(share, MOST_HIDDEN) * (share >= FEWEST_NEW))


class Study:
    """`new` marks items whose events all leave the tables, so that examples show how a new item is found."""

    def __init__(
        self, config: EvidenceConfig, tables: Tables, kept: np.ndarray, new: np.ndarray, hidden: tuple[str, ...] = ()
    ) -> None:
        log, self.is_first = tables.log, config.generation == 1
        self.gatherer = Gatherer(
            config.plan, tables.on(log.keep(kept & ~new[log.items] if new.any() else kept)), hidden
        )
        self.segments = tables.source.side.segments if tables.source.reads_segments else None
        self.cold, self.new = popularity_of(self.gatherer.tables) == 0, new
        # Holding out an item's only event makes it look like a new item that wins, so a log cannot judge those.
        self.unfair = np.append(self.cold & ~(new | (popularity_of(tables) == 0)) if new.any() else self.cold, False)

    def questions(
        self, held: HeldOut, rows: np.ndarray | slice, masked: bool, is_latest: bool
    ) -> tuple[Questions, np.ndarray]:
        histories, answers, asked_at = held.questions(rows)
        if self.new.any() or is_latest:  # at the log's end, items that came later are not known yet
            histories = histories.keep(
                ~(self.cold if is_latest and not has_text(self.gatherer.tables) else self.new)[histories.items]
            )
        if asked_at is not None and not held.ahead:
            is_bare = held.positions[rows] % BARE == 0
            histories = replace(histories, times=histories.column("times") * ~is_bare[histories.owners])
        segments = None if self.segments is None else self.segments[held.owners[rows]]
        eligible = Eligible(np.ones(len(self.cold), bool), self.gatherer.best_sellers, _masked(histories, masked))
        return Questions(histories, eligible, asked_at, held.ahead, segments), answers

    def label(self, questions: Questions, answers: np.ndarray, count: int) -> list[Labelled]:
        if self.is_first:
            return [label_examples(self.gatherer, questions, answers, FIRST_CANDIDATES)]
        lengths = questions.histories.lengths
        groups = np.flatnonzero((lengths > 0) & (lengths < LONG_HISTORY)), np.flatnonzero(lengths >= LONG_HISTORY)
        return [
            label_examples(self.gatherer, questions.take(rows), answers[rows], times * count)
            for times, rows in enumerate(groups, 1)
        ]


def _masked(histories: Sequences, all_seen: bool) -> Sequences:
    return histories if all_seen else histories.keep(histories.column("disliked"))
