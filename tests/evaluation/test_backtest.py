import json
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import START, catalogue, log_of, ring

from recpfn import DataError, Placements, RecPFN, evaluate
from recpfn.evaluation.report import Report
from recpfn.evaluation.slots import RULES

pytestmark = pytest.mark.filterwarnings("ignore::recpfn.DataWarning")
DAY = 86_400


def orders(users=120):
    """Each buys milk, and one pair that always goes together, every few days. Milk costs 1, and the others 2."""
    rng, rows = np.random.default_rng(0), []
    for user, day in ((user, day) for day in range(12) for user in range(users) if rng.random() < 0.5):
        pair = 2 * rng.integers(15)
        rows += [
            (f"u{user}", item, START + day * DAY + user, f"{user}-{day}")
            for item in ("milk", f"i{pair}", f"i{pair + 1}")
        ]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row")
    return frame.with_columns(price=pl.when(item_id="milk").then(1).otherwise(2))


class Milk:
    def __init__(self):
        self.ends = []

    def fit(self, events, items):
        self.ends.append(events["timestamp"].max())

    def recommend_next(self, histories, *, k, exclude_seen):
        return histories.select("query_id").unique().with_columns(item_id=pl.lit("milk"), rank=1)


def test_folds_roll_through_time_and_count_the_revenue_held():
    log, milk = orders(), Milk()
    report = evaluate(log, models=[milk, "viewed"], folds=4, exclude_seen=False)
    assert report.folds.columns == ["fold", "model", "metric", "value"] and milk.ends == report.cuts
    assert [(log["timestamp"] <= cut).mean() for cut in report.cuts] == pytest.approx([0.6, 0.7, 0.8, 0.9], abs=0.01)
    assert report.folds.filter(model="Milk", metric="revenue@10")["value"].to_list() == pytest.approx([0.2] * 4)
    assert report.table.filter(model="Milk", metric="revenue@10").row(0)[2:] == pytest.approx([0.2] * 3)
    assert "no uplift" in str(report) and "of 4 periods" in report.verdict
    last = evaluate(log, models="viewed", split="time", exclude_seen=False).table.filter(metric="hr@5")["value"]
    assert report.folds.filter(model="viewed", metric="hr@5", fold=4)["value"].item() == pytest.approx(last.item())
    with pytest.raises(DataError, match="each fold needs its own"):
        evaluate(log, models={"mine": pl.DataFrame({"query_id": ["u1"], "item_id": "milk", "rank": 1})}, folds=2)


def test_with_a_target_what_was_viewed_may_be_the_answer():
    log = log_of(
        {user: [f"i{user}", f"i{user}", "ad", f"i{49 - user}", f"i{49 - user}", "ad"] for user in range(50)}, True
    )
    log = log.with_columns(event_type=pl.Series(["view", "buy", "view"] * 100))
    report = evaluate(log, models="viewed", target="Buy", k=1)
    assert report.table.filter(metric="hr@1")["value"].item() == 1 and report.counts["masked_targets"] == 0
    assert evaluate(log, models="viewed", target="buy", exclude_seen=True).counts["masked_targets"] == 50
    with pytest.raises(DataError, match=r"'sale'.*'buy', 'view'"):
        evaluate(log, target="sale")


def test_each_question_and_slot_is_evaluated_under_its_rules():
    slots = {"pair": {"question": "together", "k": 2}, "no_milk": {"question": "again", "k": 1, "deny": ["milk"]}}
    site = Placements.parse({"slots": slots | {"milk": {"question": "again", "k": 1}}}, "the test")
    table = evaluate(orders(), models="evidence", folds=1, placements=site, questions=True).placements
    assert set(table["slot"]) == {*RULES, "pair", "no_milk", "milk"}
    hits = {
        (slot, model): value for slot, model, value in table.filter(metric="hr").select("slot", "model", "value").rows()
    }
    assert hits["milk", "evidence"] > 0.95 < hits["milk", "repeat"] and hits["no_milk", "evidence"] < 0.3
    assert hits["pair", "evidence"] > 0.6 and hits["cart", "together"] > 0.6


