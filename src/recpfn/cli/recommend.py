import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from recpfn.cli.flags import flag, given, json_or_text, pairs, with_groups
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags, Text, Texts
from recpfn.cli.terminal import note, show_table
from recpfn.errors import DataError, needing_extra

TERMINAL_ROWS = 100


@dataclass
class ListFlags:
    k: Annotated[int, flag("-k", "--k", text="The length of each list; 10 by default.")] = 10
    include_seen: Annotated[bool, flag("--include-seen", text="Also suggest what the user already has.")] = False
    exclude_seen: Annotated[
        Texts, flag(text="Leave out only what the user has events of this type with.", metavar="TYPE")
    ] = None
    target: Annotated[Texts, flag(text="The event type to predict; repeat for several.", metavar="TYPE")] = None
    horizon: Annotated[Text, flag(text="For the log's users: auto (the default), step or visit.")] = None
    context: Annotated[Texts, flag(text="What is known of the user, as device=phone.", metavar="COLUMN=VALUE")] = None
    allow: Annotated[Text, flag(text="Only these items; per user with a user column.", metavar="FILE")] = None
    deny: Annotated[Text, flag(text="Never these items; per user with a user column.", metavar="FILE")] = None
    where: Annotated[Texts, flag(text="A filter on the catalogue, as in_stock=1.", metavar="COLUMN=VALUE")] = None
    cap: Annotated[Text, flag(text="The most of one kind in a list, as category=2.", metavar="COLUMN=N")] = None
    at: Annotated[Text, flag(text="The time of asking, or now.", metavar="TIME")] = None
    on_unknown: Annotated[Text, flag(text="warn (the default), ignore or raise.")] = None

    def options(self) -> dict[str, Any]:
        from recpfn.data.histories import read_item_list

        where: dict[str, list[str]] = {}
        for column, value in pairs(self.where, "--where"):
            where.setdefault(column, []).append(value)
        cap = self.cap and {column: json_or_text(most) for column, most in pairs([self.cap], "--cap")}
        lists = {name: read_item_list(path, name) for name in ("allow", "deny") if (path := getattr(self, name))}
        return lists | given(
            {"k": self.k, "where": where or None, "cap": cap, "at": self.at, "on_unknown": self.on_unknown}
        )

    def of_histories(self, are_users: bool) -> dict[str, Any]:
        """The options that lists for items do not have."""
        if self.include_seen and self.exclude_seen:
            raise DataError("Give either --include-seen or --exclude-seen.")
        if self.horizon and not are_users:
            raise DataError("--horizon is for the log's users. A history of your own gets its next step.")
        context = dict(pairs(self.context, "--context")) or None
        seen = {"exclude_seen": self.exclude_seen or not self.include_seen}
        return seen | given({"target": self.target, "horizon": self.horizon, "context": context})


@dataclass
class EngineFlags:
    engine: Annotated[str, flag(text="local (the default), or ray: for a saved folder, with the extra `ray`.")] = (
        "local"
    )
    address: Annotated[Text, flag(text="Of a Ray cluster to join. Without it, a local Ray is started.")] = None
    workers: Annotated[int | None, typer.Option(min=1, help="The most Ray workers; one for each core by default.")] = (
        None
    )


@with_groups
def command(
    source: Source,
    lists: ListFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    engine: EngineFlags,
    output: Annotated[Path | None, flag("-o", "--output", text="A .csv, .tsv, .parquet or .jsonl file.")] = None,
    titles: Annotated[bool, flag("--titles", text="Add a column of titles.")] = False,
    for_user: Annotated[Texts, flag(text="Only for this user; repeat for more.", metavar="ID")] = None,
    after: Annotated[Texts, flag(text="For a history of your own: its items, oldest first.", metavar="ID")] = None,
    for_item: Annotated[Texts, flag(text="What goes with this item; repeat for more.", metavar="ID")] = None,
    histories: Annotated[Texts, flag(text="For the histories in these files or globs.", metavar="FILE")] = None,
) -> None:
    """Recommend the next items for every user.

    Example: recpfn recommend events.csv --items items.csv -o out.csv
    """
    import polars as pl

    from recpfn.data.tables import load_table
    from recpfn.io.output import check_destination, with_titles, write_stream, write_table

    if sum(map(bool, (for_user, after, for_item, histories))) > 1:
        raise DataError("Choose one of --for-user, --after, --for-item and --histories.")
    if output and (output.suffix or engine.engine != "ray"):
        check_destination(
            output, [*source, *(histories or ()), items.items, items.embeddings, items.users, lists.allow, lists.deny]
        )
    if engine != EngineFlags():
        others = for_user or after or for_item or items.items or items.embeddings or items.users or log.options()
        if others or model.options().keys() - {"device"}:
            raise DataError("Ray scores a saved folder as it is, for all its users or for --histories.")
        return _on_ray(source, lists, engine, output, histories or [], titles, model.device or "auto")
    options, own = lists.options(), lists.of_histories(are_users=not (after or for_item or histories))
    if for_item and (lists.exclude_seen or lists.target or lists.context):
        raise DataError("--for-item takes no --exclude-seen, --target or --context.")
    recommender = open_recommender(source, log, items, model)
    if for_item:
        result = recommender.recommend_to_items(for_item, **options)
    elif histories:
        asked = load_table(histories, "histories").frame
        result = recommender.recommend_next(asked, **options, **own)
    elif after:
        result = recommender.recommend_next(after, **options, **own)
    else:
        result = recommender.recommend(for_user or None, **options, **own)
    frame = result if isinstance(result, pl.DataFrame) else pl.from_pandas(result)
    on_screen = output is None and sys.stdout.isatty()
    if titles or (on_screen and recommender.titles):
        frame = with_titles(frame, recommender.titles)
    if output:
        write_table(frame, output)
        note(f"{output}: {frame.height:,} rows.")
    elif on_screen:
        show_table(frame.columns, frame.head(TERMINAL_ROWS).iter_rows())
        if frame.height > TERMINAL_ROWS:
            note(f"These are the first {TERMINAL_ROWS} of {frame.height:,} rows. Write them all with -o FILE.")
    else:
        write_stream(frame, sys.stdout.buffer)


def _on_ray(
    source: list[str],
    lists: ListFlags,
    engine: EngineFlags,
    output: Path | None,
    histories: list[str],
    titles: bool,
    device: str,
) -> None:
    from recpfn.data.times import parse_moment
    from recpfn.persistence.storage import is_saved

    if engine.engine != "ray":
        raise DataError("--engine is local or ray, and --address and --workers go with ray.")
    if len(source) > 1 or not is_saved(Path(source[0])):
        raise DataError("Ray's workers load a saved folder. Make one with recpfn fit.")
    if output is None or (not output.suffix and output.exists()):
        raise DataError("With Ray, -o must name a file, or a new folder for Parquet parts.")
    with needing_extra("ray"):
        from recpfn.serving.ray_job import Job, run_on_ray

    options = lists.options() | lists.of_histories(are_users=not histories)
    if lists.at:  # so that "now" is one moment for all workers
        options["at"] = parse_moment(lists.at)
    job = Job(Path(source[0]), options, histories, titles, device)
    note(f"{output}: {run_on_ray(job, output, address=engine.address, workers=engine.workers):,} rows.")
