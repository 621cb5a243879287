"""The plot of the races."""

from pathlib import Path

from benchmarks.plots import new_figure, save_figure
from benchmarks.race.course import BASELINES
from benchmarks.tables import Row

Results = dict[str, dict[str, Row]]  # race: contender: figures
STYLES = {  # label, colour and marker
    "evidence": ("recpfn", "#1f5fbf", "o"),
    "sasrec": ("SASRec", "#d1571c", "s"),
    "esasrec": ("eSASRec", "#a0247a", "D"),
    "ease": ("EASE", "#2d8a4e", "^"),
    "als": ("ALS", "#1c9aa8", "P"),
    "bm25": ("BM25", "#6b4fc8", "*"),
    "boosted": ("boosted trees", "#8a6d1d", "v"),
    "baseline": ("best simple rule", "#777777", "x"),
}


def plot_accuracy(results: Results, path: Path) -> None:
    figure, panels = new_figure(
        results, columns=3, across="Seconds on one core, from the file to the lists", up="NDCG@10"
    )
    for panel, result in zip(panels, results.values(), strict=True):
        best_rule = max((result[name] for name in BASELINES if name in result), key=lambda row: row["ndcg@10"])
        for name, (label, colour, marker) in STYLES.items():
            rows = [best_rule] if name == "baseline" else [result[name]] if name in result else []
            seconds = [row["seconds"] for row in rows]
            panel.scatter(seconds, [row["ndcg@10"] for row in rows], 50, colour, marker=marker, label=label)
        panel.set(xscale="log", xlim=(0.1, 5000), ylim=(0, 1.15 * max(row["ndcg@10"] for row in result.values())))
    save_figure(figure, path, legend=True)