def test_a_rule_that_wins_leaves_no_other_to_be_called_the_best_rule():
    verdict = evaluate(orders(), models=["repeat", Milk(), "viewed"], exclude_seen=False).verdict
    assert verdict.startswith("buy again") and "best simple rule" not in verdict


def test_the_verdict_names_the_users_own_model_and_where_it_loses():
    log = ring(users=600)
    answers = log.group_by(query_id="user_id").agg(pl.last("item_id"), rank=1)
    top = log.filter(pl.int_range(pl.len()).over("user_id") < 4)["item_id"].value_counts()
    top = top.filter(pl.col("count") >= pl.col("count").quantile(0.8, "higher"))
    mine = answers.with_columns(
        item_id=pl.when(pl.col("item_id").is_in(top["item_id"].implode())).then(pl.lit("x")).otherwise("item_id")
    )
    verdict = evaluate(log, models=["popular", "viewed"], extra={"ours": mine}, exclude_seen=False).verdict
    assert verdict.startswith("ours is ahead of the best other model, all-time best-sellers, by ")
    assert "loses on the fifth of items that sell best, where it is 100% behind all-time best-sellers" in verdict


def test_a_report_still_has_all_that_format_1_had():
    old = json.loads((Path(__file__).parents[1] / "fixtures" / "report-1.json").read_text())
    new = json.loads(evaluate(ring(), models=["markov", "popular"], k=1, context_curve=True).to_json())
    assert new["version"] == old["version"] and new["counts"] == old["counts"]
    for name in ("table", "differences", "slices", "context_curve"):
        assert [row.keys() for row in new[name]] == [row.keys() for row in old[name]]
    markov_rows = ([row for row in report["table"] if row["model"] == "markov"] for report in (new, old))
    assert next(markov_rows) == list(map(pytest.approx, next(markov_rows)))
    assert old.keys() <= new.keys() and old["samples"][0].keys() == new["samples"][0].keys()


@pytest.fixture(scope="module")
def html():
    titles = (
        catalogue(41)
        .with_columns(pl.col("item_id").replace("i40", "milk"))
        .with_columns(title="<b>" + pl.col("item_id") + "W" * 80)
    )
    models = {"evidence": RecPFN("together"), "<b>mine $x^{$": "repeat", "bestsellers": "bestsellers"}
    options = {"folds": 3, "exclude_seen": False, "questions": "again", "context_curve": True}
    return evaluate(orders(), titles, models=models, **options).to_html()


@pytest.mark.parametrize("media", ["screen", "print"])
def test_the_page_fits_loads_nothing_and_keeps_text_as_text(page, html, media):
    fetched = []
    page.on("request", lambda request: fetched.append(request))
    page.emulate_media(media=media)
    page.set_content(html)
    assert page.evaluate(
        "[...document.querySelectorAll('main *:not(svg *)')].every(e => e.getBoundingClientRect().right <= innerWidth)"
    )
    assert not fetched and not page.locator("b, script").count() and "evidence" not in page.inner_text("main")
    chart = page.locator("svg").first.text_content()
    assert all(words in chart for words in ("<b>mine $x^{$", "Score (NDCG@10)", "95% interval", "simple rule"))
    assert page.locator(".sample").first.locator("ul").last.locator("li").count() == 3
    page.keyboard.press("End")
    page.wait_for_function("scrollY > 0")


def test_two_cases_decide_nothing():
    log = log_of(
        {"a": "pqrst", "b": "pqrst", **{f"u{n}": "rs" for n in range(40)}, **{f"v{n}": "st" for n in range(9)}}
    )
    report = evaluate(log, split="last", models=["markov", "popular"])
    assert report.decision.startswith("Collect more data") and "too few cases" in report.verdict
    assert str(report).startswith(report.decision)


