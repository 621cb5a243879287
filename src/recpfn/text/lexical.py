"""Titles to vectors by their spelling alone: TF-IDF over words, pairs of words and runs of characters.

It needs no model and suits any language. The terms are hashed, and projected at random to WIDTH numbers.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import scipy.sparse as sp

from recpfn._native.threads import blocks_of, each_in_parallel
from recpfn.text.vectors import unit

WIDTH = 768
TERM_BITS = 22  # of a term's hash. The few terms that share one are one term
SPREAD = 8  # numbers that a term adds to
RUN = 4  # characters
UNSPACED = 0x2E80  # scripts from here on have no spaces, so one character or two count as a word
CHARACTERS = 1000  # of a text that are read
BLOCK = 2048  # titles
_BASE, _MIXER = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)


def encode_lexically(titles: Sequence[str]) -> np.ndarray:
    """A row of half-precision numbers for each title. A term weighs by how rare it is among these titles."""
    text = pl.Series(titles, dtype=pl.String).str.slice(0, CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    text = " " + text.str.replace_all(r"[^\p{L}\p{N}\p{M}]+", " ").str.strip_chars() + " "
    blocks, vectors = blocks_of(len(text), BLOCK), np.zeros((len(text), WIDTH), np.float16)
    counted = each_in_parallel(lambda rows: _count_terms(text[rows]), blocks)
    frequency = np.zeros(1 << TERM_BITS, np.int32)
    for counts in (counts for both in counted for counts in both):
        np.add.at(frequency, counts.indices, 1)

    def project(n: int) -> None:
        words, runs = (unit(_projected(counts, frequency, len(text))) for counts in counted[n])
        vectors[blocks[n]] = unit(words + runs)

    each_in_parallel(project, range(len(blocks)))
    return vectors


def _count_terms(text: pl.Series) -> list[sp.csr_array]:
    """(titles, terms), for words and for runs of characters."""
    codes = np.frombuffer("".join(text).encode("utf-32-le"), np.uint32).astype(np.uint64)
    titles, matrices = np.repeat(np.arange(len(text)), text.str.len_chars().to_numpy()), []
    for found in (_words(codes, titles), _runs(codes, titles)):
        rows, hashes = map(np.concatenate, zip(*found, strict=True))
        terms = (_mixed(hashes) >> np.uint64(64 - TERM_BITS)).astype(np.int32)
        matrices.append(sp.csr_array((np.ones(len(rows), np.float32), (rows, terms)), (len(text), 1 << TERM_BITS)))
    return matrices


def _words(codes: np.ndarray, titles: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    letters, alone = codes != ord(" "), codes >= UNSPACED
    opens = letters & (~np.roll(letters, 1) | alone | np.roll(alone, 1))
    starts, place = np.flatnonzero(opens), np.arange(len(codes))
    within = (place - np.maximum.accumulate(place * opens)).astype(np.uint64)
    words = np.add.reduceat(_mixed(codes + (within << np.uint64(32))) * letters, starts) if len(starts) else codes[:0]
    yield titles[starts], words
    together = titles[starts[1:]] == titles[starts[:-1]]
    yield titles[starts[1:]][together], (words[:-1] * _BASE + words[1:])[together]


def _runs(codes: np.ndarray, titles: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    count = max(len(codes) - RUN + 1, 0)
    hashes = np.ones(count, np.uint64)
    for offset in range(RUN):
        hashes = hashes * _BASE + codes[offset : offset + count]
    within = titles[:count] == titles[RUN - 1 :]
    yield titles[:count][within], hashes[within]


def _projected(counts: sp.csr_array, frequency: np.ndarray, n_titles: int) -> np.ndarray:
    weights = (1 + np.log(counts.data)) * (1 + np.log((1 + n_titles) / (1 + frequency[counts.indices])))
    cells = np.repeat(np.arange(counts.shape[0]) * WIDTH, np.diff(counts.indptr))
    sums, bits = np.zeros(counts.shape[0] * WIDTH), _mixed(counts.indices.astype(np.uint64) + np.uint64(1))
    for band, lots in enumerate(bits.view(np.uint8).reshape(-1, SPREAD).T):  # a place and a sign in each band
        places, signs = np.divmod(lots.astype(np.int64) * (2 * WIDTH // SPREAD) >> 8, 2)
        sums += np.bincount(cells + band * (WIDTH // SPREAD) + places, weights * (2 * signs - 1), len(sums))
    return sums.reshape(-1, WIDTH)


def _mixed(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        values = values * _MIXER
        values ^= values >> np.uint64(32)
    return values
