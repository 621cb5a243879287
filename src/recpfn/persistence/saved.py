"""What a saved recommender holds: text as Parquet, and numbers as NumPy arrays, ready to be mapped into memory."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python
from safetensors.numpy import load_file, save

from recpfn.data.arrivals import Arrivals
from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import Embeddings
from recpfn.data.numbering import IdMap
from recpfn.data.options import EventOptions, TableOptions
from recpfn.errors import DataError
from recpfn.fitted import Fitted, Origin
from recpfn.lanes import aligned_zeros
from recpfn.ranking.models import Model, ModelSettings
from recpfn.ranking.scorer import Arrays, Indexed
from recpfn.ranking.top import Ranker
from recpfn.sequences import Sequences
from recpfn.storage import LARGE, MANIFEST, current_generation, new_generation

DATASET_FIELDS = ("encoded", "user_type", "item_type", "session_gap")


def write_saved(folder: Path, fitted: Fitted) -> None:
    model, data, scorer = fitted.model, fitted.data, fitted.ranker.scorer
    learned, ids = scorer.learned(complete=True), {"user": data.users, "item": data.items}
    record = {
        "model": model.settings.model_copy(update={"encoder": model.encoder}),
        "dataset": {name: getattr(data, name) for name in DATASET_FIELDS},
        "ids": {kind: known.type_name for kind, known in ids.items()},
        "origin": fitted.origin,
    }
    frames = {"items": data.catalogue, "mentions": data.mentions}
    for kind, known in ids.items():
        frames[f"{kind}-ids"] = pl.concat([known.ordered, pl.Series(list(known.added), dtype=pl.String)]).to_frame("id")
    groups: dict[str, dict[str, Any]] = {
        "histories": vars(data.settled_histories),
        "recent": {} if data.recent is None else data.recent._asdict(),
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
                        np.save(files / f"{group}.{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
            (files / "learned.safetensors").write_bytes(save(learned))
            if model.checkpoint is not None:  # what was learned fits these weights alone
                model.checkpoint.write(files / "checkpoint")
    except pl.exceptions.PolarsError as error:  # how Polars reports a full disk
        raise OSError(f"{folder} could not be written: {error}") from error


def read_saved(folder: Path, device: str, verify: bool = False) -> Fitted:
    """A save that ends during the read removes the files being read, so the read then starts again."""
    while True:
        before = _manifest_bytes(folder)
        try:
            return _read(*current_generation(folder, verify), device)
        except (DataError, OSError, KeyError, TypeError) as error:
            if _manifest_bytes(folder) != before:
                continue
            if isinstance(error, KeyError | TypeError):
                raise DataError(f"{folder / MANIFEST} is damaged ({error!r}). Restore it, or fit again.") from error
            raise


def _read(files: Path, manifest: dict[str, Any], device: str) -> Fitted:
    source, origin = str(files.parent / MANIFEST), manifest["origin"]
    checkpoint = files / "checkpoint" if "checkpoint/config.json" in manifest["sha256"] else None
    model = Model.open(ModelSettings.parse(manifest["model"], source), device, checkpoint)
    options = EventOptions.parse(origin["events"], source), TableOptions.parse(origin["items"], source)
    origin = Origin(*options, origin["from_pandas"], origin.get("journal", {}))
    learned = load_file(files / "learned.safetensors")
    data, scorer = (_first_dataset if manifest["version"] == 1 else _dataset)(files, manifest), model.new_scorer()
    if isinstance(scorer, Indexed) and (tables := _arrays(files, manifest, "tables")):
        scorer.restore(tables, learned)
        return Fitted(model, data, origin, Ranker(scorer, data.popularity))
    return Fitted.indexed(model, data, origin, learned)


def _dataset(files: Path, manifest: dict[str, Any]) -> Dataset:
    def numbering(kind: str) -> IdMap:
        ids, size = _frame(files, f"{kind}-ids")["id"], shuffles[kind].shape[1]
        return IdMap(ids[:size], manifest["ids"][kind], shuffles[kind]).extended(ids[size:])

    groups = "histories", "recent", "items", "shuffle"
    histories, recent, items, shuffles = (_arrays(files, manifest, group) for group in groups)
    return Dataset(
        numbering("user"),
        numbering("item"),
        Sequences(**histories),
        items["popularity"],
        Arrivals(**recent) if recent else None,
        _frame(files, "mentions"),
        _frame(files, "items"),
        Embeddings(_frame(files, "embedded-ids")["id"], items["vectors"]) if "vectors" in items else None,
        **manifest["dataset"],
    )


def _first_dataset(files: Path, manifest: dict[str, Any]) -> Dataset:
    """Format 1 holds the events as text, and no tables."""
    embeddings = None
    if "embeddings.parquet" in manifest["sha256"]:
        table = _frame(files, "embeddings")
        embeddings = Embeddings(table["ids"], table["vectors"].to_numpy())
    return Dataset.of(_frame(files, "events"), _frame(files, "items"), embeddings, **manifest["dataset"])


def _frame(files: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(files / f"{name}.parquet", glob=False)


def _arrays(files: Path, manifest: dict[str, Any], group: str) -> Arrays:
    """Copy-on-write, since the kernels are compiled for writable arrays. Nothing writes to them."""
    found = {}
    for name in manifest["sha256"]:
        if name.startswith(f"{group}.") and name.endswith(".npy"):
            array = np.asarray(np.load(files / name, mmap_mode="c"))
            if array.nbytes <= LARGE:
                array, mapped = aligned_zeros(array.shape, array.dtype), array
                array[...] = mapped
            found[name.removeprefix(f"{group}.").removesuffix(".npy")] = array
    return found


def _manifest_bytes(folder: Path) -> bytes | None:
    return (folder / MANIFEST).read_bytes() if (folder / MANIFEST).is_file() else None
