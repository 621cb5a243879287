import numpy as np
import polars as pl
from samples import START, random_sequences

from recpfn import RecPFN
from recpfn.dataset.segments import segment_code
from recpfn.dataset.sequences import Sequences
from recpfn.dataset.source import PlainSide, Source
from recpfn.model.horizons import STEP, VISIT
from recpfn.model.next_event.holdout import hold_out_for, hold_out_last
from recpfn.model.next_event.labelling import Labeller
from recpfn.signals.core.table import Tables


def test_an_answer_is_in_neither_the_tables_nor_its_history():
    shape = random_sequences(5, 200, 12, clock=True)
    log = Sequences(shape.offsets, np.arange(len(shape.items), dtype=np.int32), shape.times // 3000)  # with ties
    held = hold_out_last(log, 100, np.random.default_rng(0))
    histories, answers, _ = held.questions(slice(None))
    assert 50 < len(answers) <= 100 and not np.isin(answers, held.log.items[held.kept]).any()
    assert (histories.lengths > 0).all() and (histories.items < answers[histories.owners]).all()


def test_a_few_long_histories_give_many_examples_and_single_events_none():
    rng = np.random.default_rng(0)
    assert len(hold_out_last(Sequences.from_lists([range(4000)] * 3), 1000, rng).positions) == 1000
    assert len(hold_out_last(Sequences.from_lists([[1]] * 100), 1000, rng).positions) == 0


def test_an_answer_is_kept_as_often_as_it_is_strong_for_its_user():
    last_strengths = np.resize([1, 0.25], 4000)
    levels = np.repeat([1, 0.1], 2000)  # the second half of the users take everything weakly
    strengths = np.column_stack([np.ones((4000, 7)), last_strengths]) * levels[:, None]
    items = np.resize(np.arange(8, dtype=np.int32), 32_000)
    log = Sequences(np.arange(4001) * 8, items, weights=np.sqrt(strengths, dtype=np.float32).ravel())
    held = hold_out_for(Tables(Source(log, 8, PlainSide(None))), STEP, 4000, np.random.default_rng(0))
    is_kept = np.isin(np.arange(4000), held.owners).reshape(2, 1000, 2)
    np.testing.assert_allclose(is_kept.mean(1), [[1, 0.25], [1, 0.25]], atol=0.04)
    assert not held.kept[log.last_positions].any()


def test_an_example_has_the_segment_of_its_history_and_not_that_of_its_answer():
    rng = np.random.default_rng(0)
    visits = np.repeat(np.arange(900), 6)  # three for each user, each from one campaign
    campaigns = rng.integers(5, size=900)[visits]
    log = pl.DataFrame(
        {
            "user_id": visits // 3,
            "item_id": rng.integers(100, size=len(visits)),
            "timestamp": START + rng.integers(10**7, size=900)[visits] + np.arange(len(visits)) % 6,
            "campaign": [f"mailing {number}" for number in campaigns],
        }
    )
    snapshot = RecPFN().fit(log).snapshot
    scorer = snapshot.scorer
    held, new = scorer.adapter.hold_out(scorer.tables, VISIT)
    labeller = Labeller(scorer.setup.config.plan, scorer.tables, held.kept, new)
    queries, _ = labeller.queries(held, slice(None), False, False)
    campaign_at = dict(log.select("timestamp", "campaign").iter_rows())
    last_times = queries.histories.times[queries.histories.last_positions]
    assert len(last_times) > 100
    assert queries.segments[:, 0].tolist() == [segment_code("campaign", campaign_at[at], False) for at in last_times]
