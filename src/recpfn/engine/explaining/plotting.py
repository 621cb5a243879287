"""A map of the catalogue with a history, a suggestion and the sequences behind it: the paper's Figure 3."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.sequences import Sequences
from recpfn.engine.explaining.links import supporting_sequences
from recpfn.errors import DataError, needing_extra
from recpfn.io.files import atomic_path
from recpfn.io.output import check_place
from recpfn.model.scorer import EvidenceScorer
from recpfn.scorer import Scorer
from recpfn.signals.factors.table import FLOW, TASTE
from recpfn.text.vectors import unit

PLOT_FORMATS = (".png", ".svg", ".pdf")
N_BACKGROUND = 1500  # items near the suggestion are drawn, and as many from anywhere
N_RECENT = 15  # of the history's items are drawn
N_LABELLED = 4  # and so many of them are named


def check_plot(path: Path) -> None:
    """Refuse a path that no plot can be written to. It is called before the work, so that a slip costs nothing."""
    if path.suffix.lower() not in PLOT_FORMATS:
        raise DataError(f"{path} must end in one of {', '.join(PLOT_FORMATS)}.")
    check_place(path, ())


def plot_explanation(data: Dataset, scorer: Scorer, history: np.ndarray, item: int, path: Path) -> None:
    """Lay the items out in a plane by UMAP, and write the figure."""
    check_plot(path)
    with needing_extra("plot"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportWarning)
        from matplotlib.figure import Figure
        from umap import UMAP

    vectors = _vectors(data, scorer)
    supports = supporting_sequences(data, scorer, history, item)
    history = history[-N_RECENT:]
    nearest = np.argsort(-vectors @ vectors[item])[:N_BACKGROUND]
    anywhere = np.random.default_rng(0).permutation(len(vectors))[:N_BACKGROUND]
    shown = np.unique(np.concatenate([nearest, anywhere, history, [item], *supports]))
    points = vectors[shown]
    if hasattr(scorer, "predict") and len(history):
        points = np.vstack([points, scorer.predict(Sequences.from_lists([history.tolist()]))])
    umap = UMAP(min(15, len(points) - 1), metric="cosine", init="pca", random_state=0, n_jobs=1)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of a new default layout; either serves
        places = umap.fit_transform(points)

    def at(items: Any) -> np.ndarray:
        return places[np.searchsorted(shown, items)].T

    figure = Figure((9, 7), layout="constrained")
    panel: Any = figure.add_subplot(xticks=[], yticks=[], title="The catalogue, by UMAP")
    panel.scatter(*places[: len(shown)].T, 6, "#c8c8c8", linewidths=0, label="catalogue", rasterized=True)
    for n, support in enumerate(supports):
        panel.plot(*at(support), ".-", color="#d1571c", alpha=0.5, lw=0.7, label=None if n else "supports")
    sizes = 20 + 120 * 0.7 ** np.arange(len(history))[::-1]
    panel.scatter(*at(history), sizes, "#1f5fbf", label="history, latest largest", zorder=3)
    panel.scatter(*at([item]), 260, "#2d8a4e", marker="*", label="suggestion", zorder=4)
    if len(places) > len(shown):
        panel.scatter(*places[-1], 70, "black", marker="x", label="predicted vector", zorder=5)
    _label(panel, data, {number: at(number) for number in {item, *history[-N_LABELLED:].tolist()}})
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary)


def _label(panel: Any, data: Dataset, places: dict[int, np.ndarray]) -> None:
    """Name some items in a column beside the map, since their points often lie close together."""
    for row, item in enumerate(sorted(places, key=lambda item: places[item][1])):
        name = "".join(filter(str.isprintable, data.item_info.titles[item] or data.items.text[item]))[:40]
        panel.annotate(
            name,
            places[item],
            (1.02, 0.3 + 0.1 * row),
            arrowprops={"arrowstyle": "-", "lw": 0.4, "relpos": (0, 0.5)},
            textcoords="axes fraction",
            fontsize=9,
            parse_math=False,
        )


def _vectors(data: Dataset, scorer: Scorer) -> np.ndarray:
    """Return the model's own view of the items: their text or, without any, the evidence model's profiles."""
    n_items = len(data.items)
    vectors = getattr(scorer, "embeddings", data.item_info.vectors)
    if vectors is None and isinstance(scorer, EvidenceScorer):
        profiles = np.hstack([scorer.tables[TASTE].vectors, scorer.tables[FLOW].sinks])
        vectors = profiles[np.minimum(np.arange(n_items), len(profiles) - 1)].astype(np.float32)
    if vectors is None or n_items < 5:
        raise DataError("A plot needs five items or more, and a model that has vectors for them, as the networks do.")
    return unit(vectors)
