"""How likely a user is to choose each variant of a product.

A variant's traits are the values, the words of its title and the parts of its id in which it differs from its siblings,
such as a size. A user is taken to choose each trait as often as before. Where variants have no such traits, a sketch of
who chose which variant stands in for them.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from recpfn._native.kernels import kernel, span
from recpfn._native.simd import add_row, clear, dot
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.products import Products
from recpfn.dataset.sequences import Sequences, offsets_of
from recpfn.ingest.schema import ITEM_ID
from recpfn.signals.core.chosen import as_rows, as_sparse, chosen_matrix
from recpfn.signals.vectors.factorisation import right_factors
from recpfn.text.vectors import unit

FEWEST_PRODUCTS = 3  # that must have a trait for it to say anything of a user
DESCRIBED = 0.8  # the share of variants that must have such a trait for the sketch to be left out
PRIOR_CHOICES = 0.5
SAME_VARIANT = 3.0  # is added to the log odds of a variant that the user has had
SKETCH_WEIGHT = 12.0  # of a cosine of 1, in log odds
SKETCH_EVENTS = 4_000_000
SKETCH_WIDTH = 16


class VariantPreferences:
    """Estimates the log odds of a variant against its siblings."""

    def __init__(self, data: Dataset, products: Products) -> None:
        popularity = data.events.popularity(len(data.items)) + 0.5
        shares = popularity / np.bincount(products.of_item, popularity)[products.of_item]
        self.log_shares = np.log(shares)
        self.traits = _traits(data, products)
        # How likely each trait is in a choice among the variants of a product that has it.
        trait_shares = np.bincount(self.traits.items, (popularity * shares)[self.traits.owners])
        self.trait_shares = trait_shares / np.bincount(self.traits.items, popularity[self.traits.owners])
        has_siblings = products.variants.lengths[products.of_item] > 1
        is_described = (self.traits.lengths > 0)[has_siblings].sum() >= DESCRIBED * has_siblings.sum()
        self.sketches = np.zeros((0, SKETCH_WIDTH), np.float32) if is_described else _sketches(data, products, shares)

    def log_odds(self, histories: Sequences, queries: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """Return the log odds for pairs of a history's number, in rising order, and a variant."""
        known = _Choosing(
            histories.offsets, histories.items, self.traits.offsets, self.traits.items, self.trait_shares, self.sketches
        )
        log_odds = self.log_shares[variants]
        trait_counts = np.zeros(len(self.trait_shares))
        taste = np.zeros(SKETCH_WIDTH, np.float32)
        _add_preferences(known, queries.astype(np.int64), variants, trait_counts, taste, log_odds)
        return log_odds


def _traits(data: Dataset, products: Products) -> Sequences:
    """Return each variant's numbered traits."""
    filters = data.item_info.filters
    columns = [
        filters.column(name).comparable
        for name in filters.names
        if name not in (ITEM_ID, data.descriptions.product_column)
    ]
    texts = [data.items.text, data.item_info.titles]
    parts = [pl.select(trait=pl.lit(f"{n} ") + column).with_row_index("item") for n, column in enumerate(columns)]
    for text in texts:
        words = (
            text.str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").alias("trait").to_frame().with_row_index("item")
        )
        parts.append(words.filter(pl.col("trait").list.len() > 0).explode("trait", empty_as_null=True))
    pairs = pl.concat(parts).drop_nulls().unique()
    pairs = pairs.with_columns(product=products.of_item[pairs["item"].to_numpy()])
    n_siblings = pl.lit(pl.Series(products.variants.lengths)).gather(pl.col("product"))
    pairs = pairs.filter(pl.len().over("product", "trait") < n_siblings)
    pairs = pairs.filter(pl.col("product").n_unique().over("trait") >= FEWEST_PRODUCTS)
    pairs = pairs.with_columns(pl.col("trait").rank("dense").cast(pl.Int32) - 1).sort("item", "trait")
    lengths = np.bincount(pairs["item"].to_numpy(), minlength=len(data.items))
    return Sequences(offsets_of(lengths), pairs["trait"].to_numpy(writable=True))


def _sketches(data: Dataset, products: Products, shares: np.ndarray) -> np.ndarray:
    """Return a unit vector for each variant, from how much more each user chose it than its share of its product."""
    log = data.events.settled
    chosen = chosen_matrix(log.view(0, min(len(log.items), SKETCH_EVENTS)), len(shares))
    membership = sp.csr_array((np.ones(len(shares), np.float32), (np.arange(len(shares)), products.of_item)))
    expected = chosen @ membership @ membership.T @ sp.diags_array(shares.astype(np.float32))
    surprises = sp.diags_array((np.diff(chosen.indptr) + 2.0) ** -0.5) @ (chosen - expected)
    surprises = surprises @ sp.diags_array((chosen.sum(0) + 1) ** -0.5)
    rows = as_rows(sp.csr_array(surprises, dtype=np.float32))
    factors = right_factors(rows, len(shares))[:, :SKETCH_WIDTH]
    strengths = np.linalg.norm(as_sparse(rows, len(shares)) @ factors, axis=0)
    return unit(factors * (strengths / max(strengths.max(), 1e-9)) ** 3, 1e-6).astype(np.float32)


class _Choosing(NamedTuple):
    history_offsets: np.ndarray
    histories: np.ndarray
    trait_offsets: np.ndarray
    traits: np.ndarray
    trait_shares: np.ndarray
    sketches: np.ndarray


@kernel
def _add_preferences(
    known: _Choosing,
    queries: np.ndarray,
    variants: np.ndarray,
    counts: np.ndarray,
    taste: np.ndarray,
    log_odds: np.ndarray,
) -> None:
    """Add what each query's history says to the log odds of its variants. The rows are in order of query."""
    row = 0
    while row < len(queries):
        query = queries[row]
        history = span(known.histories, known.history_offsets[query], known.history_offsets[query + 1])
        clear(taste)
        for item in history:
            for trait in span(known.traits, known.trait_offsets[item], known.trait_offsets[item + 1]):
                counts[trait] += 1
            if len(known.sketches):
                add_row(taste, 1.0, known.sketches[item])
        while row < len(queries) and queries[row] == query:
            variant = variants[row]
            for trait in span(known.traits, known.trait_offsets[variant], known.trait_offsets[variant + 1]):
                log_odds[row] += np.log1p(counts[trait] / PRIOR_CHOICES / known.trait_shares[trait])
            if len(known.sketches):
                log_odds[row] += (
                    SKETCH_WEIGHT * dot(taste, known.sketches[variant]) / (np.sqrt(dot(taste, taste)) + 0.5)
                )
            for item in history:
                if item == variant:
                    log_odds[row] += SAME_VARIANT
                    break
            row += 1
        for item in history:
            for trait in span(known.traits, known.trait_offsets[item], known.trait_offsets[item + 1]):
                counts[trait] = 0
