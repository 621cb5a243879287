"""What a saved recommender holds. The tables are not stored: they follow from the log, and are rebuilt on loading."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import to_jsonable_python
from safetensors.numpy import load_file, save

from recpfn.data.dataset import Dataset
from recpfn.data.embeddings import Embeddings
from recpfn.data.options import EventOptions, TableOptions
from recpfn.errors import DataError
from recpfn.networks.checkpoint import save_checkpoint
from recpfn.ranking.models import Model, ModelSettings
from recpfn.ranking.scorer import Learned
from recpfn.storage import MANIFEST, current_generation, new_generation

DATASET_FIELDS = ("encoded", "user_type", "item_type", "session_gap")


@dataclass(frozen=True)
class Origin:
    """How the data came in: later files are read the same way, and results go out as the same kind of frame."""

    events: EventOptions
    items: TableOptions
    from_pandas: bool


def write_saved(folder: Path, model: Model, data: Dataset, origin: Origin, learned: Learned) -> None:
    record = {
        "model": model.settings.model_copy(update={"encoder": model.encoder}),
        "dataset": {name: getattr(data, name) for name in DATASET_FIELDS},
        "origin": origin,
    }
    try:
        with new_generation(folder, to_jsonable_python(record)) as files:
            data.events.write_parquet(files / "events.parquet")
            data.catalogue.write_parquet(files / "items.parquet")
            (files / "learned.safetensors").write_bytes(save(learned))
            if data.embeddings is not None:
                pl.DataFrame(data.embeddings._asdict()).write_parquet(files / "embeddings.parquet")
            if model.network is not None:  # what was learned fits these weights alone
                save_checkpoint(model.network, files / "checkpoint", model.pretraining or {})
    except pl.exceptions.PolarsError as error:  # how Polars reports a full disk
        raise OSError(f"{folder} could not be written: {error}") from error


def read_saved(folder: Path, device: str) -> tuple[Model, Dataset, Origin, Learned]:
    """A save that ends during the read removes the files being read, so the read then starts again."""
    while True:
        before = _manifest_bytes(folder)
        try:
            return _read(*current_generation(folder), device)
        except (DataError, OSError, KeyError, TypeError) as error:
            if _manifest_bytes(folder) != before:
                continue
            if isinstance(error, KeyError | TypeError):
                raise DataError(f"{folder / MANIFEST} is damaged ({error!r}). Restore it, or fit again.") from error
            raise


def _read(files: Path, manifest: dict[str, Any], device: str) -> tuple[Model, Dataset, Origin, Learned]:
    source, origin, embeddings = str(files.parent / MANIFEST), manifest["origin"], None
    if "embeddings.parquet" in manifest["sha256"]:
        table = pl.read_parquet(files / "embeddings.parquet", glob=False)
        embeddings = Embeddings(table["ids"], table["vectors"].to_numpy())
    tables = (pl.read_parquet(files / f"{name}.parquet", glob=False) for name in ("events", "items"))
    checkpoint = files / "checkpoint" if "checkpoint/config.json" in manifest["sha256"] else None
    options = EventOptions.parse(origin["events"], source), TableOptions.parse(origin["items"], source)
    return (
        Model.open(ModelSettings.parse(manifest["model"], source), device, checkpoint),
        Dataset(next(tables), next(tables), embeddings, **manifest["dataset"]),
        Origin(*options, origin["from_pandas"]),
        load_file(files / "learned.safetensors"),
    )


def _manifest_bytes(folder: Path) -> bytes | None:
    return (folder / MANIFEST).read_bytes() if (folder / MANIFEST).is_file() else None
