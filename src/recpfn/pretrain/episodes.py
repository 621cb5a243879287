"""From a synthetic world to labelled examples of one kind of question, by the code that reads a real log."""

from dataclasses import replace

import numpy as np

from recpfn.data.source import PlainSide, Source
from recpfn.data.visits import as_evidence
from recpfn.features.gathering import Questions
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.examples import ABSENT, CANDIDATES, Examples
from recpfn.models.evidence.holdout import HeldOut, hold_out_last, hold_out_latest
from recpfn.models.evidence.rehearsal import rehearse
from recpfn.models.evidence.rhythm import LATEST, RHYTHM, STEP, VISIT
from recpfn.models.evidence.study import Study
from recpfn.prior.world import World
from recpfn.retrieval.candidates import TAIL
from recpfn.retrieval.query import HEAD
from recpfn.tables.table import Tables
from recpfn.tables.text import has_text

TEXT_SHARE, COLD_SHARE = 0.6, 0.4  # of worlds; and of those with text
AHEAD_SHARE = 0.22  # of worlds with a clock are asked about a later visit, in generation 1
FILTERED = 48  # examples of a world in which only some items may be offered


def label_world(world: World, config: EvidenceConfig, most: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The fields of Examples, and the `columns` that they have. Generation 2 adds filtered examples."""
    plan, is_first = config.plan, config.generation == 1
    vectors, words = (world.vectors, world.words) if rng.random() < TEXT_SHARE else (None, None)
    side = PlainSide(vectors, world.item_columns, world.segments, words)
    log, target = (replace(world.log, disliked=None), ()) if is_first else (as_evidence(world.log), world.target)
    tables = Tables(Source(log, world.n_items, side, plan.reads("attributes"), plan.reads("segments")), target)
    new = np.zeros(world.n_items, bool)
    if has_text(tables) and rng.random() < COLD_SHARE:
        # Some items are too new for the log. Of those, some are chosen from now on and the others never.
        new = rng.random(world.n_items) < rng.uniform(0, 0.25)
        never = new & (rng.random(world.n_items) < rng.uniform(0, 0.7))
        tables = tables.on(log.keep(~never[log.items]))
    horizon, held = _hold_out(tables, is_first, 5 * most, rng)
    study = Study(config, tables, held.kept, new)
    masked = rng.random() < (0.1 if target or horizon == VISIT else 0.3 if log.orders is not None else 0.15) or (
        not world.repeats and rng.random() < 0.7
    )
    order, parts = rng.permutation(len(held.positions)), []
    for rows in np.array_split(order, 10):
        labelled = study.label(*study.questions(held, rows, masked, horizon != STEP and not is_first), CANDIDATES)
        parts += [part.examples.without(study.unfair[part.items]) for part in labelled]
        if sum(len(part.right) for part in parts) >= most:
            break
    examples = Examples.join(parts)
    found = examples.take(rng.permutation(len(examples.right))[:most])._asdict() | {"columns": study.gatherer.columns}
    if not is_first:
        allowed = new if new.sum() > 2 * TAIL else rng.random(world.n_items) < rng.uniform(0.05, 0.3)
        rows = order[allowed[tables.log.items[held.positions[order]]]][: 2 * FILTERED]
        filtered = _filtered(
            study, *study.questions(held, rows, masked, horizon != STEP), allowed & ~study.unfair[:-1], rng
        )
        found |= {f"filtered.{name}": value for name, value in filtered.items()}
    return {name: value.astype(np.float16) if name.endswith("candidates") else value for name, value in found.items()}


def _hold_out(tables: Tables, is_first: bool, most: int, rng: np.random.Generator) -> tuple[int, HeldOut]:
    if is_first:
        ahead = tables.log.times is not None and rng.random() < AHEAD_SHARE
        return VISIT * ahead, (hold_out_latest if ahead else hold_out_last)(tables.log, most, rng)
    rhythm = tables[RHYTHM]
    shares = np.array([0.1, 0.6, 0.3] if len(rhythm.closings) else [0.65, 0.17, 0.18])  # STEP, LATEST and VISIT
    if tables.target or tables.log.orders is not None:
        shares = np.array([0.15, 0.4, 0.45])
    shares *= [1, rhythm.is_shared, rhythm.has_visits]
    horizon = int(rng.choice([STEP, LATEST, VISIT], p=shares / shares.sum()))
    return horizon, rehearse(tables, horizon, most, rng)


def _filtered(
    study: Study, questions: Questions, answers: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The unfiltered head, which is attended to but `barred`; the answer; and a sample of the other allowed items."""
    pool = study.gatherer.best_sellers[allowed[study.gatherer.best_sellers]]
    asked = questions._replace(eligible=questions.eligible._replace(allowed=allowed, best_sellers=pool))
    found = study.gatherer.gather(asked, CANDIDATES, CANDIDATES)
    is_answer, passes = found.items == answers[:, None], (found.items >= 0) & allowed[found.items]
    rows = np.flatnonzero((is_answer & passes).any(1))[:FILTERED, None]
    lots = (passes * (1 + rng.random(passes.shape)) + is_answer)[rows[:, 0], HEAD:]
    places = np.hstack([np.tile(np.arange(HEAD), (len(rows), 1)), HEAD + np.argsort(-lots, 1)[:, :TAIL]])
    return {
        "candidates": found.candidates[rows, places],
        "queries": found.queries[rows[:, 0]],
        "offsets": (found.items[rows, places] < 0) * np.float32(ABSENT),
        "right": is_answer[rows, places].argmax(1),
        "barred": ~passes[rows, places] * np.float32(ABSENT),
    }
