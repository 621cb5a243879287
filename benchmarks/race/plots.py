"""The plots of the races."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.race.course import BASELINES
from benchmarks.tables import Row

Results = dict[str, dict[str, Row]]  # race: contender: figures
STYLES = {
    "evidence": ("recpfn", "#1f5fbf", "o"),
    "sasrec": ("SASRec", "#d1571c", "s"),
    "ease": ("EASE", "#2d8a4e", "^"),
    "baseline": ("best baseline", "#777777", "x"),
}
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "recpfn", "font.size": 10})


def plot_accuracy(results: Results, path: Path) -> None:
    figure, panels = _panels(
        results, "Processor seconds to the first recommendation, encoding titles included", "NDCG@10"
    )
    for panel, result in zip(panels, results.values(), strict=False):
        best = max((result[name] for name in BASELINES if name in result), key=lambda row: row["ndcg@10"])
        for name, (label, colour, marker) in STYLES.items():
            row = result.get(name, best)
            panel.scatter(row["whole_seconds"], row["ndcg@10"], 50, colour, marker=marker, label=label)
        panel.set(xscale="log", xlim=(0.2, 3000), ylim=(0, 1.15 * max(row["ndcg@10"] for row in result.values())))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def plot_validation(results: Results, path: Path) -> None:
    figure, panels = _panels(results, "SASRec's epochs; the dot is the one that raced", "Validation NDCG@10")
    for panel, result in zip(panels, results.values(), strict=False):
        curve, best = [score for _, score in result["sasrec"]["curve"]], result["sasrec"]["best_epoch"]
        panel.plot(range(1, len(curve) + 1), curve, marker="o", markevery=[best - 1], color=STYLES["sasrec"][1])
        panel.set_ylim(0, 1.1 * max(curve))
    figure.savefig(path, metadata={"Date": None})


def _panels(results: Results, across: str, up: str) -> tuple[Figure, list[Any]]:
    figure = Figure((10, 5), layout="constrained")
    panels = [figure.add_subplot(2, 4, n, title=race) for n, race in enumerate(results, 1)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(across, fontsize=11)
    figure.supylabel(up, fontsize=11)
    return figure, panels
