"""From a synthetic world to labelled examples for the next-event network, by the code that adapts to a real log."""

from collections.abc import Callable
from functools import partial

import numpy as np

from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import PlainSide, Source
from recpfn.dataset.visits import as_evidence
from recpfn.model.config import EvidenceConfig
from recpfn.model.horizons import LATEST, STEP, TIMING, VISIT
from recpfn.model.next_event.examples import ABSENT, CANDIDATES, Examples, padding_offsets
from recpfn.model.next_event.holdout import HeldOut, hold_out_for
from recpfn.model.next_event.labelling import Labeller
from recpfn.prior.world import World
from recpfn.signals.core.queries import Queries
from recpfn.signals.core.query import HEAD
from recpfn.signals.core.table import Tables
from recpfn.signals.gathering.candidates import TAIL
from recpfn.signals.gathering.plan import Plan
from recpfn.signals.text.table import has_text

TEXT_SHARE = 0.6  # of the worlds have titles
COLD_SHARE = 0.4  # of those have items that are too new for the log
FILTERED = 48  # examples of a world in which only some items may be offered

# The probabilities that an episode leaves the items that a user has had out of the candidates.
MASKED_FOR_TARGET_OR_VISIT = 0.1
MASKED_WITH_ORDERS = 0.3
MASKED_OTHERWISE = 0.15
MASKED_WITHOUT_REPEATS = 0.7  # a second draw, in a world where nobody chooses an item twice


def tables_of(world: World, log: Sequences, target: tuple[int, ...], plan: Plan, rng: np.random.Generator) -> Tables:
    """Return the tables of a world's log. Some worlds lose their titles."""
    has_titles = rng.random() < TEXT_SHARE
    side = PlainSide(
        world.vectors if has_titles else None, world.item_columns, world.segments, world.words if has_titles else None
    )
    return Tables(Source(log, world.n_items, side, plan.reads("attributes"), plan.reads("segments")), target)


def label_world(world: World, config: EvidenceConfig, most: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the fields of at most so many Examples of one kind of question, and the `columns` that they have."""
    arrays = _Episode(world, config, rng).label(most)
    return {name: value.astype(np.float16) if name.endswith("candidates") else value for name, value in arrays.items()}


class _Episode:
    """One world, asked one kind of question."""

    def __init__(self, world: World, config: EvidenceConfig, rng: np.random.Generator) -> None:
        self.world = world
        self.config = config
        self.rng = rng
        self.tables = tables_of(world, as_evidence(world.log), world.target, config.plan, rng)
        self.new = np.zeros(world.n_items, bool)
        if has_text(self.tables) and rng.random() < COLD_SHARE:
            # Some items are too new for the log. Of those, some are chosen from now on and the others never.
            self.new = rng.random(world.n_items) < rng.uniform(0, 0.25)
            is_never_chosen = self.new & (rng.random(world.n_items) < rng.uniform(0, 0.7))
            self.tables = self.tables.on(self.tables.log.keep(~is_never_chosen[self.tables.log.items]))

    def label(self, most: int) -> dict[str, np.ndarray]:
        rng = self.rng
        horizon, held = self.hold_out(5 * most)
        labeller = Labeller(self.config.plan, self.tables, held.kept, self.new)
        masked = self.masks_seen_items(horizon)
        order = rng.permutation(len(held.positions))
        parts = []
        for rows in np.array_split(order, 10):
            labelled = labeller.label(*labeller.queries(held, rows, masked, horizon != STEP), CANDIDATES)
            parts.append(labeller.scorable_examples(labelled))
            if sum(len(part.right) for part in parts) >= most:
                break
        examples = Examples.join(parts)
        arrays = examples.take(rng.permutation(len(examples.right))[:most])._asdict()
        ask = partial(labeller.queries, held, masked=masked, at_end=horizon != STEP)
        filtered = self.filtered_examples(labeller, ask, order, self.tables.log.items[held.positions[order]])
        return arrays | {"columns": labeller.gatherer.columns} | {f"filtered.{name}": x for name, x in filtered.items()}

    def hold_out(self, most: int) -> tuple[int, HeldOut]:
        """Draw a horizon that suits the world, and hold out examples for it."""
        timing = self.tables[TIMING]
        shares = (
            {STEP: 0.1, LATEST: 0.6, VISIT: 0.3} if len(timing.last_events) else {STEP: 0.65, LATEST: 0.17, VISIT: 0.18}
        )
        if self.tables.target or self.tables.log.orders is not None:
            shares = {STEP: 0.15, LATEST: 0.4, VISIT: 0.45}
        weights = np.where([True, timing.is_shared, timing.has_visits], list(shares.values()), 0)
        horizon = int(self.rng.choice(list(shares), p=weights / weights.sum()))
        return horizon, hold_out_for(self.tables, horizon, most, self.rng)

    def masks_seen_items(self, horizon: int) -> bool:
        """Draw whether the items that a user has had are left out of the candidates."""
        if self.tables.target or horizon == VISIT:
            probability = MASKED_FOR_TARGET_OR_VISIT
        elif self.tables.log.orders is not None:
            probability = MASKED_WITH_ORDERS
        else:
            probability = MASKED_OTHERWISE
        if self.rng.random() < probability:
            return True
        return not self.world.repeats and self.rng.random() < MASKED_WITHOUT_REPEATS

    def filtered_examples(
        self,
        labeller: Labeller,
        ask: Callable[[np.ndarray], tuple[Queries, np.ndarray]],
        rows: np.ndarray,
        answers: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Label some of the examples under a filter, which allows the new items or else random ones.

        Each has the unfiltered head, which is attended to but `barred`, the answer, and a sample of other allowed
        items.
        """
        rng = self.rng
        allowed = self.new if self.new.sum() > 2 * TAIL else rng.random(len(self.new)) < rng.uniform(0.05, 0.3)
        queries, answers = ask(rows[allowed[answers]][: 2 * FILTERED])
        allowed = allowed & ~labeller.is_unscorable[:-1]
        best_sellers = labeller.gatherer.best_sellers
        eligible = queries.eligible._replace(allowed=allowed, best_sellers=best_sellers[allowed[best_sellers]])
        evidence = labeller.gatherer.gather(queries._replace(eligible=eligible), CANDIDATES, CANDIDATES)
        is_answer = evidence.items == answers[:, None]
        passes = (evidence.items >= 0) & allowed[evidence.items]
        found = np.flatnonzero((is_answer & passes).any(1))[:FILTERED]
        lots = np.where(passes, 1 + rng.random(passes.shape), 0) + np.where(is_answer, 1, 0)
        tails = HEAD + np.argsort(-lots[found, HEAD:], 1)[:, :TAIL]
        cells = found[:, None], np.hstack([np.tile(np.arange(HEAD), (len(found), 1)), tails])
        return {
            "candidates": evidence.candidates[cells],
            "queries": evidence.queries[found],
            "offsets": padding_offsets(evidence.items[cells]),
            "right": is_answer[cells].argmax(1),
            "barred": np.where(passes[cells], np.float32(0), np.float32(ABSENT)),
        }
