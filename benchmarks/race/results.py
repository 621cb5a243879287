"""The tables of the races."""

import json
from pathlib import Path

import polars as pl

from benchmarks.race.course import BASELINES, RACES, RIVALS, TRANSFORMERS
from benchmarks.race.plots import Results, plot_accuracy
from benchmarks.tables import Row, print_table
from recpfn.evaluation.leads import Lead
from recpfn.evaluation.metrics import per_query

METRIC = "ndcg@10"


def report(work: Path, races: list[str]) -> None:
    """Print the tables, and draw the plot."""
    results: Results = {}
    accuracy = []
    gaps = []
    for race in races:
        folder = work / race
        targets = pl.read_parquet(folder / "targets.parquet")
        names = [name for name in ("evidence", *RIVALS, *BASELINES) if (folder / f"{name}.json").exists()]
        scores = {name: per_query(targets, pl.read_parquet(folder / f"{name}.parquet"), [10]) for name in names}
        results[race] = {
            name: _read(folder / f"{name}.json") | scores[name].drop("query_id").mean().row(0, named=True)
            for name in names
        }
        accuracy.append(_accuracy(race, results[race], scores))
        theirs = _read(folder / "metrics-by-rectools.json")
        gaps += [abs(value - results[race]["evidence"][metric]) for metric, value in theirs.items()]
    print_table("NDCG@10, and the paired lead over the best other contender with its 95% interval", accuracy)
    print_table("Seconds on one core from the file to the lists, without tuning", list(map(_costs, results.items())))
    print(f"\nThe largest difference between our metrics and RecTools' on the same lists is {max(gaps):.1e}.")
    plot_accuracy(results, work / "race.svg")


def _accuracy(race: str, result: dict[str, Row], scores: dict[str, pl.DataFrame]) -> Row:
    rule = max((name for name in BASELINES if name in result), key=lambda name: result[name][METRIC])
    best_other = max(result.keys() - {"evidence"}, key=lambda name: result[name][METRIC])
    lead = Lead.of(scores["evidence"], scores[best_other], METRIC, seed=0)
    return {
        "log": race,
        "split": RACES[race],
        **{name: result.get(name, {}).get(METRIC) for name in ("evidence", *RIVALS)},
        "best simple rule": f"{result[rule][METRIC]:.4f} {rule}",
        "lead": f"{lead.value:+.0%} ({lead.low:+.0%} to {lead.high:+.0%})",
    }


def _costs(race_and_result: tuple[str, dict[str, Row]]) -> Row:
    race, result = race_and_result
    row = {"log": race} | {name: result.get(name, {}).get("seconds") for name in ("evidence", *RIVALS)}
    if transformers := [result[name] for name in TRANSFORMERS if name in result]:
        better = max(transformers, key=lambda transformer: transformer[METRIC])
        row["better transformer / recpfn"] = f"{better['seconds'] / result['evidence']['seconds']:.0f}"
        row["its tuning"] = better["tuning_seconds"]
        row["it spent its budget"] = "yes" if better["spent_its_budget"] else "no"
    return row


def _read(path: Path) -> Row:
    return json.loads(path.read_bytes())
