"""A kit: one folder that pretrains a recipe on a machine that has PyTorch and NumPy, and no network.

It holds the package without its weights, the recipe, the encoded bank, and `run.py`, a copy of `kit_script.py`.
"""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from recpfn.errors import DataError
from recpfn.io.files import read_manifest
from recpfn.paper.config import TransformerConfig
from recpfn.pretrain.recipe import Recipe
from recpfn.pretrain.run import build_bank
from recpfn.prior.bank import Bank
from recpfn.text.vectors import unit
from recpfn.zoo.checkpoint import SHIPPED

FORMAT = "recpfn-kit"
VERSION = 1
PACKAGE = Path(__file__).parents[1]
REQUIREMENTS = ("pydantic", "safetensors")  # what a kit imports beyond PyTorch and NumPy
PLATFORM = "manylinux2014_x86_64"
LARGEST_INT8 = 127


def write_kit(recipe: Recipe, folder: Path, python: str | None = None) -> None:
    """Write a kit to a new folder. With `python`, such as "3.12", it also holds wheels of the REQUIREMENTS."""
    if not isinstance(recipe.network, TransformerConfig):
        raise DataError("A kit pretrains a transformer. The evidence network needs the whole package, and no GPU.")
    if recipe.weights is not None and recipe.weights not in SHIPPED:
        raise DataError("A kit can start from shipped weights, but not from a folder of your own.")
    if folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} is not empty. Name a new folder for the kit.")
    bank = build_bank(recipe)
    shutil.copytree(PACKAGE, folder / "recpfn", ignore=shutil.ignore_patterns("weights", "__pycache__"))
    if recipe.weights is not None:
        weights = SHIPPED[recipe.weights]
        shutil.copytree(weights, folder / "recpfn" / weights.relative_to(PACKAGE))
    shutil.copyfile(Path(__file__).with_name("kit_script.py"), folder / "run.py")
    if bank.vectors is not None:
        (folder / "bank.safetensors").write_bytes(save({"vectors": _quantise(bank.vectors)}))
    if python is not None:
        _download_wheels(folder / "wheels", python)
    manifest = {"format": FORMAT, "version": VERSION, "recipe": recipe.model_dump(mode="json")}
    (folder / "kit.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def read_kit(folder: Path) -> tuple[Recipe, Bank]:
    """Return a kit's recipe and bank."""
    manifest = read_manifest(folder / "kit.json", FORMAT, VERSION)
    recipe = Recipe.parse(manifest["recipe"], str(folder / "kit.json"))
    if not recipe.bank.titles:
        return recipe, build_bank(recipe)
    vectors = unit(load_file(folder / "bank.safetensors")["vectors"].astype(np.float32))
    return recipe, Bank(vectors.shape[-1], vectors, recipe.bank.random_share, recipe.bank.one_topic)


def _quantise(vectors: np.ndarray) -> np.ndarray:
    """Round each vector to a byte for each axis. They are unit vectors, so no scale need be kept."""
    largest = np.abs(vectors).max(-1, keepdims=True)
    return np.round(vectors / largest * LARGEST_INT8).astype(np.int8)


def _download_wheels(folder: Path, python: str) -> None:
    target = ["--only-binary=:all:", f"--python-version={python}", f"--platform={PLATFORM}"]
    pinned = [f"{name}=={version(name)}" for name in REQUIREMENTS]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", str(folder), *target, *pinned]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode:
        raise DataError(f"pip could not download wheels for Python {python}:\n{ended.stderr.strip()}")
