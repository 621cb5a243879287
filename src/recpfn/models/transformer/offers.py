"""A cache of what support windows offer the transformer's queries. These are most of its work."""

import numpy as np
import torch
from torch import Tensor

from recpfn.data.sequences import Sequences, offsets_of
from recpfn.models.transformer.network import Transformer

BYTES = 256 << 20
WINDOWS_AT_ONCE = 64


class OfferCache:
    """Emptied whole when it is full. Token 0 is all zeros, which a query with no supports attends to."""

    def __init__(self, network: Transformer, table: Tensor, windows: Sequences) -> None:
        self.network, self.table, self.windows = network, table, windows
        self.sizes = windows.lengths + network.config.start_token
        self.starts, self.used = np.zeros(len(windows), np.int64), 1
        self.tokens = table.new_zeros(1, network.config.blocks, 2, network.config.width)

    def offers_of(self, chosen: np.ndarray) -> tuple[Tensor, Tensor]:
        """From each query's windows, padded with -1: its tokens' keys and values, and which tokens are real."""
        picked = chosen[chosen >= 0]
        self._hold(np.unique(picked))
        sizes = self.sizes[picked]
        rows = np.repeat(self.starts[picked] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
        tokens = Sequences(offsets_of(sizes)[offsets_of((chosen >= 0).sum(1))], rows)
        padded = tokens.padded(max(tokens.lengths.max(), 1))
        padded[:, 0] = np.maximum(padded[:, 0], 0)
        places = torch.from_numpy(padded).to(self.table.device)
        return self.tokens[places.clamp(min=0)], places >= 0

    def _hold(self, windows: np.ndarray) -> None:
        if self.used + self.sizes[windows[self.starts[windows] == 0]].sum() > len(self.tokens):
            room = 1 + max(min(BYTES // self.tokens[0].nbytes, self.sizes.sum()), self.sizes[windows].sum())
            if room > len(self.tokens):
                self.tokens = self.tokens.new_empty(room, *self.tokens.shape[1:])
                self.tokens[0] = 0
            self.starts[:], self.used = 0, 1
        missing = windows[self.starts[windows] == 0]
        missing = missing[np.argsort(self.sizes[missing], kind="stable")]  # like lengths need the least padding
        for start in range(0, len(missing), WINDOWS_AT_ONCE):
            rows = missing[start : start + WINDOWS_AT_ONCE]
            taken = self.windows.take(rows)
            items = torch.from_numpy(taken.padded(taken.lengths.max()))
            places = self.used + offsets_of(self.sizes[rows])
            self.tokens[self.used : places[-1]] = self.network.offers(self.table, items.to(self.table.device))
            self.starts[rows], self.used = places[:-1], places[-1]
