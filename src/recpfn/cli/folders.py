"""The commands that show how a log is read, save it in a folder, and update that."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recpfn.cli.flags import Text, Texts, flag, with_groups
from recpfn.cli.opening import Log, MemoryLimit, ModelFlags, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags, report_rows
from recpfn.cli.terminal import note, say
from recpfn.engine.rules.rule import pairs
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.dataset.tombstones import Tombstones


@with_groups
def inspect(
    events: Log,
    items: ItemFlags,
    log: LogFlags,
    write_options: Annotated[
        Path | None, flag(text="Write how the files were read, for --options.", metavar="FILE")
    ] = None,
) -> None:
    """Show what was understood of a log, and what was decided.

    Example: recpfn inspect events.csv --items items.csv
    """
    from recpfn.dataset.summary import summarise
    from recpfn.ingest.events import read_events
    from recpfn.ingest.options_file import write_options_file
    from recpfn.io.output import check_place

    if write_options:
        check_place(write_options, inputs=[*events, *items.files])
    reader = items.reader(log.item_options())
    read = read_events(events, catalogue=reader.first, **log.options())
    catalogue = reader.final(read.frame["item_id"])
    summary = summarise(read, catalogue)
    width = max(map(len, summary.facts))
    for name, value in summary.facts.items():
        say(f"{name:{width}}  {value}")
    for heading, sentences in (
        ("Some histories", summary.histories),
        ("Decisions", summary.decisions),
        ("Advice", summary.advice),
    ):
        if sentences:
            say("\n".join(["", heading, *(f"- {sentence}" for sentence in sentences)]))
    if write_options:
        write_options_file(write_options, read, catalogue)
        note(f"Pass --options {write_options} to read such files in this way again.")


@with_groups
def fit(
    output: Annotated[Path, flag("-o", "--output", text="The folder to save to.", metavar="FOLDER")],
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    events: Annotated[
        Texts, typer.Argument(help="The event log, or none on a first day.", metavar="[EVENTS]...")
    ] = None,
    discard_live: Annotated[bool, flag("--discard-live", text="Also over a service's events there.")] = False,
    engine: Annotated[str, flag(text="local (the default), or ray to run a large fit's parts on Ray.")] = "local",
) -> None:
    """Read a log once and save the recommender. Users and items that were removed from that folder stay removed.

    Example: recpfn fit events.csv --items items.csv -o shop
    """
    from recpfn.engine.origin import Origin
    from recpfn.persistence.overwriting import origin_over, removals_in
    from recpfn.persistence.storage import check_folder

    check_folder(output)
    origin_over(output, Origin(), discard_live)  # refused before the work
    removals = removals_in(output, discard_live)
    recommender = open_recommender(events or [], log, items, model, engine, removals)
    for decision in recommender.decisions:
        note(decision)
    recommender.save(output, discard_live=discard_live)
    note(f"Saved to {output}.")


@with_groups
def update(
    folder: Annotated[Path, typer.Argument(help="A folder that recpfn fit saved.")],
    items: ItemFlags,
    log: LogFlags,
    events: Annotated[Texts, typer.Argument(help="New events: files, globs or URLs.", show_default=False)] = None,
    remove_user: Annotated[Texts, flag(text="Forget this user; repeat for more.", metavar="ID")] = None,
    remove_item: Annotated[Texts, flag(text="Never offer this item again; repeat for more.", metavar="ID")] = None,
    merge_user: Annotated[Texts, flag(text="Give a guest's history to an account.", metavar="GUEST=ID")] = None,
    only_new: Annotated[bool, flag("--only-new", text="Skip the events that are long read.")] = False,
    text_ids: Annotated[bool, flag("--text-ids", text="Let a text id turn integer ids into text.")] = False,
    refresh: Annotated[bool, flag("--refresh", text="Also adapt to the whole log anew, as a fit does.")] = False,
    model: Annotated[Text, flag(text="Move to this model, as evidence for this release's, and refresh.")] = None,
    device: Annotated[str, flag(text="auto (the default), cpu, cuda ...")] = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Add events and items to a saved recommender, or remove some.

    Files are read with the options given to fit; flags here replace those for this call. Events that the folder holds
    already count once.

    Example: recpfn update shop new.csv --items items.csv --refresh
    """
    from recpfn.engine.inputs import read_later_events
    from recpfn.ingest.options import EventOptions
    from recpfn.persistence.storage import folder_lock
    from recpfn.recommender import RecPFN

    if not (events or any(items.files) or remove_item or remove_user or merge_user or refresh or model):
        raise DataError("There is nothing to do. Give new events, or one of the flags that recpfn update --help lists.")
    with folder_lock(folder):  # two updates at once would each save without the other's events
        recommender = RecPFN.load(folder, device=device, memory_limit=memory_limit)
        n_before = len(recommender.snapshot.data.events)
        earlier = recommender.reading_options
        options = EventOptions.parse(earlier["events"] | log.options(), "read_events")
        new = report_rows(read_later_events(recommender.snapshot, events, options, only_new)) if events else None
        catalogue = items.read(earlier["items"] | log.item_options())
        recommender.update(new, catalogue, items.embeddings, users=items.users, only_new=only_new, text_ids=text_ids)
        if merge_user:
            recommender.merge_users(dict(pairs(merge_user, "--merge-user")))
        if remove_item:
            recommender.remove_items(remove_item)
        if remove_user:
            recommender.remove_users(remove_user)
        if model or (refresh and (recommender.snapshot.origin.unread or not remove_user)):
            recommender.refresh(model=model)
        recommender.save(folder)
    if remove_user:
        _clear_journal(folder, recommender.snapshot.origin.tombstones)
    note(f"Saved to {folder}, which held {n_before:,} events and now holds {len(recommender.snapshot.data.events):,}.")


def _clear_journal(folder: Path, tombstones: "Tombstones") -> None:
    """Take removed users out of the folder's own journal. Whatever this cannot reach, the service does."""
    with suppress(ModuleNotFoundError):
        from recpfn.serving.journal.forgetting import forget_removed_users
        from recpfn.serving.journal.stores import NAME

        if (folder / NAME).exists():
            forget_removed_users(folder, None, tombstones)
