from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from recpfn.cli.flags import flag, json_or_text, pairs, with_groups
from recpfn.cli.lists import SeenFlags, Target
from recpfn.cli.opening import Log, ModelFlags
from recpfn.cli.reading import ItemFlags, LogFlags, Text, Texts
from recpfn.cli.terminal import note, say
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
def command(
    events: Log,
    division: SplitFlags,
    seen: SeenFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    k: Annotated[list[int] | None, flag("-k", "--k", text="A list length; 5, 10 and 20 by default.")] = None,
    target: Target = None,
    placements: Annotated[Path | None, flag(text="Judge each slot of this TOML file too.", metavar="FILE")] = None,
    question: Annotated[Texts, flag(text="Judge this question too, as together; or all.", metavar="NAME")] = None,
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
    if division.folds and write_split:
        raise DataError("--write-split writes one split, so it takes no --folds.")
    if division.test and division.split:
        raise DataError("Give either --test or --split.")
    read, catalogue = log.read(events), items.read()
    split = division.split or ("time" if "timestamp" in read.frame.columns else "last")
    options: dict[str, Any] = vars(division) | {"cut": json_or_text(division.cut), "seed": model.seed or 0}
    options |= {"test": log.read([division.test]) if division.test else None}
    del options["split"], options["folds"]
    if html:
        import recpfn.evaluation.charts  # noqa: F401 (so that a missing extra is named before the work)
    if write_split:
        from recpfn.evaluation.splits import make_split

        make_split(read, split, target=[kind.lower() for kind in target or ()], **options).write(write_split)
        note(f"{write_split}: fit on context.parquet, and answer each query_id of histories.parquet.")
        return

    from recpfn.evaluation.run import evaluate, usable_baselines
    from recpfn.recommender import RecPFN

    first, shared = RecPFN(**model.options()), ModelFlags(encoder=model.encoder, seed=model.seed, device=model.device)
    others = against or usable_baselines(read, catalogue, items.embeddings)
    report = evaluate(
        read,
        catalogue,
        split=split,
        models=[first, *(RecPFN(name, **shared.options()) for name in others if name != first.model)],
        extra=dict(pairs(recommendations, "--recommendations")) or None,
        exclude_seen=None if seen == SeenFlags() else seen.value(),
        folds=division.folds,
        target=target or None,
        placements=placements,
        questions=question == ["all"] or question or False,
        embeddings=items.embeddings,
        users=items.users,
        k=k or (5, 10, 20),
        context_curve=html is not None,
        **options,
    )
    say(report)
    if json:
        report.to_json(json)
    if html:
        report.to_html(html)
