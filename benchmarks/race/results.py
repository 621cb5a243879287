"""The tables of the races."""

import json
from pathlib import Path

import polars as pl

from benchmarks.logs import geometric_mean
from benchmarks.race.course import BASELINES, OURS, PEERS, RACES
from benchmarks.race.plots import Results, plot_accuracy, plot_validation
from benchmarks.tables import Row, print_table
from recpfn.evaluation.comparison import compare
from recpfn.evaluation.metrics import per_query

METRIC, TIMED = "ndcg@10", ("evidence", "sasrec", "ease")


def report(work: Path, races: list[str]) -> None:
    results: Results = {}
    accuracy, largest_gap = [], 0.0
    for race in races:
        folder, targets = work / race, pl.read_parquet(work / race / "targets.parquet")
        names = ["evidence", *(name for name in (OURS[0], *PEERS, *BASELINES) if (folder / f"{name}.json").exists())]
        scores = {n: per_query(targets, pl.read_parquet(folder / f"{n}.parquet"), [10]).drop("query_id") for n in names}
        results[race] = {n: _timings(folder / f"{n}.json") | scores[n].mean().row(0, named=True) for n in names}
        accuracy.append(_accuracy(race, results[race], scores))
        for metric, value in _read(folder / "metrics-by-rectools.json").items():
            largest_gap = max(largest_gap, abs(value - results[race]["evidence"][metric]))
    print_table("NDCG@10, and the paired difference to the best rival with its 95% interval", accuracy)
    print_table(f"Costs on one core: {' / '.join(TIMED)}", [_costs(race, results[race]) for race in races])
    apart, whole = _speed_up(results, "first_seconds"), _speed_up(results, "whole_seconds")
    print(f"\nSASRec takes {apart:.0f} times as long to its first list, or {whole:.0f} if we count encoding titles.")
    print(f"The largest difference between our metrics and RecTools' on the same lists is {largest_gap:.1e}.")
    plot_accuracy(results, work / "race.svg")
    plot_validation(results, work / "validation.svg")


def _accuracy(race: str, result: dict[str, Row], scores: dict[str, pl.DataFrame]) -> Row:
    baseline = max((name for name in BASELINES if name in result), key=lambda name: result[name][METRIC])
    differences = compare(scores, [*PEERS, baseline], METRIC, seed=0)
    gap, low, high = differences.filter(model="evidence", metric=METRIC).select("value", "low", "high").row(0)
    return {
        "log": race,
        "split": RACES[race],
        **{name: result[name][METRIC] for name in ("evidence", "uncalibrated", "sasrec", "ease")},
        "best baseline": f"{result[baseline][METRIC]:.4f} {baseline}",
        "lead": f"{gap:+.4f} ({low:+.4f} to {high:+.4f})",
    }


def _costs(race: str, result: dict[str, Row]) -> Row:
    return {
        "log": race,
        "first list, s": [f"{result[name]['first_seconds']:,.1f}" for name in TIMED],
        "encoding titles, s": result["evidence"].get("encoding_seconds"),
        "queries a second": [result[name]["queries_per_second"] for name in TIMED],
        "peak MiB": [result[name]["peak_mib"] for name in TIMED],
    }


def _speed_up(results: Results, seconds: str) -> float:
    return geometric_mean([result["sasrec"][seconds] / result["evidence"][seconds] for result in results.values()])


def _timings(path: Path) -> Row:
    """A contender's record, plus its time to the first list with the encoding of titles counted."""
    row = _read(path)
    return row | {"whole_seconds": row["first_seconds"] + row.get("encoding_seconds", 0)}


def _read(path: Path) -> Row:
    return json.loads(path.read_bytes())
