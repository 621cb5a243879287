"""The names and shapes of the weights in a checkpoint of the default model."""

from recpfn.model.config import EvidenceConfig
from recpfn.model.network import Shapes
from recpfn.model.next_event.network import NextEventNetwork
from recpfn.model.pointwise.network import PointwiseNetwork


def weight_shapes(config: EvidenceConfig) -> Shapes:
    """Return the shape of each weight of the four networks."""
    shapes = NextEventNetwork.weight_shapes(config)
    for name, part in config.pointwise.items():
        shapes |= PointwiseNetwork.weight_shapes(name, part)
    return shapes
