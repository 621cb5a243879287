"""What each segment of users chooses more than others do, for the columns that the log shows to matter."""

import numpy as np
import scipy.sparse as sp

from recpfn._native.structs import Struct
from recpfn.data.sequences import offsets_of
from recpfn.tables.chosen import chosen_matrix
from recpfn.tables.table import Table, Tables

SMOOTHING = (0.3, 1, 3, 10, 30, 100)  # users that are added to the found and the expected count alike
SURE = 3.5  # deviations by which a column must improve the foresight of held-out users' items
FAVOURITES = 48  # kept for each segment


def _build(tables: Tables) -> Struct:
    """Segment n has codes[n], and its users chose items[offsets[n]:offsets[n + 1]], in rising order, `counts` times.

    An item's lift is log((count + smoothing) / (share × its users + smoothing)).
    """
    segments = tables.source.side.segments if tables.source.reads_segments else None
    codes, smoothing, counts = [np.empty(0, np.int64)], [np.empty(0)], [sp.csr_array((0, tables.n_items))]
    users = np.zeros(tables.n_items + 1)
    if segments is not None:
        chosen = chosen_matrix(tables.log, tables.n_items)
        users[:-1] = chosen.sum(0)
        for column in segments.T:
            own, places = np.unique(column, return_inverse=True)
            members = sp.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (len(own), len(places)))
            if chosen_smoothing := _best_smoothing(members, chosen):
                codes.append(own[own != 0])
                smoothing.append(np.full(len(codes[-1]), chosen_smoothing))
                counts.append((members @ chosen)[own != 0])
    order = np.argsort(np.concatenate(codes))
    matrix = sp.vstack(counts, format="csr")[order].sorted_indices()
    shares, added = matrix.sum(1) / max(users.sum(), 1), np.concatenate(smoothing)[order]
    rows = np.repeat(np.arange(len(order)), np.diff(matrix.indptr))
    lifts = np.log((matrix.data + added[rows]) / (shares[rows] * users[matrix.indices] + added[rows]))
    best = np.lexsort((-lifts * np.sqrt(matrix.data), rows))
    best = best[(np.arange(len(best)) - matrix.indptr[rows] < FAVOURITES) & (lifts[best] > 0)]
    floats = {
        "shares": shares,
        "smoothing": added,
        "counts": matrix.data,
        "users": users,
        "favourite_lifts": lifts[best],
    }
    return Struct(
        codes=np.concatenate(codes)[order],
        offsets=matrix.indptr.astype(np.int64),
        items=matrix.indices.astype(np.int32),
        favourite_offsets=offsets_of(np.bincount(rows[best], minlength=len(order))),
        favourites=matrix.indices[best].astype(np.int32),
        **{name: values.astype(np.float32) for name, values in floats.items()},
    )


SEGMENTS = Table("segments", _build)


def has_segments(tables: Tables) -> bool:
    return len(tables[SEGMENTS].codes) > 0


def lifts_of(table: Struct, codes: np.ndarray, n_items: int) -> np.ndarray:
    """Of every item, for a user with these codes."""
    lifts = np.zeros(n_items, np.float32)
    for n in np.flatnonzero(np.isin(table.codes, codes)):
        found, own = np.zeros(len(table.users)), slice(*table.offsets[n : n + 2])
        found[table.items[own]] = table.counts[own]
        known = np.log((found + table.smoothing[n]) / (table.shares[n] * table.users + table.smoothing[n]))[:-1]
        lifts[: len(known)] += known
    return lifts


def _best_smoothing(members: sp.csr_array, chosen: sp.csr_array) -> float:
    """Half the users foresee the other half's items. 0 if the column does not help in that."""
    halves = np.random.default_rng(0).random(chosen.shape[0]) < 0.5
    counts, held = members[:, halves] @ chosen[halves], chosen[~halves].tocoo()
    if not counts.nnz or not held.nnz:
        return 0
    rows, users = members.argmax(0)[~halves][held.row], counts.sum(0)
    shares, known = counts.sum(1) / users.sum(), counts.tocoo()
    found, expected, best, most = counts[rows, held.col], shares[rows] * users[held.col], 0.0, 0.0
    levels, sizes = np.unique(users, return_counts=True)
    for added in SMOOTHING:
        # What the lifts make of each segment's whole chance, by which they must be divided.
        mass = np.bincount(
            known.row, users[known.col] * known.data / (shares[known.row] * users[known.col] + added), len(shares)
        )
        mass += (added / (np.outer(shares, levels) + added)) @ (levels * sizes)
        gains = np.bincount(held.row, np.log((found + added) / (expected + added) * users.sum() / mass[rows]))
        if gains.sum() > max(most, SURE * np.linalg.norm(gains)):
            best, most = added, gains.sum()
    return best
