"""A fit in parts gives what a fit in memory gives."""

import errno
import shutil
from collections import namedtuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from samples import START, catalogue, ring

from recpfn import DataError, RecPFN, evaluate, read_events, sizing
from recpfn.batch import cleaning, fit, on_disk, progress, scratch

LIMIT = "1GiB"
PART = 700  # events


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(sizing, "LARGEST_PART", PART)
    monkeypatch.setattr(on_disk, "SPILLED_FROM", 256)
    monkeypatch.setenv("RECPFN_SCRATCH", str(tmp_path / "scratch"))


def orders(with_giants=True):
    """With event types, orders, a title, another column, a robot longer than a part, and one very large order."""
    log = ring(users=400 if with_giants else 1000)
    robot = ring(users=1, length=3 * PART, seed=1).with_columns(user_id=pl.lit("robot"))
    wholesale = ring(users=1, length=2 * PART, seed=2).with_columns(
        user_id=pl.lit("depot"), timestamp=pl.lit(START, pl.Int64)
    )
    return (
        pl.concat([log, log.head(50), *([robot, wholesale] if with_giants else [])])
        .sort("timestamp", maintain_order=True)
        .with_columns(
            event_type=pl.when(pl.col("item_id").hash() % 3 > 0).then(pl.lit("view")).otherwise(pl.lit("purchase")),
            order_id=pl.format("{}-{}", "user_id", pl.col("timestamp") // 3000),
            title=pl.format("Thing {}", "item_id"),
            **{"^a.*$": pl.format("land {}", pl.col("user_id").hash() % 3)},
        )
    )


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    orders().write_csv(path := tmp_path_factory.mktemp("log") / "events.csv")
    return path


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    orders(with_giants=False).write_csv(path := tmp_path_factory.mktemp("log") / "events.csv")
    return path


@pytest.fixture(scope="module")
def in_memory(ordinary):
    return RecPFN().fit(ordinary, catalogue())


def shared(ours, theirs):
    return ours.join(theirs, [ours.columns[0], "item_id"], "semi").height / theirs.height


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_many_parts_give_the_lists_of_one(engine, ordinary, in_memory, tmp_path, monkeypatch):
    if engine == "ray":  # whose parts are half as large, and take longer each
        monkeypatch.setattr(sizing, "LARGEST_PART", 4 * PART)
    recommender = RecPFN().fit(ordinary, catalogue(), memory_limit=LIMIT, engine=engine)
    data = recommender.snapshot.data
    assert on_disk.file_behind(data.events.settled.items) is not None
    assert_frame_equal(data.events.details, in_memory.snapshot.data.events.details)
    assert recommender.titles == in_memory.titles
    assert not list((tmp_path / "scratch").iterdir())
    recommender.save(tmp_path / "shop")
    loaded = RecPFN.load(tmp_path / "shop")
    assert shared(loaded.recommend(), in_memory.recommend()) >= 0.98
    together = [each.recommend_to_items(["i1", "i2", "i3"], relation="together") for each in (loaded, in_memory)]
    assert shared(*together) >= 0.9


def test_a_history_or_an_order_longer_than_a_part_is_kept_whole_and_counted_in_pieces(file):
    recommender = RecPFN().fit(file, memory_limit=LIMIT)
    assert recommender.history("robot") == orders().filter(user_id="robot")["item_id"].to_list()
    assert len(recommender.history("depot")) == 2 * PART
    following = recommender.recommend_next({n: [f"i{n - 1}", f"i{n}"] for n in range(1, 39)}, k=1)
    assert (following["item_id"] == pl.Series(f"i{n + 1}" for n in range(1, 39))).mean() > 0.8


@pytest.mark.parametrize("options", [{"drop_duplicates": True}, {"max_user_events": 1000}, {"keep_last": "40d"}])
def test_options_on_the_whole_log_hold_across_parts(options, file):
    whole = RecPFN("markov").fit(read_events(file, **options))
    in_parts = RecPFN("markov").fit(file, memory_limit=LIMIT, read_options=options)
    assert len(whole.snapshot.data.events) < orders().height
    assert np.array_equal(in_parts.snapshot.data.events.settled.items, whole.snapshot.data.events.settled.items)
    assert_frame_equal(in_parts.recommend(), whole.recommend())


def export(cancels):
    """Orders of seven lines, of which only the first has the customer, the time and the status."""
    line = pl.int_range(7 * 400)
    order = line // 7
    status = pl.when(order % 3 == 1, cancels).then(pl.lit("refunded")).otherwise(pl.lit("paid"))
    of_order = {"user_id": pl.format("u{}", order % 90), "timestamp": START + 600 * order, "status": status}
    first_lines = {name: pl.when(line % 7 == 0).then(value) for name, value in of_order.items()}
    return pl.select(order_id=pl.format("o{}", order), item_id=pl.format("i{}", line * 11 % 40), **first_lines)


@pytest.mark.parametrize("form", ["frame", "log", "older file first", "newer file first"])
def test_orders_are_whole_across_parts_and_cancelled_ones_stay_so(form, tmp_path):
    latest, older = export(cancels=True), export(cancels=False).head(7 * 300)
    files = [tmp_path / "older.csv", tmp_path / "latest.csv"]
    older.write_csv(files[0])
    latest.write_csv(files[1])
    events = {"frame": latest, "log": read_events(latest), "older file first": files, "newer file first": files[::-1]}
    whole = RecPFN("markov").fit(latest).snapshot.data
    in_parts = RecPFN("markov").fit(events[form], memory_limit=LIMIT)
    assert np.array_equal(in_parts.snapshot.data.events.settled.items, whole.events.settled.items)
    assert_frame_equal(in_parts.snapshot.data.cancellations, whole.cancellations)
    assert len(in_parts.update(older).snapshot.data.events) == len(whole.events)


def test_a_log_that_would_not_fit_goes_in_parts_by_itself_and_tells_its_progress(file, monkeypatch, capsys):
    monkeypatch.setattr(sizing, "usable_memory", lambda: 100_000)
    monkeypatch.setattr(progress, "PAUSE", 0)
    assert isinstance(RecPFN("markov").fit(file).snapshot.partitioning, on_disk.OnDisk)
    said = capsys.readouterr().err
    assert "reading the log" in said and "sorting histories" in said and "left in this stage" in said


def test_a_killed_fit_resumes_from_its_finished_stages(file, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scratch.shutil, "rmtree", lambda *_, **__: None)  # as a kill would leave it
        patch.setattr(fit, "fit_dataset", killed)
        RecPFN("markov").fit(file, memory_limit=LIMIT)
    assert {folder.stat().st_mode & 0o777 for folder in scratch.scratch_root().iterdir()} == {0o700}
    monkeypatch.setattr(cleaning, "clamp_future_times", killed)
    resumed = RecPFN("markov").fit(file, memory_limit=LIMIT)
    assert_frame_equal(resumed.recommend(), RecPFN("markov").fit(file).recommend())


def test_a_full_disk_leaves_the_old_folder_whole_and_no_litter(command, file, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    RecPFN("markov").fit(ring(users=5)).save("shop")
    arguments = ["fit", file, "-o", "shop", "--model", "markov", "--memory-limit", LIMIT]
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
        status, _, said = command(*arguments)
    assert status == 1 and "RECPFN_SCRATCH" in said
    monkeypatch.setattr(on_disk.OnDisk, "join_arrays", full)
    assert command(*arguments)[0] == 1
    assert len(RecPFN.load("shop").users) == 5 and not list((tmp_path / "scratch").iterdir())


def test_the_command_writes_all_lists_in_parts_and_updates_and_removes(command, file):
    assert command("fit", file, "-o", "shop", "--model", "markov", "--memory-limit", LIMIT)[0] == 0
    ring(users=2, seed=5).with_columns(user_id=pl.lit("new")).write_csv("new.csv")
    assert command("update", "shop", "new.csv", "--remove-user", "u3")[0] == 0
    assert command("recommend", "shop", "-o", "lists.parquet")[0] == 0
    lists = pl.read_parquet("lists.parquet")
    assert_frame_equal(lists, RecPFN.load("shop").recommend())
    assert "new" in lists["user_id"] and "u3" not in lists["user_id"]


def test_an_evaluation_in_parts_reads_the_whole_past_and_asks_a_sample():
    log = ring(users=400)
    cut = log["timestamp"].quantile(0.5, "lower")
    report = evaluate(log, models=["markov", "popular"], split="last", memory_limit=LIMIT)
    assert (
        report.counts["context_events"] == log.height - 2 * report.counts["queries"] and report.counts["queries"] < 200
    )
    assert report.decision.startswith("Adopt")
    in_time = evaluate(
        log.with_columns(user_id=pl.int_range(pl.len()) % 300),
        models=["popular"],
        split="time",
        cut=cut,
        memory_limit=LIMIT,
    )
    assert in_time.counts["context_events"] == (log["timestamp"] <= cut).sum()


@pytest.mark.parametrize(
    ("options", "words"),
    [({"memory_limit": "lots"}, "4GiB"), ({"memory_limit": "1MiB"}, "512MiB"), ({"engine": "spark"}, "local or ray")],
)
def test_a_faulty_option_is_named(options, words):
    with pytest.raises(DataError, match=words):
        RecPFN().fit(ring(), **options)


@pytest.mark.parametrize("is_basket_log", [False, True])
def test_under_a_limit_even_a_small_logs_examples_go_to_disk_and_give_the_same_lists(is_basket_log, monkeypatch):
    monkeypatch.setattr(sizing, "LARGEST_PART", 10**6)
    monkeypatch.setattr(on_disk, "SLAB", 1 << 20)
    log = ring(n_items=12, users=60, length=12)
    if is_basket_log:
        log = log.with_columns(timestamp=START + 5 * 86_400 * (pl.int_range(pl.len()) // 3 % 4))
    spilled, spill = [], on_disk.OnDisk.spill
    monkeypatch.setattr(on_disk.OnDisk, "spill", lambda *given: spilled.append(spill(*given)) or spilled[-1])
    assert_frame_equal(RecPFN().fit(log, memory_limit=LIMIT).recommend(), RecPFN().fit(log).recommend())
    assert any(on_disk.file_behind(array) is not None for array in spilled if isinstance(array, np.ndarray))


def test_a_wide_export_is_read_in_smaller_parts_and_sooner(tmp_path, monkeypatch):
    monkeypatch.setattr(sizing, "LARGEST_PART", 10**6)
    monkeypatch.setattr(sizing, "usable_memory", lambda: sizing.MEMORY_AT_REST + (1 << 20))
    wide = ring().with_columns(pl.lit("some remark").alias(f"note {n}") for n in range(40))
    for name, log in (("narrow", ring()), ("wide", wide)):
        log.write_csv(tmp_path / f"{name}.csv")
        log.write_parquet(tmp_path / f"{name}.parquet")
    assert sorted(file.stem for file in tmp_path.glob("*.*") if sizing.is_read_whole(file, None)) == ["narrow"] * 2
    sizes = [RecPFN("markov").fit(log).snapshot.partitioning.events_per_part for log in (ring(), wide)]
    assert sizes[1] < sizes[0] / 5


def test_watch_times_are_weighed_against_the_catalogues_lengths_in_parts_too():
    watches = ring(users=400).with_columns(seconds_watched=300 + 300 * (pl.int_range(pl.len()) % 2))
    items = watches.select("item_id").unique().sort("item_id").with_columns(runtime=1200)
    log = read_events(watches)
    in_memory, in_parts = (
        RecPFN("popular").fit(log, items, memory_limit=limit).snapshot.data.events.settled.weights
        for limit in (None, LIMIT)
    )
    assert on_disk.file_behind(in_parts) is not None
    assert sorted(in_parts) == sorted(in_memory) != sorted(log.frame["weight"])
