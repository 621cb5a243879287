import errno
import fcntl
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file
from samples import START, lists, log_of, ring

from recpfn import DataError, DataWarning, RecPFN
from recpfn.io import files
from recpfn.persistence import checksums, reading, storage, writing
from recpfn.pretrain.recipe import load_recipe
from recpfn.pretrain.run import pretrain
from recpfn.signals.factors import table as sketches
from recpfn.text import neural_encoder
from recpfn.zoo.checkpoint import SHIPPED, Checkpoint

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


def modes_in(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("[!.]*")}


def test_a_folder_is_private_until_its_owner_opens_it(shop):
    assert modes_in(shop) == {0o600, 0o700} and stat.S_IMODE(shop.stat().st_mode) == 0o700
    subprocess.run(["chmod", "-R", "g+rX", shop], check=True)
    RecPFN.load(shop).remove_users(["ann"]).save(shop)
    assert modes_in(shop) == {0o640, 0o750}


def test_the_open_folder_of_an_earlier_release_is_closed_by_its_next_save(tmp_path):
    old = shutil.copytree(FIXTURES / "recommender-4", tmp_path / "old")
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", old], check=True)
    RecPFN.load(old).save(old)
    assert modes_in(old) == {0o600, 0o700}


def test_on_macos_a_save_asks_the_drive_to_flush(shop, monkeypatch):
    recommender, asked = RecPFN.load(shop), []
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, request: asked.append(request))
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("fsync does not reach the disk"))
    recommender.save(shop)
    assert set(asked) == {51}


def test_a_folder_of_other_files_is_not_saved_into(shop):
    with pytest.raises(DataError, match="not a saved recommender"):
        RecPFN.load(shop).save(shop.parent)


@pytest.mark.parametrize("version", [1, 2])
def test_a_recommender_of_each_format_opens_whole_without_the_encoder(monkeypatch, version):
    monkeypatch.setattr(neural_encoder, "load_encoder", lambda *_: pytest.fail("the encoder was loaded"))
    recommender = RecPFN.load(FIXTURES / f"recommender-{version}")
    expected = json.loads((FIXTURES / "recommender-1.json").read_text())
    assert lists(recommender.recommend(k=2, where={"in_stock": "yes"})).keys() == expected["lists"].keys()
    assert recommender.titles == expected["titles"]
    assert recommender.refresh().history("1") == expected["history"]


@pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_checkpoint_and_a_run_of_each_format_open_and_continue(tmp_path, version):
    run = shutil.copytree(FIXTURES / f"run-{version}", tmp_path / "run")
    assert RecPFN(run).fit(log_of({"ann": "abc", "bob": "ab"})).recommend(["bob"]).rows()[0][1::3] == ("c", "model")
    earlier = (run / "log.jsonl").read_text().splitlines()
    pretrain(load_recipe("tiny-evidence"), run)
    later = (run / "log.jsonl").read_text().splitlines()
    assert later[: len(earlier)] == earlier and len(later) > len(earlier)


def test_a_large_file_is_read_once_and_its_damage_is_noticed_and_never_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGE", 500)
    monkeypatch.setattr(checksums, "LARGE", 500)
    recommender, read, checksum_of = RecPFN().fit(ring()), [], checksums.checksum_of
    recommender.save(tmp_path)
    monkeypatch.setattr(checksums, "checksum_of", lambda path: read.append(path.name) or checksum_of(path))
    RecPFN.load(tmp_path).remove_items(["none"], on_unknown="ignore").save(tmp_path)
    loaded = RecPFN.load(tmp_path)
    assert loaded.recommend().equals(recommender.recommend())
    [path] = tmp_path.rglob("tables.taste-*.vectors.npy")
    assert path.name not in read
    RecPFN.load(tmp_path, verify=True)
    assert path.name in read

    before = path.stat()
    with path.open("r+b") as file:
        file.seek(300)
        file.write(bytes(100))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for call in (RecPFN.load, loaded.save):
        with pytest.raises(DataError, match="taste"):
            call(tmp_path)


def test_a_saved_folder_answers_without_pytorch():
    script = "import sys, recpfn; recpfn.RecPFN.load(sys.argv[1]).recommend(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, FIXTURES / "recommender-2"]).returncode == 0


def test_a_patched_folder_of_format_2_keeps_the_events_of_its_patch():
    [generation] = (FIXTURES / "recommender-2-patched").glob("data-*")
    stored = [len(np.load(generation / f"{part}.items.npy")) for part in ("histories", "recent")]
    assert stored[1] > 0 and len(RecPFN.load(generation.parent).snapshot.data.events) == sum(stored)


def test_a_folder_of_format_3_keeps_its_types_orders_users_and_removals():
    recommender = RecPFN.load(FIXTURES / "recommender-3")
    data = recommender.snapshot.data
    assert recommender.recommend(["u39"], k=3, where={"price": {"<": 12}}, exclude_seen="purchase").height == 3
    assert ("purchase", "39", "desk") in data.events.details.rows() and ("u39", "Linz") in data.user_table.rows()
    assert "i3" not in recommender.refresh().trending(12)["item_id"]


def test_a_folder_of_format_4_keeps_its_products_and_its_patch():
    recommender = RecPFN.load(FIXTURES / "recommender-4")
    assert recommender.history("u1")[-1] == "i3-S" and recommender.snapshot.data.events.n_recent == 1
    products = [item.partition("-")[0] for item in recommender.recommend(["u1"], k=5)["item_id"]]
    assert len(set(products)) == 5


