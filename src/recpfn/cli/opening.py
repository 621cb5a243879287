"""From a command's first argument, a log or a saved folder, to a recommender."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recpfn.cli.flags import Text, Texts, drop_unset, flag, json_or_text
from recpfn.cli.process import pause_gc
from recpfn.cli.reading import ItemFlags, LogFlags
from recpfn.engine.rules.rule import pairs
from recpfn.errors import DataError

if TYPE_CHECKING:
    from recpfn.engine.origin import Removals
    from recpfn.recommender import RecPFN

Log = Annotated[list[str], typer.Argument(help="The event log: files, folders, globs or URLs.", metavar="EVENTS...")]
Source = Annotated[list[str], typer.Argument(help="The event log, or a saved folder.", metavar="EVENTS...|FOLDER")]
MemoryLimit = Annotated[Text, flag(text="The most memory to use, as 4GiB.", metavar="SIZE")]


@dataclass
class ModelFlags:
    model: Annotated[Text, flag(text="evidence (the default), transformer, a checkpoint folder, or a baseline.")] = None
    encoder: Annotated[Text, flag(text="What reads titles: lexical, or a sentence-transformers model.")] = None
    calibrate: Annotated[bool | None, flag("--calibrate/--no-calibrate", text="Fit the read-out to this log.")] = None
    model_option: Annotated[Texts, flag(text="The model's own, as supports=16.", metavar="NAME=VALUE")] = None
    seed: Annotated[int | None, flag(text="Of every random choice; 0 by default.")] = None
    device: Annotated[Text, flag(text="auto (the default), cpu, cuda ...")] = None
    memory_limit: MemoryLimit = None

    def options(self) -> dict[str, Any]:
        """Return the keywords of `RecPFN`."""
        of_model = {name: json_or_text(value) for name, value in pairs(self.model_option, "--model-option")}
        return drop_unset(vars(self) | {"model_option": None, "memory_limit": None, "model_options": of_model or None})


def open_recommender(
    source: list[str],
    log: LogFlags,
    items: ItemFlags,
    model: ModelFlags,
    engine: Any = "local",
    removals: "Removals | None" = None,
) -> "RecPFN":
    """Fit to a log, or load a saved folder. A catalogue given with a saved folder counts for this call alone."""
    if len(source) != 1 or not _is_saved(Path(source[0])):
        return _fit(source, log, items, model, engine, removals)
    if settled := sorted((log.flags() | model.options()).keys() - {"device"}):
        raise DataError(f"{source[0]} was saved with its own {', '.join(settled)}. To change that, run recpfn fit.")
    if items.users:
        raise DataError(f"To change the users of {source[0]}, run recpfn update --users FILE --refresh.")
    with pause_gc():
        from recpfn.recommender import RecPFN

    recommender = RecPFN.load(source[0], device=model.device or "auto", memory_limit=model.memory_limit)
    if items.items or items.embeddings:
        catalogue = items.read(recommender.reading_options["items"] | log.item_options())
        recommender.update(items=catalogue, embeddings=items.embeddings)
    return recommender


def _fit(
    source: list[str], log: LogFlags, items: ItemFlags, model: ModelFlags, engine: Any, removals: "Removals | None"
) -> "RecPFN":
    with pause_gc():
        import recpfn.ingest.together  # noqa: F401 (the readers, which the flags would import below)
        from recpfn.sizing import is_read_whole

    reader = items.reader(log.item_options())
    reading: dict[str, Any] = {"events": source or None, "read_options": log.options()}
    if source and engine == "local" and is_read_whole(source, model.memory_limit):
        reading = {"events": log.read(source, reader.first)}  # before the slow import, so that a fault shows at once
    with pause_gc():
        from recpfn.recommender import RecPFN

    recommender = RecPFN(**model.options())
    if removals is not None:  # the save would apply them too, but at the cost of a second fit
        recommender.inherited_removals = removals
    return recommender.fit(
        **reading,
        items=reader,
        embeddings=items.embeddings,
        users=items.users,
        memory_limit=model.memory_limit,
        engine=engine,
    )


def _is_saved(folder: Path) -> bool:
    """Tell whether a folder holds a saved recommender, whole or damaged. Any other holds the parts of a log."""
    from recpfn.persistence.storage import GENERATION, is_saved

    return os.path.isdir(folder) and (is_saved(folder) or any(map(GENERATION.fullmatch, os.listdir(folder))))
