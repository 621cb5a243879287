import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import lists, log_of, ring

from recpfn import DataError, RecPFN
from recpfn.models.checkpoint import SHIPPED, Checkpoint
from recpfn.persistence import reading, storage, writing
from recpfn.pretrain.recipe import Recipe
from recpfn.pretrain.run import pretrain
from recpfn.tables import sketches
from recpfn.text import neural_encoder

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

    monkeypatch.setattr(writing, "save", full)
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
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_checkpoint_and_a_run_of_each_format_open_and_continue(tmp_path, version):
    run = shutil.copytree(FIXTURES / f"run-{version}", tmp_path / "run")
    assert RecPFN(run).fit(log_of({"ann": "abc", "bob": "ab"})).recommend(["bob"]).rows()[0][1::3] == ("c", "model")
    earlier = (run / "log.jsonl").read_text().splitlines()
    pretrain(Recipe.parse(json.loads((run / "config.json").read_text())["pretraining"]["recipe"], ""), run)
    later = (run / "log.jsonl").read_text().splitlines()
    assert later[: len(earlier)] == earlier and len(later) > len(earlier)


def test_large_files_are_mapped_and_verify_finds_their_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGE", 500)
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


def test_a_patched_folder_of_format_2_answers_as_it_did():
    recommender = RecPFN.load(FIXTURES / "recommender-2-patched")
    expected = pl.read_parquet(FIXTURES / "recommender-2-patched.parquet")
    assert_frame_equal(
        recommender.recommend(expected["user_id"].unique(maintain_order=True), k=3), expected, rel_tol=0.01
    )


def test_a_folder_of_format_3_keeps_its_types_orders_users_and_removals():
    recommender, expected = RecPFN.load(FIXTURES / "recommender-3"), pl.read_parquet(FIXTURES / "recommender-3.parquet")
    users, data = expected["user_id"].unique(maintain_order=True), recommender.snapshot.data
    found = recommender.recommend(users, k=3, where={"price": {"<": 12}}, exclude_seen="purchase")
    assert_frame_equal(found, expected, rel_tol=0.01)
    assert ("purchase", "39", "desk") in data.details.rows() and ("u39", "Linz") in data.user_table.rows()
    assert "i3" not in recommender.refresh().trending(12)["item_id"]


def test_a_folder_of_format_4_keeps_its_products_and_its_patch():
    recommender = RecPFN.load(FIXTURES / "recommender-4")
    expected = pl.read_parquet(FIXTURES / "recommender-4.parquet")
    assert recommender.history("u1")[-1] == "i3-S" and recommender.snapshot.data.events.n_recent == 1
    assert_frame_equal(
        recommender.recommend(expected["user_id"].unique(maintain_order=True), k=3), expected, rel_tol=0.01
    )


def test_an_options_file_of_format_1_reads_as_it_did(command):
    examples = Path(__file__).parents[1] / "docs" / "examples"
    status, said, _ = command("inspect", examples / "events.csv", "--options", FIXTURES / "options-1.toml")
    assert status == 0 and "item left out" in said and "POSTAGE" not in said


def test_an_old_folder_moves_to_this_releases_network_and_encoder(tmp_path, command):
    old = shutil.copytree(FIXTURES / "recommender-2", tmp_path / "old")
    assert RecPFN.load(old).refresh().snapshot.fitted.model.checkpoint.config.generation == 1
    assert command("update", old, "--model", "evidence")[0] == 0
    moved = RecPFN.load(old)
    model, titles = moved.snapshot.fitted.model, RecPFN.load(FIXTURES / "recommender-2").titles
    assert (model.checkpoint.config.generation, model.encoder.name, moved.titles) == (3, "lexical", titles)
    assert moved.snapshot.data.vectors.shape[1] == 768 and moved.recommend(k=1)["source"][0] == "model"


def test_saved_tables_are_used_unless_they_are_stale(tmp_path, monkeypatch):
    (recommender := RecPFN().fit(ring())).save(tmp_path)
    built, factors = [], sketches.right_factors
    monkeypatch.setattr(sketches, "right_factors", lambda *given: built.append(1) or factors(*given))
    assert RecPFN.load(tmp_path).recommend().equals(recommender.recommend()) and not built
    monkeypatch.setattr("recpfn.tables.table.source_digest", lambda *_: "upgraded")
    assert RecPFN.load(tmp_path).recommend().equals(recommender.recommend()) and built


def test_a_folder_keeps_all_columns_of_the_log_until_their_user_is_removed(tmp_path):
    events = log_of({"ann": "ab", "bob": "ba"}, clock=True).with_columns(
        event_type=pl.Series(["view", "buy"] * 2), order_id=pl.Series([None, 7, None, 8]), price=2.5, note="user_id"
    )
    users = pl.DataFrame({"user_id": ["ann", "bob"], "city": ["Graz", "Linz"]})
    RecPFN().fit(events[:3], users=users).update(events[3:].with_columns(coupon=pl.lit("X"))).save(tmp_path)
    data = RecPFN.load(tmp_path).remove_users(["ann"]).snapshot.data
    assert data.details.rows() == [("view", None, 2.5, "bob", None), ("buy", "8", 2.5, "bob", "X")]
    assert data.user_table.rows() == [("bob", "Linz")]


def test_a_checkpoint_gets_its_features_by_name_and_refuses_what_does_not_fit(tmp_path):
    first = Checkpoint.read(SHIPPED["evidence-1"])
    names, weights = list(first.config.features), {name: value.copy() for name, value in first.weights.items()}
    names[1:3], pair = names[2:0:-1], np.array([25, 26])  # votes and next_cosine change places, with their weights
    for name, places in (("first.weight", [pair]), ("mood.0.weight", [pair, 103 + pair])):
        for own in places:
            weights[name][:, own] = weights[name][:, own[::-1]]
    for name in ("readout", "doubt", "step_sizes", "mixing"):
        weights[name][..., 32 + pair] = weights[name][..., 32 + pair[::-1]]
    weights["mixing"][32 + pair] = weights["mixing"][32 + pair[::-1]]

    def opened(features):
        Checkpoint(first.config.model_copy(update={"features": tuple(features)}), weights, {}).write(tmp_path)
        return RecPFN(tmp_path)

    assert_frame_equal(
        opened(names).fit(ring()).recommend(k=2), RecPFN("evidence-1").fit(ring()).recommend(k=2), rel_tol=0.01
    )
    with pytest.raises(DataError, match="lacks the features 'horoscope'"):
        opened([*names[:-1], "horoscope"])
    with pytest.raises(DataError, match="does not fit"):
        opened(names[:-1])
