import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from recpfn import DataError
from recpfn.paper.config import TransformerConfig
from recpfn.paper.network import Transformer
from recpfn.paper.tied import can_grow, grow, tie, tie_matrices, to_stored_form, untie
from recpfn.zoo.checkpoint import Checkpoint, save_checkpoint

NARROW = TransformerConfig(embedding_width=12, spare_width=4, blocks=2, heads=4, start_token=True, dropout=0)


def inputs(width):
    return normalize(torch.randn(30, width)), torch.randint(30, (4, 5)), torch.randint(30, (4, 3, 6))


@pytest.fixture(params=["stream", "branch"])
def narrow(request):
    torch.manual_seed(0)
    network = Transformer(NARROW.model_copy(update={"norms": request.param}))
    for weight in network.parameters():  # so that no gain is 1 and no bias is 0
        weight.data += 0.1 * torch.randn_like(weight)
    return network


@pytest.mark.parametrize("copies", [3, 16])
def test_a_grown_network_predicts_what_the_narrow_one_did_on_each_copy_of_the_axes(narrow, copies):
    embeddings, queries, supports = inputs(12)
    expected = narrow(embeddings, queries, supports).repeat_interleave(copies, -1)
    wide = grow(narrow, 16 * copies)
    for network in (wide, tie_matrices(wide, 16), tie(wide, 16)):
        found = network(embeddings.repeat_interleave(copies, 1) / math.sqrt(copies), queries, supports)
        assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_a_tied_network_learns_only_the_narrow_ones_numbers_and_unties_to_the_same_function(narrow):
    tied = tie(grow(narrow, 64), 16)
    assert sum(weight.numel() for weight in tied.parameters()) == sum(weight.numel() for weight in narrow.parameters())
    given = inputs(48)
    before = tied(*given)
    before[..., 0].sum().backward()
    torch.optim.SGD(tied.parameters(), 0.01).step()
    assert not torch.allclose(tied(*given), before, atol=0.01)
    assert_close(untie(tied)(*given), tied(*given), atol=1e-4, rtol=1e-4)


def test_a_tied_network_favours_no_axis_of_a_slot(narrow):
    tied = tie(grow(narrow, 64), 16)
    embeddings, queries, supports = inputs(48)
    swapped = torch.arange(48).reshape(12, 4)[:, [2, 0, 3, 1]].flatten()
    expected = tied(embeddings, queries, supports)[..., swapped]
    assert_close(tied(embeddings[:, swapped], queries, supports), expected, atol=1e-4, rtol=1e-4)


def test_only_a_whole_multiple_of_the_width_can_be_grown():
    wide = NARROW.at_width(48)
    assert can_grow(NARROW, wide) and not can_grow(wide, NARROW)
    assert not can_grow(NARROW, NARROW.at_width(24))
    assert not can_grow(NARROW, wide.model_copy(update={"blocks": 3}))


def test_a_checkpoint_keeps_tied_matrices_small_and_predicts_as_the_network_did(narrow, tmp_path):
    tied = tie(grow(narrow, 64), 16)
    save_checkpoint(to_stored_form(tied), tmp_path, {})
    checkpoint = Checkpoint.read(tmp_path)
    assert checkpoint.weights["blocks.1.across.expand.mix"].shape == (32, 16)
    given = inputs(48)
    assert_close(checkpoint.network()(*given), tied(*given), atol=0.05, rtol=0)  # it is stored in float16
    for width in (24, 32):
        with pytest.raises(DataError, match="does not fit"):
            replace(checkpoint, config=checkpoint.config.at_width(width)).network()
