"""A mixture of the priors, as a recipe states it."""

from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from recpfn.prior.bank import Bank
from recpfn.prior.lessons import chain_world, cluster_world
from recpfn.prior.own import own_world
from recpfn.prior.paper import LONGEST, SHORTEST, paper_world
from recpfn.prior.shop.worlds import shop_world
from recpfn.prior.wide.worlds import wide_world
from recpfn.prior.world import World, log_uniform
from recpfn.settings import Settings

LESSONS = {"chain": chain_world, "clusters": cluster_world}
SMALLEST = 30  # items, of the other priors


def _check_name(name: str) -> str:
    if name not in ("graph", "latent", "wide", "shop", *LESSONS) and not all(name.rpartition(":")):
        raise ValueError('a prior is graph, latent, wide, shop, chain, clusters, or your own as "file.py:function"')
    return name


PriorName = Annotated[str, AfterValidator(_check_name)]
CatalogueSize = Annotated[int, Field(ge=4, le=1_000_000)]
LARGEST_DENSE = 2000  # the paper's priors hold an items × items matrix


class Mixture(Settings):
    shares: Annotated[dict[PriorName, PositiveFloat], Field(min_length=1)]
    items: tuple[CatalogueSize, CatalogueSize]  # the catalogue's size is log-uniform between these
    events: Annotated[int, Field(ge=100)] = 250_000  # about the most in a world
    repeats: bool = True  # in the paper's priors

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if min(self.items) < SMALLEST and self.shares.keys() - LESSONS.keys():
            raise ValueError(f"items must be {SMALLEST} or more, but for the priors chain and clusters")
        return self

    def sample(self, bank: Bank, rng: np.random.Generator, users: int | None = None) -> World:
        """`users` fixes the number of sequences in the paper's priors and the lessons."""
        shares = np.array(list(self.shares.values()))
        name = list(self.shares)[rng.choice(len(shares), p=shares / shares.sum())]
        n_items = round(log_uniform(rng, *sorted(self.items)))
        if name in ("wide", "shop"):
            return (wide_world if name == "wide" else shop_world)(n_items, self.events, bank, rng)
        if name in LESSONS:
            return LESSONS[name](min(n_items, LARGEST_DENSE), users or min(4 * n_items, self.events), bank, rng)
        if name != "graph" and name != "latent":
            return own_world(name, n_items, self.events, bank, rng)
        n_items = min(n_items, LARGEST_DENSE)
        events = min(n_items * log_uniform(rng, 5, 60), self.events)
        return paper_world(name, n_items, users or int(2 * events / (SHORTEST + LONGEST)), self.repeats, bank, rng)
