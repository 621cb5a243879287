"""What each item is, as one whitened vector of its text and attributes, and the items that read most like it."""

import numpy as np

from recpfn._native.structs import Struct
from recpfn.data.vectors import unit, whiten
from recpfn.tables.attributes import ATTRIBUTES, attribute_vectors
from recpfn.tables.neighbours import nearest
from recpfn.tables.profiles import NEIGHBOURS, RELATED, as_profiles
from recpfn.tables.table import Table, Tables

TEXT_WIDTH = 192
ATTRIBUTES_BESIDE_TEXT = np.float32(0.6)  # they have features of their own as well


def _build(tables: Tables) -> Struct:
    """With no text, it has the blank row alone."""
    vectors = tables.source.side.vectors
    vectors = vectors if vectors is not None and vectors.any() else None
    if tables[ATTRIBUTES].in_columns:
        own = attribute_vectors(tables)
        vectors = own if vectors is None else np.hstack([unit(vectors), ATTRIBUTES_BESIDE_TEXT * own])
    whitened = np.zeros((0, TEXT_WIDTH), np.float32) if vectors is None else whiten(vectors, TEXT_WIDTH, power=0.5)
    return Struct(neighbours=nearest(whitened, whitened, NEIGHBOURS, RELATED), vectors=as_profiles(whitened, 1e-2))


TEXT = Table("text", _build, scope="catalogue")


def has_text(tables: Tables) -> bool:
    return len(tables[TEXT].vectors) > 1
