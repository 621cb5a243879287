"""The look that all the benchmarks' plots share."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "recpfn", "font.size": 10})


def new_figure(
    titles: Collection[str], *, columns: int = 4, across: str = "", up: str = ""
) -> tuple[Figure, list[Any]]:
    """With a panel for each title."""
    rows = -(-len(titles) // columns)
    figure = Figure((10, 0.8 + 2.1 * rows + (rows == 1) / 2), layout="constrained")
    panels = [figure.add_subplot(rows, columns, n, title=title) for n, title in enumerate(titles, 1)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(across, fontsize=11)
    figure.supylabel(up, fontsize=11)
    return figure, panels


def save_figure(figure: Figure, path: Path, legend: bool = False) -> None:
    if legend:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, metadata={"Date": None})
