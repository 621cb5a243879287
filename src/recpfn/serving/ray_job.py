"""Scoring on Ray Data. Each worker maps the saved folder once, and a lost worker's batches are scored again."""

import logging
import os
import re
import shutil
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import ray
import ray.data
from ray._private import ray_constants

from recpfn.data.histories import key_column
from recpfn.data.ids import id_text
from recpfn.data.tables import load_table
from recpfn.errors import DataError
from recpfn.io.frames import from_pandas
from recpfn.io.output import with_titles, write_table
from recpfn.io.parts import parts_of
from recpfn.io.urls import scheme_of
from recpfn.persistence.storage import MANIFEST
from recpfn.recommender import RecPFN

AUTHENTICATES_FROM = 2, 59  # the release in which a local cluster has a token by default
USERS_A_BATCH = 20_000
BYTES_A_GROUP = 16 << 20  # of Parquet
PLACE, GROUP = "recpfn place", "recpfn group"  # a row's place in the input, and the worker's batch that it joins


@dataclass(frozen=True)
class Job:
    folder: Path  # every worker must see it, the histories and a folder of results at the same paths
    options: dict[str, Any] = field(default_factory=dict)  # of `recommend`
    histories: list[str] = field(default_factory=list)  # with none, the lists are for the folder's users
    titles: bool = False
    device: str = "auto"


class Worker:
    def __init__(self, job: Job, manifest: bytes) -> None:
        self.job, self.recommender = job, RecPFN.load(job.folder, device=job.device)
        self.is_current = (job.folder / MANIFEST).read_bytes() == manifest
        self.users = None if job.histories else self.recommender.users
        self.titles = self.recommender.titles if job.titles else None

    def __call__(self, batch: pa.Table) -> pa.Table:
        if not self.is_current:
            raise DataError(f"{self.job.folder} was saved over while the job ran. Run it again.")
        frame = pl.DataFrame(batch)
        if self.users is not None:
            keys, places = self.users.gather(frame["id"]), frame["id"]
            found = self.recommender.recommend(keys, **self.job.options)
        else:
            frame = frame.sort(PLACE)
            keys, places = id_text(frame[_key_of(frame)], "The histories"), frame[PLACE]
            first = keys.is_first_distinct()
            keys, places = keys.filter(first), places.filter(first)
            found = self.recommender.recommend_next(frame.drop(PLACE, GROUP), **self.job.options)
        found = found if isinstance(found, pl.DataFrame) else from_pandas(found)
        order = found.to_series().cast(pl.String).replace_strict(keys.cast(pl.String), places, return_dtype=pl.Int64)
        if self.titles is not None:
            found = with_titles(found, self.titles)
        return found.with_columns(order.cast(pl.Int64).alias(PLACE)).to_arrow()


def run_on_ray(job: Job, output: Path | str, *, address: str | None = None, workers: int | None = None) -> int:
    """Returns the number of rows. An `output` with no suffix becomes a folder, in which workers write parts."""
    files = [
        [own] if scheme_of(own) or os.path.isdir(own) else [part.location for part in parts_of(own)]
        for own in job.histories
    ]
    histories = [name if scheme_of(name) else os.path.abspath(name) for own in files for name in own]
    job = replace(job, folder=job.folder.resolve(), histories=histories)
    manifest, recommender = (job.folder / MANIFEST).read_bytes(), RecPFN.load(job.folder, device="cpu")
    recommender.recommend([], **job.options)  # faulty options are refused before a cluster starts
    started = not ray.is_initialized()
    if started:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(**({"address": address} if address else _local()), logging_level=logging.ERROR)
    try:
        cores = int(ray.cluster_resources()["CPU"])
        return _write(_scored(job, manifest, len(recommender.users), workers or cores), output)
    except ray.exceptions.RayTaskError as error:
        raise _own_error(error) or error from None
    finally:
        if started:
            ray.shutdown()


def _local() -> dict[str, Any]:
    """Whoever reaches a Ray can run code in it, so ours listens on loopback alone and asks for a token."""
    if tuple(map(int, re.findall(r"\d+", ray.__version__)[:2])) < AUTHENTICATES_FROM:
        raise DataError(f"Ray {ray.__version__} starts with no authentication. Upgrade to 2.59, or give --address.")
    if os.environ.get("RAY_AUTH_MODE", "token") != "token":
        raise DataError("A local Ray needs its token. Unset RAY_AUTH_MODE, or give --address.")
    # Otherwise Ray takes 127.0.0.1 to mean this machine's own address. Its processes read the first, and we the second.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], ray_constants.ENABLE_RAY_CLUSTER = "0", False
    return {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}


def _scored(job: Job, manifest: bytes, n_users: int, workers: int) -> ray.data.Dataset:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.enable_operator_progress_bars = False
    context.shuffle_strategy = ray.data.context.ShuffleStrategy.SORT_SHUFFLE_PULL_BASED  # needs no actors of its own
    pool: dict[str, Any] = {
        "fn_constructor_args": (job, manifest),
        "compute": ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        "batch_format": "pyarrow",
        "num_cpus": 1,
    }
    if not job.histories:
        blocks = min(max(-(-n_users // USERS_A_BATCH), 4 * workers), n_users)
        return (
            ray.data.range(n_users, override_num_blocks=blocks)
            .materialize()
            .map_batches(Worker, batch_size=None, **pool)
        )
    groups = max(
        sum(os.path.getsize(path) for path in job.histories if not scheme_of(path)) // BYTES_A_GROUP, 4 * workers
    )

    def read(numbers: pa.Table) -> pa.Table:
        """A query's events may lie in any of the files, so they are brought together by a hash of its id."""
        [number] = numbers["id"].to_pylist()
        frame = load_table(job.histories[number], "histories").frame
        group = (id_text(frame[_key_of(frame)], job.histories[number]).hash() % groups).cast(pl.Int64)
        return frame.with_columns(
            group.alias(GROUP), pl.Series(PLACE, (number << 40) + np.arange(frame.height))
        ).to_arrow()

    files = ray.data.range(len(job.histories), override_num_blocks=len(job.histories))
    rows = files.map_batches(read, batch_size=1, batch_format="pyarrow")
    return rows.groupby(GROUP).map_groups(Worker, **pool)


def _write(scored: ray.data.Dataset, destination: Path | str) -> int:
    if (output := Path(destination)).suffix or scheme_of(destination):
        frame = pl.concat(map(pl.DataFrame, scored.iter_batches(batch_size=None, batch_format="pyarrow")))
        write_table(frame.sort(PLACE, "rank").drop(PLACE), destination)
        return frame.height
    temporary = output.resolve().with_name(f".{uuid.uuid4().hex[:8]}.{output.name}")
    try:
        scored.materialize().drop_columns([PLACE]).write_parquet(str(temporary))
        temporary.rename(output)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
    return sum(pl.scan_parquet(part, glob=False).select(pl.len()).collect().item() for part in output.iterdir())


def _key_of(frame: pl.DataFrame) -> str:
    if (key := key_column(load_table(frame.drop(PLACE, GROUP, strict=False), "histories"))) is None:
        raise DataError("On Ray, the histories need a query_id or user_id column.")
    return key


def _own_error(error: BaseException | None) -> DataError | None:
    """Ray wraps what a worker raised, with its traceback as text."""
    _, found, message = str(error).rpartition("recpfn.errors.DataError: ")
    return DataError(message.splitlines()[0]) if found else None
