import numpy as np
import polars as pl
from samples import START, random_sequences

from recpfn import RecPFN
from recpfn.dataset.segments import segment_code
from recpfn.dataset.sequences import Sequences
from recpfn.model.horizons import VISIT
from recpfn.model.next_event.holdout import hold_out_last
from recpfn.model.next_event.labelling import Labeller


def test_an_answer_is_in_neither_the_tables_nor_its_history():
    shape = random_sequences(5, 200, 12, clock=True)
    log = Sequences(shape.offsets, np.arange(len(shape.items), dtype=np.int32), shape.times // 3000)  # with ties
    held = hold_out_last(log, 100, np.random.default_rng(0))
    histories, answers, _ = held.questions(slice(None))
    assert 50 < len(answers) <= 100 and not np.isin(answers, held.rest.items).any()
    assert (histories.lengths > 0).all() and (histories.items < answers[histories.owners]).all()


def test_a_few_long_histories_give_many_examples_and_single_events_none():
    rng = np.random.default_rng(0)
    assert len(hold_out_last(Sequences.from_lists([range(4000)] * 3), 1000, rng).positions) == 1000
    assert len(hold_out_last(Sequences.from_lists([[1]] * 100), 1000, rng).positions) == 0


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
