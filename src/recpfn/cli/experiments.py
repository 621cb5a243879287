"""The commands that plan a live experiment and report its results."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from recpfn.cli.flags import Text, Texts, flag, with_groups
from recpfn.cli.opening import Log
from recpfn.cli.reading import LogFlags
from recpfn.cli.serve import Store
from recpfn.cli.terminal import note, say
from recpfn.errors import DataError


@with_groups
def plan(
    events: Log,
    log: LogFlags,
    days: Annotated[int, flag(text="The experiment's length; 28 by default.")] = 28,
    gain: Annotated[float, flag(text="The least gain in sales worth finding; 0.05 by default.")] = 0.05,
    clicks_per_visit: Annotated[float, flag(text="How often the slot's items are taken; 0.2 by default.")] = 0.2,
    purchase: Annotated[Texts, flag(text="An event type that is a purchase.", metavar="TYPE")] = None,
) -> None:
    """Say what gain each kind of experiment could detect on this site, and which to run.

    Example: recpfn plan events.csv --days 28
    """
    from recpfn.experiments.planning import plan_experiment

    frame = log.read(events).frame
    say(plan_experiment(frame, days, gain=gain, clicks_per_visit=clicks_per_visit, purchases=purchase or ()))


def experiment(
    folder: Annotated[Path, typer.Argument(help="A folder that is or was served with --log-answers.")],
    store: Store = None,
    metric: Annotated[str, flag(text="What decides: purchases (the default), clicks or revenue.")] = "purchases",
    control: Annotated[
        Text, flag(text="The arm to compare with, in each experiment that has it.", metavar="ARM")
    ] = None,
    purchase: Annotated[Texts, flag(text="An event type that is a purchase.", metavar="TYPE")] = None,
    gain: Annotated[float, flag(text="The least gain worth finding; 0.05 by default.")] = 0.05,
    json: Annotated[Path | None, flag(text="Write the results as JSON.", metavar="FILE")] = None,
    html: Annotated[Path | None, flag(text="Write the results as one HTML page.", metavar="FILE")] = None,
    export: Annotated[Path | None, flag(text="Write the logs of answers and events there.", metavar="FOLDER")] = None,
) -> None:
    """Report each arm's clicks, purchases and revenue per user, and each slot's figures.

    Example: recpfn experiment shop --html experiment.html
    """
    from recpfn.experiments import analyse_parts
    from recpfn.fitting import load_snapshot
    from recpfn.io.files import make_private_folder
    from recpfn.io.output import check_place, write_table
    from recpfn.persistence.storage import is_saved
    from recpfn.serving.journal.answer_tables import (
        read_explored,
        read_log_parts,
        read_logs,
        read_plans,
        read_starts,
    )
    from recpfn.serving.journal.journal import Journal
    from recpfn.serving.journal.stores import NAME

    for path in filter(None, (json, html)):
        check_place(path, inputs=[])
    if store is None and not (folder / NAME).is_file():
        raise DataError(f"{folder} has no journal. Serve it with --log-answers, or name its --store.")
    log = load_snapshot(folder, "cpu").data if is_saved(folder) else None
    with closing(Journal(folder, store)) as journal:
        options: dict[str, Any] = {"metric": metric, "control": control, "purchases": purchase or (), "gain": gain}
        logs = read_log_parts(journal), read_starts(journal)
        found = analyse_parts(*logs, **options, plans=read_plans(journal), log=log)
        if export:
            answers, events = read_logs(journal)
            explored = read_explored(journal)
    say(found)
    if json:
        found.to_json(json)
    if html:
        found.to_html(html)
    if export:
        make_private_folder(export)
        for name, frame in (("answers", answers), ("events", events), ("explored", explored)):
            write_table(frame, export / f"{name}.parquet")
        note(f"{export}: {answers.height:,} answers and {events.height:,} events.")
