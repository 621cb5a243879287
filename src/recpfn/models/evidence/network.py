"""The evidence network: it weighs each candidate's evidence, having read from examples how much each kind counts.

This is the form that pretraining differentiates. Inference runs compiled.py and reading.py, which a test holds to it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recpfn.context.evidence import HEAD
from recpfn.context.examples import ABSENT, Examples
from recpfn.context.layout import CANDIDATE_WIDTH, QUERY_WIDTH
from recpfn.networks.config import EvidenceConfig


class Reading(NamedTuple):
    """All that the network concludes about a log."""

    mood: Tensor  # (mood,): steers the hidden layers
    readout: Tensor  # (learned + CANDIDATE_WIDTH,): the score is linear in it


class EvidenceNetwork(nn.Module):
    def __init__(self, config: EvidenceConfig) -> None:
        super().__init__()
        self.config = config
        hidden, basis = config.hidden, config.learned + CANDIDATE_WIDTH
        self.situation = nn.Sequential(nn.Linear(QUERY_WIDTH + config.mood, hidden), nn.SiLU())
        self.first_bias = nn.Linear(hidden, hidden)
        self.first = nn.Linear(CANDIDATE_WIDTH, hidden, bias=False)
        self.attention = nn.Linear(hidden, 1, bias=False)
        self.steering = nn.Linear(2 * hidden, 2 * hidden)
        self.second = nn.Linear(hidden, hidden, bias=False)
        self.third = nn.Linear(hidden, config.learned)
        self.readout = nn.Parameter(torch.randn(basis) * 0.02)

        self.mood = nn.Sequential(nn.Linear(2 * CANDIDATE_WIDTH + QUERY_WIDTH, config.mood), nn.Tanh())
        self.mixing = nn.Parameter(torch.zeros(basis, basis))
        self.step_sizes = nn.Parameter(torch.zeros(config.rounds, basis))
        self.momentum = nn.Parameter(torch.zeros(config.rounds))
        self.doubt = nn.Parameter(torch.zeros(basis))

    def features(self, candidates: Tensor, queries: Tensor, offsets: Tensor, mood: Tensor) -> Tensor:
        """(queries, candidates, CANDIDATE_WIDTH) -> (queries, candidates, learned)"""
        situation = self.situation(torch.cat([queries, mood.expand(len(queries), -1)], 1))  # (queries, hidden)
        h = self.first(candidates).add_(self.first_bias(situation)[:, None]).relu_()
        head = h[:, :HEAD]  # each candidate is judged against the query's strongest ones
        rivals = ((self.attention(head)[..., 0] + offsets[:, :HEAD]).softmax(1)[:, None] @ head)[:, 0]
        shift, gate = self.steering(torch.cat([situation, rivals], 1))[:, None].chunk(2, -1)
        h = self.second(h).add_(shift).relu_() * (2 * gate.sigmoid())
        return self.third(h).relu_()

    def forward(self, candidates: Tensor, queries: Tensor, offsets: Tensor, reading: Reading) -> Tensor:
        """Logits: (queries, candidates)."""
        learned, raw = reading.readout.split([self.config.learned, CANDIDATE_WIDTH])
        return self.features(candidates, queries, offsets, reading.mood) @ learned + candidates @ raw + offsets

    def basis(self, examples: Examples, mood: Tensor) -> Tensor:
        """What the read-out weighs: (examples, candidates, learned + CANDIDATE_WIDTH)."""
        return torch.cat([self.features(*examples[:3], mood), examples.candidates], -1)

    def blank(self) -> Reading:
        """What the prior alone believes."""
        return Reading(self.readout.new_zeros(self.config.mood), self.readout)

    def read(self, examples: Examples) -> Reading:
        """Infer the log's ways from labelled examples, in one forward pass. Few examples stay near the blank."""
        count = len(examples.right)
        if not count:
            return self.blank()
        rows = torch.arange(count, device=examples.right.device)
        answers = examples.candidates[rows, examples.right]
        usual = ((examples.offsets > ABSENT / 2) * examples.offsets.clamp(min=0).exp())[:, None]
        usual = (usual @ examples.candidates)[:, 0] / usual.sum(-1)
        summary = torch.cat([(answers - usual).mean(0), usual.mean(0), examples.queries.mean(0)])
        mood = self.mood(summary) * count / (count + 20)

        with torch.no_grad():  # three times cheaper in pretraining, and the queries still train these layers
            basis = self.basis(examples, mood)
        answers, readout, step = basis[rows, examples.right], self.readout, torch.zeros_like(self.readout)
        mixing = torch.eye(len(readout), device=readout.device) + self.mixing
        for size, momentum in zip(self.step_sizes, self.momentum, strict=True):
            # Attend over each example's candidates, and see how the answer differs from what was expected.
            attention = (basis @ readout + examples.offsets).softmax(1)
            surprise = answers - (attention[:, None] @ basis)[:, 0]
            spread = (surprise.detach().square().mean(0) + 0.01).sqrt()
            message = (surprise.sum(0) / (count + 50 * self.doubt.exp()) / spread) @ mixing @ mixing.T
            step = momentum.sigmoid() * step + 0.05 * size.exp() * (2 * message).tanh() / spread / 2
            readout = readout + step
        return Reading(mood, readout)
