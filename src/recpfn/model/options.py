"""The options of the evidence network that a user may set."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from recpfn.io.names import listing
from recpfn.model.config import EvidenceConfig
from recpfn.model.next_event.examples import CANDIDATES
from recpfn.settings import Settings
from recpfn.signals.core.query import HEAD
from recpfn.signals.registry import GROUPS


def _known_group(name: str) -> str:
    names = [group.name for group in GROUPS]
    if name not in names:
        raise ValueError(f"there is no group {name!r}, but {listing(names)}")
    return name


class EvidenceOptions(Settings):
    candidates: Annotated[int, Field(ge=HEAD, le=5000)] = CANDIDATES
    examples: Annotated[int, Field(ge=0, le=100_000)] = 8000  # the most that are held out to adapt to the log
    novelty: Annotated[float, Field(ge=0, le=1)] = 0  # the least probability of a new item; see probabilities.py
    without: tuple[Annotated[str, AfterValidator(_known_group)], ...] = ()  # groups of evidence to hide, for ablations


class Setup(NamedTuple):
    """A checkpoint with the user's settings: all that a scorer is before it has seen a log."""

    config: EvidenceConfig
    weights: dict[str, np.ndarray]
    options: EvidenceOptions
    seed: int
    calibrated: bool
