"""Tied weights and growing: cheap ways to train and run a wide transformer.

Cut a token into slots of equal width. Whitened embeddings favour no direction, so a good weight matrix only mixes
whole slots: it is kron(G, I) for a smaller matrix G. A tied network trains G alone, which takes fewer operations
and far fewer examples. Its checkpoint holds G alone too. `untie` writes the ordinary matrices out.

Growing makes each axis a slot. The wide network then runs several copies of the narrow one, each on its own share of
the axes, and the copies attend together. So it does at once all that the narrow one did, with less noise.
"""

import math
from collections.abc import Mapping, Sized

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from recpfn.paper.config import TransformerConfig
from recpfn.paper.network import Transformer

WIDE_SLOT = 16  # from this width, a product for each token is quicker than transposing the tokens
FIRST_MIX = "blocks.0.within.query.mix"  # a weight that every tied network has, with a row for each slot


class SlotLinear(nn.Module):
    """A linear layer whose matrix is kron(mix, I), with an identity of the width `slot`."""

    def __init__(self, mix: Tensor, slot: int, bias: nn.Parameter | None = None) -> None:
        super().__init__()
        self.slot = slot
        self.mix = nn.Parameter(mix)
        self.bias = bias

    @property
    def weight(self) -> Tensor:
        return torch.kron(self.mix, torch.eye(self.slot, device=self.mix.device))

    def forward(self, tokens: Tensor) -> Tensor:
        slots = tokens.reshape(-1, self.mix.shape[1], self.slot)
        if self.slot >= WIDE_SLOT:
            mixed = torch.bmm(self.mix.expand(len(slots), -1, -1), slots)
        else:
            mixed = (slots.transpose(1, 2).contiguous() @ self.mix.T).transpose(1, 2)
        mixed = mixed.reshape(*tokens.shape[:-1], -1)
        return mixed if self.bias is None else mixed + self.bias


class SlotVector(nn.Module):
    """Makes a vector from one number for each slot, which fills the slot's `slot` axes."""

    def __init__(self, slot: int) -> None:
        super().__init__()
        self.ones = nn.Buffer(torch.ones(slot), persistent=False)

    def forward(self, numbers: Tensor) -> Tensor:
        return torch.kron(numbers, self.ones)

    def right_inverse(self, vector: Tensor) -> Tensor:
        return vector.reshape(-1, len(self.ones)).mean(1)


def count_slots(weights: Mapping[str, Sized]) -> int | None:
    """Return the number of slots of the network that has these weights, or None if its matrices are free."""
    return len(weights[FIRST_MIX]) if FIRST_MIX in weights else None


def build_for(config: TransformerConfig, stored: Mapping[str, Sized]) -> Transformer:
    """Return a network into which a checkpoint's weights can be loaded, whether its matrices are tied or free."""
    network = _blank_network(config)
    slots = count_slots(stored)
    if slots and config.width % slots == 0:  # otherwise loading says that the weights do not fit
        _tie_in_place(network, slots)
    return network


def tie_matrices(network: Transformer, slots: int) -> Transformer:
    """Return a new network with the nearest matrices that mix whole slots. Its gains and biases stay free."""
    tied = untie(network)
    _tie_in_place(tied, slots)
    return tied


def tie(network: Transformer, slots: int) -> Transformer:
    """Do as `tie_matrices`, and also leave each slot a single gain and a single bias."""
    tied = tie_matrices(network, slots)
    slot = network.config.width // slots
    for name, value in list(tied.named_parameters()):
        if value.ndim == 1:
            module_name, _, field = name.rpartition(".")
            parametrize.register_parametrization(tied.get_submodule(module_name), field, SlotVector(slot))
    return tied


@torch.no_grad()
def untie(network: Transformer) -> Transformer:
    """Return a new network with free weights that computes the same function."""
    dense = _blank_network(network.config)
    for name, value in dense.named_parameters():
        module_name, _, field = name.rpartition(".")
        value.copy_(getattr(network.get_submodule(module_name), field))
    return dense


def to_stored_form(network: Transformer) -> Transformer:
    """Return the network as a checkpoint holds it: tied matrices stay tied, and all vectors are written out."""
    slots = count_slots(network.state_dict())
    return network if slots is None else tie_matrices(network, slots)


def can_grow(narrow: TransformerConfig, wide: TransformerConfig) -> bool:
    """Tell whether `wide` is `narrow` at a whole multiple of its width, which may be 1."""
    return wide.width % narrow.width == 0 and narrow.at_width(wide.width) == wide


@torch.no_grad()
def grow(narrow: Transformer, width: int) -> Transformer:
    """Return a network with free weights that runs as many copies of the narrow one as `width` holds."""
    copies = width // narrow.config.width
    wide = _blank_network(narrow.config.at_width(width))
    for name, value in untie(narrow).named_parameters():
        grown = value.repeat_interleave(copies) if value.ndim == 1 else torch.kron(value, torch.eye(copies))
        if name.endswith(".query.weight"):  # a head now sums over all copies, and divides by only their number's root
            grown /= math.sqrt(copies)
        wide.get_parameter(name).copy_(grown)
    return wide


def _blank_network(config: TransformerConfig) -> Transformer:
    with torch.random.fork_rng([]):  # its random weights are overwritten, so they must not advance the run's stream
        return Transformer(config)


def _tie_in_place(network: Transformer, slots: int) -> None:
    slot = network.config.width // slots
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            blocks = layer.weight.detach().reshape(layer.out_features // slot, slot, -1, slot)
            mix = blocks.diagonal(dim1=1, dim2=3).mean(-1)
            network.set_submodule(name, SlotLinear(mix, slot, layer.bias))
