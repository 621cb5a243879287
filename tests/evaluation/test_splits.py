import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import log_of

from recpfn import DataError, read_events
from recpfn.evaluation.splits import make_split


def contents(split):
    frames = split.context.frame, split.histories, split.targets
    return ["".join(sorted(frame["item_id"])) for frame in frames]


def test_last_withholds_two_events_and_asks_for_the_second():
    assert contents(make_split(read_events(log_of({"u": "abcde", "v": "xy"})), "last")) == ["abcxy", "abcd", "e"]


def test_time_asks_for_the_next_basket_or_the_next_event():
    log = read_events(pl.DataFrame({"user_id": "u", "item_id": list("abcdef"), "timestamp": [1, 2, 2, 5, 5, 9]}))
    baskets = make_split(log, "time", cut=3)
    assert contents(baskets) == ["abc", "abc", "de"] and baskets.asked_at == {"u": 5}
    assert contents(make_split(log, "time", cut=3, baskets=False)) == ["abc", "abc", "d"]


def test_users_are_split_70_10_20_and_samples_follow_the_seed():
    log = read_events(log_of({n: "abc" for n in range(100)}))
    split = make_split(log, "users")
    assert (split.context.frame["user_id"].n_unique(), split.targets.height) == (70, 20)
    first, again, other = (make_split(log, "last", queries=9, seed=seed).targets for seed in (0, 0, 1))
    assert first.height == 9 and first.equals(again) and not first.equals(other)


def test_a_test_log_continues_known_users_and_brings_new_ones():
    log, test = read_events(log_of({"u": "ab"})), read_events(log_of({"u": "cd", "v": "xyz"}))
    assert contents(make_split(log, "last", test=test)) == ["ab", "abxy", "cz"]


def test_the_time_split_needs_a_clock():
    with pytest.raises(DataError, match="time column"):
        make_split(read_events(log_of({"u": "abc"})), "time")


@pytest.mark.parametrize("kind", ["last", "users", "time"])
@pytest.mark.parametrize("baskets", [False, True])
@given(drawn=st.lists(st.tuples(st.integers(0, 12), st.integers(0, 9)), max_size=40))
def test_no_split_lets_a_target_into_the_context_or_its_history(kind, baskets, drawn):
    rows = drawn + [(user, moment) for user in range(6) for moment in (0, 1, 2, 20, 21, 22, 23, 24, 25)]
    events = pl.DataFrame(rows, ["user_id", "timestamp"], orient="row").with_row_index(
        "item_id"
    )  # each item is one event
    split, times = make_split(read_events(events), kind, baskets=baskets, cut=0.3), events["timestamp"]
    assert not set(split.targets["item_id"]) & {*split.context.frame["item_id"], *split.histories["item_id"]}
    for query, target in split.targets.iter_rows():
        latest, moment = split.histories.filter(query_id=query)["timestamp"].max(), times[int(target)]
        assert latest < moment if baskets else latest <= moment
        assert kind != "time" or split.context.frame["timestamp"].max() < moment
