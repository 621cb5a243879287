"""Fitting a model to a log that is too large for memory, a part at a time."""

import hashlib
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from recpfn import sizing
from recpfn._version import __version__
from recpfn.batch.cleaning import CleanedFiles, LogParts, write_cleaned
from recpfn.batch.on_disk import OnDisk
from recpfn.batch.progress import Progress
from recpfn.batch.scratch import check_disk, scratch_for
from recpfn.batch.sorting import sort_into_dataset
from recpfn.dataset.dataset import Dataset
from recpfn.dataset.details import details_of
from recpfn.dataset.retention import apply_retention, with_events
from recpfn.dataset.revisions import with_cancellations
from recpfn.dataset.weighting import weigh_settled_events
from recpfn.engine.changing import fit_dataset, inherit_removals
from recpfn.engine.inputs import FitInputs, dataset_of, first_origin, warn_of_unusable_inputs
from recpfn.engine.origin import Removals
from recpfn.engine.snapshot import Snapshot
from recpfn.errors import DataError, needing_extra, warn
from recpfn.ingest.embeddings import read_embeddings
from recpfn.ingest.events import EventLog
from recpfn.ingest.schema import ITEM_ID
from recpfn.ingest.together import CatalogueReader
from recpfn.zoo.model import Model


def fit_in_parts(
    model: Model, parts: LogParts, reader: CatalogueReader, inputs: FitInputs, given_limit: int | None, engine: str
) -> Snapshot:
    """Clean and sort a log on disk, and fit a model to it. A fit that was stopped goes on from its last stage."""
    limit = given_limit or sizing.default_limit()
    partitioning = disk_partitioning(engine, limit, sizing.bytes_per_row(details_of(parts.first.frame)))
    catalogue = reader.final(parts.first.frame[ITEM_ID])
    vectors = None if inputs.embeddings is None else read_embeddings(inputs.embeddings, catalogue)
    no_events = replace(parts.first, frame=parts.first.frame.clear(), bots=None, cancelled=None)
    empty, _ = dataset_of(no_events, catalogue, vectors, inputs.users)
    files = sizing.local_files(inputs.events)
    n_events = None if files is None else sizing.estimate_events(files)
    progress = Progress()
    with (
        scratch_for(_key_of(model, files, parts.first, empty, inputs.removals, limit)) as scratch,
        partitioning.track_fit(scratch, progress),
    ):
        if n_events is not None and not scratch.has("cleaned"):
            check_disk(n_events)
        cleaned = CleanedFiles(scratch.stage("cleaned", partial(write_cleaned, parts, catalogue, n_events, progress)))
        data = _dataset_in_parts(cleaned, empty, parts.first, partitioning, limit)
        data = with_cancellations(data, cleaned.read_cancelled(), data.events.end)
        logged_items = data.items.text.filter(data.events.settled_popularity > 0)
        warn_of_unusable_inputs(model, data, logged_items, catalogue, vectors)
        origin = first_origin(data, parts.first.options, catalogue, parts.first.from_pandas)
        data, origin = inherit_removals(data, origin, inputs.removals, partitioning)
        progress.start("adapting to the log")
        snapshot = fit_dataset(model, data, replace(origin, memory_limit=given_limit), partitioning)
        # So that no later question or save has a long stage left to run:
        snapshot.scorer.export_adaptations(complete=True)
        snapshot.scorer.arrays()
    return snapshot


def disk_partitioning(engine: str, limit: int, detail_bytes: float = 0) -> OnDisk:
    size = sizing.events_per_part(limit, detail_bytes)
    if engine == "local":
        return OnDisk(size, sizing.most_threads(limit))
    with needing_extra("ray"):
        from recpfn.batch.on_ray import OnRay
    return OnRay(size // 2, sizing.most_threads(limit))  # since several parts are worked on at once


def _dataset_in_parts(
    files: CleanedFiles, empty: Dataset, first: EventLog, partitioning: OnDisk, limit: int
) -> Dataset:
    options = first.options
    if not files.paths:
        raise DataError(f"There are no events to read. {files.report}")
    if files.report.lost_rows and first.report.rows < files.report.rows:
        warn(str(files.report))
    data = sort_into_dataset(files, empty, options.drop_duplicates, partitioning, limit)
    if first.bots is not None:
        data = with_events(data, first.frame.clear(), first.bots, options)
    if options.keep_last or options.max_user_events:
        return apply_retention(data, options, partitioning)
    return weigh_settled_events(data, options, partitioning)


def _key_of(
    model: Model, files: list[Path] | None, first: EventLog, empty: Dataset, removals: Removals, limit: int
) -> str:
    """Return a digest of all that the fit depends on. A source that can change unseen gets a key of its own."""
    if files is None:
        return uuid.uuid4().hex
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    described = empty.descriptions
    facts = (__version__, model.settings, first.options, described.product_column, limit, stamps)
    digest = hashlib.sha256(repr(facts).encode(errors="replace"))
    for frame in (described.catalogue, empty.user_table, removals.users.frame):
        if frame is not None and frame.width:
            digest.update(repr(frame.columns).encode(errors="replace") + frame.hash_rows().to_numpy().tobytes())
    if described.embeddings is not None:
        digest.update(described.embeddings.ids.hash().to_numpy().tobytes())
        digest.update(np.ascontiguousarray(described.embeddings.vectors).data)
    return digest.hexdigest()[:32]
