import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from safetensors.torch import load_file, save_file
from samples import ring, vectors
from samples import ring as ring_log

from recpfn import DataError, RecPFN
from recpfn.paper.tied import untie
from recpfn.pretrain.recipe import Recipe, load_recipe, recipe_from
from recpfn.pretrain.run import pretrain
from recpfn.pretrain.stage import StageTrainer
from recpfn.pretrain.state import load_state, recipe_to_continue
from recpfn.zoo.checkpoint import Checkpoint

SMALL_SHOPS = {
    "extends": "tiny-evidence",
    "stages": [
        {
            "prior": {"shares": {"shop": 1}, "items": [100, 200], "events": 6000},
            "worlds": 12,
            "examples": 48,
            "epochs": 2,
            "steps": 12,
            "validation_steps": 2,
        }
    ],
}

ON_DEVICE = {
    "extends": "tiny",
    "defaults": {"on_device": True},
    "stages": [
        {"save_every": 2},
        {"worlds": 3, "selected": True, "any_position": True, "scramble": True, "optimiser": "muon", "distractors": 3},
    ],
}


def added_group_recipe():
    first = load_recipe("tiny-evidence").stages[0].model_dump() | {"epochs": 1}
    media = first["prior"] | {"shares": {"media": 1}, "items": (100, 200), "events": 6000}
    second = first | {"adds": ["strengths"], "weight_decay": 0, "prior": media, "epochs": 2}
    return recipe_from({"extends": "tiny-evidence", "stages": [first, second]}, "a test")


def log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def stop_after(stage, epoch):
    def on_epoch(record):
        if (record["stage"], record["epoch"]) == (stage, epoch):
            raise KeyboardInterrupt

    return on_epoch


def tied_growth_recipe():
    stages = [{"width": 8}, {"tied": True}]
    return recipe_from({"extends": "tiny", "network": {"reduce": True}, "stages": stages}, "a test")


def slots_recipe():
    first = {"width": 8, "slots": 4, "selected": True, "worlds": 2, "examples": 8, "distractors": 5}
    network = {"norms": "branch", "reduce": True, "start_token": True}
    return recipe_from({"extends": "tiny", "network": network, "stages": [first, {"slots": 8}]}, "a test")


@pytest.mark.parametrize(
    ("recipe", "stops"),
    [
        (load_recipe("tiny"), [(1, 1), (1, 2), (2, 1)]),
        (tied_growth_recipe(), [(1, 2), (2, 1)]),
        (slots_recipe(), [(1, 1), (1, 2), (2, 1)]),
        (load_recipe("tiny-evidence"), [(1, 2)]),
        (recipe_from(SMALL_SHOPS, "a test"), [(1, 1)]),
        (added_group_recipe(), [(1, 1), (2, 1)]),
        (recipe_from(ON_DEVICE, "a test"), [(1, 1), (1, 2), (2, 1)]),
    ],
    ids=["transformer", "tied by growing", "slots", "evidence", "shops", "an added group", "on the device"],
)
def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, recipe, stops):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    pretrain(recipe, whole, device="cpu")
    for stop in stops:
        with pytest.raises(KeyboardInterrupt):
            pretrain(recipe, broken, device="cpu", on_epoch=stop_after(*stop))
    pretrain(recipe, broken, device="cpu")
    assert log(broken) == log(whole)
    torch.testing.assert_close(*(load_file(f / "state.safetensors") for f in (whole, broken)), rtol=0, atol=0)
    width = getattr(recipe.network, "embedding_width", 5)
    assert RecPFN(broken).fit(ring(), embeddings=vectors(width=width)).recommend(["u0"]).height == 10


