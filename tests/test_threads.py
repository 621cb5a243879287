"""Threads may share a recommender, and a forked child is told that it may not."""

import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from samples import START, lists, ring
from threadpoolctl import threadpool_info, threadpool_limits

from recpfn import RecPFN
from recpfn._native.threads import fixed_rounding

LATER = START + 40 * 86_400


def events(user, items):
    return pl.DataFrame({"user_id": user, "item_id": items, "timestamp": LATER})


def together(*tasks):
    gate = threading.Barrier(len(tasks))
    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(lambda task: (gate.wait(), task())[1], tasks))


def test_any_thread_gets_linear_algebra_on_one_thread_and_gives_it_back():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if "scipy_openblas" in library["prefix"]}

    def inside():
        with fixed_rounding:
            return counts()

    if not inside():
        pytest.skip("NumPy has another BLAS")
    with threadpool_limits(2):
        assert (inside(), *together(inside), counts()) == ({1}, {1}, {2})


def test_writers_take_turns_and_lose_nothing():
    recommender = RecPFN().fit(ring())
    together(*(lambda u=user: [recommender.update(events(u, [f"i{n}"])) for n in range(12)] for user in ("ann", "bob")))
    assert recommender.history("ann") == recommender.history("bob") == [f"i{n}" for n in range(12)]


def test_a_question_reads_one_snapshot_though_the_numbering_changes_under_it():
    recommender, users = RecPFN().fit(ring()), ["u0", "u1", "u2"]
    expected = recommender.recommend(users)

    def while_writing():
        yield from users
        recommender.update(events("a", [f"a{n}" for n in range(30)])).refresh()

    assert recommender.recommend(while_writing()).equals(expected)
    assert "a" in recommender.users


def test_first_questions_at_once_agree_and_leave_blas_as_it_was():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        first, *others = together(*[RecPFN().fit(ring()).recommend] * 6)
        assert all(map(first.equals, others)) and threadpool_info() == before


def test_an_answer_has_the_same_bits_whatever_its_batch():
    recommender = RecPFN().fit(ring(n_items=300, users=600))
    histories = {n: [f"i{n}", f"i{n + 1}"] for n in range(100)}
    batch = recommender.recommend_next(histories, deny={3: ["i5"]})
    assert all(recommender.recommend_next({n: histories[n]}).equals(batch.filter(query_id=n)) for n in range(4, 100, 7))


def test_a_recommender_that_has_answered_can_be_pickled():
    recommender = RecPFN().fit(ring())
    expected = lists(recommender.recommend(k=2))
    assert lists(pickle.loads(pickle.dumps(recommender)).recommend(k=2)) == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    recommender, context = RecPFN("popular").fit(ring()), multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        try:
            recommender.recommend()
        except RuntimeError as error:
            theirs.send(str(error))
            time.sleep(60)

    (process := context.Process(target=child)).start()
    said = ours.recv() if ours.poll(30) else ""
    process.kill()
    assert "forked" in said and "spawn" in said
