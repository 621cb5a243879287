"""Each of the paper's experiments, in its tiny mode."""

import json

import numpy as np
import pytest

from benchmarks.paper.__main__ import PARTS, main
from benchmarks.paper.lab import TINY_LOG, Lab, Outcome, mean_ratios
from benchmarks.paper.short_runs import Result, summarise
from recpfn import evaluate
from recpfn.zoo.checkpoint import Checkpoint

FIGURES = {
    "little_compute": "compute.svg",
    "sensitivity": "sensitivity.svg",
    "case": "case.png",
    "recipes": "copying.svg",
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


def run(work, part):
    main(["-", part, "--tiny", "--work", str(work)])
    return json.loads((work / "tiny" / f"{part}.json").read_text())


SLOW = {"case": [pytest.mark.slow]}  # which compiles UMAP


@pytest.mark.parametrize("part", [pytest.param(part.__name__, marks=SLOW.get(part.__name__, ())) for part in PARTS])
def test_each_writes_its_table_and_figure(work, part, capsys):
    rows = run(work, part)
    assert rows and capsys.readouterr().out.count("\n| ") == len(rows) + 2
    assert part not in FIGURES or (work / "tiny" / FIGURES[part]).stat().st_size > 5000


def test_in_a_random_graph_the_context_is_what_counts(work):
    changes = {row["change"]: float(row["synthetic"].rstrip("%")) for row in run(work, "context")}
    assert changes["no supports"] < -30 < changes["8 supports"]
    assert all(float(ratio) > 1.2 for ratio in run(work, "zero_shot")[1]["transformer"])


def test_an_experiment_resumes_from_what_it_has_measured(work, monkeypatch):
    first = run(work, "supervised")
    (work / "tiny" / "supervised.json").unlink()
    monkeypatch.setattr(Lab, "fit", lambda *_, **__: pytest.fail("measured again"))
    assert run(work, "supervised") == first


def test_the_tables_hold_what_a_backtest_of_unseen_users_measures(work):
    measured, against_embknn, _ = run(work, "zero_shot")
    log = work / "tiny" / TINY_LOG
    models = ["evidence", "embknn"]
    report = evaluate(log / "events.parquet", log / "items.parquet", split="users", models=models, exclude_seen=False)
    ours, embknn = (
        np.array([report.table.filter(model=model, metric=metric)["value"].item() for metric in ("hr@10", "mrr@10")])
        for model in models
    )
    assert measured["evidence"].rstrip("*") == "{:.4f} / {:.4f}".format(*ours)
    assert against_embknn["evidence"] == [f"{ratio:.2f}" for ratio in ours / embknn]
    [by_share] = run(work, "fractions")
    assert by_share["100%"][1] == pytest.approx(ours[1], abs=1e-4)
    assert by_share["10%"][1] != pytest.approx(ours[1], abs=1e-4)
    assert run(work, "little_data")[1]["synthetic"].endswith(f"{by_share['10%'][1]:.4f}")


def test_each_ablation_pretrains_the_network_and_the_prior_that_it_names(work):
    run(work, "recipes")
    run(work, "depth")

    def read(name):
        return Checkpoint.read(work / "tiny" / "runs" / name)

    assert [read(f"{name}-0").config.blocks for name in ("depth-1", "base", "depth-4")] == [1, 2, 4]
    assert [read(f"{name}-0").config.layers for name in ("type-A-alone", "base", "type-B-alone")] == ["A", "AB", "B"]
    assert [read(f"depth-{norms}-2-0").config.norms for norms in ("branch", "stream")] == ["branch", "stream"]
    assert not read("graph-prior-alone-0").has_weights_of(read("latent-prior-alone-0"))


def test_the_shipped_transformer_nears_the_ceiling_inside_the_priors_range(work):
    [row] = run(work, "sensitivity")
    assert float(row["mean inside"]) > 0.6


def test_a_step_of_the_papers_recipe_takes_the_arithmetic_that_the_manual_states(work):
    assert [row["TFLOP"] for row in run(work, "step_cost")] == pytest.approx([0.6, 0.6], abs=0.005)


def test_ratios_are_geometric_means_over_the_logs():
    ours = [Outcome(np.array([1, 1.0])), Outcome(np.array([0.5, 0]))]
    theirs = [Outcome(np.array([0.25, 0])), Outcome(np.array([0.5, 0.5]))]
    assert mean_ratios(ours, theirs) == pytest.approx([(2 * 0.5) ** 0.5, (8 * 0.5) ** 0.5])


def test_a_run_copies_at_the_first_epoch_that_reaches_the_bar():
    epochs = [{"steps": 40, "mrr": 0.2}, {"steps": 80, "mrr": 0.5}, {"steps": 120, "mrr": 0.9}]
    row = summarise([Result(1, 2, 3, epochs), Result(2, 2, 3, epochs[:1])], copying_mrr=0.5)
    assert (row["copies at step"], row["HR@10"]) == ("80, never", "1.50 (1.00 to 2.00)")
