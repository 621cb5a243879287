"""The `recpfn` command. Each command imports what it needs when it runs, so that help comes at once."""

import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from recpfn import __version__
from recpfn.cli.process import tune_process
from recpfn.cli.terminal import note
from recpfn.errors import DataError, DataWarning

# Each command is the function of its name in one of these modules. Help lists them in this order.
EVERYDAY_COMMANDS = {
    "demo": "demo",
    "inspect": "folders",
    "recommend": "recommend",
    **dict.fromkeys(("groups", "rerank", "score", "trending", "audience", "place", "explain"), "questions"),
    "fit": "folders",
    "update": "folders",
    "evaluate": "evaluate",
    "serve": "serve",
    "plan": "experiments",
    "experiment": "experiments",
}
RESEARCH_COMMANDS = dict.fromkeys(("pretrain", "simulate", "bank", "kit"), "research")
COMMANDS = EVERYDAY_COMMANDS | RESEARCH_COMMANDS


class GroupedCommands(TyperGroup):
    """Lists the commands for research under a heading of their own."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in (("Commands", EVERYDAY_COMMANDS), ("Commands for research", RESEARCH_COMMANDS)):
            width = formatter.width - 6 - max(map(len, names))
            with formatter.section(heading):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(width)) for name in names])


def build_app(first_argument: str | None) -> typer.Typer:
    """Return the app with only the command that is named, since Typer parses the flags of all that it holds.

    If none is named, it holds them all, for the help and for suggestions.
    """
    app = typer.Typer(
        help="Next-item recommendation with no training.\n\n"
        "Example: recpfn recommend events.csv --items items.csv -o out.csv",
        cls=GroupedCommands,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        app.command(name)(getattr(import_module(f"recpfn.cli.{COMMANDS[name]}"), name))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"recpfn {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Exit status 2 means that the input is at fault, and 1 that the system is."""
    if arguments is None:
        tune_process()
    app = build_app(next(iter(sys.argv[1:] if arguments is None else arguments), None))
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        try:
            app(arguments, prog_name="recpfn")
        except (DataError, OSError) as error:
            if "Broken pipe" in str(error):  # the reader has had enough. Polars gives no errno
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                sys.exit(0)
            note(f"Error: {error}")
            sys.exit(2 if isinstance(error, DataError) else 1)
