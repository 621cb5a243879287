"""Figure 4: synthetic worlds inside and outside the ranges of the paper's Appendix A."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from benchmarks.paper.lab import Lab
from benchmarks.plots import new_figure, save_figure
from benchmarks.tables import Row
from recpfn.dataset.source import PlainSide, Source
from recpfn.paper.priors.ranges import LONGEST, SHORTEST, PaperPriorSettings
from recpfn.paper.priors.reference import sample_environment
from recpfn.paper.scorer import TransformerScorer
from recpfn.prior import Bank
from recpfn.zoo.model import Model, ModelSettings

WORLDS = 5
ITEMS = 500
USERS = 300
QUERIES = 80
# (prior, setting): the ends of its range in pretraining, and the values that are tried.
SWEEPS: dict[tuple[str, str], tuple[tuple[float, float], tuple[float, ...]]] = {
    **{
        (kind, name): sweep
        for kind in ("graph", "latent")
        for name, sweep in {
            "popularity_share": ((0, 0.5), (0.0, 0.25, 0.5, 0.7, 0.9)),
            "window": ((1, 3), (1, 2, 3, 5, 8)),
            "decay": ((0.5, 0.8), (0.1, 0.3, 0.5, 0.8, 1.0)),
            "degree": ((1, 7), (1, 3, 7, 12, 19)),
            "self_loops": ((0.1, 0.3), (0.0, 0.1, 0.3, 0.6, 0.9)),
        }.items()
    },
    ("latent", "factors"): ((20, 60), (10, 20, 60, 100, 200)),
    ("latent", "factors_an_item"): ((2, 5), (1, 2, 5, 8, 15)),
}
COLOURS = {"ceiling": "black", "transformer": "C0"}


def sensitivity(lab: Lab) -> Iterator[Row]:
    """Figure 4: the transformer's MRR@10 as a share of the true model's, inside the paper's range and outside it."""
    sweeps = dict(list(SWEEPS.items())[:1]) if lab.tiny else SWEEPS
    figure, panels = new_figure([f"{kind}: {name}" for kind, name in sweeps], up="MRR@10")
    for panel, ((kind, name), ((low, high), values)) in zip(panels, sweeps.items(), strict=True):
        scores = np.array(lab.each(_score_worlds, [(kind, name, value) for value in values]))  # (values, worlds, 2)
        means = scores.mean(1)
        errors = scores.std(1) / scores.shape[1] ** 0.5
        panel.axvspan(low, high, color="#eeeeee")
        for (model, colour), mean, error in zip(COLOURS.items(), means.T, errors.T, strict=True):
            panel.errorbar(values, mean, error, label=model, marker=".", color=colour)
        panel.set_ylim(0, None)
        is_inside = np.array([low <= value <= high for value in values])
        shares = means[:, 1] / means[:, 0]
        cells = {"mean inside": f"{shares[is_inside].mean():.2f}", "worst outside": f"{shares[~is_inside].min():.2f}"}
        yield {"prior": kind, "setting": name} | cells
    save_figure(figure, lab.work / "sensitivity.svg", legend=True)


def _score_worlds(lab: Lab, kind: str, name: str, value: float) -> list[list[float]]:
    def measure() -> list[list[float]]:
        return [_score_world(lab, kind, {name: value}, seed) for seed in range(1 if lab.tiny else WORLDS)]

    return lab.measure_once("world", kind, name, value, measure=measure)


def _score_world(lab: Lab, kind: str, fixed: dict[str, float], seed: int) -> list[float]:
    """Return the MRR@10 of the ceiling, which ranks by the probabilities that made the log, and the transformer's."""
    rng = np.random.default_rng(seed)
    n_items, n_users, n_queries = (60, 40, 5) if lab.tiny else (ITEMS, USERS, QUERIES)
    dynamics, vectors = sample_environment(kind, n_items, PaperPriorSettings(), Bank(384), rng, **fixed)
    log, asked = (dynamics.sample(rng.integers(SHORTEST, LONGEST + 1, n), True, rng) for n in (n_users, n_queries))
    histories = asked.spans(asked.offsets[:-1], asked.offsets[1:] - 1)
    probabilities = np.stack([dynamics.next_probabilities(histories[n]) for n in range(n_queries)])

    scorer = _transformer(lab.device).new_scorer()
    assert isinstance(scorer, TransformerScorer)
    scorer.fit(Source(log, n_items, PlainSide(vectors)))
    cosines = scorer.predict(histories) @ scorer.embeddings.T
    return [_mrr_at_10(scores, asked.tails(1).items) for scores in (probabilities, cosines)]


def _mrr_at_10(scores: np.ndarray, answers: np.ndarray) -> float:
    top_ten = np.argsort(-scores, 1, kind="stable")[:, :10]
    ranks = 1 + np.nonzero(top_ten == answers[:, None])[1]
    return float((1 / ranks).sum() / len(answers))


@cache
def _transformer(device: str) -> Model:
    settings = ModelSettings(model="transformer", encoder=None, calibrate=True, seed=0, model_options={})
    return Model.open(settings, device)
