"""Tables 2 to 4 and Figure 2: against EmbKNN, and against models that are trained on the log."""

from collections.abc import Iterator
from time import process_time

import numpy as np
from scipy.stats import ttest_rel

from benchmarks.paper.lab import SMALLEST, STARRED, Lab, Outcome, mean_ratios, short
from benchmarks.paper.rivals import RIVALS, rival_run
from benchmarks.plots import new_figure, save_figure
from benchmarks.tables import Row

NETWORKS = ("transformer", "evidence", "uncalibrated")
LAST_ITEM = "EmbKNN, last item"  # as the paper describes it
HISTORY_MEAN = "EmbKNN, history's mean"  # as its authors' code computes it, which gave the paper's figures
SEEDS = {"amazon18_software": 4}  # of Table 3, as in the paper. The two larger logs have one
SHARES = (0.03, 0.1, 0.3, 1)


def zero_shot(lab: Lab) -> Iterator[Row]:
    """Table 2: HR@10 / MRR@10. A star marks an MRR@10 unlike that of EmbKNN from the last item, at p < 0.05."""
    found: dict[str, list[Outcome]] = {name: [] for name in (LAST_ITEM, HISTORY_MEAN, *NETWORKS)}
    for log in lab.logs(STARRED):
        row = {name: lab.outcome(log, name) for name in NETWORKS}
        if lab.trial(log).items is not None:
            row = {LAST_ITEM: lab.outcome(log, "embknn"), HISTORY_MEAN: lab.outcome(log, "embknn", query="mean")} | row
            for name in row if log != "bili_movie" else ():
                found[name].append(row[name])
        yield {"log": short(log)} | {name: _cell([row[name]], row.get(LAST_ITEM)) for name in row}
    for base in (LAST_ITEM, HISTORY_MEAN):
        ratios = {name: [f"{ratio:.2f}" for ratio in mean_ratios(found[name], found[base])] for name in found}
        yield {"log": f"× {base}"} | ratios


def supervised(lab: Lab) -> Iterator[Row]:
    """Table 3: HR@10 / MRR@10, with 3 epochs for the rivals. A star marks an MRR@10 unlike the best one's."""
    return _against_rivals(lab, share=1, epochs=3, seeds={log: SEEDS.get(log, 1) for log in SMALLEST})


def little_data(lab: Lab) -> Iterator[Row]:
    """Table 4: as Table 3, with a tenth of the training users, up to 50 epochs, and one seed."""
    return _against_rivals(lab, share=0.1, epochs=50, seeds=dict.fromkeys(SMALLEST, 1))


def fractions(lab: Lab) -> Iterator[Row]:
    """MRR@10 by the share of the training users: transformer / evidence / SASRec, at its best of up to 50 epochs."""
    for log in lab.logs(SMALLEST[:2]):
        row: Row = {"log": short(log)}
        for share in SHARES:
            outcomes = [lab.outcome(log, name, share) for name in NETWORKS[:2]]
            if not lab.tiny:  # all users' run is the one of Figure 2, which stops long before its 100 epochs
                outcomes += _rival(lab, log, "SASRec", share, 100 if share == 1 else 50, seeds=1)
            row[f"{share:.0%}"] = [outcome.figures[1] for outcome in outcomes]
        yield row


def little_compute(lab: Lab) -> Iterator[Row]:
    """Figure 2: processor seconds, and the test's MRR@10 after each epoch. Titles are already encoded."""
    logs = lab.logs(SMALLEST[:2])
    figure, panels = new_figure(
        [*map(short, logs)], columns=2, across="Processor seconds before the first list", up="MRR@10"
    )
    for log, panel in zip(logs, panels, strict=True):
        ours = {name: (ready_seconds(lab, log, name), lab.outcome(log, name).figures[1]) for name in NETWORKS[:2]}
        for name in () if lab.tiny else ("SASRec", "FDSA"):
            curve = np.array(rival_run(lab, log, name, seed=0, epochs=100)["curve"])
            panel.plot(*curve.T, label=name)
            row: Row = {
                "log": short(log),
                "model": name,
                "seconds": curve[curve[:, 1].argmax(), 0],
                "best MRR@10": curve[:, 1].max(),
            }
            passed = np.flatnonzero(curve[:, 1] >= ours["transformer"][1])[:1]
            yield row | {
                "passes the transformer": "".join(f"epoch {n + 1}, {curve[n, 0]:.0f} s" for n in passed) or "never"
            }
        for (name, (seconds, mrr)), colour in zip(ours.items(), ("C2", "C3"), strict=True):
            panel.plot(seconds, mrr, "o", color=colour, label=name)
            panel.axhline(mrr, color=colour, ls=":", lw=1)
            yield {"log": short(log), "model": name, "seconds": f"{seconds:.2f}", "best MRR@10": mrr}
        panel.set(xscale="log", ylim=(0, None))
    save_figure(figure, lab.work / "compute.svg", legend=True)


def ready_seconds(lab: Lab, log: str, model: str) -> float:
    """To fit and answer one query. An untimed run first encodes the titles and loads the kernels."""

    def once() -> float:
        started = process_time()
        fitted = lab.fit(log, model)
        fitted.recommend(fitted.users[:1], exclude_seen=False)
        return process_time() - started

    return lab.measure_once(log, model, "ready", measure=lambda: [once(), once()][1])


def _against_rivals(lab: Lab, share: float, epochs: int, seeds: dict[str, int]) -> Iterator[Row]:
    rows: dict[str, Row] = {name: {"model": name} for name in (*NETWORKS, *(() if lab.tiny else RIVALS))}
    for log in lab.logs(SMALLEST):
        rivals = {name: _rival(lab, log, name, share, epochs, seeds[log]) for name in rows if name in RIVALS}
        best = max(map(_mean, rivals.values()), key=lambda outcome: outcome.figures[1], default=None)
        for name, row in rows.items():
            row[short(log)] = (
                _cell(rivals[name], None) if name in rivals else _cell([lab.outcome(log, name, share)], best)
            )
    yield from rows.values()


def _rival(lab: Lab, log: str, name: str, share: float, epochs: int, seeds: int) -> list[Outcome]:
    runs = (rival_run(lab, log, name, seed=seed, epochs=epochs, share=share) for seed in range(seeds))
    return [Outcome(np.array(run["reciprocal_ranks"]).round(5)) for run in runs]


def _mean(seeds: list[Outcome]) -> Outcome:
    return Outcome(np.mean([outcome.reciprocal_ranks for outcome in seeds], 0))


def _cell(seeds: list[Outcome], other: Outcome | None) -> str:
    """The star comes from a paired t-test over the queries."""
    hr, mrr = np.mean([outcome.figures for outcome in seeds], 0)
    differs = other is not None and ttest_rel(_mean(seeds).reciprocal_ranks, other.reciprocal_ranks).pvalue < 0.05
    return f"{hr:.4f} / {mrr:.4f}{'*' * int(differs)}"
