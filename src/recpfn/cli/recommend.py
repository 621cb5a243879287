import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from recpfn.cli.flags import flag, given, json_or_text, pairs, with_groups
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags, Text, Texts
from recpfn.cli.terminal import note, show_table
from recpfn.errors import DataError

TERMINAL_ROWS = 100


@dataclass
class ListFlags:
    k: Annotated[int, flag("-k", "--k", text="The length of each list; 10 by default.")] = 10
    include_seen: Annotated[bool, flag("--include-seen", text="Also suggest what the user already has.")] = False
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


@with_groups
def command(
    source: Source,
    lists: ListFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    output: Annotated[Path | None, flag("-o", "--output", text="A .csv, .tsv, .parquet or .jsonl file.")] = None,
    titles: Annotated[bool, flag("--titles", text="Add a column of titles.")] = False,
    for_user: Annotated[Texts, flag(text="Only for this user; repeat for more.", metavar="ID")] = None,
    after: Annotated[Texts, flag(text="For a history of your own: its items, oldest first.", metavar="ID")] = None,
    for_item: Annotated[Texts, flag(text="What goes with this item; repeat for more.", metavar="ID")] = None,
) -> None:
    """Recommend the next items for every user.

    Example: recpfn recommend events.csv --items items.csv -o out.csv
    """
    import polars as pl

    from recpfn.data.output import check_destination, write_stream, write_table

    if sum(map(bool, (for_user, after, for_item))) > 1:
        raise DataError("Choose one of --for-user, --after and --for-item.")
    if output:
        check_destination(output, inputs=[*source, items.items, items.embeddings, lists.allow, lists.deny])
    options, recommender = lists.options(), open_recommender(source, log, items, model)
    if for_item:
        result = recommender.recommend_to_items(for_item, **options)
    else:
        ask = recommender.recommend_next if after else recommender.recommend
        result = ask(after or for_user or None, exclude_seen=not lists.include_seen, **options)
    frame = result if isinstance(result, pl.DataFrame) else pl.from_pandas(result)
    on_screen = output is None and sys.stdout.isatty()
    if titles or (on_screen and recommender.titles):
        known = recommender.titles
        frame = frame.with_columns(title=pl.Series([known.get(item) for item in frame["item_id"]], dtype=pl.String))
    if output:
        write_table(frame, output)
        note(f"{output}: {frame.height:,} rows.")
    elif on_screen:
        show_table(frame.columns, frame.head(TERMINAL_ROWS).iter_rows())
        if frame.height > TERMINAL_ROWS:
            note(f"These are the first {TERMINAL_ROWS} of {frame.height:,} rows. Write them all with -o FILE.")
    else:
        write_stream(frame, sys.stdout.buffer)
