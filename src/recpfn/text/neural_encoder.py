"""Titles to vectors by a sentence-transformers model. Each title is encoded once, then read from a cache on disk."""

import hashlib
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from recpfn._native.devices import choose_device, has_bfloat16
from recpfn.errors import DataError, needing_extra
from recpfn.io.files import cache_folder
from recpfn.io.progress import progress

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS_PER_COMMIT = 512
SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"


@lru_cache(maxsize=1)
def load_encoder(name: str, device: str, exact: bool, revision: str | None = None) -> Any:
    """Load a model. A cached one does not ask the hub, which takes minutes to give up when there is no network."""
    with needing_extra("torch"):
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    chosen = choose_device(device)
    model = None
    with suppress(OSError, ValueError):
        if folder := Path(name) if Path(name).is_dir() else _cached_folder(name, revision):
            model = SentenceTransformer(str(folder), device=str(chosen), local_files_only=True)
    try:
        if model is None:
            print(f"recpfn: fetching the text encoder {name}, once.", file=sys.stderr)
            model = SentenceTransformer(name, device=str(chosen), revision=revision)
    except (OSError, ValueError) as error:
        raise DataError(
            f"The text encoder {name!r} could not be loaded: {error}\n"
            "Name a sentence-transformers model or folder as the encoder, pass embeddings, or leave the titles out."
        ) from error
    # Twice as fast. Only MiniLM has been measured to keep its accuracy in it.
    return model.bfloat16() if not exact and name == MINILM and has_bfloat16(chosen) else model


def cached_revision(name: str) -> str | None:
    """Return the commit of a hub model that is on this machine, if one is."""
    folder = _cached_folder(name, None)
    return folder.name if folder else None


def _cached_folder(name: str, revision: str | None) -> Path | None:
    with suppress(ImportError, ValueError):
        from huggingface_hub import try_to_load_from_cache

        for repository in (name, f"sentence-transformers/{name}"):
            if isinstance(path := try_to_load_from_cache(repository, "config.json", revision=revision), str):
                return Path(path).parent
    return None


def encode_neurally(texts: Sequence[str], encoder: str, revision: str | None, device: str, exact: bool) -> np.ndarray:
    """Return one float32 row for each text."""
    if revision is None and not Path(encoder).is_dir():  # the cache's key needs it, so it is fetched first
        load_encoder(encoder, device, exact, None)
        revision = cached_revision(encoder)
    name = f"{_identity(encoder)}@{revision}"
    usable = [name] if exact or encoder != MINILM else [f"{name}, quick", name]
    with closing(_open_cache()) as cache:
        found: dict[str, bytes] = {}
        for prefix in usable:
            for text in set(texts) - found.keys():
                if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", (_key(prefix, text),)).fetchone():
                    found[text] = row[0]
        missing = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))  # like lengths pad least
        for start in progress(range(0, len(missing), TEXTS_PER_COMMIT), "Encoding titles"):
            batch = missing[start : start + TEXTS_PER_COMMIT]
            vectors = load_encoder(encoder, device, exact, revision).encode(
                batch, batch_size=64, show_progress_bar=False
            )
            found.update(zip(batch, (vector.astype("<f4").tobytes() for vector in vectors), strict=True))
            with suppress(sqlite3.OperationalError), cache:  # it may be read-only
                cache.executemany("REPLACE INTO vectors VALUES (?, ?)", [(_key(usable[0], t), found[t]) for t in batch])
    return np.stack([np.frombuffer(found[text], "<f4") for text in texts])


def _open_cache() -> sqlite3.Connection:
    """Open the cache of vectors, or one in memory if there is nowhere to write."""
    try:
        cache = sqlite3.connect(cache_folder() / "vectors-1.sqlite", timeout=60)
        cache.execute(SCHEMA)
    except (OSError, sqlite3.OperationalError):
        cache = sqlite3.connect(":memory:")
        cache.execute(SCHEMA)
    return cache


def _key(prefix: str, text: str) -> bytes:
    return hashlib.sha256(f"{prefix}\0{text}".encode()).digest()


def _identity(encoder: str) -> str:
    """Return a model's name in the cache. A folder's includes its files' dates, as it may be trained further."""
    folder = Path(encoder)
    if not folder.is_dir():
        return encoder
    return f"{folder.resolve()}@{max((file.stat().st_mtime_ns for file in folder.rglob('*')), default=0)}"
