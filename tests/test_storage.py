import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import lists, log_of, ring

from recpfn import DataError, RecPFN
from recpfn.data import neural_encoder
from recpfn.persistence import saved, storage
from recpfn.pretrain.recipe import Recipe
from recpfn.pretrain.run import pretrain

FIXTURES = Path(__file__).parent / "fixtures"
KILLED_SAVE = """
import os, sys
from recpfn import RecPFN
from recpfn.persistence import storage
storage.flush_to_disk = lambda path: os._exit(9)
RecPFN.load(sys.argv[1]).remove_users(["ann"]).save(sys.argv[1])
"""


@pytest.fixture
def shop(tmp_path):
    RecPFN("markov").fit(log_of({"ann": "abc", "bob": "ab"})).save(tmp_path / "shop")
    return tmp_path / "shop"


def test_a_kill_during_a_save_leaves_the_earlier_version(shop):
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, shop]).returncode == 9
    recommender = RecPFN.load(shop)
    assert recommender.history("ann") == list("abc") and len(list(shop.glob("data-*"))) == 2
    recommender.save(shop)
    assert len(list(shop.glob("data-*"))) == 1


def test_a_full_disk_leaves_the_earlier_version(shop, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(saved, "save", full)
    with pytest.raises(OSError, match="No space"):
        RecPFN.load(shop).remove_users(["ann"]).save(shop)
    assert RecPFN.load(shop).history("ann") == list("abc") and len(list(shop.glob("data-*"))) == 1


@pytest.mark.parametrize("name", ["recpfn.json", "histories.items.npy", "items.parquet", "learned.safetensors"])
def test_a_truncated_file_is_named(shop, name):
    [path] = shop.rglob(name)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(DataError, match=name):
        RecPFN.load(shop)


def test_a_newer_folder_is_neither_read_nor_overwritten(shop):
    recommender, manifest = RecPFN.load(shop), shop / "recpfn.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": storage.VERSION + 1}))
    for call in (RecPFN.load, recommender.save):
        with pytest.raises(DataError, match="newer"):
            call(shop)


def test_all_saved_files_are_as_readable_as_any_new_file(tmp_path):
    (tmp_path / "plain").touch()
    RecPFN().fit(log_of({"ann": "abc"})).save(tmp_path / "shop")
    files = [path for path in tmp_path.rglob("[!.]*") if path.is_file()]
    assert len(files) > 5 and len({path.stat().st_mode for path in files}) == 1


def test_a_folder_of_other_files_is_not_saved_into(shop):
    with pytest.raises(DataError, match="not a saved recommender"):
        RecPFN.load(shop).save(shop.parent)


@pytest.mark.parametrize("version", [1, 2])
def test_a_recommender_of_each_format_opens_whole_without_the_encoder(monkeypatch, version):
    monkeypatch.setattr(neural_encoder, "load_encoder", lambda *_: pytest.fail("the encoder was loaded"))
    recommender = RecPFN.load(FIXTURES / f"recommender-{version}")
    expected = json.loads((FIXTURES / "recommender-1.json").read_text())
    assert lists(recommender.recommend(k=2, where={"in_stock": "yes"})) == expected["lists"]
    assert recommender.titles == expected["titles"]
    assert recommender.refresh().history("1") == expected["history"]


@pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
def test_a_checkpoint_and_a_run_of_format_1_open_and_continue(tmp_path):
    run = shutil.copytree(FIXTURES / "run-1", tmp_path / "run")
    assert RecPFN(run).fit(log_of({"ann": "abc", "bob": "ab"})).recommend(["bob"]).rows()[0][1::3] == ("c", "model")
    earlier = (run / "log.jsonl").read_text().splitlines()
    pretrain(Recipe.parse(json.loads((run / "config.json").read_text())["pretraining"]["recipe"], ""), run)
    later = (run / "log.jsonl").read_text().splitlines()
    assert later[: len(earlier)] == earlier and len(later) > len(earlier)


def test_large_files_are_mapped_and_verify_finds_their_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "LARGE", 500)
    monkeypatch.setattr(storage, "LARGE", 500)
    recommender = RecPFN().fit(ring())
    recommender.save(tmp_path)
    assert RecPFN.load(tmp_path).recommend().equals(recommender.recommend())
    [path] = tmp_path.rglob("tables.taste-*.vectors.npy")
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.raises(DataError, match="taste"):
        RecPFN.load(tmp_path, verify=True)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match="taste"):
        RecPFN.load(tmp_path)


def test_a_saved_folder_answers_without_pytorch():
    script = "import sys, recpfn; recpfn.RecPFN.load(sys.argv[1]).recommend(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, FIXTURES / "recommender-2"]).returncode == 0
