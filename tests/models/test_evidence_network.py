import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from recpfn.model.next_event.adaptation import ExampleSet, adapt, calibrate
from recpfn.model.next_event.compiled import layers_of, write_logits
from recpfn.model.next_event.examples import ABSENT, Examples, padding_offsets
from recpfn.model.next_event.network import NextEventNetwork
from recpfn.model.parameters import EvidenceNetwork
from recpfn.zoo.checkpoint import SHIPPED, Checkpoint

COLUMNS = np.arange(60)


@pytest.fixture(scope="module")
def network():
    checkpoint = Checkpoint.read(SHIPPED["evidence"])
    return NextEventNetwork(checkpoint.config, checkpoint.weights, COLUMNS)


def examples(network, count, telling, seed=0):
    """Only the evidence in column `telling` gives the answer away."""
    rng = np.random.default_rng(seed)
    candidates, right = 0.1 * rng.random((count, 40, len(COLUMNS)), np.float32), rng.integers(40, size=count)
    candidates[np.arange(count), right, telling] += 1
    return Examples(
        candidates, np.zeros((count, len(network.config.query_features)), "f4"), np.zeros((count, 40), "f4"), right
    )


def logits(network, asked, adaptation):
    candidates, queries, offsets = asked[:3]
    return network.in_context(adaptation.context).logits(candidates, queries, adaptation.readout, offsets)


def loss(network, asked, adaptation):
    return -log_softmax(logits(network, asked, adaptation), 1)[np.arange(len(asked.right)), asked.right].mean()


def lesson_of(network, supports):
    return ExampleSet(network, [supports.take(slice(n, n + 100)) for n in range(0, len(supports.right), 100)])


def calibrated(network, supports):
    return calibrate(lesson := lesson_of(network, supports), adapt(lesson))


def test_numpy_and_pytorch_agree_and_absent_columns_count_as_zeros():
    torch.manual_seed(0)
    shape = {"hidden": 20, "learned": 7, "context": 3}
    module = EvidenceNetwork(Checkpoint.read(SHIPPED["evidence"]).config.model_copy(update=shape))
    ours = NextEventNetwork(
        module.config, {name: value.numpy() for name, value in module.state_dict().items()}, COLUMNS
    )
    supports = examples(ours, 150, telling=2)
    supports.queries[:], supports.offsets[::2, 30:] = np.random.default_rng(0).random(supports.queries.shape), ABSENT
    supports = supports.take(supports.right < 30)
    n_absent = len(module.config.plan.features) - len(COLUMNS)
    whole = Examples(
        *map(
            torch.from_numpy, supports._replace(candidates=np.pad(supports.candidates, [(0, 0), (0, 0), (0, n_absent)]))
        )
    )
    theirs = module.requires_grad_(False).on(np.arange(len(COLUMNS) + n_absent))
    expected = logits(theirs, whole, adapt(ExampleSet(theirs, [whole])))
    np.testing.assert_allclose(logits(ours, supports, adapt(lesson_of(ours, supports))), expected, atol=1e-3)


@pytest.mark.parametrize(("n_columns", "n_candidates"), [(97, 160), (5, 7), (64, 33)])
@pytest.mark.parametrize("shape", [{}, {"hidden": 8, "learned": 4, "heads": 1}, {"hidden": 100, "learned": 70}])
def test_the_compiled_network_gives_the_logits_of_the_plain_one(shape, n_columns, n_candidates):
    rng = np.random.default_rng(0)
    config = Checkpoint.read(SHIPPED["evidence"]).config.model_copy(update=shape)
    weights = {
        name: rng.normal(0, 0.2, size).astype("f4") for name, size in NextEventNetwork.weight_shapes(config).items()
    }
    network = NextEventNetwork(config, weights, np.arange(n_columns))
    adaptation = network.prior()._replace(context=rng.normal(0, 1, config.context).astype("f4"))
    items = np.where(rng.random((3, n_candidates)) < 0.8, 1, -1).astype(np.int32)
    candidates = np.maximum(rng.normal(0, 1, (3, n_candidates, n_columns)), 0).astype("f4")
    queries = rng.random((3, len(config.plan.query_features)), np.float32)

    found = np.empty(items.shape, np.float32)
    for arguments in zip(items, candidates, queries, found, strict=True):
        write_logits(layers_of(network, adaptation), *arguments)
    expected = logits(network, (candidates, queries, padding_offsets(items)), adaptation)
    np.testing.assert_allclose(found[items > 0], expected[items > 0], atol=1e-3)
    assert (found[items < 0] == ABSENT).all()


def test_calibration_from_a_sample_of_the_hessian_finds_the_same_mode(network, monkeypatch):
    supports, asked = examples(network, 1200, telling=2), examples(network, 200, telling=2, seed=1)
    supports.right[::2] = 0
    exact = loss(network, asked, calibrated(network, supports))
    monkeypatch.setattr("recpfn.model.last_layer.HESSIAN_EXAMPLES", 400)
    assert loss(network, asked, calibrated(network, supports)) == pytest.approx(exact, rel=0.02)


def test_reading_and_then_calibration_find_the_evidence_that_counts(network):
    supports, asked = examples(network, 600, telling=2), examples(network, 200, telling=2, seed=1)
    adapted = loss(network, asked, adapt(lesson_of(network, supports)))
    assert loss(network, asked, calibrated(network, supports)) < adapted
    # Column 2 is `next_cosine`. `matched_later` counts nearly the same thing, so adapting to one also serves the other.
    for column in {7, 20, 42, 50} - {n for n, name in enumerate(network.config.features) if name == "matched_later"}:
        assert adapted < loss(network, asked, adapt(lesson_of(network, examples(network, 600, telling=column))))


def test_fewer_examples_stay_nearer_to_the_prior(network):
    def distance(count):
        few = examples(network, 600, telling=2).take(slice(count))
        return np.linalg.norm(calibrated(network, few).readout - network.prior().readout)

    assert 0 == distance(0) < distance(1) < distance(30) < distance(600)


def test_the_order_of_examples_does_not_matter(network):
    supports = examples(network, 150, telling=2)
    for ours, theirs in zip(
        *(adapt(lesson_of(network, own)) for own in (supports, supports.take(np.arange(150)[::-1]))), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
