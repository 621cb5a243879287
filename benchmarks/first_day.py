"""Accuracy as a new site's first events arrive: python -m benchmarks.first_day DATA [--plot FILE].

The site opens at the middle of a real log, with the whole catalogue and no events. It has read the first n events from
then on, and is asked for the next item of visitors in the stretch that follows, each with up to five items so far.
"""

import argparse
import warnings
from pathlib import Path

import polars as pl

from benchmarks.logs import log_folder
from benchmarks.plots import new_figure, save_figure
from benchmarks.tables import print_table
from recpfn import DataWarning, RecPFN

LOGS = ("ml100k", "steam", "amazon14_beauty", "amazon14_toys")
SIZES = (0, 30, 300, 3000, 30_000)
MODELS = ("evidence", "embknn", "bestsellers")
N_QUERIES = 5000
STRETCH = 12_000  # events from which the queries are drawn
HISTORY = 5


def questions_in(stretch: pl.DataFrame) -> tuple[dict[int, list[str]], pl.DataFrame]:
    """Return some histories by their query's number, and each query's answer."""
    earlier = pl.concat_list(pl.col("item_id").shift(age).over("user_id") for age in range(HISTORY, 0, -1))
    steps = stretch.with_columns(history=earlier.list.drop_nulls()).filter(pl.col("history").list.len() > 0)
    steps = steps.filter(~pl.col("history").list.contains(pl.col("item_id")))
    steps = steps.sample(min(N_QUERIES, steps.height), seed=0).with_row_index("query_id")
    return dict(steps.select("query_id", "history").iter_rows()), steps.select(pl.col("query_id").cast(int), "item_id")


def curves_of(folder: Path) -> dict[str, list[float]]:
    """Return each model's HR@10 at each size of the log."""
    items = pl.read_parquet(folder / "items.parquet")
    events = pl.read_parquet(folder / "events.parquet").sort("timestamp", maintain_order=True)
    events = events[events.height // 2 :].select("user_id", "item_id", "timestamp")
    curves: dict[str, list[float]] = {model: [] for model in MODELS}
    for size in SIZES:
        histories, answers = questions_in(events[size : size + STRETCH])
        for model in MODELS:
            recommender = RecPFN(model).fit(events[:size] if size else None, items)
            lists = recommender.recommend_next(histories, exclude_seen=True)
            curves[model].append(lists.join(answers, ["query_id", "item_id"]).height / answers.height)
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("logs", nargs="*", default=LOGS)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    figure, panels = new_figure(arguments.logs, across="events so far", up="HR@10")
    for log, panel in zip(arguments.logs, panels, strict=True):
        curves = curves_of(log_folder(arguments.data, log))
        print_table(
            log, [{"model": model} | dict(zip(map(str, SIZES), own, strict=True)) for model, own in curves.items()]
        )
        for model, own in curves.items():
            panel.plot([f"{size:,}" for size in SIZES], own, marker="o", label=model)
    if arguments.plot:
        save_figure(figure, arguments.plot, legend=True)


if __name__ == "__main__":
    main()
