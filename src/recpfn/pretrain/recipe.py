"""Recipes: TOML files that say all there is to say about a pretraining run."""

import tomllib
from itertools import starmap, zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from recpfn.data.encoder import encode
from recpfn.errors import DataError
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.transformer.config import TransformerConfig
from recpfn.prior.mixture import Mixture
from recpfn.settings import Settings

RECIPES = Path(__file__).parent / "recipes"


class BankSettings(Settings):
    titles: NonNegativeInt = 0  # how many to encode; with 0 all vectors are random
    random_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    one_topic: bool = False


class Stage(Settings):
    prior: Mixture
    worlds: NonNegativeInt = 0  # a pool that is made once and kept on disk; with 0 every batch has a new world
    examples: PositiveInt = 512  # kept for each world of a pool

    epochs: PositiveInt
    steps: PositiveInt  # batches an epoch, in each process
    validation_steps: PositiveInt
    accumulate: PositiveInt = 1  # batches to one update of the weights
    learning_rate: PositiveFloat
    warmup_epochs: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 5
    patience: PositiveInt | None = None  # epochs with no better validation score before the stage ends on its best
    advance_at: Annotated[float, Field(gt=0, le=1)] | None = None  # the validation MRR@10 at which the stage ends
    decay: bool = True  # whether the learning rate falls to zero over the epochs
    optimiser: Literal["adamw", "muon"] = "adamw"
    queries: PositiveInt = 16  # from each world of a batch

    # For the transformer alone.
    worlds_a_batch: PositiveInt = 1  # whose items are all negatives to each other
    supports: PositiveInt = 128
    selected: bool = False  # each query gets its own supports from the selector, and its last position is scored
    scramble: bool = False  # permute and flip the axes of each batch, so that a pool's vectors cannot be memorised
    negatives: PositiveInt = 512  # catalogue items sampled for the softmax
    distractors: NonNegativeInt = 0  # random vectors added to them, which stand for a larger catalogue
    tied: bool = False  # see tied.py

    @model_validator(mode="after")
    def _check_accumulation(self) -> Self:
        if self.steps % self.accumulate:
            raise ValueError("steps must be a multiple of accumulate")
        return self


class Recipe(Settings):
    seed: NonNegativeInt = 0
    network: Annotated[EvidenceConfig | TransformerConfig, Field(discriminator="kind")]
    start: Literal["random", "copying"] = "random"
    weights: str | None = None  # a checkpoint folder of the same network, to start from in place of random weights
    bank: BankSettings = BankSettings()
    stages: Annotated[list[Stage], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_circuit(self) -> Self:
        tied, network = [stage.tied for stage in self.stages], self.network
        if isinstance(network, EvidenceConfig) and any(stage.worlds_a_batch > 1 for stage in self.stages):
            raise ValueError("worlds_a_batch is for the transformer")
        if self.weights is not None and self.start == "copying":
            raise ValueError("give either weights or a copying start")
        if self.start == "copying" or any(tied):
            shaped = isinstance(network, TransformerConfig) and network.spare_width * network.heads == network.width
            if not (shaped and isinstance(network, TransformerConfig) and network.heads >= 4 and network.start_token):
                raise ValueError("a copying start needs a start token, 4 heads or more, and a spare width of one head")
            if network.layers == "B":
                raise ValueError("a copying start needs a first block of type A")
            if self.start != "copying" or tied != sorted(tied, reverse=True):
                raise ValueError('tied stages come first, and need start = "copying"')
        return self


def load_recipe(name: str) -> Recipe:
    """A TOML file, or the name of a recipe that comes with recpfn."""
    return recipe_from(_read(name), name)


def recipe_from(values: dict[str, Any], source: str) -> Recipe:
    """`extends` names a recipe that comes with recpfn, which the other keys change. An encoder brings its width.

    `defaults` holds keys for every stage that does not set them.
    """
    if "extends" in values:
        values = _merged(_read(str(values["extends"])), {key: v for key, v in values.items() if key != "extends"})
    if isinstance(shared := values.get("defaults"), dict) and isinstance(values.get("stages"), list):
        stages = [_merged(shared, stage) for stage in values["stages"]]
        values = {key: value for key, value in values.items() if key != "defaults"} | {"stages": stages}
    network: Any = values.get("network")
    is_transformer = isinstance(network, dict) and network.get("kind") != "evidence"
    if is_transformer and "encoder" in network and "embedding_width" not in network:
        values = _merged(values, {"network": {"embedding_width": encode(["width"], str(network["encoder"])).shape[1]}})
    return Recipe.parse(values, source)


def _read(name: str) -> dict[str, Any]:
    named = {path.stem: path for path in RECIPES.glob("*.toml")}
    try:
        return tomllib.loads(named.get(name, Path(name)).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DataError(
            f"There is no recipe {name!r}. Name a TOML file or one of {', '.join(sorted(named))}."
        ) from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{name} is not valid TOML: {error}") from error


def _merged(base: Any, changes: Any) -> Any:
    """Tables key by key, and stages in turn. A prior's shares are replaced whole."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: new if key == "shares" else _merged(base.get(key), new) for key, new in changes.items()}
    if isinstance(base, list) and isinstance(changes, list) and all(isinstance(part, dict) for part in changes):
        return list(starmap(_merged, zip_longest(base, changes, fillvalue={})))
    return changes
