"""The embedding bank that synthetic items draw their vectors from: encoded titles, and random directions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recpfn.prior.titles import compose_titles
from recpfn.text.encoder import encode
from recpfn.text.vectors import unit, whiten


@dataclass(frozen=True)
class Bank:
    width: int
    vectors: np.ndarray | None = None  # (topics, titles, width); None for a bank of random vectors alone
    random_share: float = 0.5  # of catalogues that get random vectors
    one_topic: bool = False  # draw a catalogue from one topic, as a real shop's is

    @classmethod
    def build(cls, encoder: str, size: int, random_share: float, one_topic: bool, device: str = "cpu") -> Self:
        """Encode about `size` composed titles. The encoder's cache makes a second call quick."""
        topics = compose_titles(size)
        vectors = encode([title for titles in topics.values() for title in titles], encoder, device, exact=True)
        width = vectors.shape[1]
        return cls(width, unit(vectors).reshape(len(topics), -1, width), random_share, one_topic)

    def project(self, width: int) -> Self:
        """Return the bank on its `width` principal axes."""
        if self.vectors is None or width == self.width:
            return replace(self, width=width)
        vectors = whiten(self.vectors.reshape(-1, self.width), width, power=0)
        return replace(self, width=width, vectors=vectors.reshape(*self.vectors.shape[:2], width))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` different unit vectors. Random ones make up what the bank lacks."""
        drawn = np.empty((0, self.width), np.float32)
        if self.vectors is not None and rng.random() >= self.random_share:
            pool = rng.choice(self.vectors) if self.one_topic else self.vectors.reshape(-1, self.width)
            drawn = rng.choice(pool, min(count, len(pool)), replace=False)
        random = unit(rng.standard_normal((count - len(drawn), self.width), np.float32))
        return np.concatenate([drawn, random])
