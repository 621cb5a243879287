"""On simulated visitors."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import START

from recpfn import RecPFN
from recpfn.experiments import Experiments, analyse
from recpfn.site.plans import INTERLEAVED, Plan

DAY = 86_400
FIXTURES = Path(__file__).parents[1] / "fixtures"
EVEN = {"control": 0.5, "<b>": 0.5}


def visitors(count, gain, seed, treated=0.5):
    """Some buy far more often than others, and prices are skewed."""
    rng = np.random.default_rng(seed)
    users, is_treated = pl.Series(np.arange(count)).cast(str), rng.random(count) < treated
    answers = pl.DataFrame({"answer_id": users, "user_id": users, "arm": np.where(is_treated, "<b>", "control")})
    orders = rng.poisson(rng.gamma(0.5, 0.8, count) * (1 + gain * is_treated))
    buyers = users.gather(np.repeat(np.arange(count), orders))
    events = pl.DataFrame({"user_id": buyers, "revenue": rng.lognormal(3, 1, len(buyers))}).with_columns(
        logged=2.0,
        event_type=pl.lit("purchase"),
        order_id=pl.int_range(pl.len()).cast(str),
        answer_id=pl.lit(None, str),
    )
    return answers.with_columns(logged=1.0, experiment=pl.lit("home"), share=0.5), events


def spread(logs, days):
    """Let the users enter evenly over so many days, and buy a second later."""
    answers, events = logs
    entry = pl.col("user_id").cast(float) * days * DAY / answers.height
    return answers.with_columns(logged=entry), events.with_columns(logged=entry + 1)


def outcome_for(logs, **options):
    [outcome] = analyse(*logs, **options).outcomes
    return outcome


def buyers_of(counts, users=1000):
    """Each arm has so many users, of whom its count buy once."""
    answers = pl.DataFrame({"arm": np.repeat(list(counts), users)}).with_columns(
        user_id=pl.int_range(pl.len()).cast(str)
    )
    buyers = answers.filter(pl.int_range(pl.len()).over("arm") < pl.col("arm").replace_strict(counts))
    events = buyers.select("user_id", logged=2.0, event_type=pl.lit("purchase"), order_id="user_id", revenue=10.0)
    answers = answers.with_columns(answer_id="user_id", logged=1.0, experiment=pl.lit("home"), share=1 / len(counts))
    return answers, events.with_columns(answer_id=pl.lit(None, str))


def test_a_modest_lead_waits_for_the_final_look_and_a_large_one_does_not():
    modest = buyers_of({"control": 100, "ours": 140})  # z = 2.7
    early = outcome_for(modest, now=2 * DAY)
    assert (early.state, early.winners, early.ready_on) == ("running", [], "1970-01-29")
    assert early.verdict.endswith("Keep it running until the final look on 1970-01-29.")
    final = outcome_for(modest, now=28.1 * DAY)
    assert (final.state, final.best, final.ready_on, final.covers) == (
        "decided",
        "ours",
        None,
        ["1970-01-01", "1970-01-29"],
    )
    assert "+40%" in final.verdict and final.verdict.endswith("Stop, and switch to ours.")
    assert outcome_for(modest, now=8 * DAY, plans={"home": Plan(days=7)}).winners == ["ours"]
    assert outcome_for(buyers_of({"control": 100, "ours": 250}), now=3600).winners == ["ours"]


def test_after_the_planned_end_only_strong_evidence_changes_the_verdict():
    answers, events = spread(visitors(4000, 0, 0), 56)
    late_users = answers.filter(pl.col("logged") > 29 * DAY, arm="<b>")

    def with_late_orders(count):
        late = late_users.head(count).select("user_id", logged=pl.col("logged") + 1, event_type=pl.lit("purchase"))
        return outcome_for((answers, pl.concat([events, late], how="diagonal")), now=57 * DAY)

    weak, strong = with_late_orders(150), with_late_orders(600)
    assert (weak.state, weak.covers[1], sum(arm["users"] for arm in weak.arms)) == ("undecided", "1970-01-29", 2000)
    assert (strong.winners, strong.covers[1], sum(arm["users"] for arm in strong.arms)) == (["<b>"], "1970-02-27", 4000)


@pytest.mark.parametrize(
    ("counts", "users", "options", "state", "ending"),
    [
        ({"control": 100, "a": 105}, 1000, {"now": 10 * DAY}, "traffic stopped", "with each visitor's user_id."),
        (
            {"control": 100, "a": 105},
            1000,
            {"now": DAY, "plans": {"home": Plan(withdrawn=9.0)}},
            "traffic stopped",
            "keep control.",
        ),
        ({"control": 0, "a": 0}, 1000, {"now": DAY}, "no events", "or use --metric clicks."),
        ({"control": 100, "a": 105}, 1000, {}, "undecided", "which needs far fewer users."),
        ({"control": 2, "a": 9}, 10, {}, "undecided", "a longer experiment under a new name."),
        ({"control": 900, "a": 905}, 1000, {}, "alike", "none differs by 5.0% or more. Keep control."),
        ({"control": 200, "a": 100}, 1000, {}, "decided", "Stop, and keep control."),
        (
            {"control": 100, "a": 90, "b": 300, "c": 160},
            1000,
            {},
            "decided",
            "b is the best of the 4 arms. Stop, and switch to b.",
        ),
        (
            {"control": 100, "a": 90, "b": 300, "c": 290},
            1000,
            {},
            "decided",
            "cannot be told apart from c. Stop, and switch to b.",
        ),
    ],
)
def test_each_state_ends_in_what_to_do_and_promises_no_date(counts, users, options, state, ending):
    outcome = outcome_for(buyers_of(counts, users), **options)
    assert outcome.state == state and outcome.verdict.endswith(ending)
    assert outcome.ready_on == ("1970-01-29" if state == "no events" else None)


def test_an_experiment_with_no_traffic_is_listed():
    found = analyse(
        *(frame.clear() for frame in visitors(10, 0, 0)), plans={"home": Plan(EVEN), "old": Plan(EVEN, withdrawn=1.0)}
    )
    assert [(own.name, own.state) for own in found.outcomes] == [("home", "no traffic")]
    assert "no traffic yet" in str(found) and "no traffic yet" in found.to_html()


def test_revenue_is_capped_by_the_plan_or_by_the_log_from_before():
    answers, events = buyers_of({"control": 100, "ours": 200})
    events = events.with_columns(revenue=pl.when(pl.col("user_id") == "0").then(1e5).otherwise(10.0))
    logs = [frame.with_columns(pl.col("logged") + START) for frame in (answers, events)]
    uncapped = outcome_for(logs, metric="revenue", plans={"home": Plan(revenue_cap=1e9)})
    capped = outcome_for(logs, metric="revenue", plans={"home": Plan(revenue_cap=20)})
    assert (uncapped.winners, capped.winners) == ([], ["ours"]) and "counts up to 20.00" in capped.verdict
    assert [capped.arms[0][name][0] for name in ("revenue", "capped_revenue")] == pytest.approx([100.99, 1.01])
    spent = pl.DataFrame({"user_id": range(102), "item_id": "a", "timestamp": [START - 5] * 101 + [START + 5]})
    log = RecPFN("popular").fit(spent.with_columns(price=pl.col("user_id") + 1.5, quantity=2)).snapshot.data
    assert outcome_for(logs, metric="revenue", log=log).revenue_cap == 2 * 96.5


def test_a_purchase_that_is_dated_before_its_user_entered_does_not_count():
    answers, events = buyers_of({"control": 100, "ours": 100})
    dated = pl.when(pl.col("user_id").cast(int) < 30).then(-5.0).otherwise(0.5)  # a whole second may round down
    assert [arm["purchases"][0] for arm in outcome_for((answers, events.with_columns(dated=dated))).arms] == [0.07, 0.1]


def test_interleaving_counts_each_users_vote_once_and_claims_no_revenue():
    users = [str(n) for n in range(200)]
    answers = pl.DataFrame({"user_id": users, "answer_id": users, "logged": 1.0, "share": 1.0}).with_columns(
        experiment=pl.lit("home"),
        arm=pl.lit(INTERLEAVED),
        items=pl.lit('["pin", "x", "y"]'),
        teams=pl.lit('[null, "control", "<b>"]'),
    )
    rows = [("0", "x", "click", "0")] * 500 + [(user, "x", "click", user) for user in users[1:20]]
    rows += [(user, item, "click", user) for user in users[20:80] for item in "xy"]
    rows += [(user, "y", "purchase", None) for user in users[20:80]] + [("90", "y", "purchase", None)]
    rows += [(user, "pin", "click", user) for user in users]
    events = pl.DataFrame(rows, ["user_id", "item_id", "event_type", "answer_id"], orient="row")
    events = events.with_columns(logged=2.0, revenue=5.0, order_id=pl.lit(None, str))
    found = analyse(answers, events, metric="revenue", plans={"home": Plan(EVEN, is_interleaved=True)})
    [outcome] = found.outcomes
    assert [(arm["users"], arm["votes"], arm["purchases"][0]) for arm in outcome.arms] == [(200, 20, 0), (200, 60, 0.3)]
    assert outcome.winners == ["<b>"] and "prefer the lists of <b>: of 80 who" in outcome.verdict
    assert "75% chose <b>" in outcome.verdict and "revenue" not in str(found) and "of the votes" in found.to_html()


def test_earlier_activity_narrows_the_interval():
    answers, events = visitors(4000, 0, 0)
    orders = events["user_id"]
    earlier = pl.DataFrame({"user_id": pl.concat([orders, orders.gather_every(2)]), "item_id": "a", "timestamp": START})
    log = RecPFN("popular").fit(earlier).snapshot.data
    logs = [frame.with_columns(pl.col("logged") + START) for frame in (answers, events)]
    plain, adjusted = (analyse(*logs, log=known).outcomes[0].differences[1] for known in (None, log))
    assert adjusted["high"] - adjusted["low"] < 0.5 * (plain["high"] - plain["low"])


def test_returns_subtract():
    answers, events = visitors(1000, 0, 0)
    returned = events.join(answers.filter(arm="<b>"), "user_id", "semi").with_columns(
        event_type=pl.lit("refund"), logged=3.0
    )
    [outcome] = analyse(answers, pl.concat([events, returned])).outcomes
    assert outcome.arms[1]["purchases"][0] == 0 and outcome.arms[1]["revenue"][0] == pytest.approx(0, abs=1e-9)
    assert "loses to control" in outcome.verdict and "between −100% and" in outcome.verdict


def test_purchases_and_returns_are_known_by_the_names_that_a_fit_knows():
    answers, events = visitors(1000, 3, 0)
    completed = events.with_columns(event_type=pl.lit("order_completed"))
    assert outcome_for((answers, completed)).winners == ["<b>"]
    refunded = events.with_columns(event_type=pl.lit("order_refunded"), logged=3.0)
    outcome = outcome_for((answers, pl.concat([completed, refunded])))
    assert [arm["purchases"][0] for arm in outcome.arms] == [0, 0]


def test_purchases_of_an_unknown_type_are_no_tie():
    answers, events = visitors(1000, 3, 0)
    events = events.with_columns(event_type=pl.lit("settled"))
    assert "'settled'" in analyse(answers, events).outcomes[0].verdict
    [outcome] = analyse(answers, events, purchases=["Settled"]).outcomes
    assert outcome.winners == ["<b>"] and outcome.more_users == 0 and "more users" not in outcome.verdict


def test_each_experiment_has_its_own_control():
    answers, events = visitors(1000, 3, 0)
    both = pl.concat([answers, answers.with_columns(experiment=pl.lit("mail"), answer_id="m" + pl.col("answer_id"))])
    home, mail = analyse(both, events, plans={"mail": Plan(control="<b>")}).outcomes
    assert (home.arms[0]["arm"], home.winners, mail.arms[0]["arm"], mail.winners) == ("control", ["<b>"], "<b>", [])


def test_a_running_experiment_says_what_its_final_look_could_find():
    few = outcome_for(spread(visitors(100, 0, 0), 10), now=10 * DAY)
    assert (few.state, few.ready_on) == ("too early", "1970-01-29")
    # 200 orders an arm by the end, with a dispersion of 0.9: the z-score is 2.9 at about +30%.
    verdict = outcome_for(spread(buyers_of({"control": 100, "ours": 100}), 14), now=14 * DAY).verdict
    assert "the final look finds a gain of 30% four times in five" in verdict


def test_slots_have_figures_with_no_experiment():
    answers = pl.DataFrame(
        {"answer_id": ["a", "b", "c"], "slot": ["home", "home", "cart"], "user_id": "u", "logged": 1.0}
    )
    answers = answers.with_columns(pl.lit(None, str).alias(name) for name in ("experiment", "arm"))
    rows = [("x", "click", None, "a"), ("x", "purchase", 20.0, None), ("y", "purchase", 5.0, None)]
    events = pl.DataFrame(rows, ["item_id", "event_type", "revenue", "answer_id"], orient="row")
    found = analyse(answers, events.with_columns(user_id=pl.lit("u"), logged=2.0, order_id=pl.lit(None, str)))
    assert [list(slot.values()) for slot in found.slots] == [["cart", 1, 0, 0, 0], ["home", 2, 1, 1, 20]]
    assert "Each slot" in found.to_html()


def test_a_planted_gain_is_found_four_times_in_five_with_the_users_that_were_asked_for():
    needed = 1000 + analyse(*visitors(1000, 0.3, 0), gain=0.3, now=DAY).outcomes[0].more_users
    outcomes = [analyse(*visitors(needed, 0.3, seed)).outcomes[0] for seed in range(1, 61)]
    assert 0.65 < np.mean([own.winners == ["<b>"] for own in outcomes]) < 0.95
    gains = [
        row["value"] / row["control"] for own in outcomes for row in own.differences if row["metric"] == "purchases"
    ]
    assert np.mean(gains) == pytest.approx(0.3, abs=0.04)


def test_nothing_is_claimed_from_a_faulty_split_few_users_or_earlier_purchases():
    for given, words in ((visitors(5000, 1, 0, treated=0.45), "did not come out"), (visitors(120, 9, 0), "too early")):
        [outcome] = analyse(*given, now=DAY).outcomes
        assert words in outcome.verdict and not outcome.winners
    answers, events = visitors(1000, 9, 0)
    assert not analyse(answers, events.with_columns(logged=0.0)).outcomes[0].winners


@pytest.mark.parametrize("version", [1, 2])
def test_its_json_still_has_all_that_each_format_had(version):
    [old] = json.loads((FIXTURES / f"experiment-{version}.json").read_text())["experiments"]
    plans = {"home": Plan(revenue_cap=1e9)} if version == 1 else {}  # which had no cap
    [new] = json.loads(analyse(*visitors(300, 0, 0), plans=plans).to_json())["experiments"]
    assert old.keys() <= new.keys()
    for ours, theirs in zip(new["differences"], old["differences"], strict=True):
        assert theirs.keys() <= ours.keys()
        assert all(ours[name] == pytest.approx(theirs[name]) for name in ("arm", "metric", "value", "control"))
    loaded = Experiments.from_json(FIXTURES / f"experiment-{version}.json")
    assert old["verdict"] in str(loaded) and "control" in loaded.to_html()


def test_its_page(page):
    page.set_content(analyse(*visitors(5000, 0.5, 0), metric="revenue").to_html())
    assert "1970-01-01 to 1970-01-29" in page.locator(".covers").inner_text()
    assert page.locator(".verdict").inner_text().startswith("<b> beats control") and not page.locator("b").count()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
