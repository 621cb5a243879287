"""Titles to vectors. Each title is encoded once, then read from a cache on disk."""

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from recpfn.devices import choose_device, has_bfloat16
from recpfn.errors import DataError
from recpfn.files import cache_folder
from recpfn.progress import progress

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS_PER_COMMIT = 512


@lru_cache(maxsize=1)
def load_encoder(name: str, device: str, exact: bool) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    chosen = choose_device(device)
    try:
        model = SentenceTransformer(name, device=str(chosen))
    except (OSError, ValueError) as error:
        raise DataError(
            f"The text encoder {name!r} could not be loaded: {error}\n"
            "Name a sentence-transformers model or folder as the encoder, pass embeddings, or leave the titles out."
        ) from error
    # Twice as fast. Only the default encoder has been measured to keep its accuracy in it.
    return model.bfloat16() if not exact and name == DEFAULT_ENCODER and has_bfloat16(chosen) else model


def encode(
    texts: Sequence[str], encoder: str = DEFAULT_ENCODER, device: str = "cpu", *, exact: bool = False
) -> np.ndarray:
    """One float32 row for each text. Unless `exact`, it may have been computed in bfloat16."""
    name = _identity(encoder)
    usable = [name] if exact or encoder != DEFAULT_ENCODER else [f"{name}, quick", name]
    with closing(sqlite3.connect(cache_folder() / "vectors-1.sqlite", timeout=60)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        found: dict[str, bytes] = {}
        for prefix in usable:
            for text in set(texts) - found.keys():
                if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", (_key(prefix, text),)).fetchone():
                    found[text] = row[0]
        missing = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))  # like lengths pad least
        for start in progress(range(0, len(missing), TEXTS_PER_COMMIT), "Encoding titles"):
            batch = missing[start : start + TEXTS_PER_COMMIT]
            vectors = load_encoder(encoder, device, exact).encode(batch, batch_size=64, show_progress_bar=False)
            found.update(zip(batch, (vector.astype("<f4").tobytes() for vector in vectors), strict=True))
            with cache:
                cache.executemany("REPLACE INTO vectors VALUES (?, ?)", [(_key(usable[0], t), found[t]) for t in batch])
    return np.stack([np.frombuffer(found[text], "<f4") for text in texts])


def _key(prefix: str, text: str) -> bytes:
    return hashlib.sha256(f"{prefix}\0{text}".encode()).digest()


def _identity(encoder: str) -> str:
    """A hub name stands for itself; a folder also for its files' dates, as it may be trained further."""
    folder = Path(encoder)
    if not folder.is_dir():
        return encoder
    return f"{folder.resolve()}@{max((file.stat().st_mtime_ns for file in folder.rglob('*')), default=0)}"
