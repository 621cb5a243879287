"""What was understood of a log and its catalogue, what was decided, and what would make the lists better."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from recpfn.dataset.dataset import Dataset
from recpfn.dataset.decisions import decide_anew
from recpfn.dataset.describing import describe_decisions
from recpfn.ingest.catalogue import Catalogue
from recpfn.ingest.events import EventLog, ReadingReport
from recpfn.ingest.ids import NO_USER
from recpfn.ingest.options import ItemOptions, ReadingOptions
from recpfn.ingest.schema import EVENT_IDENTITY, ITEM_ID, USER_ID
from recpfn.ingest.times import describe_moment
from recpfn.io.names import listing
from recpfn.text.neural_encoder import MINILM

NEW_SHARE = 0.05  # of the items, from which the encoder matters
N_HISTORIES = 3  # that are shown as examples
N_SHOWN = 5  # events of each
TYPICAL_QUANTILE = 0.6  # of the histories' lengths, at which those examples are taken


@dataclass(frozen=True)
class Summary:
    facts: dict[str, str]
    decisions: list[str]
    advice: list[str]
    histories: list[str] = field(default_factory=list)  # a few, in plain words


def summarise(log: EventLog, catalogue: Catalogue | None = None) -> Summary:
    """Describe a log for `recpfn inspect`."""
    measures = _Measures(log, catalogue)
    facts = _role_facts(log.report, catalogue) | _count_facts(measures)
    return Summary(facts, _decisions(measures), list(_advice(measures)), _histories(measures.data))


class _Measures:
    def __init__(self, log: EventLog, catalogue: Catalogue | None) -> None:
        self.log = log
        self.catalogue = catalogue
        self.data = Dataset.of(
            log.frame,
            None if catalogue is None else catalogue.frame,
            product_column=None if catalogue is None else catalogue.product_column,
        )
        histories = self.data.events.settled
        self.lengths = histories.lengths
        self.times = histories.times
        self.is_logged = np.bincount(histories.items, minlength=len(self.data.items)) > 0
        self.repeat_share = 1 - log.frame.select(USER_ID, ITEM_ID).n_unique() / len(log)
        self.titled_share = self.data.item_info.titles.is_not_null().to_numpy()[self.is_logged].mean()
        self.tie_share = 0.0
        if self.times is not None:
            is_step = np.diff(histories.owners) == 0
            self.tie_share = (np.diff(self.times) == 0)[is_step].sum() / max(is_step.sum(), 1)


def _role_facts(report: ReadingReport, catalogue: Catalogue | None) -> dict[str, str]:
    facts = {}
    for role, name in report.columns.items():
        facts[f"{role} column"] = name
        choice = report.choices.get(role)
        facts[f"  why the {role}"] = "by its name and its values" if choice is None else choice.reason
        if choice is not None:
            facts[f"  runner-up {role}"] = choice.runner_up or "none"
    facts["unused columns"] = ", ".join(report.unused_columns) or "none"
    if catalogue is not None:
        if catalogue.id_choice is not None:
            facts["catalogue id"] = f"{catalogue.id_choice.column} ({catalogue.id_choice.reason})"
        facts["catalogue text"] = " + ".join(catalogue.text_columns) or "none"
        facts["catalogue product"] = catalogue.product_column or "none: the items are no variants"
    return facts


def _count_facts(measures: _Measures) -> dict[str, str]:
    events = measures.log.frame
    report = measures.log.report
    lengths = measures.lengths
    n_guest_orders = measures.data.users.typed.null_count()
    facts = {
        "rows": f"{report.rows:,}",
        **{f"dropped: {reason}": f"{count:,}" for reason, count in report.dropped.items()},
        "events": f"{events.height:,}",
        "users": f"{len(lengths) - n_guest_orders:,}",
        "items": f"{measures.is_logged.sum():,} with events, {(~measures.is_logged).sum():,} without",
        "history lengths": f"median {np.median(lengths):g}, mean {lengths.mean():.1f}, longest {lengths.max():,}",
        "repeats": f"{measures.repeat_share:.0%} of events are of an item that the user had before",
        "text coverage": f"{measures.titled_share:.0%} of the items with events",
        "time span": "no time column: file order",
    }
    if measures.times is not None:
        facts["time span"] = f"{describe_moment(measures.times.min())} to {describe_moment(measures.times.max())}"
        facts["ties"] = f"{measures.tie_share:.0%} of steps have the same time as the event before"
    if measures.data.events.types:
        counts = events["event_type"].drop_nulls().value_counts(sort=True).head(10)
        facts["event types"] = ", ".join(f"{name} ({count:,})" for name, count in counts.iter_rows())
    if "order_id" in events.columns:
        facts["orders"] = f"{events['order_id'].drop_nulls().n_unique():,}"
    if n_guest_orders:
        facts["orders of guests"] = f"{n_guest_orders:,}"
    if "disliked" in events.columns:
        facts["dislikes"] = f"{events['disliked'].sum():,}"
    if measures.data.segment_columns:
        facts["columns of users"] = ", ".join(measures.data.segment_columns)
    return facts


def _decisions(measures: _Measures) -> list[str]:
    data = measures.data
    catalogue = measures.catalogue
    options = ReadingOptions(measures.log.options, ItemOptions() if catalogue is None else catalogue.options)
    return describe_decisions(data, decide_anew(data, options), options)


def _advice(measures: _Measures) -> Iterator[str]:
    events = measures.log.frame
    lengths = measures.lengths
    if measures.tie_share > 0.5 and "order_id" not in events.columns:
        yield "Most events come in baskets. Name the order column with --order, so that lines count as sets."
    if measures.times is None:
        yield "There is no time column. If the rows are not oldest first, name one with --time."
    if len(placeholders := events[USER_ID].filter(events[USER_ID].is_in(NO_USER)).unique().sort()):
        yield f"{listing(placeholders)} is read as one user. If it means no user, pass it to --missing."
    identity = [name for name in EVENT_IDENTITY if name in events.columns]
    if measures.times is not None and (n_duplicates := events.height - events.n_unique(identity)):
        yield f"There are exact duplicates ({n_duplicates:,}). --drop-duplicates drops them."
    if np.median(lengths) < 2:
        yield "Most users have one event, which shows no order. Check the user column."
    yield from _advice_on_items(measures)


def _advice_on_items(measures: _Measures) -> Iterator[str]:
    data = measures.data
    catalogue = measures.catalogue
    n_new = data.item_info.titles.filter(~measures.is_logged).count()
    if n_new > NEW_SHARE * len(data.items):
        yield (
            f"{n_new:,} items have a title and no events. The default encoder goes by spelling, and finds fewer of "
            f"those, above all with short titles. A neural one finds more: --encoder {MINILM}"
        )
    if (
        catalogue is not None
        and not data.items.text.filter(measures.is_logged).is_in(catalogue.all_ids.implode()).any()
    ):
        yield "No id in the catalogue is in the log. Name its id column with --items-id."
    if measures.titled_share < 0.5:
        yield "Under half of the items have text. Titles help with rare and new items: see --items."


def _histories(data: Dataset) -> list[str]:
    """Describe the histories of a few users of typical length. Nonsense here shows a wrong column at a glance."""
    settled = data.events.settled
    by_length = np.argsort(settled.lengths, kind="stable")
    middle = max(int(TYPICAL_QUANTILE * len(by_length)) - 1, 0)
    sentences = []
    for user in by_length[middle : middle + N_HISTORIES].tolist():
        items = settled[user].tolist()
        names = [(data.item_info.titles[item] or data.items.text[item])[:40] for item in items[:N_SHOWN]]
        start = "" if settled.times is None else f", from {describe_moment(settled.times[settled.offsets[user]])},"
        more = f", and {len(items) - N_SHOWN:,} more" if len(items) > N_SHOWN else ""
        sentences.append(f"The user {data.users.text[user][:40]}{start} chose {', then '.join(names)}{more}.")
    return sentences
