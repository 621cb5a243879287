"""The copying circuit, and a cheap way to tune it.

Cut a token into slots of one head's width. Whitened embeddings favour no direction, so a good weight matrix only
mixes whole slots: it is kron(G, I) for a small G. A tied network trains those few hundred numbers, at a small part
of the cost. `untie` then writes them out as the ordinary matrices that every checkpoint holds.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from recpfn.models.transformer.attention import TypeA, TypeB
from recpfn.models.transformer.config import TransformerConfig
from recpfn.models.transformer.network import Transformer


class SlotLinear(nn.Module):
    def __init__(self, dense: nn.Linear, slot: int) -> None:
        super().__init__()
        self.slot = slot
        self.mix = nn.Parameter(torch.zeros(dense.out_features // slot, dense.in_features // slot))

    def forward(self, x: Tensor) -> Tensor:
        slots = x.reshape(-1, self.mix.shape[1], self.slot)
        return torch.bmm(self.mix.expand(len(slots), -1, -1), slots).reshape(*x.shape[:-1], -1)


class SlotVector(nn.Module):
    """One number a slot, times a fixed pattern."""

    def __init__(self, pattern: Tensor) -> None:
        super().__init__()
        self.pattern = nn.Buffer(pattern, persistent=False)

    def forward(self, numbers: Tensor) -> Tensor:
        return torch.kron(numbers, self.pattern)

    def right_inverse(self, vector: Tensor) -> Tensor:
        return (vector.reshape(-1, len(self.pattern)) * self.pattern).mean(1)


def tied_copying_circuit(config: TransformerConfig) -> Transformer:
    """A tied network that already copies what followed the query's items in the supports."""
    network, slot = Transformer(config), config.spare_width
    signs = torch.tensor([1.0, -1.0]).repeat(slot)[:slot]
    assert network.start is not None
    network.start.data = torch.cat([torch.zeros(config.embedding_width), signs])
    for module in list(network.modules()):
        if isinstance(module, nn.LayerNorm):
            parametrize.register_parametrization(module, "weight", SlotVector(torch.ones(slot)))
            parametrize.register_parametrization(module, "bias", SlotVector(signs))
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, SlotLinear(child, slot))
    parametrize.register_parametrization(network, "start", SlotVector(signs))
    with torch.no_grad():
        _wire(network)
    return network


def untie(tied: Transformer) -> Transformer:
    with torch.random.fork_rng([]):
        dense = Transformer(tied.config)
    values = {}
    for name, value in dense.state_dict().items():
        owner, _, field = name.rpartition(".")
        module = tied.get_submodule(owner)
        if not isinstance(module, SlotLinear):
            values[name] = getattr(module, field)
        else:
            values[name] = torch.kron(module.mix.cpu(), torch.eye(module.slot)) if field == "weight" else 0 * value
    dense.load_state_dict(values)
    return dense


def _wire(network: Transformer) -> None:
    slots = network.config.heads
    spare, eye = slots - 1, torch.eye(slots)
    mixes = {name.removesuffix(".mix"): value for name, value in network.named_parameters()}
    for name, layer in network.named_modules():
        if isinstance(layer, TypeA | TypeB):  # each layer starts as the identity, with a gradient to follow
            mixes[f"{name}.key"].copy_(0.3 * eye)
        if isinstance(layer, TypeB):
            mixes[f"{name}.value"].copy_(eye)
            mixes[f"{name}.expand"].copy_(0.5 * torch.cat([eye, -eye]))

    # Head 1 averages a token and its predecessor and head 0 sees the token alone: the spare slot gets the difference.
    carry = mixes["blocks.0.within.value"]
    carry[spare, 0], carry[spare, slots] = -1, 2
    query, key, value = (mixes[f"blocks.0.across.{part}"] for part in ("query", "key", "value"))
    key.zero_()
    circuits = [  # (the query's slot, the support's slot, sharpness, how much of the support token is copied)
        (0, spare, 0.7, 1.5),  # what followed the last item
        (spare, spare, 0.5, 0.5),  # what followed the item before it
        (0, 0, 0.0, 1.5),  # everything in the supports
        (0, 0, 0.5, 0.0),  # the last item itself, where it stands beside its predecessor
    ]
    for head, (asking, answering, sharpness, gain) in enumerate(circuits):
        query[head, asking], key[head, answering] = sharpness, 1
        value[:spare, head * slots : head * slots + spare] = gain * eye[:spare, :spare]
