"""Making lists for all users: a part of them at a time, or on Ray."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recpfn.cli.flags import Text, flag
from recpfn.cli.lists import OutputFlags
from recpfn.cli.opening import ModelFlags
from recpfn.cli.terminal import note
from recpfn.errors import DataError, needing_extra
from recpfn.io.urls import redact, scheme_of

if TYPE_CHECKING:
    from recpfn.recommender import RecPFN

ROWS_A_PART = 2_000_000  # of lists


@dataclass
class EngineFlags:
    engine: Annotated[str, flag(text="local (the default), or ray: for a saved folder, with the extra.")] = "local"
    address: Annotated[Text, flag(text="Of a Ray cluster to join. Without it, a local Ray is started.")] = None
    workers: Annotated[int | None, typer.Option(min=1, help="The most Ray workers; by default one a core.")] = None


def lists_in_parts(
    recommender: "RecPFN", ask: Callable[..., Any], users: list[str] | None, options: dict[str, Any]
) -> Iterator[Any]:
    """Yield the lists of these users, or those of all users in parts whose histories and lists fit in memory."""
    snapshot = recommender.snapshot
    n_users = len(snapshot.data.users)
    mean_length = max(len(snapshot.data.events) // max(n_users, 1), 1)
    by_histories = snapshot.partitioning.events_per_part // mean_length
    by_lists = ROWS_A_PART // max(options["k"] * options.get("per_group", 1), 1)
    size = max(min(by_histories, by_lists), 1)
    if users or n_users <= size:
        yield ask(users or None, **options)
        return
    options = _at_one_moment(options)
    all_users = recommender.users
    for start in range(0, n_users, size):
        yield ask(all_users.slice(start, size), **options)


def score_on_ray(
    source: list[str],
    options: dict[str, Any],
    engine: EngineFlags,
    out: OutputFlags,
    model: ModelFlags,
    histories: list[str],
    has_other_flags: bool,
) -> None:
    """Check that the flags suit Ray, and run the job."""
    from recpfn.persistence.storage import is_saved

    if has_other_flags or model.options().keys() - {"device"}:
        raise DataError("Ray scores a saved folder as it is, for all its users or for --histories.")
    if engine.engine != "ray":
        raise DataError("--engine is local or ray, and --address and --workers go with ray.")
    if len(source) > 1 or not is_saved(Path(source[0])):
        raise DataError("Ray's workers load a saved folder. Make one with recpfn fit.")
    is_folder = out.output is not None and not Path(out.output).suffix and not scheme_of(out.output)
    if out.output is None or (is_folder and Path(out.output).exists()):
        raise DataError("With Ray, -o must name a file, or a new folder for Parquet parts.")
    if not is_folder:
        out.check(*source, *histories)
    with needing_extra("ray"):
        from recpfn.batch.ray_job import Job, run_on_ray
    job = Job(Path(source[0]), _at_one_moment(options), histories, out.titles, model.device or "auto")
    n_rows = run_on_ray(job, out.output, address=engine.address, workers=engine.workers)
    note(f"{redact(out.output)}: {n_rows:,} rows.")


def _at_one_moment(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with "now" as a time, so that it is the same for all parts."""
    from recpfn.ingest.times import parse_moment

    is_now = str(options.get("at")).strip().lower() == "now"
    return options | {"at": parse_moment("now")} if is_now else options