@pytest.mark.parametrize("seed", range(2))
def test_the_loss_falls_on_worlds_that_were_not_trained_on(tmp_path, seed):
    """The first stage learns nothing, and so measures the random start.

    Adaptation alone already does much there, so each world gives it few examples, and the pretrained weights matter.
    """
    values = load_recipe("tiny-evidence").model_dump() | {"seed": seed}
    stage = values["stages"][0] | {"worlds": 40, "examples": 32, "validation_steps": 40, "epochs": 1}
    stage["prior"] |= {"items": (100, 200), "events": 3000}
    values["stages"] = [stage | {"steps": 1, "learning_rate": 1e-12}, stage | {"steps": 200}]
    pretrain(Recipe.parse(values, "a test"), tmp_path)
    assert log(tmp_path)[-1]["validation_loss"] < log(tmp_path)[0]["validation_loss"] - 0.1


def test_a_stage_that_adds_a_group_changes_only_the_scores_of_logs_that_have_it(tmp_path):
    recipe = added_group_recipe()
    with pytest.raises(KeyboardInterrupt):
        pretrain(recipe, tmp_path / "before", on_epoch=stop_after(1, 1))
    assert not Checkpoint.read(tmp_path / "before").config.plan.reads("strengths")
    going_on = {"weights": str(tmp_path / "before"), "stages": recipe.stages[1:]}
    pretrain(recipe.model_copy(update=going_on), tmp_path / "after")

    def change_on(events):
        before, after = (
            RecPFN(tmp_path / name, model_options={"examples": 0}).fit(events).recommend(["u0"])["score"]
            for name in ("before", "after")
        )
        return (after / before - 1).abs().max()

    assert change_on(ring()) < 1e-5
    assert change_on(ring().with_columns(play_count=1 + pl.int_range(pl.len()) % 7)) > 1e-3


def test_a_recipe_with_fewer_groups_leaves_out_the_stage_that_adds_one():
    assert load_recipe("evidence").stages[-1].adds == ("strengths",)
    recipe = recipe_from({"extends": "evidence", "network": {"groups": ["pairs"]}}, "a test")
    assert recipe.stages == load_recipe("evidence").stages[:-1]


def test_early_stopping_keeps_the_best_epoch(tmp_path, monkeypatch):
    ratios, weights = iter([1, 3, 2, 2, 9]), []

    def validate(trainer):
        weights.append(trainer.network.readout.detach().clone())
        return {"mrr_ratio": next(ratios)}

    monkeypatch.setattr(StageTrainer, "validate", validate)
    recipe = load_recipe("tiny-evidence")
    stage = recipe.stages[0].model_copy(update={"epochs": 9, "patience": 2, "steps": 2})
    pretrain(recipe.model_copy(update={"stages": [stage]}), tmp_path, device="cpu")
    assert len(log(tmp_path)) == 4
    assert torch.equal(load_file(tmp_path / "model.safetensors")["readout"], weights[1])
    with pytest.raises(DataError, match="another recipe"):
        pretrain(recipe, tmp_path)


