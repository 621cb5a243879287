"""Recipes: TOML files that say all there is to say about a pretraining run."""

import tomllib
from itertools import pairwise, starmap, zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from recpfn.errors import DataError
from recpfn.model.config import QUESTIONS, EvidenceConfig
from recpfn.paper.config import TransformerConfig
from recpfn.prior.mixture import LARGEST_DENSE, PAPER_PRIORS, Mixture
from recpfn.settings import Settings
from recpfn.text.encoder import encode

RECIPES = Path(__file__).parent / "recipes"


class BankSettings(Settings):
    """Where the vectors of a transformer's synthetic items come from."""

    titles: NonNegativeInt = 0  # how many to compose and encode; with 0 all vectors are random
    random_share: Annotated[float, Field(ge=0, le=1)] = 0.5  # of the catalogues, which get random vectors
    one_topic: bool = False  # draw each catalogue from one topic


class Stage(Settings):
    """A part of a run with one prior and one schedule."""

    prior: Mixture
    worlds: NonNegativeInt = 0  # in a pool that is made once and kept on disk; with 0 every batch has a new world
    examples: PositiveInt = 512  # kept for each world of a pool

    epochs: PositiveInt
    steps: PositiveInt  # batches in an epoch, in each process
    validation_steps: PositiveInt
    accumulate: PositiveInt = 1  # batches in one update of the weights
    learning_rate: PositiveFloat
    warmup_epochs: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 5  # the largest norm of a gradient
    patience: PositiveInt | None = None  # epochs with no better validation score before the stage ends on its best
    advance_at: Annotated[float, Field(gt=0, le=1)] | None = None  # the validation MRR@10 at which the stage ends
    decay: bool = True  # whether the learning rate falls to zero over the epochs
    optimiser: Literal["adamw", "muon"] = "adamw"
    queries: PositiveInt = 16  # from each world of a batch
    save_every: PositiveInt = 1  # epochs; the run is also saved at the end of a stage and of a slice

    networks: Literal["next_event", "pointwise"] = "next_event"  # which of the evidence networks it trains
    # Feature groups that the next-event network reads from this stage on. Only their weights are trained in it.
    adds: tuple[str, ...] = ()
    supports: PositiveInt = 128  # of the transformer, or rows that a pointwise read-out adapts to

    # The other keys are for the transformer alone.
    worlds_a_batch: PositiveInt = 1  # whose items are all negatives to each other
    selected: bool = False  # each query gets its own supports from the selector, and only its last position is scored
    selection: Literal["overlap", "jaccard"] = "overlap"  # how the selector ranks: by Eq. 16, or as the authors' code
    any_position: bool = False  # a query may end anywhere in a held-out user's history, and not only at its end
    scramble: bool = False  # permute and flip the axes of each batch, so that a pool's vectors cannot be memorised
    negatives: PositiveInt = 512  # catalogue items sampled for the softmax
    distractors: NonNegativeInt = 0  # random vectors added to them, which stand for a larger catalogue
    width: PositiveInt | None = None  # of a token in this stage, if less than the network's; a later stage grows it
    tied: bool = False  # keep the ties that the matrices have, or those that growing leaves in them
    slots: PositiveInt | None = None  # tie all weights anew, so that they mix this many slots of a token
    on_device: bool = False  # make the batches with tensor operations on the training device
    compile: bool = False  # with on_device on a GPU, fuse the network's kernels first, which takes about a minute

    @model_validator(mode="after")
    def _check_accumulation(self) -> Self:
        if self.steps % self.accumulate:
            raise ValueError("steps must be a multiple of accumulate")
        return self

    @model_validator(mode="after")
    def _check_added_groups(self) -> Self:
        if self.adds and self.networks != "next_event":
            raise ValueError("adds is for the next-event network")
        if self.adds and (self.weight_decay or self.optimiser != "adamw"):
            raise ValueError('adds needs weight_decay = 0 and optimiser = "adamw", which leave the other weights alone')
        return self