def test_the_decision_follows_the_best_other_model():
    assert evaluate(ring(), models=["markov", "popular"]).decision.startswith("Adopt what came next")
    assert evaluate(ring(), models=["popular", "markov"]).decision.startswith(
        "Keep what you have: what came next is better"
    )


def test_a_slot_is_compared_with_the_best_rule_and_never_with_itself(tmp_path):
    site = tmp_path / "site.toml"
    site.write_text('[slots.home]\nquestion = "for_you"\nshow = "markov"\narms.a = {}\narms.b = { show = "recpfn" }\n')
    report = evaluate(ring(users=300), models=["popular"], placements=site)
    [slot] = report.slot_decisions.to_dicts()
    assert (slot["rule"], slot["decision"]) == ("markov", "keep") and slot["low"] < slot["lead"] < slot["high"] < 0
    assert report.decision == "Keep a simple rule for home (what came next)." and "in 1 of 1 slots" in report.verdict


def test_a_backtest_takes_outside_lists_for_each_fold_that_it_wrote(command):
    orders().write_csv("events.csv")
    assert command("evaluate", "events.csv", "--folds", 2, "--write-split", "split")[0] == 0
    lists = []
    for fold in (1, 2):
        model = RecPFN("markov").fit(f"split/fold-{fold}/context.parquet")
        histories = pl.read_parquet(f"split/fold-{fold}/histories.parquet")
        found = model.recommend_next(histories, k=20, exclude_seen=False, on_unknown="ignore")
        lists.append(found.select("query_id", "item_id", "rank", fold=fold))
    report = evaluate("events.csv", folds=2, models={"ours": "markov", "theirs": pl.concat(lists)}, exclude_seen=False)
    scores = report.folds.filter(metric="ndcg@10")
    assert scores.filter(model="theirs")["value"].to_list() == pytest.approx(
        scores.filter(model="ours")["value"].to_list()
    )