def test_two_processes_share_a_run_through_gloo(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    job = ["--nproc-per-node", "2", "-m", "recpfn", "pretrain", "tiny", "--device", "cpu", "-o", tmp_path / "two"]
    subprocess.run(launch + job, check=True, timeout=300)
    pretrain(load_recipe("tiny"), tmp_path / "one", device="cpu")
    one, two = log(tmp_path / "one"), log(tmp_path / "two")
    assert [row["baseline_mrr"] for row in two] == pytest.approx([row["baseline_mrr"] for row in one])
    assert two[0]["validation_loss"] != one[0]["validation_loss"]  # the second process brought batches of its own


def test_a_curriculum_moves_on_at_its_score_and_resumes(tmp_path):
    ring = {"prior": {"shares": {"chain": 1}, "items": [6, 6]}, "supports": 1, "queries": 2, "worlds_a_batch": 12}
    shared = {"optimiser": "muon", "learning_rate": 6e-3, "decay": False, "steps": 40, "validation_steps": 2}
    network = {"kind": "transformer", "embedding_width": 32, "blocks": 1, "heads": 4, "dropout": 0, "reduce": True}
    stages = [ring | {"epochs": 20, "advance_at": 0.3}, ring | {"epochs": 1, "steps": 2, "scramble": True}]
    recipe = recipe_from({"network": network, "defaults": shared, "stages": stages}, "the test")

    def stop(record):
        if record["steps"] == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pretrain(recipe, tmp_path, on_epoch=stop)
    pretrain(recipe, tmp_path)
    *early, passed, last = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert max(record["mrr"] for record in early) < 0.3 <= passed["mrr"] and (passed["stage"], last["stage"]) == (1, 2)
    assert RecPFN(tmp_path).fit(ring_log(), embeddings=vectors(width=50)).recommend(k=1).height == 150


def test_a_run_of_the_earlier_paper_recipe_goes_on_as_it_began(tmp_path):
    asked, began = load_recipe("paper"), load_recipe("paper").model_dump(mode="json")
    del began["network"]["activation"], began["network"]["scale_tokens"], began["bank"]["random_share"]
    for stage in began["stages"]:
        stage["prior"]["repeats"] = True
    record = {"version": 1, "run": {"recipe": began, "processes": 1}, "position": {"stage": 0}}
    save_file({}, tmp_path / "state", {"recpfn": json.dumps(record)})
    with pytest.warns(match="began with"):
        assert recipe_to_continue(tmp_path / "state", asked).network.activation == "gelu" != asked.network.activation


@pytest.mark.parametrize("fixture", ["run-3-circuit", "run-4-circuit"])
def test_a_run_from_hand_built_weights_keeps_its_weights_and_its_recipe_through_every_slice(tmp_path, fixture):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures" / fixture, tmp_path / "run")
    asked, written = load_recipe("transformer"), Checkpoint.read(run)
    with pytest.warns(match="began with"):
        state = load_state(run / "state.safetensors", recipe_to_continue(run / "state.safetensors", asked), 1)
    restored = Checkpoint(written.config, {name: value.numpy() for name, value in state.weights.items()}, {})
    torch.testing.assert_close(
        untie(restored.network()).state_dict(), written.network().state_dict(), atol=2e-3, rtol=0
    )

    for minutes in (0, math.inf):
        with pytest.warns(match="began with"):
            pretrain(asked, run, device="cpu", minutes=minutes)
    assert [(row["stage"], row["epoch"]) for row in log(run)] == [(1, 1), (1, 2), (1, 3), (2, 1)]


def test_a_tied_run_of_version_5_opens_and_continues(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run-5-tied", tmp_path / "run")
    assert RecPFN(run).fit(ring(), embeddings=vectors()).recommend(["u0"])["source"].to_list() == ["model"] * 10
    pretrain(slots_recipe(), run, device="cpu")
    pretrain(slots_recipe(), tmp_path / "unbroken", device="cpu")
    assert log(run)[-1]["steps"] == log(tmp_path / "unbroken")[-1]["steps"]
    assert log(run)[-1]["loss"] == pytest.approx(log(tmp_path / "unbroken")[-1]["loss"], 0.1)


def test_a_run_goes_on_when_the_checkpoint_that_it_grew_from_is_gone(tmp_path):
    pretrain(recipe_from({"extends": "tiny", "network": {"embedding_width": 8}}, "a test"), tmp_path / "narrow")
    values = {"extends": "tiny", "weights": str(tmp_path / "narrow"), "defaults": {"tied": True}}
    recipe = recipe_from(values, "a test")
    pretrain(recipe, tmp_path / "whole", device="cpu")
    pretrain(recipe, tmp_path / "broken", device="cpu", minutes=0)
    shutil.rmtree(tmp_path / "narrow")
    pretrain(recipe, tmp_path / "broken", device="cpu")
    assert log(tmp_path / "broken") == log(tmp_path / "whole")


@pytest.mark.slow
def test_six_blocks_learn_to_copy_from_random_weights_in_their_recipes_first_stage(tmp_path):
    whole = load_recipe("transformer")
    first = whole.stages[0].model_copy(update={"epochs": 6})
    pretrain(Recipe(network=whole.network_in(first), stages=[first]), tmp_path, device="cpu")
    assert log(tmp_path)[0]["mrr"] < 0.15 and log(tmp_path)[-1]["mrr"] >= 0.45
