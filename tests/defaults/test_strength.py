"""How much an event says."""

import numpy as np
import polars as pl
import pytest
from samples import START, ring
from served import client_of

from recpfn import RecPFN, read_events
from recpfn.engine.subjects import of_histories
from recpfn.serving.http.messages import Event
from recpfn.serving.http.posting import clean_events

IS_ABANDONED = pl.col("item_id").str.slice(1).cast(int) % 2 == 1


def watched(name="seconds_watched"):
    return ring(users=300, length=8).with_columns(pl.when(IS_ABANDONED).then(3).otherwise(5400).alias(name))


def test_films_that_everyone_abandons_get_few_places():
    weighed = RecPFN().fit(watched())
    assert any("'seconds_watched' 5400" in decision for decision in weighed.decisions)
    assert weighed.recommend().select(IS_ABANDONED.mean()).item() < 0.1
    assert RecPFN().fit(read_events(watched(), strength="")).recommend().select(IS_ABANDONED.mean()).item() > 0.4


@pytest.mark.parametrize(
    ("name", "weights"),
    [("Watch Time (s)", {0, 1}), ("ms_played", {0, 1}), ("play_count", {0.024, 1}), ("duration", None)],
)
def test_the_column_is_found_by_its_name_and_a_single_play_still_counts(name, weights):
    found = read_events(watched(name)).frame.get_column("weight", default=None)
    assert weights == (None if found is None else {round(weight, 3) for weight in found})


def test_purchases_and_blank_cells_count_in_full():
    rows = {"event_type": ["play", "play", "purchase", "play"], "secs": [25, None, 0, 400]}
    log = pl.DataFrame({"user_id": "ann", "item_id": list("abcd")} | rows)
    assert read_events(log, strength="secs", full_strength=100).frame["weight"].to_list() == [0.5, 1, 1, 1]


def test_later_events_keep_the_first_scale(tmp_path):
    RecPFN("popular").fit(watched()).save(tmp_path)
    late = pl.DataFrame({"user_id": "new", "item_id": ["i0", "i2"], "timestamp": START, "seconds_watched": [4, 1350]})
    recent = RecPFN.load(tmp_path).update(late).snapshot
    assert recent.data.events.histories_of(recent.data.users.numbers(late["user_id"][:1])).weights.tolist() == [0, 0.5]


@pytest.mark.parametrize("written", [["25%", "100%", None], ["00:25", "0:01:40", None]])
def test_percentages_and_clock_readings_are_strengths(written):
    log = read_events(
        pl.DataFrame({"user_id": "ann", "item_id": list("abc"), "how much": written}),
        strength="how much",
        full_strength=100,
    )
    assert log.frame["weight"].to_list() == [0.5, 1, 1] and not log.report.unused_columns


def clips_and_films(clip=30.0, unit=1.0, name="seconds_watched"):
    """Everyone finishes the films f0 to f3, half finish the clip, and all give up on the flop within a minute."""
    rng = np.random.default_rng(0)
    times = {f"f{n}": np.full(40, 5400.0) for n in range(4)}
    times |= {"clip": np.tile([clip, clip / 4], 20), "flop": rng.uniform(1, 60, 40)}
    rows = [(f"u{user}", item, START + user, own[user] / unit) for user in range(40) for item, own in times.items()]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp", name], orient="row")


def weights_of(recommender, item):
    data = recommender.snapshot.data
    log = data.events.histories
    return set(log.column("weights")[log.items == data.items.numbers(pl.Series([item]))[0]].astype(float).round(3))


@pytest.mark.parametrize(
    ("name", "unit"), [("seconds_watched", 1), ("ms_played", 0.001), ("watch_time", 0.001), ("minutes_watched", 60)]
)
def test_a_clip_is_weighed_against_its_own_length_and_a_flop_is_not(name, unit):
    log = clips_and_films(unit=unit, name=name)
    recommender = RecPFN("popular").fit(log)
    assert weights_of(recommender, "clip") == {1, 0.5} and weights_of(recommender, "flop") == {0}
    assert set(read_events(log).frame.filter(item_id="clip")["weight"]) == {1, 0.5}
    assert weights_of(RecPFN("popular").fit(clips_and_films(3, unit, name)), "clip") == {0}


def test_a_given_full_strength_holds_for_every_item():
    assert weights_of(RecPFN("popular").fit(read_events(clips_and_films(), full_strength=5400)), "clip") == {0}


