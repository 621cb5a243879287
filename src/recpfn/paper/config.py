"""The transformer's shape, as recipes and checkpoints state it."""

from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from recpfn.settings import Settings
from recpfn.text.encoder import DEFAULT_ENCODER
from recpfn.text.vectors import unit, whiten

WINDOW = 15  # events of a query, and of a support, that the network reads
SIZES: dict[str, dict[str, int]] = {
    "base": {"blocks": 6, "heads": 8},
    "small": {"blocks": 4, "heads": 8},
    "mini": {"blocks": 2, "heads": 8},
}


class TransformerConfig(Settings):
    kind: Literal["transformer"] = "transformer"
    encoder: str = DEFAULT_ENCODER
    embedding_width: int = 384
    blocks: int = 6
    heads: int = 8
    dropout: float = 0.2
    layers: Literal["AB", "A", "B"] = "AB"  # the blocks' types, in turn
    activation: Literal["gelu", "relu"] = "gelu"  # of type B's feed-forward layer
    norms: Literal["stream", "branch"] = "stream"  # what LayerNorm acts on: as in the equations, or the authors' code
    # The paper has none of the following.
    scale_tokens: bool = True  # by the root of the width, which gives their entries the size that LayerNorm's have
    reduce: bool = False  # keep only the catalogue's principal axes, so that its vectors may have any width
    spare_width: int = 0  # room beside the embedding, in which a token can carry its predecessor
    start_token: bool = False  # tells a sequence's first item from a repeated one
    whiten: bool = False
    fingerprint: float = 0  # length of a random vector added to each item, which tells like titles apart
    fingerprint_width: NonNegativeInt = 0  # the embedding's last axes, which that vector has to itself; 0 shares all

    @model_validator(mode="before")
    @classmethod
    def _expand_size(cls, values: dict) -> dict:
        values = dict(values)
        size = values.pop("size", "base")
        if size not in SIZES:
            raise ValueError(f"size must be one of {', '.join(SIZES)}")
        return SIZES[size] | values

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.heads < 1 or self.width % self.heads:
            raise ValueError("embedding_width + spare_width must be a multiple of heads")
        if self.fingerprint_width and not (self.reduce and self.fingerprint and self.text_width > 0):
            raise ValueError("fingerprint_width needs reduce and a fingerprint, and must be under embedding_width")
        return self

    @property
    def width(self) -> int:
        return self.embedding_width + self.spare_width

    @property
    def text_width(self) -> int:
        """The number of an embedding's axes that come from the item's own vector."""
        return self.embedding_width - self.fingerprint_width

    @property
    def start_tokens(self) -> int:
        """The number of tokens that stand before a sequence's first item."""
        return 1 if self.start_token else 0

    def at_width(self, width: int) -> Self:
        """Return this shape with tokens of another width, whose parts keep their proportions."""
        parts = {name: getattr(self, name) for name in ("embedding_width", "spare_width", "fingerprint_width")}
        if width % self.heads or any(part * width % self.width for part in parts.values()):
            raise ValueError(f"a token of width {width} cannot be divided as heads, {', '.join(parts)} ask")
        return self.model_copy(update={name: part * width // self.width for name, part in parts.items()})

    def embed(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a catalogue's vectors as the network takes them. Items with none get random ones."""
        random = unit(rng.standard_normal((len(vectors), self.text_width), np.float32))
        if self.reduce and not self.whiten:
            vectors = whiten(vectors, self.text_width, power=0)
        if self.whiten:  # then rotated, so that each part of the vector holds a like share of it
            rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((self.text_width,) * 2))[0]
            vectors = whiten(vectors, self.text_width, power=1) @ rotation.astype(np.float32)
        has_vector = vectors.any(1, keepdims=True)
        if not self.fingerprint_width:
            return unit(unit(vectors) + random * np.where(has_vector, self.fingerprint, 1).astype(np.float32))
        fingerprints = unit(rng.standard_normal((len(vectors), self.fingerprint_width), np.float32))
        return unit(np.hstack([np.where(has_vector, unit(vectors), random), self.fingerprint * fingerprints]))