class Recipe(Settings):
    """A network, how it starts, and the stages that train it."""

    seed: NonNegativeInt = 0
    network: Annotated[EvidenceConfig | TransformerConfig, Field(discriminator="kind")]
    # A checkpoint's folder or shipped name, to start from in place of random weights. A narrower transformer is grown.
    weights: str | None = None
    bank: BankSettings = BankSettings()
    stages: Annotated[list[Stage], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        for stage in self.stages:
            if isinstance(self.network, EvidenceConfig):
                if stage.worlds_a_batch > 1 or stage.on_device:
                    raise ValueError("worlds_a_batch and on_device are for the transformer")
            elif stage.adds:
                raise ValueError("adds is for the next-event network")
            elif stage.on_device and not stage.worlds and not _can_be_sampled_on_device(stage, self.network):
                raise ValueError(
                    "on_device needs a pool of worlds, unless the priors are graph and latent, items is one size of at "
                    f"most {LARGEST_DENSE}, and selected, any_position, whiten, reduce and fingerprint are off"
                )
        return self

    @model_validator(mode="after")
    def _check_ties(self) -> Self:
        has_ties = [self.weights is not None]
        for before, stage in pairwise(self.stages):
            has_ties.append(before.tied or self.network_in(before) != self.network_in(stage))
        for stage, can_be_tied in zip(self.stages, has_ties, strict=True):
            if stage.tied and stage.slots:
                raise ValueError("give either tied or slots")
            if stage.tied and not can_be_tied:
                raise ValueError("a tied stage must follow given weights, a narrower network or another tied stage")
        return self

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        network = self.network
        if not isinstance(network, TransformerConfig):
            if any(stage.width or stage.slots for stage in self.stages):
                raise ValueError("width and slots are for the transformer")
            return self
        widths = [stage.width or network.width for stage in self.stages]
        slots = [stage.slots or width for stage, width in zip(self.stages, widths, strict=True)]
        steps_up = [*pairwise(widths), *pairwise(slots), *zip(slots, widths, strict=True)]
        if widths[-1] != network.width or any(larger % smaller for smaller, larger in steps_up):
            raise ValueError(
                "a stage's width and slots must be multiples of those before it, its width a multiple of its slots, "
                "and the last width the network's"
            )
        network.at_width(slots[0])
        if network.fingerprint_width and any(stage.scramble for stage in self.stages):
            raise ValueError("scramble would mix the fingerprint's axes with the others")
        return self

    def network_in(self, stage: Stage) -> EvidenceConfig | TransformerConfig:
        """Return the network's shape during a stage."""
        if isinstance(self.network, TransformerConfig):
            return self.network.at_width(stage.width) if stage.width else self.network
        later_stages = self.stages[self.stages.index(stage) + 1 :]
        return self.network.without_groups([group for later in later_stages for group in later.adds])


def _can_be_sampled_on_device(stage: Stage, network: TransformerConfig) -> bool:
    prior = stage.prior
    has_one_size = prior.items[0] == prior.items[1] <= LARGEST_DENSE
    needs_the_host = stage.selected or stage.any_position or network.whiten or network.reduce or network.fingerprint
    return prior.shares.keys() <= set(PAPER_PRIORS) and has_one_size and not needs_the_host


def load_recipe(name: str) -> Recipe:
    """Read a TOML file, or the recipe of this name that comes with recpfn."""
    return recipe_from(_read(name), name)


def recipe_from(values: dict[str, Any], source: str) -> Recipe:
    """Build a recipe from the keys of a TOML file.

    `extends` names a recipe that comes with recpfn, which the other keys change. `defaults` holds keys for every
    stage that does not set them. A transformer that names an encoder and no width gets the encoder's width.
    """
    values = dict(values)
    if "extends" in values:
        values = _merge(_read(str(values.pop("extends"))), values)
    if isinstance(values.get("defaults"), dict) and isinstance(values.get("stages"), list):
        defaults = values.pop("defaults")
        values["stages"] = [_merge(defaults, stage) for stage in values["stages"]]
    network: Any = values.get("network")
    is_transformer = isinstance(network, dict) and network.get("kind") != "evidence"
    if isinstance(network, dict) and not is_transformer:
        values["network"] = _with_shipped_evidence_network(network)
    if is_transformer and "encoder" in network and "embedding_width" not in network:
        width = encode(["width"], str(network["encoder"])).shape[1]
        values["network"] = network | {"embedding_width": width}
    return _without_idle_stages(Recipe.parse(values, source))


def _without_idle_stages(recipe: Recipe) -> Recipe:
    """Drop the stages that add groups which the network does not read, as when a recipe extends one with fewer."""
    network = recipe.network
    if not isinstance(network, EvidenceConfig):
        return recipe
    stages = [stage for stage in recipe.stages if not stage.adds or network.without_groups(stage.adds) != network]
    if not stages:
        raise DataError("The recipe's stages add only groups that its network does not read. List them in `groups`.")
    return recipe.model_copy(update={"stages": stages})


def _with_shipped_evidence_network(network: dict[str, Any]) -> dict[str, Any]:
    """Fill in the keys that an evidence network's table leaves out, from the recipe of the shipped one."""
    shipped = _read("evidence")["network"]
    for own, default in [(network, shipped), *((network.get(name, {}), shipped[name]) for name in QUESTIONS)]:
        if "features" in own:  # which `groups` would replace
            default.pop("groups", None)
            default.pop("also", None)
    return _merge(shipped, network)


def _read(name: str) -> dict[str, Any]:
    shipped = {path.stem: path for path in RECIPES.glob("*.toml")}
    try:
        return tomllib.loads(shipped.get(name, Path(name)).read_text(encoding="utf-8-sig"))
    except OSError as error:
        names = ", ".join(sorted(shipped))
        raise DataError(f"There is no recipe {name!r}. Name a TOML file or one of {names}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{name} is not valid TOML: {error}") from error


def _merge(base: Any, changes: Any) -> Any:
    """Apply the changes to tables key by key, and to stages one by one. A prior's shares are replaced whole."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: new if key == "shares" else _merge(base.get(key), new) for key, new in changes.items()}
    if isinstance(base, list) and isinstance(changes, list) and all(isinstance(part, dict) for part in changes):
        return list(starmap(_merge, zip_longest(base, changes, fillvalue={})))
    return changes
