"""Nearest neighbours by inner product: exact in a small catalogue, within nearby clusters in a large one."""

import numpy as np
import torch
from torch import Tensor

EXACT_UP_TO = 4096
PROBES = 12
BLOCK = 1024


def nearest(queries: np.ndarray, targets: np.ndarray, count: int, least: float = -1e30) -> np.ndarray:
    """(items, count): for each row of `queries` the nearest other rows of `targets`, nearest first, then -1.

    A neighbour's product is at least `least`. Zero rows have no neighbours and are no one's neighbour.
    """
    found = np.full((len(queries), count), -1, np.int32)
    asking, answering = (torch.from_numpy(np.flatnonzero(x.any(1))) for x in (queries, targets))
    if not len(asking) or not len(answering):
        return found
    ask, answer = torch.from_numpy(queries), torch.from_numpy(targets)
    if len(answering) <= EXACT_UP_TO:
        scores, others = _search(ask, asking, answer, answering, count)
        found[asking] = others.masked_fill_(scores < least, -1).numpy()
        return found

    centres = _cluster(answer[answering], int(2 * len(answering) ** 0.5))
    members = _groups(_closest(answer[answering], centres, 1)[:, 0], len(centres))
    visits = _groups(_closest(ask[asking], centres, PROBES).flatten(), len(centres))
    best, best_rows = torch.full((len(queries), count), -torch.inf), torch.from_numpy(found)
    for inside, visitors in zip(members, visits, strict=True):
        if len(inside) and len(visitors):
            rows = asking[visitors // PROBES]
            scores, others = _search(ask, rows, answer, answering[inside], count)
            best[rows], order = torch.cat([best[rows], scores], 1).topk(count)
            best_rows[rows] = torch.cat([best_rows[rows], others], 1).gather(1, order)
    return best_rows.masked_fill_(best < least, -1).numpy()


def _search(ask: Tensor, rows: Tensor, answer: Tensor, others: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Exact search of `others` for `rows`: the scores and the rows found, padded with a score of -inf."""
    best, found = torch.full((len(rows), count), -torch.inf), torch.full((len(rows), count), -1, dtype=torch.int32)
    targets, kept = answer[others].T, min(count, len(others))
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        scores = (ask[block] @ targets).masked_fill_(block[:, None] == others, -torch.inf)
        best[start : start + BLOCK, :kept], places = scores.topk(kept)
        found[start : start + BLOCK, :kept] = others[places]
    return best, found


def _cluster(points: Tensor, count: int) -> Tensor:
    """Unit centres by a few rounds of spherical k-means on an even sample."""
    points = points[:: max(1, len(points) // (40 * count))]
    centres = points[:: len(points) // count][:count]
    for _ in range(4):
        sums = (0.01 * centres).index_add_(0, _closest(points, centres, 1)[:, 0], points)
        centres = torch.nn.functional.normalize(sums)
    return centres


def _closest(points: Tensor, centres: Tensor, count: int) -> Tensor:
    return torch.cat([(block @ centres.T).topk(count).indices for block in points.split(BLOCK)])


def _groups(labels: Tensor, count: int) -> tuple[Tensor, ...]:
    return labels.argsort(stable=True).split(labels.bincount(minlength=count).tolist())
