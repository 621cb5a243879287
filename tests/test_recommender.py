import tempfile
from collections import Counter

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from samples import START, lists, log_of, vectors

from recpfn import DataError, DataWarning, RecPFN, read_events

LOG = log_of({"ann": "abc", "bob": "abd", "cy": "eab", "di": "ac"}, clock=True)
EVENTS = st.lists(st.tuples(st.sampled_from("uvwx"), st.integers(0, 9), st.integers(START, START + 9)), min_size=1)


def test_pandas_in_gives_pandas_out_with_the_callers_id_types():
    events = pd.DataFrame({"user_id": [1, 1, 2], "item_id": [10, 20, 10]})
    found = RecPFN("markov").fit(events, {"10": "Mug", "20": "Pot", "30": "Pan"}).recommend(["2"])
    assert isinstance(found, pd.DataFrame)
    assert found[["user_id", "item_id", "source"]].to_numpy().tolist() == [[2, 20, "model"], [2, 30, "fallback"]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RecPFN("sasrec"), "no model 'sasrec'"),
        (lambda: RecPFN(model_options={"supports": 2}), "supports: unknown key"),
        (lambda: RecPFN(device="abacus"), "abacus"),
        (lambda: RecPFN().recommend(), "Call fit"),
        (lambda: RecPFN("embknn").fit(LOG), "needs items with titles"),
        (lambda: RecPFN("popular").fit(LOG).recommend(k=0), "k must be"),
        (lambda: RecPFN("popular").fit(LOG).recommend(k=10_001), "limit"),
        (lambda: RecPFN("popular").fit(LOG).recommend(where={"colour": "red"}), "no column 'colour'"),
        (lambda: RecPFN("popular").fit(LOG).recommend_next(["a"] * 1_000_001), "limit"),
        (lambda: RecPFN("popular").fit(LOG.drop("timestamp")).recommend(at="now"), "time column"),
    ],
)
def test_faulty_calls_name_their_cause(call, message):
    with pytest.raises(DataError, match=message):
        call()


def test_a_failed_update_changes_nothing():
    recommender = RecPFN("markov").fit(LOG)
    with pytest.raises(DataError, match="time column"):
        recommender.update(log_of({"ann": "e"}))
    assert recommender.history("ann") == list("abc")


def test_late_events_count_at_once_and_in_their_place():
    late = pl.DataFrame({"user_id": ["ann"], "item_id": ["z"], "timestamp": [START + 30]})
    recommender = RecPFN().fit(LOG).update(late)
    assert recommender.history("ann") == list("azbc")
    assert recommender.explain(["a"], "z").counts[0]["directly_after"] == 1


def test_the_time_of_asking_hides_later_events_of_the_history():
    recommender = RecPFN("markov").fit(LOG)
    assert lists(recommender.recommend(["ann"], k=1, at=START + 30)) == {"ann": ["b"]}


def test_sessions_cut_the_counts_but_seen_items_stay_seen():
    events = pl.DataFrame({"user_id": "u", "item_id": list("abcd"), "timestamp": [0, 10, 9000, 9010]})
    recommender = RecPFN("markov").fit(read_events(events, session_gap="1h"))
    assert recommender.recommend_next(["b"], k=1)["source"].to_list() == ["fallback"]
    assert recommender.recommend(["u"]).is_empty()


def test_an_explanation_gives_real_counts_and_sequences_and_no_users():
    explanation = RecPFN("markov").fit(LOG, {"a": "Kettle", "c": "Teapot"}).explain(["a"], "c")
    counts = {"item_id": "a", "directly_after": 1, "soon_after": 2, "shared_histories": 2, "likeness": None}
    assert (explanation.counts, explanation.sequences) == ([counts], [["a", "c"], ["a", "b", "c"]])
    assert "Kettle [a] > b > Teapot [c]" in str(explanation) and "ann" not in repr(explanation)


def test_a_catalogue_that_matches_nothing_is_warned_of():
    with pytest.warns(DataWarning, match="none of the ids"):
        RecPFN().fit(LOG, embeddings=vectors())


@settings(max_examples=15)
@given(first=EVENTS, later=EVENTS)
def test_for_any_log_load_equals_save_and_refresh_equals_refit(first, later):
    frames = [pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row") for rows in (first, later)]
    updated = RecPFN().fit(frames[0]).update(frames[1])
    with tempfile.TemporaryDirectory() as folder:
        updated.save(folder)
        loaded = RecPFN.load(folder)
    assert_frame_equal(loaded.recommend(exclude_seen=False), updated.recommend(exclude_seen=False))
    not_held = list((Counter(later) - Counter(first)).elements())
    in_order = [row for n, row in enumerate(later) if later[n:].count(row) <= not_held.count(row)]
    refitted = RecPFN().fit(pl.DataFrame(first + in_order, frames[0].schema, orient="row"))
    assert_frame_equal(loaded.refresh().recommend(exclude_seen=False), refitted.recommend(exclude_seen=False))
