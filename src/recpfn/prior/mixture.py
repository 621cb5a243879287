"""A mixture of the priors, as a recipe states it."""

from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from recpfn.paper.priors.ranges import LONGEST, SHORTEST, PaperPriorSettings
from recpfn.prior.bank import Bank
from recpfn.prior.own import own_world
from recpfn.prior.toys import chain_world, cluster_world
from recpfn.prior.world import World, log_uniform

PAPER_PRIORS = ("graph", "latent")
TOY_PRIORS = {"chain": chain_world, "clusters": cluster_world}  # for the first stages of a curriculum
BUILT_IN = (*PAPER_PRIORS, "wide", "shop", "media", "store", *TOY_PRIORS)
SMALLEST = 30  # items in a world of any prior but the toy ones
LARGEST_DENSE = 2000  # items in a world of the priors that hold an items × items matrix


def _check_name(name: str) -> str:
    names_a_function = all(name.rpartition(":"))
    if name not in BUILT_IN and not names_a_function:
        raise ValueError(f'a prior is {", ".join(BUILT_IN)}, or your own as "file.py:function"')
    return name


PriorName = Annotated[str, AfterValidator(_check_name)]
CatalogueSize = Annotated[int, Field(ge=4, le=1_000_000)]


class Mixture(PaperPriorSettings):
    """Which priors a stage's worlds come from, and how large those are. The inherited keys shape the paper's two."""

    shares: Annotated[dict[PriorName, PositiveFloat], Field(min_length=1)]
    items: tuple[CatalogueSize, CatalogueSize]  # the catalogue's size is log-uniform between these
    events: Annotated[int, Field(ge=100)] = 250_000  # about the most in a world

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if min(self.items) < SMALLEST and not self.is_toy:
            raise ValueError(f"items must be {SMALLEST} or more, but for the priors chain and clusters")
        return self

    @property
    def is_toy(self) -> bool:
        return self.shares.keys() <= TOY_PRIORS.keys()

    def sample(self, bank: Bank, rng: np.random.Generator, users: int | None = None) -> World:
        """Sample one world. `users` fixes the number of sequences in the paper's priors and the toy ones."""
        shares = np.array(list(self.shares.values()))
        name = list(self.shares)[rng.choice(len(shares), p=shares / shares.sum())]
        n_items = round(log_uniform(rng, *sorted(self.items)))
        # The priors that need Numba are imported when they are used, since a pretraining kit may run without it.
        if name == "wide":
            from recpfn.prior.sequences.worlds import wide_world

            return wide_world(n_items, self.events, bank, rng)
        if name in ("shop", "media"):
            from recpfn.prior.funnels.worlds import shop_world

            return shop_world(n_items, self.events, bank, rng, has_strengths=name == "media")
        if name == "store":
            from recpfn.prior.repeat_purchases.worlds import store_world

            return store_world(n_items, self.events, bank, rng)
        if name in PAPER_PRIORS:
            from recpfn.paper.priors.reference import paper_world

            n_items = min(n_items, LARGEST_DENSE)
            events = min(n_items * log_uniform(rng, 5, 60), self.events)
            n_users = users or int(2 * events / (SHORTEST + LONGEST))
            return paper_world(name, n_items, n_users, self, bank, rng)
        if name in TOY_PRIORS:
            n_users = users or min(4 * n_items, self.events)
            return TOY_PRIORS[name](min(n_items, LARGEST_DENSE), n_users, bank, rng)
        return own_world(name, n_items, self.events, bank, rng)
