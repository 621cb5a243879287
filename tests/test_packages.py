"""The slim package, the version, and the modules that have moved."""

import os
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import recpfn
from recpfn import _moved

ROOT = Path(__file__).parents[1]
WITHOUT_THE_HEAVY = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "pyarrow", "sentence_transformers", "transformers", "huggingface_hub"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
import pandas as pd
from recpfn import DataError, RecPFN
events = pd.read_csv("events.csv", parse_dates=["InvoiceDate"]).dropna()
RecPFN().fit(events, pd.read_csv("items.csv")).save(sys.argv[1])
print(RecPFN.load(sys.argv[1]).update(items={"NEW": "Proving cloth"}).recommend_next(["BA1", "BA2"], k=1).item_id[0])
for call in (lambda: RecPFN("transformer"), lambda: RecPFN("embknn").fit(events, "items.csv")):
    try:
        call()
    except DataError as error:
        print(error)
"""


def test_the_slim_package_is_the_full_one_less_four_dependencies():
    full, slim = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "slim"))
    assert [name.partition(">")[0] for name in full["dependencies"][-4:]] == [
        "matplotlib",
        "pyarrow",
        "sentence-transformers",
        "torch",
    ]
    del full["optional-dependencies"]["dev"], full["optional-dependencies"]["docs"]
    assert slim == full | {"name": "recpfn-slim", "dependencies": full["dependencies"][:-4]}
    assert (ROOT / "slim" / "src").resolve() == (ROOT / "src").resolve()


def test_the_default_model_needs_neither_pytorch_nor_pyarrow_and_the_others_say_so(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_HEAVY, tmp_path / "shop"],
        cwd=ROOT / "docs" / "examples",
        env=os.environ | {"RECPFN_CACHE": str(tmp_path / "cache")},  # cached titles would need no encoder
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr
    best, *refusals = ended.stdout.splitlines()
    assert best.startswith("BA") and len(refusals) == 2 and all("full package" in line for line in refusals)


def test_the_version(command):
    assert command("--version")[:2] == (0, f"recpfn {recpfn.__version__}\n")


@pytest.mark.parametrize(
    ("module", "name"),
    [("sequences", "Sequences"), ("networks.checkpoint", "load_checkpoint"), ("explanation", "Explanation")],
)
def test_a_module_that_moved_keeps_its_path(module, name):
    assert getattr(import_module(f"recpfn.{module}"), name) is getattr(
        import_module(f"recpfn.{_moved.HOMES[module]}"), name
    )
    assert all(import_module(f"recpfn.{old}") for old in _moved.HOMES)
