import pytest
import torch
from torch.nn.functional import cross_entropy

from recpfn.context.examples import Examples
from recpfn.context.layout import CANDIDATE_WIDTH, QUERY_WIDTH
from recpfn.networks.calibration import calibrate
from recpfn.networks.checkpoint import SHIPPED, load_checkpoint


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


def test_reading_and_then_calibration_find_the_evidence_that_counts(network):
    supports, asked = examples(600, telling=2), examples(200, telling=2, seed=1)
    own, foreign = network.read(supports), network.read(examples(600, telling=7))
    calibrated = calibrate(network, supports, own)
    assert loss(network, asked, calibrated) < loss(network, asked, own) < loss(network, asked, foreign)


def test_fewer_examples_stay_nearer_to_the_prior(network):
    def distance(count):
        few = examples(600, telling=2).take(slice(count))
        return float((calibrate(network, few, network.read(few)).readout - network.blank().readout).norm())

    assert 0 == distance(0) < distance(1) < distance(30) < distance(600)


def test_the_order_of_examples_does_not_matter(network):
    supports = examples(50, telling=2)
    torch.testing.assert_close(
        network.read(supports), network.read(supports.take(torch.randperm(50))), atol=1e-4, rtol=0
    )
