"""How many different users had two items. A list that anyone can ask for must not expose one person's history."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from recpfn._native.kernels import helper, kernel
from recpfn._native.structs import Struct
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.parts import IN_MEMORY, Partitioning
from recpfn.dataset.sequences import Sequences, positions_in
from recpfn.dataset.visits import SESSION, starts_order, starts_visit
from recpfn.signals.core.chosen import transpose
from recpfn.signals.core.queries import Scored
from recpfn.signals.demand.popularity import count_users

MOST_READ = 200_000  # events for one page. Users are numbered in a shuffle, so the first are a sample
TALLY = [("last_user", "i4"), ("last_basket", "i4"), ("users", "i4"), ("baskets", "i4")]
LATEST_ITEMS = 8  # the number of a history's latest items whose links are checked
IDENTIFYING = 2  # an item with so few users, of whom the visitor may be one, points at a person


class Support(NamedTuple):
    """For each pair of a page's item and a candidate."""

    users: np.ndarray  # who had both
    baskets: np.ndarray  # that held both
    page_baskets: np.ndarray  # that held the page's item


class BasketCounts(NamedTuple):
    of_item: np.ndarray  # the baskets that hold each item
    total: int


class _Index(Struct):
    offsets: np.ndarray
    items: np.ndarray
    times: np.ndarray  # these two are empty if the log lacks them
    orders: np.ndarray
    holder_offsets: np.ndarray
    holders: np.ndarray  # for each item, the user of each of its events


class CoBuyers:
    """Counts in the settled histories, and in those of the users who have had events since."""

    def __init__(self, data: Dataset, partitioning: Partitioning) -> None:
        self._n_items = len(data.items)
        self._log = data.events.settled
        self._partitioning = partitioning
        self._indexes = [_index_of(data.events.settled, self._n_items, partitioning)]
        if (recent := data.events.recent) is not None:
            self._indexes.append(_index_of(data.events.histories_of(np.unique(recent.owners)), self._n_items))

    @cached_property
    def baskets(self) -> BasketCounts:
        return BasketCounts(*self._partitioning.total(self._log, _count_baskets, self._n_items))

    def count(self, pages: np.ndarray, candidates: Scored, in_one_basket: bool) -> Support:
        """Return each candidate's support. A basket is an order or, in a log with none, a visit."""
        counts = np.zeros((len(self._indexes), len(Support._fields), len(candidates.items)), np.int32)
        tallies = np.zeros(self._n_items, TALLY)
        for index, out in zip(self._indexes, counts, strict=True):
            _count(index, pages, candidates.offsets, candidates.items, in_one_basket, tallies, Support(*out))
        return Support(*counts.max(0))  # a user may be in both indexes


def _count_baskets(log: Sequences, n_items: int) -> tuple[np.ndarray, int]:
    if log.orders is not None:
        log = log.keep(log.orders != 0)
    starts = np.flatnonzero(starts_visit(log) if log.orders is None else starts_order(log))
    baskets = Sequences(np.append(starts, len(log.items)), log.items)
    return count_users(baskets, n_items), len(starts)


def _index_of(log: Sequences, n_items: int, partitioning: Partitioning = IN_MEMORY) -> _Index:
    holders = transpose(log, n_items, partitioning)
    return _Index(
        offsets=log.offsets,
        items=log.items,
        times=np.empty(0) if log.times is None else log.times,
        orders=np.empty(0, np.int64) if log.orders is None else log.orders,
        holder_offsets=holders.offsets,
        holders=holders.items,
    )


@kernel
def _count(
    index: _Index,
    pages: np.ndarray,
    offsets: np.ndarray,
    candidates: np.ndarray,
    in_one_basket: bool,
    tallies: np.ndarray,
    out: Support,
) -> None:
    for query, page in enumerate(pages):
        for n in range(offsets[query], offsets[query + 1]):
            tally = tallies[candidates[n]]
            tally.last_user = tally.last_basket = -1
            tally.users = tally.baskets = 0

        n_read = 0
        n_baskets = 0
        last_user = -1
        for user in index.holders[index.holder_offsets[page] : index.holder_offsets[page + 1]]:
            if user == last_user or n_read > MOST_READ:
                continue
            last_user = user
            start = index.offsets[user]
            history_end = index.offsets[user + 1]
            n_read += min(history_end - start, MOST_READ // 100)
            while start < history_end:
                end = _end_of_basket(index, start, history_end) if in_one_basket else history_end
                is_browsing = in_one_basket and len(index.orders) > 0 and index.orders[start] == 0
                if not is_browsing:
                    n_baskets += _tally_basket(index, page, user, start, end, tallies)
                start = end

        for n in range(offsets[query], offsets[query + 1]):
            out.users[n] = tallies[candidates[n]].users
            out.baskets[n] = tallies[candidates[n]].baskets
            out.page_baskets[n] = n_baskets


@helper
def _end_of_basket(index: _Index, start: int, history_end: int) -> int:
    """With neither orders nor times, a whole history is one basket."""
    for event in range(start + 1, history_end):
        is_other_order = len(index.orders) > 0 and index.orders[event] != index.orders[start]
        is_in_order = len(index.orders) > 0 and index.orders[event] != 0
        is_after_pause = len(index.times) > 0 and index.times[event] - index.times[event - 1] > SESSION
        if is_other_order or (is_after_pause and not is_in_order):
            return event
    return history_end


@helper
def _tally_basket(index: _Index, page: int, user: int, start: int, end: int, tallies: np.ndarray) -> int:
    """Count a basket for each of its items, if the page's item is among them. Return 1 if it is."""
    holds_page = False
    for event in range(start, end):
        holds_page |= index.items[event] == page
    if not holds_page:
        return 0
    for event in range(start, end):
        tally = tallies[index.items[event]]
        tally.users += tally.last_user != user
        tally.baskets += tally.last_basket != start
        tally.last_user = user
        tally.last_basket = start
    return 1


def without_lone_links(co_buyers: CoBuyers, histories: Sequences, scored: Scored, n_items: int) -> Scored:
    """Drop the candidates that one person alone links to a history that anyone can make up. Its own items stay.

    A link from another of its items makes up for that, unless the lone link is from an item that points at its buyer.
    """
    latest = histories.tails(LATEST_ITEMS).distinct()
    starts = scored.offsets[latest.owners]
    ends = scored.offsets[latest.owners + 1]
    entries = positions_in(starts, ends)  # a query's candidates, once for each of its latest items
    repeated = Scored.of(ends - starts, scored.items[entries], scored.scores[entries])
    support = co_buyers.count(latest.items, repeated, in_one_basket=False)

    def mark_candidates(is_marked: np.ndarray) -> np.ndarray:
        return np.bincount(entries[is_marked], minlength=len(scored.items)) > 0

    is_lone = support.users == 1
    is_unsupported = mark_candidates(is_lone) & ~mark_candidates(support.users > 1)
    is_identifying = mark_candidates(is_lone & (support.page_baskets <= IDENTIFYING))
    is_own = np.isin(scored.owners * n_items + scored.items, histories.cells(n_items))
    return scored.keep(is_own | ~(is_unsupported | is_identifying))
