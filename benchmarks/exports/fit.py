"""The recipe of the reader's weights: python -m benchmarks.exports.fit. It takes about fourteen minutes.

Each decision is a conditional logit over its alternatives' clues. It is fitted to generated exports by maximum
likelihood, under a Gaussian prior that keeps any one clue from deciding alone. A clue has one weight of its own and a
further one under each condition, such as a header that says little. The prior holds those further weights near zero.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.optimize import minimize

from benchmarks.exports.catalogues import Catalogue, generate_catalogue
from benchmarks.exports.logs import Log, generate_log
from recpfn.ingest.roles.catalogue import list_ids, list_texts, shares_of_log
from recpfn.ingest.roles.layouts import LARGE_ROWS, list_layouts
from recpfn.ingest.roles.model import CONDITION, WEIGHTS, Alternative, Clues
from recpfn.ingest.roles.placeholders import list_choice_flags, list_guests
from recpfn.ingest.roles.profiles import Sample
from recpfn.ingest.roles.times import list_times
from recpfn.ingest.shapes.layout import Layout

N_LOGS = 18_000
N_LARGE_LOGS = 700
N_CATALOGUES = 8000
GAPPED_SHARE = 0.15  # of the logs, in which some times are missing
# Real values are odder than generated ones, while names mean the same everywhere. So names are trusted more.
PRIOR_VARIANCES = {"names": 10.0, "values": 3.0, "conditions": 0.1, "large logs": 1.0}
# Clues overlap, so the data alone may give one the wrong sign, which misleads where it stands without the others.
SPEAKS_FOR = re.compile(
    "most usual|has the rank|named as a work|is the first column"
    "|pieces are also seen|pieces move|item: it holds Amazon|a worse id|is sparser"
)
SPEAKS_AGAINST = re.compile("better id|times as full|says a property of|user: it holds Amazon")
MOST_CLUES = 2**15
CURVATURE = 0.02  # about what one example adds to the Hessian of a clue
FEWEST_EXAMPLES = 5  # that have a clue, under which it gets no weight


class Example(NamedTuple):
    decision: str
    alternatives: list[Alternative]
    truths: list[Any]  # the values of the alternatives that are right


def examples_of_log(log: Log) -> Iterator[Example]:
    """Yield the layout's decision, and then those that follow from the right layout."""
    sample = Sample(log.frame)
    alternatives = list_layouts(sample, Layout(), True, log.catalogue_ids)
    if not log.layout.is_complete:
        yield _example_of_no_log(alternatives, "item" if log.layout.item is None else "user")
        return
    yield Example("layout", alternatives, [log.layout])
    user, item = log.layout.columns
    frame = log.layout.reshape(log.frame, "log")
    sample = sample if frame is log.frame else Sample(frame)
    times = list_times(_with_gaps(sample, log.time[:1]), user, item)
    yield Example("time", times, [one.value for one in times if one.value[:1] == log.time[:1]])
    yield Example(
        "chosen", list_choice_flags(sample, sample.flat(user, item), user), [(log.chosen,) if log.chosen else ()]
    )
    yield Example("guests", list_guests(sample, user), [log.no_user])


def _with_gaps(sample: Sample, time: tuple[str, ...]) -> Sample:
    """Leave some rows of some logs without a time, so that a few gaps do not rule a column out."""
    frame = sample.whole
    rng = np.random.default_rng(frame.shape)
    if not time or rng.random() > GAPPED_SHARE:
        return sample
    is_kept = pl.Series(rng.random(frame.height) > rng.choice([0.03, 0.08, 0.15, 0.35]))
    return Sample(frame.with_columns(pl.when(is_kept).then(frame[time[0]])))


def examples_of_catalogue(catalogue: Catalogue) -> Iterator[Example]:
    sample = Sample(catalogue.frame)
    yield Example("catalogue id", list_ids(sample, shares_of_log(sample, catalogue.logged_ids)), [catalogue.item])
    if catalogue.logged_ids is None and len(sample) % 8 == 0:  # some are mistaken for a log
        yield _example_of_no_log(list_layouts(sample, Layout(), True, None), "user")
    yield Example("catalogue text", list_texts(sample, sample.flat(catalogue.item)), [catalogue.title])


def _example_of_no_log(alternatives: list[Alternative], lacking: str) -> Example:
    """Any layout that lacks the role is right, since each leads to the same refusal."""
    return Example("layout", alternatives, [one.value for one in alternatives if getattr(one.value, lacking) is None])


