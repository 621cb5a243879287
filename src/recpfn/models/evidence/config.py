"""The evidence network's shape, and the names of what it reads, as recipes and checkpoints state them."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from recpfn.data.encoder import DEFAULT_ENCODER
from recpfn.settings import Settings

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


class EvidenceConfig(Settings):
    """The defaults are those of a version 1 checkpoint, and must stay so.

    Generation 2 has another read-out and reading, and is asked otherwise: it tells the next step from the next visit,
    takes orders as sets, and gives scores that no filter changes. `groups` is short for all the features of those.
    """

    kind: Literal["evidence"] = "evidence"
    generation: Literal[1, 2] = 1
    encoder: str = DEFAULT_ENCODER
    hidden: PositiveInt = 64
    learned: PositiveInt = 32  # the width of the last layer
    context: int = Field(16, ge=0)  # the log's context vector
    rounds: int = Field(4, ge=0)
    heads: PositiveInt = 1  # of the attention to the best-retrieved candidates
    features: tuple[str, ...] = FIRST_FEATURES
    query_features: tuple[str, ...] = FIRST_QUERY_FEATURES
    retrievers: tuple[str, ...] = FIRST_RETRIEVERS

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        if "mood" in values:  # a recipe may extend one that says "context"
            values["context"] = values.pop("mood")
        if "groups" in values:
            from recpfn.features.plan import names_in

            values["features"], values["query_features"] = names_in(values.pop("groups"))
        return values

    @property
    def mood(self) -> int:
        return self.context

    @property
    def plan(self) -> "Plan":
        from recpfn.features.plan import Plan

        return Plan.named(self.features, self.query_features, self.retrievers)

    @property
    def basis(self) -> int:
        """The hidden units that the read-out weighs, beside the features themselves."""
        return self.learned + self.hidden * (self.generation == 2)
