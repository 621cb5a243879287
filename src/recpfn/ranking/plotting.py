"""A map of the catalogue with a history, a suggestion and the sequences behind it: the paper's Figure 3."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recpfn.data.sequences import Sequences
from recpfn.data.vectors import unit
from recpfn.errors import DataError, needing_extra
from recpfn.io.files import atomic_path
from recpfn.io.output import check_place
from recpfn.models.fitted import Fitted
from recpfn.ranking.explanation import supporting_sequences
from recpfn.tables.sketches import FLOW, TASTE

FORMATS = (".png", ".svg", ".pdf")
BACKGROUND = 1500  # items near the suggestion are drawn, and as many from anywhere
RECENT, LABELLED = 15, 4  # of the history's items


def check_plot(path: Path) -> None:
    """Called before the work, so that a slip costs nothing."""
    if path.suffix.lower() not in FORMATS:
        raise DataError(f"{path} must end in one of {', '.join(FORMATS)}.")
    check_place(path, ())


def plot_explanation(fitted: Fitted, history: np.ndarray, item: int, path: Path) -> None:
    check_plot(path)
    with needing_extra("plot"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportWarning)
        from matplotlib.figure import Figure
        from umap import UMAP

    data, scorer, vectors = fitted.data, fitted.scorer, _vectors(fitted)
    supports, history = supporting_sequences(data, scorer, history, item), history[-RECENT:]
    near, anywhere = np.argsort(-vectors @ vectors[item]), np.random.default_rng(0).permutation(len(vectors))
    shown = np.unique(np.concatenate([near[:BACKGROUND], anywhere[:BACKGROUND], history, [item], *supports]))
    points, predicts = vectors[shown], hasattr(scorer, "predict") and len(history) > 0
    if predicts:
        points = np.vstack([points, scorer.predict(Sequences.from_lists([history.tolist()]))])  # type: ignore[attr-defined]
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
    panel.scatter(
        *at(history),
        20 + 120 * 0.7 ** np.arange(len(history))[::-1],
        "#1f5fbf",
        label="history, latest largest",
        zorder=3,
    )
    panel.scatter(*at([item]), 260, "#2d8a4e", marker="*", label="suggestion", zorder=4)
    if predicts:
        panel.scatter(*places[-1], 70, "black", marker="x", label="predicted vector", zorder=5)
    labelled = sorted({item, *history[-LABELLED:].tolist()}, key=lambda number: at(number)[1])
    for rank, number in enumerate(labelled):  # in a column, since the points often lie close together
        name = "".join(filter(str.isprintable, data.titles[number] or data.items.text[number]))[:40]
        style: dict[str, Any] = {"textcoords": "axes fraction", "fontsize": 9, "parse_math": False}
        panel.annotate(
            name,
            at(number),
            (1.02, 0.3 + 0.1 * rank),
            arrowprops={"arrowstyle": "-", "lw": 0.4, "relpos": (0, 0.5)},
            **style,
        )
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary)


def _vectors(fitted: Fitted) -> np.ndarray:
    """The model's own view of the items: their text or, without any, the evidence model's profiles."""
    scorer, n_items = fitted.scorer, len(fitted.data.items)
    vectors = getattr(scorer, "embeddings", fitted.data.vectors)
    if vectors is None and hasattr(scorer, "tables"):
        profiles = np.hstack([scorer.tables[TASTE].vectors, scorer.tables[FLOW].sinks])
        vectors = profiles[np.minimum(np.arange(n_items), len(profiles) - 1)].astype(np.float32)
    if vectors is None or n_items < 5:
        raise DataError("A plot needs five items or more, and a model that has vectors for them, as the networks do.")
    return unit(vectors)
