"""From held-out events to labelled examples, on a second set of tables that lacks them. Pretraining does the same."""

from dataclasses import replace

import numpy as np

from recpfn.model.next_event.examples import LONG_HISTORY, Examples, Labelled, label_examples
from recpfn.model.next_event.holdout import HeldOut
from recpfn.signals.core.queries import Eligible, Queries
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.gathering.gatherer import Gatherer
from recpfn.signals.gathering.plan import Plan
from recpfn.signals.text.table import TEXT, has_text

MOST_HIDDEN = 0.1  # the largest share of the items whose events are hidden, to simulate a cold start
FEWEST_NEW = 0.005  # the share of new items in the catalogue from which that is worth the loss
UNTIMED_EVERY = 12  # one in so many examples of the latest step loses its times, since a plain list of items has none


def items_to_hide(tables: Tables, rng: np.random.Generator) -> np.ndarray:
    """Mark random items to stand for new ones: about as many as the catalogue has with a title and no events."""
    has_title = tables[TEXT].vectors[:-1].any(1) if has_text(tables) else np.zeros(tables.n_items, bool)
    is_cold = popularity_of(tables) == 0
    new_share = (has_title & is_cold).mean()
    hidden_share = min(new_share, MOST_HIDDEN) if new_share >= FEWEST_NEW else 0
    return has_title & ~is_cold & (rng.random(len(is_cold)) < hidden_share)


class Labeller:
    """Labels held-out events.

    Args:
        plan: What the network reads.
        tables: Those of the whole log.
        kept: Marks the events that stay in the second set of tables.
        new: Marks items whose events all leave them, so that the examples show how a new item is found.
        hidden: The groups of evidence that the network is not shown.
    """

    def __init__(
        self, plan: Plan, tables: Tables, kept: np.ndarray, new: np.ndarray, hidden: tuple[str, ...] = ()
    ) -> None:
        log = tables.log
        rest = tables.partitioning.keep(log, kept & ~new[log.items] if new.any() else kept)
        self.gatherer = Gatherer(plan, tables.on(rest), hidden)
        self.source = tables.source
        self.new = new
        self.cold = popularity_of(self.gatherer.tables) == 0
        # Holding out an item's only event makes it look like a new item that wins, so a log cannot evaluate such items.
        is_testable = new | (popularity_of(tables) == 0) if new.any() else np.zeros_like(new)
        self.is_unscorable = np.append(self.cold & ~is_testable, False)  # the last is for padding

    def queries(
        self, held: HeldOut, rows: np.ndarray | slice, masked: bool, at_end: bool
    ) -> tuple[Queries, np.ndarray]:
        """Return some of the examples as queries, with their answers.

        Args:
            held: The examples.
            rows: Which of them.
            masked: Whether a history's own items are left out of its candidates.
            at_end: Whether they are asked at the log's end, where items that came later are not known yet.
        """
        histories, answers, asked_at = held.questions(rows)
        if self.new.any() or at_end:
            is_unknown = self.cold if at_end and not has_text(self.gatherer.tables) else self.new
            histories = histories.keep(~is_unknown[histories.items])
        if asked_at is not None and not held.ahead:
            is_untimed = held.positions[rows] % UNTIMED_EVERY == 0
            histories = replace(histories, times=np.where(is_untimed[histories.owners], 0, histories.column("times")))
        barred = histories if masked else histories.keep(histories.column("disliked"))
        owners = held.owners[rows]
        queries = Queries(
            histories,
            Eligible(np.ones(len(self.cold), bool), self.gatherer.best_sellers, barred),
            asked_at=asked_at,
            horizon="visit" if held.ahead else "step",
            segments=self.source.segments_after(owners, held.ends[rows] - held.log.offsets[owners]),
        )
        return queries, answers

    def label(self, queries: Queries, answers: np.ndarray, count: int) -> list[Labelled]:
        """Label the short histories with `count` candidates, and the long ones with twice as many."""
        lengths = queries.histories.lengths
        short = np.flatnonzero((lengths > 0) & (lengths < LONG_HISTORY))
        long = np.flatnonzero(lengths >= LONG_HISTORY)
        return [
            label_examples(self.gatherer, queries.take(short), answers[short], count),
            label_examples(self.gatherer, queries.take(long), answers[long], 2 * count),
        ]

    def scorable_examples(self, labelled: list[Labelled]) -> Examples:
        """Join labelled examples, without the candidates that the log cannot evaluate."""
        return Examples.join([part.examples.without(self.is_unscorable[part.items]) for part in labelled])
