import json

import numpy as np
import pytest

from recpfn import DataError
from recpfn.pretrain.recipe import RECIPES, Recipe, load_recipe
from recpfn.pretrain.schedule import learning_rate
from recpfn.zoo.checkpoint import SHIPPED


def recorded_stages(run):
    """Each stage of a recorded run with its network, after those of the run from whose weights it went on."""
    assert run["recipe"].pop("start", "random") == "random"  # a key of the records from before version 5
    recipe = Recipe.parse(run["recipe"], "a record")
    assert (recipe.weights is None) == ("earlier_run" not in run)
    return [*(recorded_stages(run["earlier_run"]) if recipe.weights else []), *stages_of(recipe)]


def stages_of(recipe):
    start = recipe.seed, recipe.bank
    return [(start, recipe.network_in(stage), stage.model_copy(update={"width": None})) for stage in recipe.stages]


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_weights_are_small_and_come_from_a_whole_run_of_their_recipe(name):
    record, recipe = json.loads((SHIPPED[name] / "config.json").read_bytes())["pretraining"], load_recipe(name)
    assert recipe.weights is None and recorded_stages(record) == stages_of(recipe)
    most = [stage.epochs * stage.steps for stage in recipe.stages]
    least = [stage.steps if stage.advance_at else own for stage, own in zip(recipe.stages, most, strict=True)]
    assert sum(least) <= record["steps"] + record.get("earlier_run", {}).get("steps", 0) <= sum(most)
    assert (SHIPPED[name] / "model.safetensors").stat().st_size < 16_000_000


@pytest.mark.parametrize("name", ["transformer", "paper-code"])
def test_the_recipes_of_the_papers_size_start_from_random_weights_with_the_authors_norms(name):
    recipe = load_recipe(name)
    assert recipe.weights is None
    assert (recipe.network.blocks, recipe.network.heads, recipe.network.width) == (6, 8, 384)
    assert recipe.network.norms == "branch"


def test_the_papers_rate_warms_up_for_six_epochs_and_then_decays():
    stage = load_recipe("paper").stages[0]
    rates = [learning_rate(stage, 500 * epoch) for epoch in (3, 6, 63, 120)]
    assert rates == pytest.approx([5e-5, 1e-4, 5e-5, 0], abs=1e-7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "learning_rat", "learning_rat: unknown key"),
        ("steps = 6", "steps = 5", "multiple of accumulate"),
        ("graph = 1", "grahp = 1", "grahp"),
        ("patience = 2", "tied = true", "must follow given weights, a narrower network"),
        ("patience = 2", "tied = true\nslots = 16", "either tied or slots"),
        ("patience = 2", "width = 8", "the last width the network's"),
        ("accumulate = 2", "slots = 2", "cannot be divided"),
        ("patience = 2", "slots = 8", "multiples of those before it"),
        ("items = [30, 30]", "items = [30, 30], popularity_shares = [0.5, 0]", "lower end first"),
        ("[network]", "[network", "not valid TOML"),
    ],
)
def test_a_faulty_recipe_names_its_fault(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text((RECIPES / "tiny.toml").read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        load_recipe(str(tmp_path / "mine.toml"))


def test_a_recipe_takes_its_encoders_width_unless_it_names_one(tmp_path, monkeypatch):
    monkeypatch.setattr("recpfn.pretrain.recipe.encode", lambda texts, encoder: np.zeros((1, 768)))
    for base, width in (("paper", 768), ("transformer", 336)):
        (tmp_path / "mine.toml").write_text(f'extends = "{base}"\nnetwork.encoder = "mine"')
        recipe = load_recipe(str(tmp_path / "mine.toml"))
        assert (recipe.network.encoder, recipe.network.embedding_width) == ("mine", width)
        assert recipe.stages == load_recipe(base).stages
