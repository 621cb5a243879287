from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from recpfn.cli.flags import flag, given, pairs, with_groups
from recpfn.cli.lists import At, Context, Length, OutputFlags, RuleFlags, SeenFlags, Target
from recpfn.cli.opening import ModelFlags, Source, open_recommender
from recpfn.cli.reading import ItemFlags, LogFlags, Text, Texts
from recpfn.cli.terminal import note
from recpfn.errors import DataError, needing_extra
from recpfn.io.urls import scheme_of, shown


@dataclass
class QuestionFlags:
    for_user: Annotated[Texts, flag(text="Only for this user; repeat for more.", metavar="ID")] = None
    after: Annotated[Texts, flag(text="A history of your own, or with --for-user their cart.", metavar="ID")] = None
    for_item: Annotated[Texts, flag(text="For this item's page; repeat for more.", metavar="ID")] = None
    histories: Annotated[Texts, flag(text="For the histories in these files or globs.", metavar="FILE")] = None
    relation: Annotated[Text, flag(text="With --for-item: next (the default), similar or together.")] = None
    only_seen: Annotated[bool | None, flag("--only-seen", text="Only what the user has had: buy again.")] = None
    horizon: Annotated[Text, flag(text="For the log's users: auto (the default), step or visit.")] = None
    target: Target = None
    context: Context = None
    at: At = None

    def options(self, seen: SeenFlags) -> dict[str, Any]:
        if sum(map(bool, (self.for_user or self.after, self.for_item, self.histories))) > 1:
            raise DataError("Choose one of --for-user or --after, --for-item and --histories.")
        if self.horizon and (self.for_item or self.histories or (self.after and not self.for_user)):
            raise DataError("--horizon is for the log's users. A history of your own gets its next step.")
        if self.for_item:
            if seen.exclude_seen or self.target or self.context or self.only_seen:
                raise DataError("--for-item takes no --exclude-seen, --only-seen, --target or --context.")
            return given({"relation": self.relation, "at": self.at})
        if self.relation:
            raise DataError("--relation goes with --for-item.")
        options = {name: getattr(self, name) for name in ("only_seen", "horizon", "target", "at")}
        return given(
            options | {"exclude_seen": seen.value(), "context": dict(pairs(self.context, "--context")) or None}
        )


@dataclass
class EngineFlags:
    engine: Annotated[str, flag(text="local (the default), or ray: for a saved folder, with the extra.")] = "local"
    address: Annotated[Text, flag(text="Of a Ray cluster to join. Without it, a local Ray is started.")] = None
    workers: Annotated[int | None, typer.Option(min=1, help="The most Ray workers; by default one a core.")] = None


@with_groups
def command(
    source: Source,
    out: OutputFlags,
    asked: QuestionFlags,
    seen: SeenFlags,
    rules: RuleFlags,
    items: ItemFlags,
    log: LogFlags,
    model: ModelFlags,
    engine: EngineFlags,
    k: Length = 10,
) -> None:
    """Recommend items for users, histories or product pages.

    Example: recpfn recommend events.csv --items items.csv -o out.csv
    """
    from recpfn.data.tables import load_table

    if not out.output or Path(out.output).suffix or scheme_of(out.output) or engine.engine != "ray":
        out.check(*source, *(asked.histories or ()), *items.files, rules.allow, rules.deny)
    options: dict[str, Any] = asked.options(seen) | rules.options() | {"k": k}
    if engine != EngineFlags():
        others = asked.for_user or asked.after or asked.for_item or any(items.files) or log.options()
        if others or model.options().keys() - {"device"}:
            raise DataError("Ray scores a saved folder as it is, for all its users or for --histories.")
        return _on_ray(source, options, engine, out, asked.histories or [], model.device or "auto")
    recommender = open_recommender(source, log, items, model)
    if asked.for_item:
        result = recommender.recommend_to_items(asked.for_item, **options)
    elif asked.histories:
        result = recommender.recommend_next(load_table(asked.histories, "histories").frame, **options)
    elif asked.after and not asked.for_user:
        result = recommender.recommend_next(asked.after, **options)
    else:
        result = recommender.recommend(asked.for_user or None, after=asked.after or None, **options)
    out.write(result, recommender)


def _on_ray(
    source: list[str], options: dict[str, Any], engine: EngineFlags, out: OutputFlags, histories: list[str], device: str
) -> None:
    from recpfn.data.times import parse_moment
    from recpfn.persistence.storage import is_saved

    if engine.engine != "ray":
        raise DataError("--engine is local or ray, and --address and --workers go with ray.")
    if len(source) > 1 or not is_saved(Path(source[0])):
        raise DataError("Ray's workers load a saved folder. Make one with recpfn fit.")
    if out.output is None or (not Path(out.output).suffix and Path(out.output).exists()):
        raise DataError("With Ray, -o must name a file, or a new folder for Parquet parts.")
    with needing_extra("ray"):
        from recpfn.serving.ray_job import Job, run_on_ray

    if str(options.get("at")).strip().lower() == "now":  # so that "now" is one moment for all workers
        options["at"] = parse_moment(options["at"])
    job = Job(Path(source[0]), options, histories, out.titles, device)
    note(f"{shown(out.output)}: {run_on_ray(job, out.output, address=engine.address, workers=engine.workers):,} rows.")
