"""From a batch's logits to its candidates' probabilities, with the policies for items that have no events."""

import numpy as np

from recpfn._native.kernels import allocating_kernel, greater, helper, lesser
from recpfn.dataset.sequences import Sequences
from recpfn.model.next_event.young_logs import fit_simple_model, simple_probabilities
from recpfn.model.options import EvidenceOptions
from recpfn.signals.core.table import Tables
from recpfn.signals.demand.popularity import popularity_of
from recpfn.signals.text.table import TEXT, has_text

LARGEST_EXPONENT = 30.0
NEAREST = 10  # titles, to the last item's, that the floor applies to
REJECTION = 15.0  # of a logit, which puts an item under nearly all others
PLAUSIBLE_SHARE = 0.2  # of a catalogue may be new. If more has no events, the same probability is spread over it all


@allocating_kernel
def probabilities_of(
    logits: np.ndarray, items: np.ndarray, n_unfiltered: int, is_cold: np.ndarray, coverages: np.ndarray
) -> np.ndarray:
    """Return the softmax of each query's logits, times its coverage.

    Only the first `n_unfiltered` candidates share the probability, so those that a filter or a rule added take none
    of it from the others.
    """
    probabilities = np.zeros(logits.shape)
    for query in range(len(logits)):
        row = logits[query]
        _cap_cold_logits(row, items[query], n_unfiltered, is_cold)
        best = row[0]
        for place in range(n_unfiltered):
            best = greater(best, row[place])
        total = 0.0
        for place in range(len(row)):
            probabilities[query, place] = np.exp(np.float32(lesser(row[place] - best, LARGEST_EXPONENT)))
            if place < n_unfiltered:
                total += probabilities[query, place]
        for place in range(len(row)):
            probabilities[query, place] = lesser(probabilities[query, place] / total, 1.0) * coverages[query]
    return probabilities


@helper
def _cap_cold_logits(logits: np.ndarray, items: np.ndarray, n_unfiltered: int, is_cold: np.ndarray) -> None:
    """Keep the logit of an item with no events under 1 more than the best other one's, as few examples bear on it."""
    best_warm = -np.inf
    for place in range(n_unfiltered):
        if items[place] >= 0 and not is_cold[items[place]]:
            best_warm = greater(best_warm, logits[place])
    if best_warm == -np.inf:
        return
    for place in range(len(items)):
        excess = logits[place] - best_warm
        if excess > 0 and items[place] >= 0 and is_cold[items[place]]:
            logits[place] = best_warm + excess / (1 + excess)


class ColdItems:
    """Corrects the probabilities of items with no events, of which the held-out examples show little."""

    def __init__(self, tables: Tables, options: EvidenceOptions, voided_items: np.ndarray) -> None:
        self.is_cold = popularity_of(tables) == 0
        self._rejected = voided_items[self.is_cold[voided_items]]
        self.neighbours = tables[TEXT].neighbours[:, :NEAREST]
        reads_text = "text" not in options.without
        self.floor = options.novelty * PLAUSIBLE_SHARE / max(self.is_cold.mean(), PLAUSIBLE_SHARE)
        self.has_floor = bool(self.floor and reads_text and has_text(tables) and self.is_cold.any())
        self._simple_model = fit_simple_model(tables) if reads_text else None

    def demote_rejected(self, logits: np.ndarray, candidates: np.ndarray) -> None:
        """Lower the logits of items that look new only because everyone who tried them gave up."""
        if len(self._rejected):
            logits[np.isin(candidates, self._rejected)] -= REJECTION

    def lift(self, probabilities: np.ndarray, histories: Sequences, candidates: np.ndarray) -> None:
        """Mix in the simple model of a young log, and apply the floor."""
        if self._simple_model is not None:
            simple = simple_probabilities(self._simple_model, histories, candidates)
            simple[np.isin(candidates, self._rejected)] = 0
            probabilities += self._simple_model.weight * (simple - probabilities)
        if self.has_floor:
            self._apply_floor(probabilities, histories, candidates)

    def _apply_floor(self, probabilities: np.ndarray, histories: Sequences, candidates: np.ndarray) -> None:
        """Give a cold candidate whose title is the n-th nearest to the last item's at least floor / n."""
        last_items = histories.items[histories.last_positions]
        near = self.neighbours[np.minimum(last_items, len(self.neighbours) - 1)]
        rows, ranks = np.nonzero((near >= 0) & self.is_cold[near])
        found, places = np.nonzero(candidates[rows] == near[rows, ranks, None])
        probabilities[rows[found], places] = np.maximum(
            probabilities[rows[found], places], self.floor / (1 + ranks[found])
        )
