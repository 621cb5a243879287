"""The flags that say what a list holds, and the writing of lists."""

import re
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from recpfn.cli.flags import flag, given, json_or_text, pairs
from recpfn.cli.reading import Text, Texts
from recpfn.cli.terminal import note, show_table
from recpfn.errors import DataError
from recpfn.io.urls import shown

if TYPE_CHECKING:
    from recpfn.recommender import RecPFN

TERMINAL_ROWS = 100
CONDITION = re.compile(r"([^<>=!]+?)\s*([<>=!]{1,2})(.*)", re.DOTALL)

Length = Annotated[int, flag("-k", "--k", text="The length of each list; 10 by default.")]
Target = Annotated[Texts, flag(text="The event type to predict; repeat for several.", metavar="TYPE")]
Context = Annotated[Texts, flag(text="What is known of the user, as device=phone.", metavar="COLUMN=VALUE")]
Among = Annotated[Texts, flag(text="A filter on users, as country=DE.", metavar="CONDITION")]
At = Annotated[Text, flag(text="The time of asking, or now.", metavar="TIME")]


def filter_of(conditions: list[str] | None, name: str) -> dict[str, dict[str, Any]] | None:
    """Several values with = are alternatives, and all other conditions must hold."""
    found: dict[str, dict[str, Any]] = {}
    for condition in conditions or ():
        if not (parts := CONDITION.fullmatch(condition)):
            raise DataError(f"{name} takes a column, one of = != < <= > >=, and a value, not {condition!r}.")
        own, (operator, value) = found.setdefault(parts[1], {}), parts.group(2, 3)
        if operator in ("=", "==", "!="):
            own.setdefault("!=" if operator == "!=" else "=", []).append(value)
        else:
            own[operator] = value
    return found or None


@dataclass
class RuleFlags:
    allow: Annotated[Text, flag(text="Only these items; per user with a user column.", metavar="FILE")] = None
    deny: Annotated[Text, flag(text="Never these items; per user with a user column.", metavar="FILE")] = None
    where: Annotated[Texts, flag(text="A filter, as in_stock=1 or 'price<20'.", metavar="CONDITION")] = None
    exclude_same: Annotated[Text, flag(text="Nothing that shares its value with the history.", metavar="COLUMN")] = None
    boost: Annotated[Texts, flag(text="A factor on the score, as brand=Acme:1.5.", metavar="CONDITION:N")] = None
    diversity: Annotated[float | None, flag(text="From 0, the default, to 1.")] = None
    cap: Annotated[Text, flag(text="The most of one kind in a list, as category=2.", metavar="COLUMN=N")] = None
    pin: Annotated[Texts, flag(text="Put an item at a rank, as SKU9=1.", metavar="ID=RANK")] = None
    on_unknown: Annotated[Text, flag(text="warn (the default), ignore or raise.")] = None

    def options(self) -> dict[str, Any]:
        from recpfn.data.histories import read_item_list

        options = vars(self) | {"where": filter_of(self.where, "--where")}
        options |= {name: read_item_list(path, name) for name in ("allow", "deny") if (path := getattr(self, name))}
        for name, values in (("cap", self.cap and [self.cap]), ("pin", self.pin)):
            options[name] = {key: json_or_text(n) for key, n in pairs(values or None, f"--{name}")} or None
        if faulty := [boost for boost in self.boost or () if not re.search(r":[\d.]+$", boost)]:
            raise DataError(f"--boost takes a condition and a factor, as brand=Acme:1.5, not {faulty[0]!r}.")
        boosts = [boost.rpartition(":") for boost in self.boost or ()]
        return given(options | {"boost": [(filter_of([where], "--boost"), n) for where, _, n in boosts] or None})


@dataclass
class SeenFlags:
    include_seen: Annotated[bool, flag("--include-seen", text="Also suggest what the user already has.")] = False
    exclude_seen: Annotated[Texts, flag(text="Leave out only the items of such events.", metavar="TYPE")] = None

    def value(self) -> bool | list[str]:
        if self.include_seen and self.exclude_seen:
            raise DataError("Give either --include-seen or --exclude-seen.")
        return self.exclude_seen or not self.include_seen


@dataclass
class OutputFlags:
    output: Annotated[
        Text, flag("-o", "--output", text="A .csv, .tsv, .parquet or .jsonl file or URL, or DATABASE#TABLE.")
    ] = None
    titles: Annotated[bool, flag("--titles", text="Add a column of titles.")] = False

    def check(self, *inputs: str | None) -> None:
        from recpfn.io.output import check_destination

        if self.output:
            check_destination(self.output, inputs)

    def write(self, result: Any, recommender: "RecPFN") -> None:
        import polars as pl

        from recpfn.io.frames import from_pandas
        from recpfn.io.output import with_titles, write_stream, write_table

        frame = result if isinstance(result, pl.DataFrame) else from_pandas(result)
        on_screen = self.output is None and sys.stdout.isatty()
        if self.titles or (on_screen and recommender.titles):
            frame = with_titles(frame, recommender.titles)
        if self.output:
            write_table(frame, self.output)
            note(f"{shown(self.output)}: {frame.height:,} rows.")
        elif on_screen:
            show_table(frame.columns, frame.head(TERMINAL_ROWS).iter_rows())
            if frame.height > TERMINAL_ROWS:
                note(f"These are the first {TERMINAL_ROWS} of {frame.height:,} rows. Write them all with -o FILE.")
        else:
            write_stream(frame, sys.stdout.buffer)
            sys.stdout.flush()