def test_a_folder_of_format_5_keeps_its_decisions_returns_and_removals():
    recommender = RecPFN.load(FIXTURES / "recommender-5")
    offered = set(recommender.recommend(["ann"], k=10)["item_id"])
    assert offered == {"tea", "cup"}  # she returned the pot, the jug is sold out, and postage is no product
    late = pl.DataFrame({"user_id": ["gone", "guest"], "item_id": ["cup", "jug"], "timestamp": START})
    with pytest.warns(DataWarning, match="removed users"):
        recommender.update(late)
    assert "gone" not in recommender.users and "jug" in recommender.history("bob")


def test_an_options_file_of_format_1_reads_as_it_did(command):
    examples = Path(__file__).parents[1] / "docs" / "examples"
    status, said, _ = command("inspect", examples / "events.csv", "--options", FIXTURES / "options-1.toml")
    assert status == 0 and "item left out" in said and "POSTAGE" not in said


def test_an_old_folder_moves_to_this_releases_network_and_encoder(tmp_path):
    moved = RecPFN.load(FIXTURES / "recommender-2")
    model = moved.snapshot.model
    assert model.checkpoint.has_weights_of(Checkpoint.read(SHIPPED["evidence"])) and model.encoder.name == "lexical"
    moved.save(tmp_path)
    assert RecPFN.load(tmp_path).recommend(k=1).equals(moved.recommend(k=1))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_users_own_checkpoint_keeps_its_weights_and_answers_every_question(version):
    stored = load_file(FIXTURES / f"run-{version}" / "model.safetensors")
    weights = Checkpoint.read(FIXTURES / f"run-{version}").weights
    n_features = stored["first.weight"].shape[1]
    assert np.array_equal(weights["second.weight"], stored["second.weight"])
    assert np.array_equal(weights["readout"][-n_features:], stored["readout"][-n_features:])
    recommender = RecPFN(FIXTURES / f"run-{version}").fit(ring())
    assert recommender.recommend_next(["i1", "i2", "i3"], k=1)["item_id"].item() == "i4"
    assert recommender.recommend_users(["i4"], k=3).height == 3


def test_saved_tables_are_used_unless_they_are_stale(tmp_path, monkeypatch):
    (recommender := RecPFN().fit(ring())).save(tmp_path)
    built, factors = [], sketches.right_factors
    monkeypatch.setattr(sketches, "right_factors", lambda *given: built.append(1) or factors(*given))
    assert RecPFN.load(tmp_path).recommend().equals(recommender.recommend()) and not built
    monkeypatch.setattr("recpfn.signals.core.table.source_digest", lambda *_: "upgraded")
    assert RecPFN.load(tmp_path).recommend().equals(recommender.recommend()) and built


def test_a_folder_keeps_all_columns_of_the_log_until_their_user_is_removed(tmp_path):
    events = log_of({"ann": "ab", "bob": "ba"}, clock=True).with_columns(
        event_type=pl.Series(["view", "buy"] * 2), order_id=pl.Series([None, 7, None, 8]), price=2.5, note="user_id"
    )
    users = pl.DataFrame({"user_id": ["ann", "bob"], "city": ["Graz", "Linz"]})
    RecPFN().fit(events[:3], users=users).update(events[3:].with_columns(coupon=pl.lit("X"))).save(tmp_path)
    data = RecPFN.load(tmp_path).remove_users(["ann"]).snapshot.data
    assert data.events.details.rows() == [("view", None, 2.5, "bob", None), ("buy", "8", 2.5, "bob", "X")]
    assert data.user_table.rows() == [("bob", "Linz")]


def test_a_checkpoint_gets_its_features_by_name_and_refuses_what_does_not_fit(tmp_path):
    first = Checkpoint.read(SHIPPED["evidence"])
    names, weights = list(first.config.features), {name: value.copy() for name, value in first.weights.items()}
    inputs = [feature.name for feature in first.config.plan.features]
    one, other = names.index("popularity"), names.index("retrieval_score")
    names[one], names[other] = names[other], names[one]  # these two change places, with their weights
    pair = np.array([inputs.index("popularity"), inputs.index("retrieval_score")])
    for name, starts in (("first.weight", [0]), ("mood.0.weight", [0, len(inputs)])):
        for start in starts:
            weights[name][:, start + pair] = weights[name][:, start + pair[::-1]]
    for name in ("readout", "doubt"):
        weights[name][pair - len(inputs)] = weights[name][pair[::-1] - len(inputs)]

    def opened(features):
        Checkpoint(first.config.model_copy(update={"features": tuple(features)}), weights, {}).write(tmp_path)
        return RecPFN(tmp_path)

    assert_frame_equal(opened(names).fit(ring()).recommend(k=2), RecPFN().fit(ring()).recommend(k=2), rel_tol=0.01)
    with pytest.raises(DataError, match="lacks the features 'horoscope'"):
        opened([*names[:-1], "horoscope"])
    with pytest.raises(DataError, match="does not fit"):
        opened(names[:-1])


def test_a_folder_of_an_earlier_transformer_opens_whole_and_moves_to_todays():
    recommender = RecPFN.load(FIXTURES / "recommender-4-transformer")
    model = recommender.snapshot.model
    assert (model.settings.model, model.settings.model_options) == ("transformer", {"supports": 4})
    assert model.checkpoint.has_weights_of(Checkpoint.read(SHIPPED["transformer"]))
    assert recommender.history("u6") == ["i6", "i7", "i0", "i1"] and recommender.titles["i3"] == "Item 3"
    assert lists(recommender.recommend(["u6"], k=1)) == {"u6": ["i2"]}
