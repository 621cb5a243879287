"""The evidence network's shape, and the names of what it reads, as recipes and checkpoints state them."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from recpfn.settings import Settings
from recpfn.text.encoder import DEFAULT_ENCODER

if TYPE_CHECKING:  # a pretraining kit imports this module where Numba, which the features need, may be lacking
    from recpfn.features.plan import Plan

# What a version 1 checkpoint reads, which lists nothing. Its weights depend on this order.
FIRST_FEATURES = (
    *("pairs", "votes", "next_cosine", "near_cosine", "recent_cosine", "matched_next", "matched_later", "matched_near"),
    *("two_steps", "via_factors", "via_text", "after_like_text", "kin_popularity", "popularity", "retrieval_score"),
    *("times_seen", "lately_seen", "own_next", "own_near", "lately_next", "lately_near", "trend", "events_so_far"),
    *("by_taste", "by_flow", "by_broad_taste", "by_broad_flow", "by_same_way_in", "by_text", "by_text_after"),
    *("by_text_before", "by_links", "in_core", "closest_taste", "closest_text", "crowding", "has_text"),
    *("followed_last", "seen", "is_last", "is_second", "recency", "in_session", "time_unseen", "repeat_rate"),
    *("again_rate", "cold", "popularity_gap", "closing_rate", "depth_gap", "shelf_step", "shelf_gap", "age"),
    *("staleness", "age_gap"),
)
FIRST_QUERY_FEATURES = (
    *("length", "own_repeat_rate", "last_popularity", "recent_popularity", "last_again_rate", "last_crowding"),
    *("last_shelf", "last_closing_rate", "taste_coherence", "text_coherence", "taste_focus", "last_gap", "last_tied"),
    *("tied_share", "session_length", "sessions", "wait", "has_waited", "tick", "density", "last_has_text"),
    "has_clock",
)
FIRST_RETRIEVERS = (
    *("history", "partners", "matches", "paths", "text_paths", "sketch_neighbours", "text_neighbours", "latest"),
    "best_sellers",
)


# The pointwise networks of generation 3, and the questions that each has a read-out for.
QUESTIONS = {
    "customers": ("visit", "window"),
    "relations": ("similar", "together"),
    "trends": ("trending", "newcomers"),
}


class NetworkConfig(Settings):
    """The shape of one network and the names of what it reads. `groups` is short for all the features of those."""

    hidden: PositiveInt = 64
    learned: PositiveInt = 32  # the width of the last layer
    features: tuple[str, ...] = ()
    query_features: tuple[str, ...] = ()
    retrievers: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _expand_groups(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "groups" not in values:
            return values
        from recpfn.features.plan import names_in

        values = dict(values)
        features, query_features = names_in(values.pop("groups"))
        features += values.pop("also", [])  # single features of other groups
        return values | {"features": features, "query_features": query_features}

    @property
    def plan(self) -> "Plan":
        from recpfn.features.plan import Plan

        return Plan.named(self.features, self.query_features, self.retrievers)


class PointwiseConfig(NetworkConfig):
    """A pointwise network. One that names no features is the trend network, whose features are fixed."""

    @property
    def n_features(self) -> int:
        from recpfn.tables.trends import N_TREND_FEATURES

        return len(self.plan.features) or N_TREND_FEATURES


class EvidenceConfig(NetworkConfig):
    """The next-event network, and the pointwise ones. The defaults are those of a version 1 checkpoint, and must stay.

    Generation 3 answers every question with a network. See the package `legacy` for the earlier ones.
    """

    kind: Literal["evidence"] = "evidence"
    generation: Literal[1, 2, 3] = 1
    encoder: str = DEFAULT_ENCODER
    context: int = Field(16, ge=0)  # the width of the log's context vector
    rounds: int = Field(4, ge=0)  # of fitting the read-out
    heads: PositiveInt = 1  # of the attention to the best-retrieved candidates
    features: tuple[str, ...] = FIRST_FEATURES
    query_features: tuple[str, ...] = FIRST_QUERY_FEATURES
    retrievers: tuple[str, ...] = FIRST_RETRIEVERS
    customers: PointwiseConfig | None = None
    relations: PointwiseConfig | None = None
    trends: PointwiseConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_first_name_of_context(cls, values: Any) -> Any:
        if isinstance(values, dict) and "mood" in values:
            values = dict(values)
            values["context"] = values.pop("mood")
        return values

    @model_validator(mode="after")
    def _check_pointwise(self) -> Self:
        if len(self.pointwise) != (len(QUESTIONS) if self.generation == 3 else 0):
            raise ValueError("customers, relations and trends belong to generation 3, which needs all of them")
        return self

    @property
    def pointwise(self) -> dict[str, PointwiseConfig]:
        """The pointwise networks, by name."""
        return {name: config for name in QUESTIONS if (config := getattr(self, name)) is not None}

    @property
    def mood(self) -> int:
        """The first release's name for `context`."""
        return self.context

    @property
    def basis(self) -> int:
        """The number of hidden units that the read-out weighs."""
        from recpfn.models.evidence.generations import generation_of

        return generation_of(self).network.count_units(self)
