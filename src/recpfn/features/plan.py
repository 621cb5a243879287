"""From the names that a checkpoint lists to the code that computes exactly those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recpfn.errors import DataError
from recpfn.features.group import FeatureGroup
from recpfn.features.registry import GROUPS
from recpfn.io.names import listing
from recpfn.retrieval.registry import RETRIEVERS
from recpfn.retrieval.retriever import Retriever


@dataclass(frozen=True)
class Plan:
    features: tuple[
        tuple[FeatureGroup, str, int], ...
    ]  # for each input of a candidate: its group, name and place in it
    query_features: tuple[tuple[FeatureGroup, str], ...]
    retrievers: tuple[Retriever, ...]

    @classmethod
    def named(cls, features: Sequence[str], query_features: Sequence[str], retrievers: Sequence[str]) -> Self:
        groups = {name: group for group in GROUPS for name in group.sizes}
        query_groups = {name: group for group in GROUPS for name in group.of_query}
        _check("features", features, groups)
        _check("query features", query_features, query_groups)
        _check("retrievers", retrievers, [retriever.name for retriever in RETRIEVERS])
        plan = cls(
            tuple((groups[name], name, n) for name in features for n in range(groups[name].sizes[name])),
            tuple((query_groups[name], name) for name in query_features),
            tuple(retriever for retriever in RETRIEVERS if retriever.name in retrievers),
        )
        for group in plan.groups:
            if lacking := [retriever.name for retriever in group.retrievers if retriever.name not in retrievers]:
                raise DataError(f"The features of the group {group.name} need the retrievers {listing(lacking)}.")
        return plan

    @property
    def groups(self) -> list[FeatureGroup]:
        groups = [own[0] for own in self.features] + [own[0] for own in self.query_features]
        return list({group.name: group for group in groups}.values())

    @property
    def group_names(self) -> np.ndarray:
        """Of each input of a candidate."""
        return np.array([group.name for group, *_ in self.features])

    def reads(self, group: str) -> bool:
        return any(own.name == group for own in self.groups)


def _check(kind: str, names: Sequence[str], known: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise DataError(f"This release of recpfn lacks the {kind} {listing(unknown)}. Upgrade, or check the names.")
    if len(set(names)) < len(names):
        raise DataError(f"One of the {kind} is listed twice.")


def names_in(groups: Sequence[str]) -> tuple[list[str], list[str]]:
    """The features of a candidate, and of a query."""
    known = {group.name: group for group in GROUPS}
    _check("feature groups", groups, known)
    return [name for g in groups for name in known[g].sizes], [name for g in groups for name in known[g].of_query]
