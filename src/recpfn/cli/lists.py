"""The flags that say what a list holds, and the writing of lists."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from recpfn.cli.flags import Text, Texts, drop_unset, flag
from recpfn.cli.process import pause_gc
from recpfn.cli.terminal import note, show_table
from recpfn.engine.rules import RULES
from recpfn.engine.rules.rule import Rule, pairs
from recpfn.errors import DataError
from recpfn.io.urls import redact

if TYPE_CHECKING:
    import polars as pl

    from recpfn.recommender import RecPFN

TERMINAL_ROWS = 100

Length = Annotated[int, flag("-k", "--k", text="The length of each list; 10 by default.")]
Target = Annotated[Texts, flag(text="The event type to predict; repeat for several.", metavar="TYPE")]
Context = Annotated[Texts, flag(text="What is known of the user, as device=phone.", metavar="COLUMN=VALUE")]
Among = Annotated[Texts, flag(text="A filter on users, as country=DE.", metavar="CONDITION")]
At = Annotated[Text, flag(text="The time of asking, or now.", metavar="TIME")]
Within = Annotated[Text, flag(text="Score the probability of an event within this time, as 14d.", metavar="TIME")]


def context_of(texts: Texts) -> dict[str, str] | None:
    return dict(pairs(texts, "--context")) or None


@dataclass
class _RuleFlags:
    on_unknown: Annotated[Text, flag(text="warn (the default), ignore or raise.")] = None

    def options(self) -> dict[str, Any]:
        """Return the flags as the library's keywords."""
        texts = drop_unset(vars(self))
        return {name: RULES[name].flag.read(text) if name in RULES else text for name, text in texts.items()}

    @property
    def files(self) -> list[str]:
        return [text for name, rule in RULES.items() if rule.flag.metavar == "FILE" and (text := getattr(self, name))]


def _field_of(rule: Rule) -> tuple[str, Any, Any]:
    option = flag(text=rule.flag.help, metavar=rule.flag.metavar)
    return rule.name, Annotated[Texts if rule.flag.repeats else Text, option], field(default=None)


if TYPE_CHECKING:
    RuleFlags = _RuleFlags
else:
    RuleFlags = make_dataclass("RuleFlags", map(_field_of, RULES.values()), bases=(_RuleFlags,))


@dataclass
class SeenFlags:
    include_seen: Annotated[
        bool, flag("--include-seen", text="Also suggest what the user has had. By default the log decides.")
    ] = False
    exclude_seen: Annotated[Texts, flag(text="Leave out the items of such events, or of 'all'.", metavar="TYPE")] = None

    def value(self) -> bool | list[str] | None:
        """Return the library's `exclude_seen`."""
        if self.include_seen and self.exclude_seen:
            raise DataError("Give either --include-seen or --exclude-seen.")
        if self.include_seen:
            return False
        return True if self.exclude_seen == ["all"] else self.exclude_seen or None


@dataclass
class OutputFlags:
    output: Annotated[
        Text, flag("-o", "--output", text="A .csv, .tsv, .parquet or .jsonl file or URL, or DATABASE#TABLE.")
    ] = None
    titles: Annotated[bool, flag("--titles", text="Add a column of titles.")] = False

    def check(self, *inputs: str | None) -> None:
        """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
        with pause_gc():
            from recpfn.io.output import check_destination

        if self.output:
            check_destination(self.output, inputs)

    def write(self, result: Any, recommender: "RecPFN") -> None:
        self.write_parts([result], recommender)

    def write_parts(self, results: Iterable[Any], recommender: "RecPFN") -> None:
        """Write frames as one table: to the output, to the screen, or as CSV into a pipe."""
        import polars as pl

        from recpfn.io.files import naming_write_errors
        from recpfn.io.frames import from_pandas
        from recpfn.io.output import unless_empty, with_titles, write_list_parts, write_text_parts

        on_screen = self.output is None and sys.stdout.isatty()
        titles = recommender.titles if self.titles or on_screen else {}
        heights = []

        def frames() -> Iterator[pl.DataFrame]:
            for result in results:
                frame = result if isinstance(result, pl.DataFrame) else from_pandas(result)
                heights.append(frame.height)
                yield with_titles(frame, titles) if self.titles or titles else frame

        if self.output:
            write_list_parts(frames(), self.output)
            note(f"{redact(self.output)}: {sum(heights):,} rows.")
        elif on_screen:
            _show_first_rows(next(frames()))
        else:
            parts = unless_empty(frames(), "so the file for them is empty") if _is_redirected_to_file() else frames()
            with naming_write_errors("The standard output"):
                write_text_parts(parts, sys.stdout.buffer)
                sys.stdout.flush()


def _is_redirected_to_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


def _show_first_rows(frame: "pl.DataFrame") -> None:
    show_table(frame.columns, frame.head(TERMINAL_ROWS).iter_rows())
    if frame.height > TERMINAL_ROWS:
        note(f"These are the first {TERMINAL_ROWS} rows. Write them all with -o FILE.")
