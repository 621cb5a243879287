"""What a saved recommender holds: text as Parquet, and numbers as NumPy arrays, ready to be mapped into memory."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python
from safetensors.numpy import load_file, save

from recpfn._native.simd import aligned_zeros
from recpfn.data.arrivals import Arrivals, event_columns
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import Embeddings
from recpfn.data.encoder import Encoder
from recpfn.data.numbering import IdMap
from recpfn.data.options import EventOptions, TableOptions
from recpfn.data.sequences import Sequences
from recpfn.errors import DataError
from recpfn.models.fitted import Fitted, Origin
from recpfn.models.model import Model, ModelSettings
from recpfn.models.scorer import Arrays, Indexed
from recpfn.persistence.migrations import migrated
from recpfn.persistence.served import origin_over
from recpfn.persistence.storage import LARGE, MANIFEST, check_folder, current_generation, locked, new_generation

DATASET_FIELDS = ("encoded", "user_type", "item_type", "session_gap", "event_types", "segment_columns")
GIVEN_COLUMNS = ("times", "weights")  # of events. The others are derived from their details
SHARED_FROM = 1 << 16  # bytes
OPTIONAL_FRAMES = ("details", "recent_details", "user_table", "removed", "set_aside")


def write_saved(folder: Path, fitted: Fitted, discard_live: bool = False) -> None:
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        origin = replace(origin_over(folder, fitted.origin, discard_live), saved_at=time.time())
        _write(folder, replace(fitted, origin=origin))


def _write(folder: Path, fitted: Fitted) -> None:
    model, data, scorer = fitted.model, fitted.data, fitted.scorer
    learned, ids = scorer.learned(complete=True), {"user": data.users, "item": data.items}
    record = {
        "model": model.settings,
        "encoder": model.encoder.pinned() if data.encoded else model.encoder,
        "dataset": {name: getattr(data, name) for name in DATASET_FIELDS},
        "ids": {kind: known.type_name for kind, known in ids.items()},
        "origin": fitted.origin,
    }
    frames = {"items": data.catalogue, "mentions": data.mentions}
    frames |= {name: frame for name in OPTIONAL_FRAMES if (frame := getattr(data, name)) is not None}
    for kind, known in ids.items():
        frames[f"{kind}-ids"] = pl.concat([known.ordered, pl.Series(list(known.added), dtype=pl.String)]).to_frame("id")
    groups: dict[str, dict[str, Any]] = {
        "histories": {name: getattr(data.settled_histories, name) for name in ("offsets", "items", *GIVEN_COLUMNS)},
        "recent": {}
        if data.recent is None
        else {"owners": data.recent.owners, "items": data.recent.items}
        | {name: data.recent.columns.get(name) for name in GIVEN_COLUMNS},
        "items": {"popularity": data.settled_popularity},
        "shuffle": {kind: known.shuffle for kind, known in ids.items()},
        "tables": scorer.arrays() if isinstance(scorer, Indexed) else {},
    }
    if data.embeddings is not None:
        frames["embedded-ids"], groups["items"]["vectors"] = data.embeddings.ids.to_frame("id"), data.embeddings.vectors
    try:
        with new_generation(folder, to_jsonable_python(record)) as files:
            for name, frame in frames.items():
                frame.write_parquet(files / f"{name}.parquet")
            for group, arrays in groups.items():
                for name, array in arrays.items():
                    if array is not None:
                        np.save(files / f"{group}.{name}.npy", np.asarray(array, order="C"), allow_pickle=False)
            (files / "learned.safetensors").write_bytes(save(learned))
            if model.checkpoint is not None:  # what was learned fits these weights alone
                model.checkpoint.write(files / "checkpoint")
    except pl.exceptions.PolarsError as error:  # how Polars reports a full disk
        raise OSError(f"{folder} could not be written: {error}") from error


def read_saved(folder: Path, device: str, verify: bool = False, mapped: bool = False) -> Fitted:
    """With `mapped`, all but tiny files are mapped into memory, so that processes share them.

    A save that ends during the read removes the files being read, so the read then starts again.
    """
    while True:
        before = _manifest_bytes(folder)
        try:
            files, manifest = current_generation(folder, verify)
            return _read(files, manifest | {"mapped from": SHARED_FROM if mapped else LARGE}, device)
        except (DataError, OSError, KeyError, TypeError) as error:
            if _manifest_bytes(folder) != before:
                continue
            if isinstance(error, KeyError | TypeError):
                raise DataError(f"{folder / MANIFEST} is damaged ({error!r}). Restore it, or fit again.") from error
            raise


def _read(files: Path, manifest: dict[str, Any], device: str) -> Fitted:
    manifest = migrated(manifest)
    source, origin = str(files.parent / MANIFEST), manifest["origin"]
    checkpoint = files / "checkpoint" if "checkpoint/config.json" in manifest["sha256"] else None
    settings, encoder = ModelSettings.parse(manifest["model"], source), Encoder.parse(manifest["encoder"], source)
    model = Model.open(settings, device, checkpoint, encoder)
    options = EventOptions.parse(origin["events"], source), TableOptions.parse(origin["items"], source)
    origin = Origin(**origin | dict(zip(("events", "items"), options, strict=True)))
    learned = load_file(files / "learned.safetensors")
    data = (_first_dataset if manifest["version"] == 1 else _dataset)(files, manifest)
    return Fitted.indexed(model, data, origin, learned, _arrays(files, manifest, "tables"))


def _dataset(files: Path, manifest: dict[str, Any]) -> Dataset:
    def numbering(kind: str) -> IdMap:
        ids, size = _frame(files, f"{kind}-ids")["id"], shuffles[kind].shape[1]
        return IdMap(ids[:size], manifest["ids"][kind], shuffles[kind]).extended(ids[size:])

    groups = "histories", "recent", "items", "shuffle"
    histories, recent, items, shuffles = (_arrays(files, manifest, group) for group in groups)
    frames = {name: _frame(files, name) for name in OPTIONAL_FRAMES if f"{name}.parquet" in manifest["sha256"]}
    fields = manifest["dataset"] | {"event_types": tuple(manifest["dataset"]["event_types"])} | frames
    for arrays, name in ((histories, "details"), (recent, "recent_details")):
        arrays |= event_columns(frames[name], fields["event_types"]) if name in frames else {}
    return Dataset(
        numbering("user"),
        numbering("item"),
        Sequences(**histories),
        items["popularity"],
        Arrivals(recent.pop("owners"), recent.pop("items"), recent) if recent else None,
        _frame(files, "mentions"),
        _frame(files, "items"),
        Embeddings(_frame(files, "embedded-ids")["id"], items["vectors"]) if "vectors" in items else None,
        **fields,
    )


def _first_dataset(files: Path, manifest: dict[str, Any]) -> Dataset:
    """Format 1 holds the events as text, and no tables."""
    embeddings = None
    if "embeddings.parquet" in manifest["sha256"]:
        table = _frame(files, "embeddings")
        embeddings = Embeddings(table["ids"], table["vectors"].to_numpy())
    fields = {name: manifest["dataset"][name] for name in DATASET_FIELDS[:4]}
    return Dataset.of(_frame(files, "events"), _frame(files, "items"), embeddings, **fields)


def _frame(files: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(files / f"{name}.parquet", glob=False)


def _arrays(files: Path, manifest: dict[str, Any], group: str) -> Arrays:
    """Copy-on-write, since the kernels are compiled for writable arrays. Nothing writes to them."""
    found = {}
    for name in manifest["sha256"]:
        if name.startswith(f"{group}.") and name.endswith(".npy"):
            array = np.asarray(np.load(files / name, mmap_mode="c"))
            if array.nbytes <= manifest["mapped from"]:
                array, mapped = aligned_zeros(array.shape, array.dtype), array
                array[...] = mapped
            found[name.removeprefix(f"{group}.").removesuffix(".npy")] = array
    return found


def _manifest_bytes(folder: Path) -> bytes | None:
    return (folder / MANIFEST).read_bytes() if (folder / MANIFEST).is_file() else None
