import numpy as np
import pytest

from recpfn.prior.bank import Bank
from recpfn.prior.mixture import Mixture
from recpfn.prior.titles import compose_titles


def world(prior, seed):
    return Mixture(shares={prior: 1}, items=(60, 400), events=6000).sample(Bank(16), np.random.default_rng(seed))


@pytest.mark.parametrize("prior", ["graph", "latent", "wide"])
def test_a_world_follows_from_its_seed(prior):
    first, again, other = world(prior, 1), world(prior, 1), world(prior, 2)
    assert np.array_equal(first.log.items, again.log.items) and np.array_equal(first.vectors, again.vectors)
    assert not np.array_equal(first.log.items[:50], other.log.items[:50])


def test_wide_worlds_are_well_formed_and_differ_as_real_logs_do():
    traits = []
    for sampled in (world("wide", seed) for seed in range(60)):
        log = sampled.log
        assert 0 <= log.items.min() <= log.items.max() < sampled.n_items == len(sampled.vectors)
        repeats = len(set(zip(log.owners, log.items, strict=True))) < len(log.items)
        assert sampled.repeats or not repeats
        gaps = np.ones(1) if log.times is None else np.diff(log.times)[np.diff(log.owners) == 0]
        assert (gaps >= 0).all()
        untitled, unchosen = not sampled.vectors.any(1).all(), (log.popularity(sampled.n_items) == 0).any()
        traits.append(
            [repeats, log.times is None, (gaps == 0).mean() > 0.5, log.lengths.mean() > 15, untitled, unchosen]
        )
    assert np.any(traits, 0).all() and not np.all(traits, 0).any()


def test_composed_titles_are_distinct_filled_in_and_seeded():
    topics = compose_titles(3000)
    assert len(topics) >= 10 and topics == compose_titles(3000) != compose_titles(3000, seed=1)
    assert all(len(set(titles)) == len(titles) and "{" not in "".join(titles) for titles in topics.values())


def test_a_catalogue_of_one_topic_is_filled_up_with_random_vectors():
    bank = Bank(6, np.eye(6, dtype=np.float32).reshape(2, 3, 6), random_share=0, one_topic=True)
    drawn = bank.draw(5, np.random.default_rng(0))
    assert set(drawn[:3].argmax(1)) in ({0, 1, 2}, {3, 4, 5})
    assert np.linalg.norm(drawn, axis=1) == pytest.approx(np.ones(5))


@pytest.mark.parametrize("name", ["wide", "graph", "latent"])
def test_the_smallest_catalogues_give_worlds_too(name):
    for seed in range(100):
        world = Mixture(shares={name: 1}, items=(30, 90), events=100).sample(Bank(8), np.random.default_rng(seed))
        assert 0 <= world.log.items.min() <= world.log.items.max() < world.n_items