@pytest.mark.parametrize(("column", "unit"), [("runtime", 60), ("Duration (ms)", 0.001)])
@pytest.mark.parametrize("is_logged", [False, True])
def test_a_stated_length_in_any_unit_overrules_the_watch_times(column, unit, is_logged):
    """Those alone would take the trailer's 30 seconds for the whole film, and say nothing of an item with one watch."""
    log = clips_and_films().with_columns(pl.col("item_id").replace("clip", "trailed"))
    log = log.vstack(pl.DataFrame([("u0", "short", START, 8.0)], log.schema, orient="row"))
    items = log.select("item_id").unique().with_columns(pl.lit(5400.0 / unit).alias(column))
    items = items.with_columns(pl.when(item_id="short").then(8 / unit).otherwise(column).alias(column))
    inputs = [log.join(items, "item_id")] if is_logged else [log, items]
    recommender = RecPFN("popular").fit(*inputs)
    assert weights_of(recommender, "trailed") == {0} and weights_of(recommender, "short") == {1}


def test_a_film_among_clips_is_weighed_against_its_own_length():
    log = clips_and_films().filter(pl.col("item_id") != "flop")
    is_film = pl.col("item_id") == "clip"
    log = log.with_columns(
        pl.when(is_film).then(pl.col("seconds_watched") * 180).otherwise(30).alias("seconds_watched")
    )
    assert weights_of(RecPFN("popular").fit(log), "clip") == {1, 0.5}


def test_a_clip_that_comes_after_the_fit_ends_as_in_one_fit():
    log = clips_and_films()
    recommender = RecPFN("popular").fit(read_events(log.filter(pl.col("item_id") != "clip")))
    for part in log.filter(item_id="clip").head(12).iter_slices(2):
        recommender.update(part)
    assert weights_of(recommender, "clip") == {1, 0.5}


def test_posted_events_are_weighed_and_a_stray_value_counts_in_full(tmp_path):
    RecPFN("popular").fit(clips_and_films()).save(tmp_path)
    watches = [("clip", 30), ("f0", 1350), ("f1", 30), ("f2", "a while")]
    events = [
        {"id": n, "user_id": "new", "item_id": item, "columns": {"seconds_watched": seconds}}
        for n, (item, seconds) in enumerate(watches)
    ]
    with client_of(tmp_path) as client:
        assert client.post("/events", json={"events": events}).json()["accepted"] == 4
        assert client.post("/refresh").status_code == 204
    data = RecPFN.load(tmp_path).snapshot.data
    assert data.events.histories_of(data.users.numbers(pl.Series(["new"]))).weights.tolist() == [1, 0.5, 0, 1]


@pytest.mark.parametrize("name", ["seconds_watched", "play_count"])
def test_strengths_that_are_posted_to_a_folder_with_no_events_count_as_in_one_fit(tmp_path, name):
    log = watched(name).head(80)
    catalogue = log.select("item_id", title=pl.lit("Film")).unique().sort("item_id")
    RecPFN("popular").fit(None, catalogue).save(tmp_path)
    events = [{"id": n, "columns": {name: row.pop(name)}} | row for n, row in enumerate(log.to_dicts())]
    with client_of(tmp_path) as client:
        for part in (events[:10], events[10:]):  # the first are too few to show a scale
            assert client.post("/events", json={"events": part}).json()["accepted"] == len(part)
            assert client.post("/refresh").status_code == 204
    served, whole = RecPFN.load(tmp_path), RecPFN("popular").fit(log, catalogue)
    weights = [{item: weights_of(one, item) for item in catalogue["item_id"]} for one in (served, whole)]
    assert weights[0] == weights[1] and len(set().union(*weights[0].values())) == 2


@pytest.mark.parametrize(
    ("options", "stray", "weight"), [({}, "3", 0), ({"strength": ""}, "3", 1), ({}, "a while", 1)], ids=str
)
def test_a_column_that_first_comes_in_an_update_is_judged_as_a_fit_would(options, stray, weight):
    log = watched().with_columns(pl.col("seconds_watched").cast(pl.String))
    log[-1, "seconds_watched"] = stray
    recommender = RecPFN("popular").fit(read_events(log.filter(item_id="i0").drop("seconds_watched"), **options))
    recommender.update(log.filter(pl.col("item_id") != "i0"))
    assert weights_of(recommender.refresh(), "i1") == {weight} and weights_of(recommender, "i0") == {1}


def rated(ratings=(3, 4, 5)):
    """Item i0 has the first rating, i1 the second, and so on in turn."""
    turn = pl.col("item_id").str.slice(1).cast(int) % len(ratings)
    return ring(users=300, length=8).with_columns(rating=turn.replace_strict(range(len(ratings)), ratings))


@pytest.mark.parametrize(
    ("ratings", "options", "weights"),
    [
        ((3, 4, 5), {}, [0.577, 0.816, 1]),
        ((3, 4, 5), {"liked_from": 3}, [0.577, 0.816, 1]),
        ((3, 4, 5), {"liked_from": 2}, [1, 1, 1]),
        ((3, 4, 5), {"strength": ""}, [1, 1, 1]),
        ((7, 10, None), {}, [0.745, 1, 1]),
        ((7, 10, 0), {}, [0.745, 1, 1]),
    ],
    ids=str,
)
def test_a_higher_rating_counts_more(ratings, options, weights):
    recommender = RecPFN("popular").fit(read_events(rated(ratings), **options))
    assert [weights_of(recommender, item) for item in ("i0", "i1", "i2")] == [{weight} for weight in weights]


