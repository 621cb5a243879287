"""The paper's two kinds of attention layer (Section 3.3.3)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def hard_alibi_mask(heads: int, length: int, device: torch.device) -> Tensor:
    """(heads, length, length), True where a token may look. Head i of the first half sees i tokens back."""
    head, position = torch.arange(heads, device=device), torch.arange(length, device=device)
    reach = torch.where(head < heads / 2, head, length)
    back = position[:, None] - position
    return (back >= 0) & (back <= reach[:, None, None])


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, tokens, heads * d) -> (batch, heads, tokens, d)"""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


class Attention(nn.Module):
    """In two halves, so that what a source offers can be kept for the next tokens that ask."""

    def forward(self, z: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        return self.attend(z, *self.offer(source), mask)

    def offer(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and the values, each of the source's shape."""
        raise NotImplementedError

    def attend(self, z: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        raise NotImplementedError


class TypeA(Attention):
    """Eq. 8 to 10: each head's values have the full width, the heads are summed, and there is no FFN."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.value = nn.Linear(heads * width, width, bias=False)
        self.value.weight.data = torch.eye(width).repeat(1, heads)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)

    def offer(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return self.key(source), source

    def attend(self, z: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        # (A Z) W equals A (Z W), and projects the few tokens that ask instead of the many that answer.
        gathered = scaled_dot_product_attention(
            split_heads(self.query(z), self.heads),
            split_heads(keys, self.heads),
            values[:, None].expand(-1, self.heads, -1, -1),
            mask,
            self.dropout.p * self.training,
        )
        return self.norm(z + self.dropout(self.value(gathered.transpose(1, 2).flatten(2))))


class TypeB(Attention):
    """Eq. 11 to 15: ordinary multi-head attention, then a feed-forward network."""

    def __init__(self, width: int, heads: int, dropout: float, activation: str = "gelu") -> None:
        super().__init__()
        self.heads, self.activation = heads, nn.GELU() if activation == "gelu" else nn.ReLU()
        self.query, self.key, self.value, self.output = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.expand, self.contract = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norm, self.final_norm, self.dropout = nn.LayerNorm(width), nn.LayerNorm(width), nn.Dropout(dropout)

    def offer(self, source: Tensor) -> tuple[Tensor, Tensor]:
        return self.key(source), self.value(source)

    def attend(self, z: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        heads = scaled_dot_product_attention(
            split_heads(self.query(z), self.heads),
            split_heads(keys, self.heads),
            split_heads(values, self.heads),
            mask,
            self.dropout.p * self.training,
        )
        z = self.norm(z + self.dropout(self.output(heads.transpose(1, 2).flatten(2))))
        return self.final_norm(z + self.dropout(self.contract(self.activation(self.expand(z)))))
