"""The paper's transformer (Section 3.3): it reads support sequences and predicts the next item's embedding."""

from typing import Any

import torch
from torch import Tensor, nn

from recpfn.models.transformer.attention import TypeA, TypeB, hard_alibi_mask
from recpfn.models.transformer.config import TransformerConfig


class Block(nn.Module):
    """Causal self-attention within each sequence, then cross-attention from the queries to the supports."""

    def __init__(self, layer: type[TypeA] | type[TypeB], config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        own = {"activation": config.activation} if layer is TypeB else {}
        self.within, self.across = (layer(config.width, config.heads, config.dropout, **own) for _ in range(2))

    def look_back(self, x: Tensor, places: Tensor | None = None) -> Tensor:
        """For every token, or for the one at each sequence's entry of `places`."""
        mask = hard_alibi_mask(self.heads, x.shape[1], x.device)
        if places is None:
            return self.within(x, x, mask)
        return self.within(x[torch.arange(len(x)), places, None], x, mask[:, places, None].transpose(0, 1))

    def forward(self, queries: Tensor, supports: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        queries, supports = self.look_back(queries), self.look_back(supports)
        sets, width = len(real), queries.shape[-1]
        # A set with no real token leaves attention nothing to normalise over, so it attends to zeros.
        empty = ~real.any(1, keepdim=True)
        source = supports.reshape(sets, -1, width).masked_fill(empty[..., None], 0)
        answered = self.across(queries.reshape(sets, -1, width), source, (real | empty)[:, None, None])
        return answered.reshape(queries.shape), supports


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        kinds = (config.layers * config.blocks)[: config.blocks]
        self.blocks: Any = nn.ModuleList(Block(TypeA if kind == "A" else TypeB, config) for kind in kinds)
        self.start = nn.Parameter(torch.randn(config.width)) if config.start_token else None

    def forward(self, embeddings: Tensor, queries: Tensor, supports: Tensor) -> Tensor:
        """The embedding predicted after each position: (queries, length, embedding_width).

        `queries` (queries, length) and `supports` (sets, sequences, length) hold rows of `embeddings`, padded on the
        right with -1. There is one set for each query, or one for all.
        """
        real = supports >= 0
        if self.start is not None:
            real = torch.cat([real.any(-1, keepdim=True), real], -1)
        x, context = self._tokens(embeddings, queries), self._tokens(embeddings, supports.flatten(0, 1))
        for block in self.blocks:
            x, context = block(x, context, real.flatten(1))
        return x[:, int(self.config.start_token) :, : self.config.embedding_width]

    def predict(self, embeddings: Tensor, queries: Tensor, supports: Tensor) -> Tensor:
        """The embedding predicted after each query's last item."""
        return self(embeddings, queries, supports)[torch.arange(len(queries)), (queries >= 0).sum(1) - 1]

    def offers(self, embeddings: Tensor, supports: Tensor) -> Tensor:
        """(sequences, length) -> (real tokens, blocks, 2, width): keys and values. No query changes them."""
        x, offered = self._tokens(embeddings, supports), []
        real = (
            torch.arange(x.shape[1], device=x.device) < (supports >= 0).sum(1, keepdim=True) + self.config.start_token
        )
        for block in self.blocks:
            x = block.look_back(x)
            offered += block.across.offer(x[real])
        return torch.stack(offered, 1).unflatten(1, (-1, 2))

    def predict_from(self, embeddings: Tensor, queries: Tensor, offers: Tensor, real: Tensor) -> Tensor:
        """As `predict`, from each query's `offers`: (queries, tokens, blocks, 2, width)."""
        x, last = self._tokens(embeddings, queries), (queries >= 0).sum(1) - 1 + self.config.start_token
        for n, block in enumerate(self.blocks):
            x = block.look_back(x, last if n == len(self.blocks) - 1 else None)
            x = block.across.attend(x, *offers[:, :, n].unbind(2), real[:, None, None])
        return x[:, 0, : self.config.embedding_width]

    def _tokens(self, embeddings: Tensor, items: Tensor) -> Tensor:
        scale = self.config.width**0.5 if self.config.scale_tokens else 1.0
        tokens = embeddings[items] * ((items >= 0) * scale)[..., None]
        tokens = nn.functional.pad(tokens, (0, self.config.spare_width))
        return tokens if self.start is None else torch.cat([self.start.expand(len(tokens), 1, -1), tokens], 1)
