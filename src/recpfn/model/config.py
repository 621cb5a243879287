"""The evidence network's shape, and the names of what it reads, as recipes and checkpoints state them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from recpfn.settings import Settings

if TYPE_CHECKING:  # a pretraining kit imports this module where Numba, which the features need, may be lacking
    from recpfn.signals.gathering.plan import Plan

# The pointwise networks, and the questions that each has a read-out for.
QUESTIONS = {
    "customers": ("visit", "window"),
    "relations": ("similar", "together"),
    "trends": ("trending", "newcomers"),
}


class NetworkConfig(Settings):
    """The shape of one network and the names of what it reads. `groups` is short for all the features of those."""

    hidden: PositiveInt
    learned: PositiveInt  # the width of the last layer
    features: tuple[str, ...] = ()
    query_features: tuple[str, ...] = ()
    retrievers: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _expand_groups(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "groups" not in values:
            return values
        from recpfn.signals.gathering.plan import names_in

        values = dict(values)
        features, query_features = names_in(values.pop("groups"))
        features += values.pop("also", [])  # single features of other groups
        return values | {"features": features, "query_features": query_features}

    @property
    def plan(self) -> "Plan":
        from recpfn.signals.gathering.plan import Plan

        return Plan.from_names(self.features, self.query_features, self.retrievers)

    def without_groups(self, groups: Collection[str]) -> Self:
        """Return the same network, less the features of these groups."""
        from recpfn.signals.gathering.plan import names_in

        features, query_features = names_in(list(groups))
        return self.model_copy(
            update={
                "features": tuple(name for name in self.features if name not in features),
                "query_features": tuple(name for name in self.query_features if name not in query_features),
            }
        )


class PointwiseConfig(NetworkConfig):
    """A pointwise network. One that names no features is the trend network, whose features are fixed."""

    @property
    def n_features(self) -> int:
        from recpfn.signals.demand.trends import N_TREND_FEATURES

        return len(self.plan.features) or N_TREND_FEATURES


class EvidenceConfig(NetworkConfig):
    """The next-event network, and the pointwise ones. The recipe `evidence` has the values of the shipped ones."""

    kind: Literal["evidence"] = "evidence"
    encoder: str
    context: NonNegativeInt  # the width of the log's context vector
    rounds: NonNegativeInt  # of fitting the read-out
    heads: PositiveInt  # of the attention to the best-retrieved candidates
    customers: PointwiseConfig
    relations: PointwiseConfig
    trends: PointwiseConfig

    @property
    def pointwise(self) -> dict[str, PointwiseConfig]:
        """The pointwise networks, by name."""
        return {name: getattr(self, name) for name in QUESTIONS}
