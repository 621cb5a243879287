"""The flags that say how to read a log and a catalogue."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from recpfn.cli.flags import Text, Texts, drop_unset, flag
from recpfn.cli.terminal import note
from recpfn.engine.rules.rule import pairs

if TYPE_CHECKING:
    from recpfn.ingest.catalogue import Catalogue
    from recpfn.ingest.events import EventLog
    from recpfn.ingest.together import CatalogueReader


@dataclass
class LogFlags:
    user: Annotated[Text, flag(text="The user (or session) column; '' for each row.", metavar="COLUMN")] = None
    item: Annotated[Text, flag(text="The item column.", metavar="COLUMN")] = None
    time: Annotated[Texts, flag(text="The time column; twice for date and time; '' for none.", metavar="COLUMN")] = None
    text: Annotated[Texts, flag(text="A column of the log with item text; '' for none.", metavar="COLUMN")] = None
    event: Annotated[Text, flag(text="The event type column.", metavar="COLUMN")] = None
    order: Annotated[Text, flag(text="The order or invoice column; '' for none.", metavar="COLUMN")] = None
    quantity: Annotated[Text, flag(text="The quantity column.", metavar="COLUMN")] = None
    price: Annotated[Text, flag(text="The price column.", metavar="COLUMN")] = None
    rating: Annotated[Text, flag(text="The rating column.", metavar="COLUMN")] = None
    dislikes: Annotated[
        Texts, flag("--dislike", text="An event type that speaks against its item.", metavar="TYPE")
    ] = None
    liked_from: Annotated[float | None, flag(text="A rating under it speaks against its item.", metavar="N")] = None
    returns: Annotated[bool | None, flag("--returns/--no-returns", text="Whether refunds undo purchases.")] = None
    unrated: Annotated[float | None, flag(text="The rating that stands for none, as 0.", metavar="N")] = None
    strength: Annotated[Text, flag(text="A watch time, play count or share read; '' for none.", metavar="COLUMN")] = (
        None
    )
    full_strength: Annotated[float | None, flag(text="The strength from which an event counts in full.")] = None
    status: Annotated[Text, flag(text="The column that marks cancelled orders; '' for none.", metavar="COLUMN")] = None
    fees: Annotated[Texts, flag("--fee", text="A line that is no product; '' for none.", metavar="ID")] = None
    day_first: Annotated[bool | None, flag("--day-first/--month-first", text="How to read 03/04/2024.")] = None
    keep_events: Annotated[Texts, flag("--keep-event", text="Keep only these event types.", metavar="TYPE")] = None
    event_weights: Annotated[Texts, flag("--event-weight", text="As purchase=3.", metavar="TYPE=N")] = None
    minimum: Annotated[Texts, flag(text="Drop rows below it, as Quantity=1.", metavar="[COLUMN=]N")] = None
    drop_duplicates: Annotated[bool | None, flag("--drop-duplicates", text="Keep one of identical events.")] = None
    max_user_events: Annotated[int | None, flag(text="Drop users with more: bots.", metavar="N")] = None
    drop_items: Annotated[Texts, flag("--drop-item", text="Leave an item's events out.", metavar="ID")] = None
    guests: Annotated[bool | None, flag("--guests/--no-guests", text="Keep rows with no user under their invoice.")] = (
        None
    )
    guest_column: Annotated[Text, flag(text="The same, under this column.", metavar="COLUMN")] = None
    missing: Annotated[Texts, flag(text="A value that means empty, such as NULL.", metavar="VALUE")] = None
    session_gap: Annotated[Text, flag(text="Cut histories at pauses over this, as 30m.", metavar="GAP")] = None
    keep_last: Annotated[Text, flag(text="Forget events older than this, as 180d.", metavar="AGE")] = None
    counters: Annotated[bool | None, flag("--counters", text="The times are plain numbers, not dates.")] = None
    table: Annotated[Text, flag(text="The log's table in a database, or its file in a zip archive.")] = None
    query: Annotated[Text, flag(text="A query that gives the log, in place of a table.", metavar="SQL")] = None
    columns: Annotated[Text, flag(text="Of a log with no header, as user,item,,time.", metavar="NAMES")] = None
    encoding: Annotated[Text, flag(text="Of the log, if not UTF-8: cp1251, cp1252, utf-16 ...")] = None
    separator: Annotated[Text, flag(text="Of the log, if it is an unusual one.")] = None
    sheet: Annotated[Text, flag(text="The log's sheet in a workbook.")] = None
    chosen: Annotated[Text, flag(text="A column that says whether a shown item was chosen.", metavar="COLUMN")] = None
    no_user: Annotated[Texts, flag(text="A user that stands for all guests; '' for none.", metavar="VALUE")] = None
    item_separator: Annotated[Text, flag(text="Between several items in a cell; '' for none.")] = None
    basket_start: Annotated[Text, flag(text="The first item column, if a row is a basket.", metavar="COLUMN")] = None
    options_file: Annotated[
        Path | None, flag("--options", text="Reading options, as recpfn inspect writes them.", metavar="FILE")
    ] = None

    def flags(self) -> dict[str, Any]:
        """Return the flags that were given, as keywords of `read_events`."""
        options = drop_unset(
            vars(self) | {"guests": self.guest_column or self.guests, "guest_column": None, "options_file": None}
        )
        for name in options.keys() & {"time", "text", "no_user", "fees"}:
            options[name] = list(filter(None, options[name]))
        if self.event_weights:
            options["event_weights"] = dict(pairs(self.event_weights, "--event-weight"))
        if self.minimum:
            is_bare = len(self.minimum) == 1 and "=" not in self.minimum[0]
            options["minimum"] = self.minimum[0] if is_bare else dict(pairs(self.minimum, "--minimum"))
        return options

    def options(self) -> dict[str, Any]:
        """Return the keywords of `read_events`. A flag wins over the options file."""
        return self._in_file("events") | self.flags()

    def item_options(self) -> dict[str, Any]:
        """Return what the options file says of the catalogue, and --day-first, which holds for it too."""
        return self._in_file("items") | drop_unset({"day_first": self.day_first})

    def read(self, files: list[str], catalogue: "Catalogue | None" = None) -> "EventLog":
        from recpfn.ingest.events import read_events

        return report_rows(read_events(files, catalogue=catalogue, **self.options()))

    def _in_file(self, table: str) -> dict[str, Any]:
        if self.options_file is None:
            return {}
        from recpfn.ingest.options_file import read_options_file

        return read_options_file(self.options_file)[table]


@dataclass
class ItemFlags:
    items: Annotated[Text, flag(text="The catalogue: ids, titles and any other columns.", metavar="FILE")] = None
    items_id: Annotated[Text, flag(text="Its id column.", metavar="COLUMN")] = None
    items_text: Annotated[Texts, flag(text="Its text column; repeat for several.", metavar="COLUMN")] = None
    items_product: Annotated[Text, flag(text="Its column that variants share; '' for none.", metavar="COLUMN")] = None
    items_available: Annotated[Text, flag(text="Its column of what can be bought; '' for none.", metavar="COLUMN")] = (
        None
    )
    items_complete: Annotated[
        bool | None, flag("--items-complete/--items-partial", text="Whether ids that it lacks are never offered.")
    ] = None
    items_encoding: Annotated[Text, flag(text="Its encoding, if not UTF-8.")] = None
    items_separator: Annotated[Text, flag(text="Its separator, if it is an unusual one.")] = None
    items_sheet: Annotated[Text, flag(text="Its sheet in a workbook.")] = None
    items_table: Annotated[Text, flag(text="Its table in a database, or its file in a zip archive.")] = None
    items_query: Annotated[Text, flag(text="A query that gives it.", metavar="SQL")] = None
    items_columns: Annotated[Text, flag(text="Its columns, if it has no header, as id,title.", metavar="NAMES")] = None
    embeddings: Annotated[Text, flag(text="Your own item vectors, in place of titles.", metavar="FILE")] = None
    users: Annotated[Text, flag(text="A table of users, whose columns are evidence.", metavar="FILE")] = None

    @property
    def files(self) -> tuple[Text, Text, Text]:
        return self.items, self.embeddings, self.users

    def read(self, defaults: dict[str, Any]) -> "Catalogue | None":
        from recpfn.ingest.catalogue import read_items

        return None if self.items is None else read_items(self.items, **defaults | self._flags())

    def reader(self, defaults: dict[str, Any]) -> "CatalogueReader":
        """Start to read the catalogue together with a log."""
        from recpfn.ingest.together import CatalogueReader

        return CatalogueReader(self.items, defaults | self._flags())

    def _flags(self) -> dict[str, Any]:
        options = {
            name.removeprefix("items_"): value for name, value in drop_unset(vars(self)).items() if "items_" in name
        }
        if "id" in options:
            options["item"] = options.pop("id")
        if "text" in options:
            options["text"] = list(filter(None, options["text"]))
        return options


def report_rows(log: "EventLog") -> "EventLog":
    """Print what became of a log's rows, unless a warning has done so."""
    if not log.report.lost_rows:
        note(log.report)
    return log
