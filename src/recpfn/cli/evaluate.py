"""`recpfn evaluate`: a backtest on the user's own log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from recpfn.cli.flags import Text, Texts, flag, json_or_text, with_groups
from recpfn.cli.lists import SeenFlags, Target
from recpfn.cli.opening import Log, ModelFlags
from recpfn.cli.reading import ItemFlags, LogFlags, report_rows
from recpfn.cli.terminal import note, say
from recpfn.engine.rules.rule import pairs
from recpfn.errors import DataError


@dataclass
class SplitFlags:
    split: Annotated[Text, flag(text="time (the default with a time column), last or users.")] = None
    cut: Annotated[str, flag(text="For the time split: a share of the events (0.9) or a time.")] = "0.9"
    test: Annotated[Text, flag(text="A test log of your own, in place of a split.", metavar="FILE")] = None
    baskets: Annotated[bool | None, flag("--baskets/--no-baskets", text="Events of one time are one target.")] = None
    folds: Annotated[int | None, flag(text="A backtest, with so many cuts in time.", metavar="N")] = None
    queries: Annotated[int, flag(text="The most to ask; 10,000 by default.")] = 10_000


@with_groups
def evaluate(
    events: Log,
    division: SplitFlags,
    seen: SeenFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    k: Annotated[list[int] | None, flag("-k", "--k", text="A list length; 5, 10 and 20 by default.")] = None,
    target: Target = None,
    placements: Annotated[Path | None, flag(text="Evaluate each slot of this TOML file too.", metavar="FILE")] = None,
    question: Annotated[Texts, flag(text="Evaluate this question too, as together; or all.", metavar="NAME")] = None,
    against: Annotated[Texts, flag(text="A model to compare with, in place of the baselines.", metavar="MODEL")] = None,
    recommendations: Annotated[Texts, flag(text="Add another model's lists.", metavar="NAME=FILE")] = None,
    write_split: Annotated[
        Path | None, flag(text="Write what such a model may see, and stop.", metavar="FOLDER")
    ] = None,
    json: Annotated[Path | None, flag(text="Write the report as JSON.", metavar="FILE")] = None,
    html: Annotated[Path | None, flag(text="Write the report as one HTML page.", metavar="FILE")] = None,
) -> None:
    """Measure accuracy on your own log, beside the baselines.

    Example: recpfn evaluate events.csv --items items.csv --html report.html
    """
    from recpfn.io.output import check_place

    for path in filter(None, (json, html)):
        check_place(path, inputs=[*events, items.items, items.users, division.test])
    if division.test and division.split:
        raise DataError("Give either --test or --split.")
    from recpfn.evaluation.large_logs import read_sampled

    reader = items.reader(log.item_options())
    sampled = read_sampled(events, log.options(), reader.first, model.memory_limit)
    read = report_rows(sampled.sample)
    catalogue = reader.final(read.frame["item_id"])
    split = division.split or ("time" if "timestamp" in read.frame.columns else "last")
    splitting: dict[str, Any] = {
        "folds": division.folds,
        "test": log.read([division.test], catalogue) if division.test else None,
        "cut": json_or_text(division.cut),
        "baskets": division.baskets,
        "queries": division.queries,
        "seed": model.seed or 0,
    }
    if write_split:
        from recpfn.evaluation.folds import splits_of

        splits = splits_of(read, split, target=[name.lower() for name in target or ()], **splitting)
        return _write_splits(list(map(sampled.add_other_users, splits)), write_split)

    from recpfn.evaluation.contenders import default_models
    from recpfn.evaluation.run import evaluate
    from recpfn.recommender import RecPFN

    first = RecPFN(**model.options())
    shared = ModelFlags(encoder=model.encoder, seed=model.seed, device=model.device).options()
    if against:
        others = [RecPFN(name, **shared) for name in against]
    else:
        others = default_models(read, catalogue, items.embeddings, **shared)
    report = evaluate(
        sampled,
        catalogue,
        split=split,
        models=[first, *(other for other in others if other.model != first.model)],
        extra=dict(pairs(recommendations, "--recommendations")) or None,
        exclude_seen=seen.value(),
        target=target or None,
        placements=placements,
        questions=True if question == ["all"] else question or False,
        embeddings=items.embeddings,
        users=items.users,
        k=k or (5, 10, 20),
        context_curve=html is not None,
        memory_limit=model.memory_limit,
        **splitting,
    )
    say(report)
    if json:
        report.to_json(json)
    if html:
        report.to_html(html)


def _write_splits(splits: list[Any], folder: Path) -> None:
    task = "fit on context.parquet, and answer each query_id of histories.parquet"
    if len(splits) == 1:
        splits[0].write(folder)
        note(f"{folder}: {task}.")
        return
    for fold, split in enumerate(splits, 1):
        split.write(folder / f"fold-{fold}")
    note(f"{folder}: in each fold's folder, {task}. Write all lists to one file, with a column named fold.")
