"""The generations of the evidence network, and the classes that run each."""

from typing import NamedTuple

from recpfn.models.evidence.base import NextEventScorer
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.labelling import Labeller
from recpfn.models.evidence.legacy.first import FirstScorer
from recpfn.models.evidence.legacy.second import SecondScorer
from recpfn.models.evidence.network import Network, Shapes
from recpfn.models.evidence.pointwise.network import PointwiseNetwork
from recpfn.models.evidence.scorer import EvidenceScorer


class Generation(NamedTuple):
    scorer: type[NextEventScorer]

    @property
    def network(self) -> type[Network]:
        return self.scorer.adapter_class.network_class

    @property
    def labeller(self) -> type[Labeller]:
        return self.scorer.adapter_class.labeller_class


GENERATIONS = {1: Generation(FirstScorer), 2: Generation(SecondScorer), 3: Generation(EvidenceScorer)}


def generation_of(config: EvidenceConfig) -> Generation:
    return GENERATIONS[config.generation]


def weight_shapes(config: EvidenceConfig) -> Shapes:
    """Return the shape of each of a checkpoint's weights."""
    shapes = generation_of(config).network.weight_shapes(config)
    for name, part in config.pointwise.items():
        shapes |= PointwiseNetwork.weight_shapes(name, part)
    return shapes
