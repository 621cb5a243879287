"""The explanation of one suggestion, in a shop's own ids and titles. It holds no user ids."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from recpfn.data.dataset import Dataset
from recpfn.data.sequences import Sequences
from recpfn.models.scorer import Scorer
from recpfn.ranking.reasons import ALIKE, find_links, find_sequences
from recpfn.tables.pairs import REACH


@dataclass(frozen=True)
class Explanation:
    """`str()` gives it in plain words."""

    item_id: Any
    events: int  # with this item in the whole log
    times_in_history: int
    counts: list[
        dict[str, Any]
    ]  # for each recent item: item_id, directly_after, soon_after, shared_histories, likeness
    sequences: list[list[Any]]  # real stretches of the log; for the transformer, the supports that it read
    titles: dict[Any, str]
    sentence: str = ""  # for the shop to show its customer

    def __str__(self) -> str:
        lines = [f"Why {self._name(self.item_id)}?", f"- It was chosen {_times(self.events)} in the whole log."]
        lines[1:1] = [self.sentence] * bool(self.sentence)
        if self.times_in_history:
            lines.append(f"- It is in this history already, {_times(self.times_in_history)}.")
        links = [link for link in self.counts if link["item_id"] != self.item_id]
        for link in sorted(links, key=lambda link: (-link["soon_after"], -link["shared_histories"]))[:5]:
            name, shared = self._name(link["item_id"]), link["shared_histories"]
            if link["soon_after"]:
                lines.append(
                    f"- It came within {REACH} steps after {name} {_times(link['soon_after'])}, "
                    f"and directly after it {_times(link['directly_after'])}."
                )
            elif shared:
                lines.append(f"- It stands with {name} in {shared:,} {'history' if shared == 1 else 'histories'}.")
        closest = max(links, key=lambda link: link["likeness"] or 0, default=None)
        if closest and (closest["likeness"] or 0) >= ALIKE:
            lines.append(f"- It resembles {self._name(closest['item_id'])} (cosine {closest['likeness']:.2f}).")
        if self.sequences:
            lines += ["Sequences from the log:", *("  " + " > ".join(map(self._name, row)) for row in self.sequences)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _name(self, item: Any) -> str:
        return f"{self.titles[item][:60]} [{item}]" if item in self.titles else str(item)


def explain(data: Dataset, scorer: Scorer, history: np.ndarray, item: int) -> Explanation:
    links = find_links(data.log, data.vectors, history, item)
    sequences = supporting_sequences(data, scorer, history, item)
    ids, named = data.items.typed, {item, *(link.item for link in links), *(n for row in sequences for n in row)}
    return Explanation(
        item_id=ids[item],
        events=int((data.log.items == item).sum()),
        times_in_history=int((history == item).sum()),
        counts=[{"item_id": ids[link.item]} | dict(list(link._asdict().items())[1:]) for link in links],
        sequences=[ids.gather(row).to_list() for row in sequences],
        titles={ids[n]: title for n in sorted(named) if (title := data.titles[n])},
    )


def supporting_sequences(data: Dataset, scorer: Scorer, history: np.ndarray, item: int) -> list[list[int]]:
    if not hasattr(scorer, "supports_of"):
        return find_sequences(data.log, history, item)
    supports = scorer.supports_of(Sequences.from_lists([history.tolist()]))[0]
    return [row[row >= 0].tolist() for row in supports if row[0] >= 0]


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
