"""The plots of the races."""

from pathlib import Path

from benchmarks.plots import new_figure, save_figure
from benchmarks.race.course import BASELINES
from benchmarks.tables import Row

Results = dict[str, dict[str, Row]]  # race: contender: figures
STYLES = {
    "evidence": ("recpfn", "#1f5fbf", "o"),
    "sasrec": ("SASRec", "#d1571c", "s"),
    "ease": ("EASE", "#2d8a4e", "^"),
    "baseline": ("best baseline", "#777777", "x"),
}


def plot_accuracy(results: Results, path: Path) -> None:
    figure, panels = new_figure(
        results, across="Processor seconds to the first recommendation, encoding titles included", up="NDCG@10"
    )
    for panel, result in zip(panels, results.values(), strict=False):
        best = max((result[name] for name in BASELINES if name in result), key=lambda row: row["ndcg@10"])
        for name, (label, colour, marker) in STYLES.items():
            row = result.get(name, best)
            panel.scatter(row["whole_seconds"], row["ndcg@10"], 50, colour, marker=marker, label=label)
        panel.set(xscale="log", xlim=(0.2, 3000), ylim=(0, 1.15 * max(row["ndcg@10"] for row in result.values())))
    save_figure(figure, path, legend=True)


def plot_validation(results: Results, path: Path) -> None:
    figure, panels = new_figure(
        results, across="SASRec's epochs; the dot is the one that raced", up="Validation NDCG@10"
    )
    for panel, result in zip(panels, results.values(), strict=False):
        curve, best = [score for _, score in result["sasrec"]["curve"]], result["sasrec"]["best_epoch"]
        panel.plot(range(1, len(curve) + 1), curve, marker="o", markevery=[best - 1], color=STYLES["sasrec"][1])
        panel.set_ylim(0, 1.1 * max(curve))
    save_figure(figure, path)