def test_a_rating_counts_once_whether_it_is_fitted_posted_or_the_first_of_its_log(tmp_path):
    RecPFN("popular").fit(rated()).save(tmp_path)
    with client_of(tmp_path) as client:
        client.post("/events", json={"events": [{"id": 1, "user_id": "new", "item_id": "x", "rating": 4}]})
        assert client.post("/refresh").status_code == 204
    served = RecPFN.load(tmp_path).refresh()
    assert weights_of(served, "x") == weights_of(served, "i1") == {0.816}
    late = RecPFN("popular").fit(rated().filter(item_id="i0").drop("rating"))
    late.update(rated().filter(pl.col("item_id") != "i0")).refresh().refresh()
    assert weights_of(late, "i1") == {0.816} and weights_of(late, "i0") == {1}


def test_a_rating_and_a_watch_time_multiply():
    log = clips_and_films().with_columns(rating=pl.when(item_id="clip").then(4).otherwise(5))
    assert weights_of(RecPFN("popular").fit(log), "clip") == {0.816, 0.408}


def test_a_list_follows_what_its_user_played_most():
    """Each user tries both genres, plays one far more, and then goes on in that one."""
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        liked, other = ([f"{genre}{n}" for n in rng.permutation(20)] for genre in ("ab" if user % 2 else "ba"))
        tried = [(item, 50) for item in liked[:3]] + [(item, 5) for item in other[:3]]
        later = [(liked[3], 50)] if user >= 100 else []
        rows += [(user, *event) for event in [tried[n] for n in rng.permutation(6)] + later]
    log = pl.DataFrame(rows, ["user_id", "item_id", "play_count"], orient="row")

    def share_in_liked_genre(events):
        lists = RecPFN().fit(events).recommend(list(range(100)), k=5)
        return lists.select((pl.col("item_id").str.starts_with("a") == (pl.col("user_id") % 2 == 1)).mean()).item()

    assert share_in_liked_genre(log) > 0.9 and share_in_liked_genre(log.drop("play_count")) < 0.65


@pytest.mark.parametrize("has_times", [True, False])
def test_a_row_whose_watch_time_has_grown_counts_again_and_only_once(has_times):
    log = watched() if has_times else watched().drop("timestamp")
    own = log.filter(user_id="u0")
    recommender = RecPFN("popular").fit(log)
    for _ in range(2):
        recommender.update(own.with_columns(seconds_watched=5400))
        assert len(recommender.snapshot.data.events) == log.height + own.filter(IS_ABANDONED).height


@pytest.mark.parametrize(("column", "strong", "weak"), [("seconds_watched", 5400, 3), ("rating", 5, 3)])
def test_a_frame_of_histories_and_posted_events_are_weighed_as_an_update_is(tmp_path, column, strong, weak):
    log = ring(users=300, length=8).with_columns(
        pl.when(pl.int_range(pl.len()) % 5 == 0).then(weak).otherwise(strong).alias(column)
    )
    RecPFN().fit(log).save(tmp_path)
    end = log["timestamp"].max()
    history = pl.DataFrame({"user_id": "new", "item_id": ["i1", "i20"], "timestamp": [end + 1, end + 2]})
    history = history.with_columns(pl.Series(column, [strong, weak]))
    recommender = RecPFN.load(tmp_path)
    updated = RecPFN.load(tmp_path).update(history).snapshot.data
    expected = updated.events.histories_of(updated.users.numbers(pl.Series(["new"]))).weights
    assert expected[1] < expected[0]
    np.testing.assert_allclose(of_histories(recommender.snapshot, history).sequences.weights, expected)

    rows = history.to_dicts()
    if column != "rating":
        rows = [{"columns": {column: row.pop(column)}} | row for row in rows]
    posted = clean_events(recommender.snapshot, [Event(id=n, **row) for n, row in enumerate(rows)], False)
    np.testing.assert_allclose([event.change.values["weight"] for event in posted], expected)


@pytest.mark.parametrize(("column", "strong", "weak"), [("seconds_watched", 5400, 3), ("rating", 5, 1)])
def test_a_reason_names_nothing_that_was_abandoned_or_disliked(column, strong, weak):
    log = ring(users=300, length=8).with_columns(pl.lit(strong).alias(column))
    recommender = RecPFN("markov").fit(log)
    reasons = [recommender.explain(pl.DataFrame({"item_id": ["i1"], column: value}), "i2") for value in (strong, weak)]
    assert ["i1" in reason.sentence for reason in reasons] == [True, False]
