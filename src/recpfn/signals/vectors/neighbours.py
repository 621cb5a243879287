"""Each item's nearest neighbours by inner product, and the tally of the recent items' neighbours for a retriever."""

import numpy as np

from recpfn._native.kernels import f32, helper, lesser, row_or_blank
from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.signals.core.query import Query, row_of
from recpfn.signals.core.retriever import Tallies
from recpfn.signals.vectors.profiles import NEIGHBOURS
from recpfn.signals.vectors.search import LOWEST, ExactSearch, InvertedFile

SEARCHED = 6144  # about so many targets of a large catalogue are compared with each query
EXACT_FACTOR = 4  # the search is exact among up to so many times that number
LOOK_BACK = 8  # history items whose neighbours are tallied. The older the item, the fewer of them
NEARNESS = (4 / np.sqrt(1 + np.arange(NEIGHBOURS))).astype(np.float32)  # by rank


def nearest(
    queries: np.ndarray,
    targets: np.ndarray,
    count: int,
    least: float = LOWEST,
    numbers: np.ndarray | None = None,
    searched: int | None = None,
) -> np.ndarray:
    """Return an (items + 1, count) matrix of each item's nearest other items, nearest first and padded with -1.

    The search is exact in a small catalogue, and goes through an inverted file in a large one.
    The last row is blank, for items that come later. Zero rows have no neighbours, and are no one's neighbour.

    Args:
        queries: A vector for each item.
        targets: The vectors among which neighbours are sought.
        count: The number of neighbours.
        least: The smallest product that a neighbour may have.
        numbers: The items of `targets`, if those are not all items.
        searched: Takes the place of SEARCHED, where less recall will do.
    """
    neighbours = np.full((len(queries) + 1, count), -1, np.int32)
    asking = np.flatnonzero(queries.any(1))
    answering = np.flatnonzero(targets.any(1))
    if not len(asking) or not len(answering):
        return neighbours
    items = np.arange(len(targets)) if numbers is None else numbers
    searched = searched or SEARCHED
    is_small = len(answering) <= EXACT_FACTOR * searched
    index = ExactSearch(targets, answering) if is_small else InvertedFile(targets, answering, searched)

    def find(block: slice) -> None:
        products, places = index.search(queries[asking[block]].astype(np.float32), count + 1)
        found = np.where((products >= least) & (places >= 0), items[places], -1)
        with_itself_last = np.argsort(found == asking[block, None], axis=1, kind="stable")
        neighbours[asking[block]] = np.take_along_axis(found, with_itself_last[:, :count], 1)

    each_in_parallel(find, blocks_of(len(asking), index.block_size))
    return neighbours


@helper
def tally_neighbours(query: Query, neighbours: np.ndarray, out: Tallies) -> None:
    """Add to the `nearness` of the recent items' neighbours, which fades with the item's age and their rank."""
    for age in range(lesser(len(query.history), LOOK_BACK)):
        near = row_or_blank(neighbours, query.history[-1 - age])
        for rank in range(NEIGHBOURS * 2 // (2 + age)):
            if near[rank] >= 0:
                out.tallies[row_of(query, near[rank])].nearness += f32(1 / (1 + age)) * NEARNESS[rank]