class Design:
    """The examples of one decision, as sparse matrices. Alternatives share parts, and each part has a row of clues."""

    def __init__(self) -> None:
        self.columns: dict[str, int] = {}  # of each clue
        self.counts: Counter[str] = Counter()  # of the examples that have each clue
        self.parts: list[sp.csr_array] = []
        self.members: list[sp.csr_array] = []  # a row for each alternative, and a column for each part
        self.truths: list[np.ndarray] = []

    def add(self, example: Example) -> None:
        is_right = np.array([one.value in example.truths for one in example.alternatives])
        if is_right.all() or not is_right.any():
            return
        own_parts = [(one.clues, *one.shared) for one in example.alternatives]
        parts = {id(clues): clues for own in own_parts for clues in own}
        rows = [{clue: size for clue, size in clues.items() if size} for clues in parts.values()]
        clues = list(dict.fromkeys(chain.from_iterable(rows)))
        self.counts.update(clues)
        for clue in clues:
            self.columns.setdefault(clue, len(self.columns))
        self.parts.append(_sparse_rows(rows, self.columns, MOST_CLUES))
        places = dict(zip(parts, count()))
        self.members.append(_sparse_rows([dict.fromkeys(map(id, own), 1) for own in own_parts], places, len(parts)))
        self.truths.append(is_right)

    def fit(self) -> Clues:
        """Return the weight of each clue that enough examples have."""
        clues = sorted(clue for clue, n_examples in self.counts.items() if n_examples >= FEWEST_EXAMPLES)
        variances = np.array(list(map(_prior_variance, clues)))
        parts = sp.vstack(self.parts, "csr")[:, [self.columns[clue] for clue in clues]].astype(float)
        members = sp.block_diag(self.members, "csr", float)
        lengths = np.array(list(map(len, self.truths)))
        starts = lengths.cumsum() - lengths
        is_right = np.concatenate(self.truths)
        # The optimiser needs fewer steps if rare clues take longer ones.
        scales = (1 / variances + CURVATURE * np.array([self.counts[clue] for clue in clues])) ** -0.5

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            weights = scaled * scales
            scores = members @ (parts @ weights)
            probabilities = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(lengths)) + 1e-300
            totals = np.add.reduceat(probabilities, starts)
            right_totals = np.add.reduceat(probabilities * is_right, starts)
            residuals = probabilities * (1 / totals.repeat(lengths) - is_right / right_totals.repeat(lengths))
            loss = np.log(totals / right_totals).sum() + weights @ (weights / variances) / 2
            return loss, (parts.T @ (members.T @ residuals) + weights / variances) * scales

        signs = [(0 if SPEAKS_FOR.search(clue) else None, 0 if SPEAKS_AGAINST.search(clue) else None) for clue in clues]
        best = minimize(loss_and_gradient, np.zeros(len(clues)), jac=True, bounds=signs, tol=1e-6)
        return dict(zip(clues, (best.x * scales).round(2).tolist(), strict=True))


def _sparse_rows(rows: Sequence[Mapping[Any, float]], columns: Mapping[Any, int], width: int) -> sp.csr_array:
    sizes = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float32)
    indices = np.fromiter(map(columns.__getitem__, chain.from_iterable(rows)), np.int32)
    return sp.csr_array((sizes, indices, np.cumsum([0, *map(len, rows)], dtype=np.int32)), (len(rows), width))


def _prior_variance(clue: str) -> float:
    if CONDITION in clue:
        return PRIOR_VARIANCES["large logs" if clue.endswith(f"{LARGE_ROWS} or more rows") else "conditions"]
    return PRIOR_VARIANCES["names" if re.search("name|word for", clue) else "values"]


def fit_weights(examples: Iterable[Example]) -> dict[str, Clues]:
    designs: dict[str, Design] = defaultdict(Design)
    for example in examples:
        designs[example.decision].add(example)
    return {decision: design.fit() for decision, design in designs.items()}


def generate_examples(n_logs: int, n_large_logs: int, n_catalogues: int) -> Iterator[Example]:
    for seed in range(n_logs + n_large_logs):
        yield from examples_of_log(generate_log(seed, is_large=seed >= n_logs))
    for seed in range(n_catalogues):
        yield from examples_of_catalogue(generate_catalogue(seed))


if __name__ == "__main__":
    fitted = fit_weights(generate_examples(N_LOGS, N_LARGE_LOGS, N_CATALOGUES))
    WEIGHTS.write_text(json.dumps(fitted, indent=0) + "\n", "utf-8")
