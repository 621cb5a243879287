"""The explanation of one suggestion, in a shop's own ids and titles. It holds no user ids."""

import html
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recpfn.arguments import ExplainedQuestion, Id, ItemLists, OnUnknown, PathLike
from recpfn.dataset.dataset import Dataset
from recpfn.engine.explaining.links import ALIKE, find_links, supporting_sequences
from recpfn.engine.explaining.plotting import plot_explanation
from recpfn.engine.explaining.sentences import liked_items, shared_reasons
from recpfn.engine.keys import report_unknown
from recpfn.engine.snapshot import Snapshot
from recpfn.engine.subjects import of_histories, of_items
from recpfn.errors import DataError
from recpfn.scorer import Scorer
from recpfn.signals.cooccurrence.table import REACH

MOST_TOLD = 5  # links that are put into words


@dataclass(frozen=True)
class Explanation:
    """Why an item was suggested. `str()` gives it in plain words.

    Attributes:
        item_id: The suggestion.
        events: Its events in the whole log.
        times_in_history: Its events in this history.
        counts: For each recent item: item_id, directly_after, soon_after, shared_histories and likeness.
        sequences: Real stretches of the log. For the transformer, they are the supports that it read.
        titles: Of all the items that are named.
        sentence: A reason that the shop can show to its customer.
    """

    item_id: Any
    events: int
    times_in_history: int
    counts: list[dict[str, Any]]
    sequences: list[list[Any]]
    titles: dict[Any, str]
    sentence: str = ""

    def __str__(self) -> str:
        lines = [f"Why {self._name(self.item_id)}?"]
        if self.sentence:
            lines.append(self.sentence)
        lines.append(f"- It was chosen {_times(self.events)} in the whole log.")
        if self.times_in_history:
            lines.append(f"- It is in this history already, {_times(self.times_in_history)}.")
        links = [link for link in self.counts if link["item_id"] != self.item_id]
        strongest = sorted(links, key=lambda link: (-link["soon_after"], -link["shared_histories"]))[:MOST_TOLD]
        lines += [self._describe(link) for link in strongest if link["soon_after"] or link["shared_histories"]]
        closest = max(links, key=lambda link: link["likeness"] or 0, default=None)
        if closest and (closest["likeness"] or 0) >= ALIKE:
            lines.append(f"- It resembles {self._name(closest['item_id'])} (cosine {closest['likeness']:.2f}).")
        if self.sequences:
            lines.append("Sequences from the log:")
            lines += ["  " + " > ".join(map(self._name, sequence)) for sequence in self.sequences]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _describe(self, link: dict[str, Any]) -> str:
        name = self._name(link["item_id"])
        if link["soon_after"]:
            return (
                f"- It came within {REACH} steps after {name} {_times(link['soon_after'])}, "
                f"and directly after it {_times(link['directly_after'])}."
            )
        n_shared = link["shared_histories"]
        return f"- It stands with {name} in {n_shared:,} {'history' if n_shared == 1 else 'histories'}."

    def _name(self, item: Any) -> str:
        return f"{self.titles[item][:60]} [{item}]" if item in self.titles else str(item)


def explain(
    snapshot: Snapshot,
    history: ItemLists,
    item: Id,
    question: ExplainedQuestion,
    on_unknown: OnUnknown,
    plot: PathLike | None,
) -> Explanation:
    """Do what `RecPFN.explain` describes."""
    subjects = of_histories(snapshot, history)
    suggestion = of_items(snapshot, [item])
    if len(subjects.keys) != 1:
        raise DataError(f"explain takes one history, not {len(subjects.keys)}.")
    report_unknown(suggestion.unknown, "item", "", "raise")
    report_unknown(subjects.unknown, "items", "They are left out of the history.", on_unknown)
    items = liked_items(snapshot, subjects.sequences)
    number = int(snapshot.as_products(suggestion.sequences).items[0])
    _, sentence = shared_reasons(snapshot, items, number, question)
    if plot is not None:
        plot_explanation(snapshot.model_data, snapshot.scorer, items, number, Path(plot))
    return replace(_collect_evidence(snapshot.model_data, snapshot.scorer, items, number), sentence=sentence)


def _collect_evidence(data: Dataset, scorer: Scorer, history: np.ndarray, item: int) -> Explanation:
    """Collect the counts and the sequences that speak for an item after a history."""
    links = find_links(data.log, data.item_info.vectors, history, item)
    sequences = supporting_sequences(data, scorer, history, item)
    ids = data.items.typed
    named = {item, *(link.item for link in links), *(other for sequence in sequences for other in sequence)}
    counts = [{"item_id": ids[link.item], **link._asdict()} for link in links]
    for row in counts:
        del row["item"]
    return Explanation(
        item_id=ids[item],
        events=int((data.log.items == item).sum()),
        times_in_history=int((history == item).sum()),
        counts=counts,
        sequences=[ids.gather(sequence).to_list() for sequence in sequences],
        titles={ids[n]: title for n in sorted(named) if (title := data.item_info.titles[n])},
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
