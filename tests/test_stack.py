"""The examples of docs/stack.md run against the real libraries.

RecTools and LensKit need older pandas and NumPy than the lock has, so they get an environment of their own.
"""

import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "stack.md").read_text("utf-8"), re.M | re.S)
PEERS = ("rectools", "lenskit")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "docs" / "examples" / "events.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_ranker_of_ones_own_and_joblib(folder):
    names = {}
    for code in BLOCKS:
        if not any(f"from {peer}" in code for peer in PEERS):
            exec(code, names)
    examples = names["examples"]
    assert examples.groupby("label")["score"].mean().idxmax() == 1
    assert names["best"].groupby("user_id").size().to_dict() == {5: 3, 17: 3}
    whole = names["rec"].recommend(names["users"])
    assert_frame_equal(names["in_parallel"], whole)
    assert_frame_equal(names["restored"].recommend(names["users"]), whole)


@pytest.fixture(scope="module")
def peers_python():
    environment = ROOT / ".venv-stack"
    python = environment / "bin" / "python"
    if not python.exists():
        venv.create(environment, with_pip=True)
    requirements = Path(__file__).with_name("stack.txt")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements, "--editable", ROOT], check=True)
    return python


@pytest.mark.slow
@pytest.mark.parametrize("peer", PEERS)
def test_a_peers_own_evaluation_puts_us_over_its_best_sellers(peer, peers_python, folder):
    [example] = (code for code in BLOCKS if f"from {peer}" in code)
    check = f"assert by_{peer}['recpfn'] > 1.5 * by_{peer}['popular'] > 0, by_{peer}"
    (folder / "example.py").write_text("\n".join([BLOCKS[0], example, check]), "utf-8")
    ended = subprocess.run(
        [peers_python, "example.py"], capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ""}
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
