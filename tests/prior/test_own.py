from pathlib import Path

import numpy as np
import pytest

from recpfn import DataError
from recpfn.prior import Bank
from recpfn.prior.mixture import Mixture

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "playlists.py"


def sample(name):
    mixture = Mixture.parse({"shares": {name: 1}, "items": [50, 50], "events": 2000}, "a test")
    return mixture.sample(Bank(8), np.random.default_rng(0))


def test_the_worked_example_plays_through_albums_and_repeats_with_its_seed():
    world = sample(f"{EXAMPLE}:albums")
    assert (np.diff(world.log.items) == 1).mean() > 0.3 and world.vectors.shape == (50, 8)
    assert np.array_equal(world.log.items, sample(f"{EXAMPLE}:albums").log.items)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ("[1, 2]", "must return a World"),
        ("World(Sequences.from_lists([[0, 50]] * 20), 50, None, True)", "outside 0 to 49"),
        ("World(Sequences.from_lists([[0, 1]] * 3), 50, None, True)", "fewer than ten"),
        ("World(Sequences.from_lists([[0, 1]] * 20), 50, [[1.0]] * 50, True)", "width 8"),
        ("World(Sequences(range(0, 21, 2), [0] * 20, [2, 1] * 10), 50, None, True)", "backwards"),
        ("World(Sequences([0, 99], [0]), 50, None, True)", "offsets"),
    ],
)
def test_a_faulty_world_is_refused(tmp_path, world, message):
    (tmp_path / "mine.py").write_text(f"from recpfn.prior import *\ndef prior(*_):\n    return {world}\n")
    with pytest.raises(DataError, match=message):
        sample(f"{tmp_path / 'mine.py'}:prior")


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.py:f", "no file absent.py"), ("absent:f", "cannot be imported"), (f"{EXAMPLE}:f", "no function 'f'")],
)
def test_a_prior_that_cannot_be_found_is_named(name, message):
    with pytest.raises(DataError, match=message):
        sample(name)