def test_the_default_run_downloads_no_model_and_plots_its_reliability(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    report = evaluate(orders().with_columns(title=pl.format("Tin of {}", "item_id")), folds=1, exclude_seen=False)
    assert "embknn" in report.seconds and "real probabilities" in report.to_html()
    assert (
        report.reliability["predicted"].is_sorted()
        and report.reliability["observed"][-1] > report.reliability["observed"][0]
    )


def test_with_common_repeats_both_leads_are_given_whichever_way_the_lists_are_masked():
    log = orders().filter((pl.col("item_id") == "milk") | (pl.col("timestamp") % 2 == 0))
    models = ["bestsellers", "repeat", "viewed", "popular"]
    allowed, masked = (evaluate(log, models=models, split="time", exclude_seen=masks) for masks in (False, True))
    assert allowed.leads["targets"].to_list() == ["all", "new"] and allowed.leads.equals(masked.leads)
    assert allowed.leads["value"][0] == pytest.approx(
        allowed.table.filter(model="bestsellers", metric="ndcg@10")["value"][0]
    )
    for report in (allowed, masked):
        assert "On all purchases, recent" in report.verdict and "On new purchases alone, if no" in report.verdict
    assert "repeats as misses" in masked.verdict and evaluate(ring(), models=models).leads is None
    assert masked.same_lists == {"repeat": "popular", "viewed": "popular"}
    assert [row[0] for row in masked.headline()[1]] == ["bestsellers", "popular"]
    assert "<th>buy again" not in masked.to_html() and "the same lists: buy again" in masked.to_html()


def test_every_arm_is_shown_and_counts_and_a_slot_with_no_questions_stays(tmp_path):
    own = {"question": "for_you", "exclude_seen": True}
    habit = {"show": "repeat", "exclude_seen": False}
    slots = {
        "home": own | {"arms": {"control": habit, "ours": {}}},
        "mixed": own | {"arms": {"control": habit}, "interleave": ["control", "recpfn"]},
        "mail": {"question": "for_you", "show": "repeat"},
        "basket": {"question": "cart"},
    }
    orders().filter(item_id="milk").vstack(orders().head(60)).write_csv(tmp_path / "orders.csv")
    report = evaluate(tmp_path / "orders.csv", models="markov", placements=Placements.parse({"slots": slots}, "it"))
    decisions = report.slot_decisions.select("slot", "rule", "decision").rows()
    assert decisions[:2] == [("home", "arm control", "keep"), ("mixed", "arm control", "keep")]
    assert [row[:2] for row in report.arm_scores()][:2] == [("home", "control"), ("home", "ours")]
    assert report.decision.endswith("This log has no cases for basket.")
    report.to_json(tmp_path / "report.json")
    page = Report.from_json(tmp_path / "report.json").to_html()
    assert all(words in page for words in ("arm ours", "No held-out basket has two items", "orders.csv"))


@pytest.mark.parametrize("has_clock", [True, False])
@pytest.mark.parametrize("fault", ["overlap", "each row twice", "the file twice"])
def test_rows_that_give_a_target_away_earn_nothing(fault, has_clock):
    rng = np.random.default_rng(0)
    whole = log_of({user: [f"i{n}" for n in rng.permutation(200)[:8]] for user in range(50)}, has_clock)
    options = {"models": "repeat", "exclude_seen": False}
    if fault == "overlap":
        is_early = pl.int_range(pl.len()).over("user_id") < 6
        clean = evaluate(whole.filter(is_early), test=whole.filter(~is_early), **options)
        report = evaluate(whole.filter(is_early), test=whole, **options)
        with pytest.raises(DataError, match="Every event of the test log"):
            evaluate(whole, test=whole, **options)
    else:
        clean = evaluate(whole, **options)
        doubled = whole[np.arange(800) // 2] if fault == "each row twice" else pl.concat([whole, whole])
        report = evaluate(doubled, **options)
    assert report.table.equals(clean.table) and len(report.notes) == len(clean.notes) + 1


def test_no_sentence_contradicts_the_tables():
    few = evaluate(orders(users=20), models=["popular", "markov"], folds=4)
    assert few.counts["queries"] > 30 and "they come from 20 users, where it takes 30" in few.verdict
    log = log_of({user: [f"a{user % 3}", "b", "c", "d"] * 2 + ["rare" if user == 0 else "b"] for user in range(60)})
    lists = pl.DataFrame({"query_id": range(60), "rank": 1})
    models = {name: lists.with_columns(item_id=pl.lit(name)) for name in ("b", "rare")}
    verdict = evaluate(log, models=models, exclude_seen=False).verdict
    assert "scores less than another model on" in verdict and "no kind" not in verdict


@pytest.mark.parametrize("page", [(680, 900)], indirect=True)  # the printable part of an A4 or a letter sheet
def test_twelve_folds_stay_readable_and_the_samples_take_one_printed_page(page):
    report = evaluate(orders(), models=["popular", "markov"], folds=12, k=10)
    names = [f"{n} {'long title ' * 9}" for n in range(200)]
    sample = {"history": names, "suggested": names[:10], "right": [True, False] * 5, "chosen": names}
    page.emulate_media(media="print")
    page.set_content(replace(report, samples=[sample] * 4).to_html())
    assert page.locator(".samples").bounding_box()["height"] < 900 and "and 190 more" in page.inner_text(".samples")
    labels = page.locator("svg").nth(1).locator("[id^=xtick] [id^=text]").all()
    boxes = [label.bounding_box() for label in labels]
    assert len(boxes) >= 4 and all(one["x"] + one["width"] < other["x"] for one, other in pairwise(boxes))


def test_a_released_report_still_loads():
    report = Report.from_json(Path(__file__).parents[1] / "fixtures" / "report-1.json")
    assert report.verdict in str(report) and "<svg" in report.to_html()
