"""From a command's first argument, a log or a saved folder, to a recommender."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recpfn.cli.flags import flag, given, json_or_text, pairs
from recpfn.cli.reading import ItemFlags, LogFlags, Text, Texts
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.recommender import RecPFN

Log = Annotated[list[str], typer.Argument(help="The event log: files, folders, globs or URLs.", metavar="EVENTS...")]
Source = Annotated[list[str], typer.Argument(help="The event log, or a saved folder.", metavar="EVENTS...|FOLDER")]


@dataclass
class ModelFlags:
    model: Annotated[Text, flag(text="evidence (the default), transformer, a checkpoint folder, or a baseline.")] = None
    encoder: Annotated[Text, flag(text="What reads titles: lexical, or a sentence-transformers model.")] = None
    calibrate: Annotated[bool | None, flag("--calibrate/--no-calibrate", text="Fit the read-out to this log.")] = None
    model_option: Annotated[Texts, flag(text="The model's own, as supports=16.", metavar="NAME=VALUE")] = None
    seed: Annotated[int | None, flag(text="Of every random choice; 0 by default.")] = None
    device: Annotated[Text, flag(text="auto (the default), cpu, cuda ...")] = None

    def options(self) -> dict[str, Any]:
        own = {name: json_or_text(value) for name, value in pairs(self.model_option, "--model-option")}
        return given(vars(self) | {"model_option": None, "model_options": own or None})


def _is_saved(folder: Path) -> bool:
    """Whole or damaged. Any other folder holds the parts of a log."""
    from recpfn.persistence.storage import GENERATION, is_saved

    return os.path.isdir(folder) and (is_saved(folder) or any(map(GENERATION.fullmatch, os.listdir(folder))))


def open_recommender(source: list[str], log: LogFlags, items: ItemFlags, model: ModelFlags) -> "RecPFN":
    """A catalogue given with a saved folder counts for this call alone."""
    if len(source) > 1 or not _is_saved(Path(source[0])):
        events, catalogue = log.read(source), items.read()  # first, so that a faulty file is refused at once
        from recpfn.recommender import RecPFN

        return RecPFN(**model.options()).fit(events, catalogue, items.embeddings, users=items.users)
    if settled := sorted((log.options() | model.options()).keys() - {"device"}):
        raise DataError(f"{source[0]} was saved with its own {', '.join(settled)}. To change that, run recpfn fit.")
    from recpfn.recommender import RecPFN

    recommender = RecPFN.load(source[0], device=model.device or "auto")
    if items.users:
        raise DataError(f"To change the users of {source[0]}, run recpfn update --users FILE --refresh.")
    if items.items or items.embeddings:
        recommender.update(items=items.read(**recommender.reading_options["items"]), embeddings=items.embeddings)
    return recommender
