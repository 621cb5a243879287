import polars as pl
import pytest
from samples import log_of

from recpfn import RecPFN, read_events

LOG = log_of({"1": "abc", "2": "abd", "3": "acd", "4": "d", "5": "de"})
POINTS = {"a": [1, 0], "b": [0, 2], "c": [3, 4], "d": [-1, 4], "e": [0, 0]}


def ask(model, history, events=LOG, **options):
    recommender = RecPFN(model, model_options=options).fit(events, embeddings=POINTS)
    found = recommender.recommend_next(list(history), k=3, exclude_seen=model == "embknn").filter(source="model")
    return dict(found.select("item_id", "score").iter_rows())


def test_markov_counts_what_followed_the_last_item():
    assert ask("markov", "da") == {"b": 2, "c": 1}


def test_equal_scores_go_to_the_more_popular_item():
    assert list(ask("markov", "b").items()) == [("d", 1), ("c", 1)]


def test_event_weights_count():
    events = read_events(LOG.with_columns(event=pl.col("user_id")), event_weights={"3": 5})
    assert ask("markov", "a", events) == {"c": 5, "b": 2}


def test_popular_lists_the_best_sellers():
    assert list(ask("popular", "e").items())[:2] == [("d", 4), ("a", 3)]


def test_repeat_goes_by_count_and_then_by_recency():
    assert list(ask("repeat", "aabc")) == ["a", "c", "b"]


def test_embknn_compares_with_the_last_item_or_the_mean():
    assert ask("embknn", "ab") == pytest.approx({"d": 4 / 17**0.5, "c": 0.8})
    assert ask("embknn", "ab", query="mean") == pytest.approx({"c": 1.4 / 2**0.5, "d": 3 / 34**0.5}, abs=1e-5)


def test_itemknn_gives_shrunk_cosines():
    assert ask("itemknn", "e", shrink=1) == pytest.approx({"d": 0.5 / (1 * 2 + 1)})
