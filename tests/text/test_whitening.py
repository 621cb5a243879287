import numpy as np
import pytest

from recpfn.text.vectors import whiten


@pytest.mark.parametrize("width", [5, 64])
def test_a_small_catalogue_is_whitened_as_a_large_one_of_the_same_spread(width):
    few = np.random.default_rng(0).standard_normal((12, 64)).astype(np.float32)
    few[3] = 0
    small, large = whiten(few, width, power=1), whiten(np.tile(few, (9, 1)), width, power=1)[:12]
    np.testing.assert_allclose(small @ small.T, large @ large.T, atol=1e-4)
    assert not small[3].any() and small[0] @ small[0] == pytest.approx(1)
