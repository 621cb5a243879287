"""Each of the paper's experiments, in its tiny mode."""

import json

import pytest

from benchmarks.paper.__main__ import PARTS, main
from benchmarks.paper.lab import Lab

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
