"""Folders and checkpoints of transformers that are shipped no more, or never were."""

import json
import shutil
from pathlib import Path

import pytest
from samples import lists, ring, vectors

from recpfn import DataError, RecPFN
from recpfn.zoo.checkpoint import SHIPPED, Checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("fixture", ["recommender-4-transformer", "recommender-5-transformer"])
@pytest.mark.parametrize("name", ["transformer", "transformer-learned"])
def test_a_folder_of_either_earlier_transformer_opens_whole_and_moves_to_todays(tmp_path, fixture, name):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / "saved")
    manifest = json.loads((folder / "recpfn.json").read_bytes())
    manifest["model"]["model"] = name
    (folder / "recpfn.json").write_text(json.dumps(manifest))

    RecPFN.load(folder).save(tmp_path / "again")
    for recommender in map(RecPFN.load, (folder, tmp_path / "again")):
        model = recommender.snapshot.model
        assert (model.settings.model, model.settings.model_options) == ("transformer", {"supports": 4})
        assert model.checkpoint.has_weights_of(Checkpoint.read(SHIPPED["transformer"]))
        assert recommender.history("u6") == ["i6", "i7", "i0", "i1"] and recommender.titles["i3"] == "Item 3"
        assert lists(recommender.recommend(["u6"], k=1)) == {"u6": ["i2"]}


def test_a_checkpoint_of_ones_own_keeps_its_weights_under_a_name_that_was_once_shipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = Checkpoint.read(shutil.copytree(FIXTURES / "run-3-circuit", tmp_path / "transformer-learned"))
    RecPFN("transformer-learned").fit(ring(), embeddings=vectors(width=12)).save("saved")
    assert RecPFN.load("saved").snapshot.model.checkpoint.has_weights_of(own)


def test_only_a_transformer_that_reduces_its_vectors_takes_any_width():
    assert RecPFN("transformer").fit(ring(), embeddings=vectors(width=7)).recommend(["u0"]).height == 10
    with pytest.raises(DataError, match=r"width 7.*takes 12"):
        RecPFN(FIXTURES / "run-3-circuit").fit(ring(), embeddings=vectors(width=7))
