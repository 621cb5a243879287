import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from recpfn.context.examples import ABSENT, Examples
from recpfn.context.layout import CANDIDATE_WIDTH, QUERY_WIDTH
from recpfn.networks.calibration import calibrate
from recpfn.networks.checkpoint import SHIPPED, load_checkpoint
from recpfn.networks.compiled import CompiledNetwork
from recpfn.networks.config import EvidenceConfig
from recpfn.networks.evidence import EvidenceNetwork, Reading
from recpfn.networks.reading import Lesson, read


@pytest.fixture(scope="module")
def network():
    return load_checkpoint(SHIPPED / "evidence")[0]


def examples(count, telling, seed=0):
    """Only the evidence in column `telling` gives the answer away."""
    torch.manual_seed(seed)
    candidates, right = 0.1 * torch.rand(count, 40, CANDIDATE_WIDTH), torch.randint(40, (count,))
    candidates[torch.arange(count), right, telling] += 1
    return Examples(candidates, torch.zeros(count, QUERY_WIDTH), torch.zeros(count, 40), right)


def loss(network, asked, reading):
    return float(cross_entropy(network(*asked[:3], reading), asked.right))


def lesson_of(network, supports, block=100):
    compiled = CompiledNetwork(network.config, {name: value.numpy() for name, value in network.state_dict().items()})
    arrays = Examples(*(part.numpy() for part in supports))
    return Lesson(compiled, [arrays.take(slice(n, n + block)) for n in range(0, len(arrays.right), block)])


def calibrated(network, supports):
    lesson = lesson_of(network, supports)
    return Reading(*map(torch.from_numpy, calibrate(lesson, read(lesson))))


@pytest.mark.parametrize("config", [None, EvidenceConfig(hidden=20, learned=7, mood=3, rounds=2)])
def test_the_compiled_network_equals_the_one_that_was_pretrained(network, config):
    supports = examples(150, telling=2)
    network = network if config is None else EvidenceNetwork(config).requires_grad_(False)
    real = (torch.arange(40) < torch.randint(1, 41, (150, 1))) & (torch.rand(150, 40) < 0.8)  # cold items leave gaps
    real[:, 0] = real[torch.arange(150), supports.right] = True
    supports = supports._replace(queries=torch.rand(150, QUERY_WIDTH))
    supports.offsets.masked_fill_(~real, ABSENT)
    lesson, expected = lesson_of(network, supports), network.read(supports)
    for ours, theirs in zip(read(lesson), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    chances = lesson.network.weigher(read(lesson)).chances(*(part.numpy() for part in (*supports[:2], real)))
    np.testing.assert_allclose(chances, network(*supports[:3], expected).softmax(1), atol=1e-4)


def test_calibration_from_a_sample_of_the_curvature_finds_the_same_mode(network, monkeypatch):
    supports, asked = examples(1200, telling=2), examples(200, telling=2, seed=1)
    supports.right[::2] = 0
    exact = loss(network, asked, calibrated(network, supports))
    monkeypatch.setattr("recpfn.networks.calibration.CURVED", 400)
    assert loss(network, asked, calibrated(network, supports)) == pytest.approx(exact, rel=0.02)


def test_reading_and_then_calibration_find_the_evidence_that_counts(network):
    supports, asked = examples(600, telling=2), examples(200, telling=2, seed=1)
    own, foreign = network.read(supports), network.read(examples(600, telling=7))
    assert (
        loss(network, asked, calibrated(network, supports)) < loss(network, asked, own) < loss(network, asked, foreign)
    )


def test_fewer_examples_stay_nearer_to_the_prior(network):
    def distance(count):
        few = examples(600, telling=2).take(slice(count))
        return float((calibrated(network, few).readout - network.blank().readout).norm())

    assert 0 == distance(0) < distance(1) < distance(30) < distance(600)


def test_the_order_of_examples_does_not_matter(network):
    supports = examples(50, telling=2)
    torch.testing.assert_close(
        network.read(supports), network.read(supports.take(torch.randperm(50))), atol=1e-4, rtol=0
    )
